// A text area with numbered lines, which can mark the line of an error.

const area = document.getElementById("code-text");
const numbers = area.previousElementSibling;
let tabLeaves = false;

export function markLine(line) {
  numbers.querySelector(".at-fault")?.classList.remove("at-fault");
  const item = line && numbers.children[line - 1];
  if (!item) return;
  item.classList.add("at-fault");
  item.scrollIntoView({ block: "nearest" });
  const start = area.value.split("\n", line - 1).reduce((length, text) => length + text.length + 1, 0);
  area.focus({ preventScroll: true });
  area.setSelectionRange(start, start);
}

function fit() {
  area.rows = area.value.split("\n").length;
  while (numbers.childElementCount < area.rows) numbers.append(document.createElement("li"));
  while (numbers.childElementCount > area.rows) numbers.lastElementChild.remove();
  markLine(null);
}

// Unlike setting the value, this can be undone.
const type = (text) => document.execCommand("insertText", false, text);

export function replaceCode(code) {
  area.focus();
  area.select();
  type(code);
}

area.addEventListener("input", fit);
area.addEventListener("keydown", (event) => {
  const indents = event.key === "Tab" && !event.shiftKey && !tabLeaves && area.selectionStart === area.selectionEnd;
  tabLeaves = event.key === "Escape";
  if (event.isComposing || (event.key !== "Enter" && !indents)) return;
  event.preventDefault();
  if (indents) return type("    ");
  if (event.ctrlKey || event.metaKey) return area.form.requestSubmit();
  const line = area.value.slice(0, area.selectionStart).split("\n").at(-1);
  type(`\n${line.match(/^\s*/)[0]}${line.trimEnd().endsWith(":") ? "    " : ""}`);
});
// Someone who is only tabbing through the page is let through.
area.addEventListener("focus", () => (tabLeaves = true));
area.addEventListener("pointerup", () => (tabLeaves = false));

export { area as codeArea, fit as fitEditor };
