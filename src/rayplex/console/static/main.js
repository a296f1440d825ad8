import "./editor.js";
import { showRelevantFields } from "./fields.js";
import { followLog, keepFresh, localiseTimes } from "./live.js";
import { showLeftNotice } from "./messages.js";
import "./selectors.js";
import "./submit.js";

localiseTimes(document);
showRelevantFields();
showLeftNotice();
followLog();
keepFresh();

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-switch-theme]")) {
    const root = document.documentElement;
    localStorage.theme = root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  } else if (target.matches("[data-copy]")) {
    const input = target.previousElementSibling;
    input.select();
    // There is a clipboard only on HTTPS and localhost. Elsewhere the text is left selected.
    navigator.clipboard?.writeText(input.value).then(() => (target.textContent = "Copied"));
  }
});
