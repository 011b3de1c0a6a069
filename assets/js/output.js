// Draws the marked output from the server's changes. Text only ever enters the page as text nodes.
const revisions = new WeakMap();

// Returns the revision that the output box shows, or "" if there is no box or it was never filled.
export const shownOutput = () => revisions.get(document.querySelector("#output") ?? document) ?? "";

// The changes come from Feed.since in ui/frame/feed.py. The first `kept` spans stay, `edit` rewrites the next one, and
// `added` replaces all the others. `fresh` says that the box is filled from nothing.
export function drawOutput({ revision, fresh, kept, edit, added }) {
  const box = document.querySelector("#output");
  if (!box || (!fresh && !revisions.has(box))) return;
  // The box follows a stream only while the user is within 24 pixels of its end.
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
  // A newly filled box scrolls to the first place where the reply was cut, with 40 pixels to spare below it.
  const cut = fresh && box.querySelector(".point.cut");
  if (atEnd) box.scrollTop = box.scrollHeight;
  else if (cut) box.scrollTop += cut.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom + 40;
  else if (fresh) box.scrollTop = box.ariaBusy ? box.scrollHeight : 0;
}

// Gives a span these attributes, keeps the first `unitsKept` UTF-16 units of its text, and puts `text` after them.
function rewrite(piece, attributes, unitsKept, text) {
  for (const name of piece.getAttributeNames()) if (!(name in attributes)) piece.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes)) if (piece.getAttribute(name) !== value) piece.setAttribute(name, value);
  piece.firstChild.replaceData(unitsKept, piece.firstChild.length, text);
}
