// Selectors whose choices are other pages.

const STEPPING_KEYS = /^(Arrow.+|Home|End|Page.+|\S)$/;

document.addEventListener("change", ({ target }) => {
  if (!target.matches("select[data-go]")) return;
  location.assign(target.dataset.go.replace(encodeURIComponent("{choice}"), encodeURIComponent(target.value)));
});

// In a closed one, each of these keys is a choice, and would leave the page. In its list only Enter is.
document.addEventListener("keydown", (event) => {
  const { target, key, altKey, ctrlKey, metaKey } = event;
  if (!target.matches("select[data-go]") || !target.showPicker) return;
  if (!STEPPING_KEYS.test(key) || altKey || ctrlKey || metaKey) return;
  event.preventDefault();
  target.showPicker();
});

// A page that comes back from the browser's history would still show the choice that left it.
addEventListener("pageshow", () => {
  for (const option of document.querySelectorAll("select[data-go] option")) option.selected = option.defaultSelected;
});
