// Makes the page match new HTML with few changes, so that focus, selection, scrolling and open folds stay.
// A fold is a <details> element. This holds whether the server last drew each one open.
const lastDrawn = new WeakMap();
const keyOf = (node) => node.id || node.dataset?.key || "";
// An old node is reused only for a new one of the same kind.
const kindOf = (node) => `${node.nodeName} ${keyOf(node)} ${node.dataset?.script} ${node.dataset?.action} ${node.name}`;

// `isBeingEdited` names the controls whose value is newer than the HTML.
export function patch(root, html, isBeingEdited) {
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  patchChildren(root, template.content, isBeingEdited);
}

function patchChildren(parent, wanted, isBeingEdited) {
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const pairs = [...wanted.childNodes].map((next) => [spare.get(kindOf(next))?.shift(), next]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let at = parent.firstChild;
  for (const [old, next] of pairs) {
    // Moving an element would take its focus away, so only what stands in its way moves.
    if (old && old !== at && old.nodeType === Node.ELEMENT_NODE && old.contains(document.activeElement)) {
      while (at !== old) {
        const inTheWay = at;
        at = at.nextSibling;
        inTheWay.remove();
      }
    }
    if (old && old === at) at = at.nextSibling;
    else parent.insertBefore(old ?? remember(next), at);
    if (old) patchNode(old, next, isBeingEdited);
  }
}

// Notes whether each fold in a new node is open, and returns the node.
function remember(node) {
  for (const fold of [node, ...(node.querySelectorAll?.("details") ?? [])]) lastDrawn.set(fold, fold.open);
  return node;
}

function patchNode(old, next, isBeingEdited) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  // A script owns the children and classes of an element with data-keep. They stay while that attribute's value does.
  const kept = "keep" in next.dataset && old.dataset.keep === next.dataset.keep;
  const drawnState = { value: next.value, checked: next.checked };
  const open = next.open;
  // A fold is the user's to open and close, until the server changes its mind.
  if (old.matches("details") && lastDrawn.get(old) === open) next.open = old.open;
  lastDrawn.set(old, open);
  if (kept) next.setAttribute("class", old.className);
  if (old.hasAttribute("style") && !next.hasAttribute("style") && old.matches("textarea, .literal")) next.style.cssText = old.style.cssText;
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // A password box is emptied, unless the server holds its key or the key is on its way there.
  if (old.matches("[type=password]:not([data-held])") && !isBeingEdited(old)) old.value = "";
  const isControl = old.matches("textarea, select, input:not([type=password], [type=file])");
  const keepsUserInput = isControl && isBeingEdited(old);
  // This is read before the children are patched, since patching a select's options can change its value.
  const wantedState = keepsUserInput ? { value: old.value, checked: old.checked } : drawnState;
  if (!kept && !old.matches("textarea")) patchChildren(old, next, isBeingEdited);
  if (!isControl) return;
  if (old.value !== wantedState.value) old.value = wantedState.value;
  if (old.matches("input")) old.checked = wantedState.checked;
}
