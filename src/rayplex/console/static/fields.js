// Fields that depend on others, and groups of fields that can be added and removed.

let added = 0;

// `data-when` is "name" or "!name" for a checkbox, and "name=value" for radio buttons. What is hidden is not sent.
export function showRelevantFields() {
  for (const part of document.querySelectorAll("[data-when]")) {
    const [, not, name, value] = part.dataset.when.match(/^(!?)([^=]+)=?(.*)$/);
    const control = part.closest("form").elements[name];
    part.hidden = (value ? control.value === value : control.checked) === Boolean(not);
  }
  for (const field of document.querySelectorAll("[data-when] :is(input, select, textarea)")) {
    field.disabled = Boolean(field.closest("[hidden]"));
  }
}

document.addEventListener("change", showRelevantFields);
addEventListener("pageshow", showRelevantFields);

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-add]")) {
    const list = document.getElementById(target.dataset.to);
    const html = document.getElementById(target.dataset.add).innerHTML;
    list.insertAdjacentHTML("beforeend", html.replaceAll("KEY", `added${++added}`));
    showRelevantFields();
    list.lastElementChild.querySelector(".field input").focus();
  } else if (target.matches("[data-remove]")) {
    target.closest("fieldset").querySelector("[data-add]").focus();
    target.closest("[data-item]").remove();
  }
});
