// Makes an element like a fresh copy of it. Only what differs is touched, so scroll, focus and selection stay.

const MOST_LOG_CHARACTERS = 2_000_000;

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (old.hasAttribute("data-keep")) {
    morphLiveParts(old, fresh);
  } else if (old.hasAttribute("data-after")) {
    appendToLog(old, fresh);
  } else if (old.matches("select")) {
    morphSelect(old, fresh);
  } else if (!old.isEqualNode(fresh)) {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function morphLiveParts(old, fresh) {
  for (const part of old.querySelectorAll("[data-live]")) {
    const counterpart = fresh.querySelector(`#${CSS.escape(part.id)}`);
    if (counterpart) morph(part, counterpart);
  }
}

// A choice that is no longer offered stays, marked, where another would be sent in its place unnoticed.
function morphSelect(old, fresh) {
  const offer = (select) => [...select.querySelectorAll("option:not(.gone)")].map((each) => [each.value, each.text]);
  if (JSON.stringify(offer(old)) === JSON.stringify(offer(fresh))) return;
  const [chosen] = old.selectedOptions;
  old.replaceChildren(...fresh.options);
  old.value = chosen.value;
  if (old.selectedIndex >= 0) return;
  if (!chosen.matches(".gone")) Object.assign(chosen, { className: "gone", text: `${chosen.text} (not available)` });
  old.append(chosen);
  old.value = chosen.value;
}

function appendToLog(old, fresh) {
  const isAtEnd = old.scrollHeight - old.scrollTop - old.clientHeight < 30;
  morphAttributes(old, fresh);
  if (!fresh.firstChild) return;
  old.append(...fresh.childNodes);
  if (!isAtEnd) return;
  while (old.textContent.length > MOST_LOG_CHARACTERS) old.firstChild.remove();
  old.scrollTop = old.scrollHeight;
}

function morphAttributes(old, fresh) {
  // Whether a <details> is open is the user's choice.
  const names = new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Children pair up by id or `data-key`, and otherwise by their order among those of the same tag.
function morphChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.dataset?.key ?? node.getAttribute?.("id") ?? ""}`;
  const spare = new Map();
  for (const node of old.childNodes) spare.get(keyOf(node))?.push(node) ?? spare.set(keyOf(node), [node]);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const nodes of spare.values()) for (const node of nodes) node.remove();

  const focused = document.activeElement;
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    // Moving an element would take its focus and scroll away, so text makes way for it, and so does all else for the
    // one with the focus. What is passed over is put in its place later.
    while (kept && next && next !== kept && (kept.contains(focused) || (kept.tagName && !next.tagName))) {
      next = next.nextSibling;
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
}
