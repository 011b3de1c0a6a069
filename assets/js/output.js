// Draws the marked output from a growing log. Text only ever enters the page as text nodes.
const box = element.querySelector(".output");
let logId = null;
let read = 0;

function apply([kept, tailUnits, tailText, added]) {
  while (box.childNodes.length > kept) box.lastChild.remove();
  if (tailUnits !== null) {
    const tail = box.lastChild.firstChild;
    tail.deleteData(tailUnits, tail.length);
    tail.appendData(tailText);
  }
  for (const [attributes, text] of added) {
    const piece = document.createElement("span");
    for (const [name, value] of Object.entries(attributes)) piece.setAttribute(name, value);
    piece.append(document.createTextNode(text));
    box.append(piece);
  }
}

function draw() {
  const { id, log } = props.value ?? {};
  if (log === undefined) return;
  const following = id === logId && box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  if (id !== logId) {
    [logId, read] = [id, 0];
    box.replaceChildren();
    CSS.highlights?.delete("picked");
  }
  const records = log.slice(read).split("\n").slice(0, -1);
  read = log.length;
  for (const record of records) apply(JSON.parse(record));
  if (following && records.length) box.scrollTop = box.scrollHeight;
}

watch("value", draw);
draw();
