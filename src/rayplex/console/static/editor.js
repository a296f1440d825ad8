// Makes a text area fit for Python: line numbers, Tab to indent, and indentation that carries on.

const INDENT = "    ";

for (const editor of document.querySelectorAll(".editor")) {
  const [gutter, area] = editor.children;
  let isLeaving = false;

  const number = () => {
    gutter.textContent = area.value.split("\n").map((_, index) => index + 1).join("\n");
    gutter.scrollTop = area.scrollTop;
  };
  number();
  area.addEventListener("input", number);
  area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
  area.addEventListener("keydown", (event) => {
    if (event.key === "Tab" && !isLeaving) indent(area, event);
    else if (event.key === "Enter" && !event.isComposing) continueLine(area, event);
    if (event.key !== "Shift") isLeaving = event.key === "Escape";
  });
}

function lineStart(area) {
  return area.value.slice(0, area.selectionStart).lastIndexOf("\n") + 1;
}

// Unlike setting the value, this can be undone.
function type(text) {
  document.execCommand("insertText", false, text);
}

function indent(area, event) {
  if (area.selectionStart === area.selectionEnd && !event.shiftKey) {
    event.preventDefault();
    return type(INDENT);
  }
  const start = lineStart(area);
  const lines = area.value.slice(start, area.selectionEnd);
  const changed = event.shiftKey ? lines.replace(/^ {1,4}/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
  if (changed === lines) return;
  event.preventDefault();
  area.selectionStart = start;
  type(changed);
  if (lines.includes("\n")) area.selectionStart = start;
}

function continueLine(area, event) {
  const line = area.value.slice(lineStart(area), area.selectionStart);
  event.preventDefault();
  type(`\n${line.match(/^\s*/)[0]}${line.trimEnd().endsWith(":") ? INDENT : ""}`);
}
