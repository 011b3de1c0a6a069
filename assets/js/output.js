// Draws the marked output from the server's changes. Text only ever enters the page as text nodes.
const revisions = new WeakMap();

export const shownOutput = () => revisions.get(document.querySelector("#output") ?? document) ?? "";

export function drawOutput({ revision, fresh, kept, edit, added }) {
  const box = document.querySelector("#output");
  if (!box || (!fresh && !revisions.has(box))) return;
  const atEnd = !fresh && box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  revisions.set(box, revision);
  if (fresh) CSS.highlights?.delete("picked");
  while (box.childNodes.length > kept + Boolean(edit)) box.lastChild.remove();
  if (edit) rewrite(box.lastChild, ...edit);
  for (const [attributes, text] of added) {
    const piece = box.appendChild(document.createElement("span"));
    piece.append(document.createTextNode(""));
    rewrite(piece, attributes, 0, text);
  }
  const cut = fresh && box.querySelector(".point.cut");
  if (atEnd) box.scrollTop = box.scrollHeight;
  else if (cut) box.scrollTop += cut.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom + 40;
  else if (fresh) box.scrollTop = box.ariaBusy ? box.scrollHeight : 0;
}

function rewrite(piece, attributes, unitsKept, text) {
  for (const name of piece.getAttributeNames()) if (!(name in attributes)) piece.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes)) if (piece.getAttribute(name) !== value) piece.setAttribute(name, value);
  piece.firstChild.replaceData(unitsKept, piece.firstChild.length, text);
}
