// Sends a form without leaving the page, so that whatever goes wrong, the input and the chosen files are still there.

import { SCRIPT_HEADER, refreshNow } from "./live.js";
import { leaveNotice, paragraph, showNotice, signInLink } from "./messages.js";

// The answer can come between the two clicks of a double click, and the second must not start another run.
let isLeaving = false;

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || isLeaving) return;
  form.ariaBusy = "true";
  clearErrors(form);
  try {
    const request = { method: "POST", body: new FormData(form, event.submitter), headers: { [SCRIPT_HEADER]: "action" } };
    await takeAnswer(form, await fetch(form.getAttribute("action") ?? location, request));
  } catch {
    const unanswered = { "": "The server did not answer, so this may not have been done. Try again." };
    showErrors(form, (await changedFile(form)) ?? unanswered);
  } finally {
    form.ariaBusy = null;
  }
});

addEventListener("pageshow", () => (isLeaving = false));

async function takeAnswer(form, response) {
  if (response.ok && response.headers.get("content-type").startsWith("text/html")) {
    const place = form.querySelector("#answer");
    if (place.hasAttribute("data-resets")) form.reset();
    place.innerHTML = await response.text();
    place.focus();
    return refreshNow();
  }
  const answer = await response.json();
  if (answer.location) {
    isLeaving = true;
    leaveNotice(answer.notice);
    return location.assign(answer.location);
  }
  if (response.ok) showNotice(answer.notice);
  else showErrors(form, answer.errors, ...(response.status === 401 ? [signInLink()] : []));
  refreshNow();
}

// A browser will not send a file that was saved again after it was chosen, as one is to mend what Check found.
async function changedFile(form) {
  for (const field of form.querySelectorAll("[type=file]:enabled")) {
    for (const file of field.files) {
      try {
        await file.slice(0, 1).arrayBuffer();
      } catch {
        const error = { [field.name]: `${file.name} has changed or moved since you chose it. Choose it again.` };
        field.value = "";
        return error;
      }
    }
  }
}

function clearErrors(form) {
  for (const error of form.querySelectorAll(".error")) error.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) {
    field.ariaInvalid = null;
    field.setAttribute("aria-describedby", field.dataset.describedBy);
  }
}

function showErrors(form, errors, ...more) {
  for (const [name, message] of Object.entries(errors)) {
    const field = form.querySelector(`.field [name="${CSS.escape(name)}"]:enabled`);
    if (field) {
      const error = Object.assign(paragraph("error", message), { id: `error-${field.id || form.id}` });
      field.dataset.describedBy = field.getAttribute("aria-describedby") ?? "";
      field.setAttribute("aria-describedby", `${error.id} ${field.dataset.describedBy}`);
      field.ariaInvalid = "true";
      field.closest(".field").insertBefore(error, field.closest(".field").querySelector(".hint"));
    } else if (form.querySelector("[data-errors]")) {
      form.querySelector("[data-errors]").append(paragraph("error note bad", message, ...more));
    } else {
      showNotice(message, "bad");
    }
  }
  const first = form.querySelector("[aria-invalid]");
  first?.focus();
  (first ?? form.querySelector(".error"))?.scrollIntoView({ block: "center" });
}
