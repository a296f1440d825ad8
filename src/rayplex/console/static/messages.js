// What floats over the page: notices, the state of the connection, and why an action is not possible.

const NOTICE_MS = 6000;
const reason = document.getElementById("reason");

// Commands between backticks become code. All of it stays text.
export function paragraph(className, message, ...more) {
  const made = Object.assign(document.createElement("p"), { className });
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  made.append(...message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part)), " ", ...more);
  return made;
}

// In a new tab if this one has input that would be lost.
export function signInLink() {
  const href = `/console/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;
  const target = document.querySelector("form.form") ? "_blank" : "";
  return Object.assign(document.createElement("a"), { href, target, textContent: "Sign in again" });
}

export function showNotice(message, tone = "good") {
  const toast = paragraph(`toast ${tone}`, message);
  document.getElementById("toasts").replaceChildren(toast);
  setTimeout(() => toast.remove(), tone === "bad" ? 3 * NOTICE_MS : NOTICE_MS);
}

export function leaveNotice(message) {
  sessionStorage.notice = message;
}

export function showLeftNotice() {
  if (sessionStorage.notice) showNotice(sessionStorage.notice);
  delete sessionStorage.notice;
}

export function showConnection(problem, ...more) {
  const place = document.getElementById("connection");
  const toast = problem && paragraph("toast warning", problem, ...more);
  if (!toast) place.replaceChildren();
  else if (place.textContent !== toast.textContent) place.replaceChildren(toast);
}

function explain({ target }) {
  const button = target.closest?.("[aria-disabled=true]");
  reason.hidden = !button;
  if (!button) return;
  reason.textContent = button.getAttribute("aria-description");
  const { left, top, bottom } = button.getBoundingClientRect();
  const fitsBelow = bottom + reason.offsetHeight + 12 < innerHeight;
  reason.style.left = `${Math.max(Math.min(left, innerWidth - reason.offsetWidth - 12), 0)}px`;
  reason.style.top = `${fitsBelow ? bottom + 6 : top - reason.offsetHeight - 6}px`;
}

for (const type of ["pointerover", "focusin", "click"]) document.addEventListener(type, explain);
document.addEventListener("keydown", ({ key }) => key === "Escape" && (reason.hidden = true));
