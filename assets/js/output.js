// Draws the marked output from a growing log. Text only ever enters the page as text nodes.
const box = element.querySelector(".output");
let logId = null;
let read = 0;
let followed = null;

function apply([kept, edit, added]) {
  while (box.childNodes.length > kept + Boolean(edit)) box.lastChild.remove();
  if (edit) rewrite(box.lastChild, ...edit);
  for (const [attributes, text] of added) {
    const piece = box.appendChild(document.createElement("span"));
    piece.append(document.createTextNode(""));
    rewrite(piece, attributes, 0, text);
  }
}

function rewrite(piece, attributes, unitsKept, text) {
  for (const name of piece.getAttributeNames()) if (!(name in attributes)) piece.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes)) if (piece.getAttribute(name) !== value) piece.setAttribute(name, value);
  piece.firstChild.replaceData(unitsKept, piece.firstChild.length, text);
}

const readOf = (id) => (id === logId ? read : 0);

function draw(id, changes) {
  if (!changes.length) return;
  const isNew = id !== logId;
  const atEnd = !isNew && box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  if (isNew) {
    [logId, read] = [id, 0];
    box.replaceChildren();
    CSS.highlights?.delete("picked");
  }
  changes.forEach(apply);
  read += changes.length;
  const cut = isNew && box.querySelector(".point.cut");
  if (atEnd) box.scrollTop = box.scrollHeight;
  else if (cut) box.scrollTop += cut.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom + 40;
}

async function follow(id) {
  const turn = (followed = { id });
  while (followed === turn) {
    const changes = await server.changes([id, readOf(id)]);
    if (!changes || followed !== turn) return;
    draw(id, changes);
  }
}

function show() {
  const { id, log } = props.value ?? {};
  if (log) {
    followed = null;
    draw(id, log.slice(readOf(id)));
  } else if (id && id !== followed?.id) follow(id);
}

watch("value", show);
show();
