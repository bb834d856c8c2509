// Makes a live element equal to a new one in place, so that focus, a dragged slider and open folds survive.

const ROWS_OF_TILES = ".slots, .batch";

function copyAttributes(live, next) {
  const keepsFold = live.tagName === "DETAILS" && live.id && live.id === next.id;
  for (const name of live.getAttributeNames()) {
    if (!next.hasAttribute(name) && !(keepsFold && name === "open")) live.removeAttribute(name);
  }
  for (const name of next.getAttributeNames()) {
    const value = next.getAttribute(name);
    const keepsEnd = name === "max" && live.type === "range" && live === document.activeElement;
    if (live.getAttribute(name) !== value && !keepsEnd) live.setAttribute(name, value);
  }
}

function keyOf(node) {
  return node.nodeName + (node.id || node.getAttribute?.("data-control") || "");
}

export function morph(live, next) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.nodeValue !== next.nodeValue) live.nodeValue = next.nodeValue;
    return;
  }
  // A field's state is not in its markup, so only parts without fields can be skipped when they are equal.
  if (live.isEqualNode(next) && !live.matches("input, select") && !live.querySelector("input, select")) return;
  // Hundreds of tiles are quicker replaced than changed one by one.
  if (live.matches(ROWS_OF_TILES) && next.matches(ROWS_OF_TILES) && !live.contains(document.activeElement)) {
    copyAttributes(live, next);
    return live.replaceChildren(...next.childNodes);
  }
  const isField = live.tagName === "INPUT" || live.tagName === "SELECT";
  const { value, checked } = next;
  const typed = live === document.activeElement && live.tagName === "INPUT" && live.type !== "checkbox" ? live.value : null;
  copyAttributes(live, next);

  let here = live.firstChild;
  for (const child of [...next.childNodes]) {
    // A node with an id is looked for further on, so that it is never rebuilt when a sibling comes or goes.
    const key = keyOf(child);
    let match = here;
    if (key !== child.nodeName) while (match && keyOf(match) !== key) match = match.nextSibling;
    if (match && keyOf(match) === key) {
      while (here !== match) here = removeAndAdvance(here);
      morph(here, child);
      here = here.nextSibling;
    } else {
      live.insertBefore(child, here);
    }
  }
  while (here) here = removeAndAdvance(here);

  if (isField) {
    live.checked = checked;
    if (live.value !== (typed ?? value)) live.value = typed ?? value;
  }
}

function removeAndAdvance(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}
