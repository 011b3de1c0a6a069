// Lets the user select any text of a paste, with the mouse or the keyboard, and say that it is the reply.
// views/paste.py gives each stretch its place in the paste, as data-at. That counts code points, while a text node
// counts UTF-16 units.
const MOVES = {
  ArrowLeft: ["backward", "character", "word"],
  ArrowRight: ["forward", "character", "word"],
  ArrowUp: ["backward", "line", "line"],
  ArrowDown: ["forward", "line", "line"],
  Home: ["backward", "lineboundary", "documentboundary"],
  End: ["forward", "lineboundary", "documentboundary"],
};
const codePoints = (text) => [...text].length;

// Returns the part of the paste that a range covers, or null. Labels do not count, and text that is folded away does.
function spanOf(range, stretches) {
  const covered = [];
  for (const stretch of stretches.filter((each) => range.intersectsNode(each))) {
    const before = new Range();
    before.selectNodeContents(stretch);
    const upToEnd = before.cloneRange();
    if (stretch.contains(range.startContainer)) before.setEnd(range.startContainer, range.startOffset);
    else before.collapse(true);
    if (stretch.contains(range.endContainer)) upToEnd.setEnd(range.endContainer, range.endOffset);
    const [start, end] = [before, upToEnd].map((part) => Number(stretch.dataset.at) + codePoints(part.toString()));
    if (start < end) covered.push({ start, end });
  }
  return covered.length ? { start: covered[0].start, end: covered.at(-1).end } : null;
}

export default function (element, act) {
  const listening = new AbortController();
  const selection = getSelection();
  const box = element.querySelector("#paste");
  const button = element.querySelector("#this-is-the-reply");
  const stretches = () => [...box.querySelectorAll("[data-at]")];
  let selected = null;

  function followSelection() {
    if (!element.isConnected) return listening.abort();
    // On its way to the button, the Tab key passes the lists of roles. Some browsers drop the selection there.
    const isTabbing = selection.isCollapsed && element.contains(document.activeElement) && document.activeElement !== box;
    if (!isTabbing) selected = selection.rangeCount ? spanOf(selection.getRangeAt(0), stretches()) : null;
    button.disabled = !selected;
  }

  function markAsReply() {
    if (!selected) return;
    act("mark", { ...selected, role: "reply" });
    selection.collapseToEnd();
    box.focus({ preventScroll: true });
    followSelection();
  }

  // Text that cannot be edited has no caret, so the character after it is highlighted, and kept in view.
  function showCaret() {
    const { focusNode, focusOffset } = selection;
    if (focusNode?.nodeType !== Node.TEXT_NODE) return;
    const caret = new Range();
    caret.setStart(focusNode, focusOffset);
    const [next = ""] = focusNode.data.slice(focusOffset, focusOffset + 2);
    caret.setEnd(focusNode, focusOffset + next.length);
    if (selection.isCollapsed) CSS.highlights?.set("caret", new Highlight(caret));
    const place = caret.getBoundingClientRect();
    const frame = box.getBoundingClientRect();
    if (place.height) box.scrollTop += Math.min(place.top - frame.top, 0) + Math.max(place.bottom - frame.bottom, 0);
  }

  // Returns the node and the offset at which the paste's text begins or ends.
  function edge(direction) {
    if (direction === "backward") return [stretches()[0].firstChild, 0];
    const text = stretches().at(-1).firstChild;
    return [text, text.length];
  }

  box.addEventListener("keydown", (event) => {
    if (event.target !== box) return;
    const isByLargeSteps = event.ctrlKey || event.metaKey || event.altKey;
    if (event.key === "Enter" && !isByLargeSteps) markAsReply();
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    const [direction, small, large] = MOVES[event.key];
    CSS.highlights?.delete("caret");
    if (!box.contains(selection.focusNode)) selection.collapse(...edge("backward"));
    selection.modify(event.shiftKey ? "extend" : "move", direction, isByLargeSteps ? large : small);
    if (!box.contains(selection.focusNode)) selection[event.shiftKey ? "extend" : "collapse"](...edge(direction));
    showCaret();
    followSelection();
  });
  box.addEventListener("focus", () => {
    if (!box.matches(":focus-visible")) return;
    if (!selection.focusNode?.parentElement?.closest("#paste [data-at]")) selection.collapse(...edge("backward"));
    showCaret();
  });
  for (const type of ["blur", "pointerdown"]) box.addEventListener(type, () => CSS.highlights?.delete("caret"));
  button.addEventListener("click", markAsReply);
  document.addEventListener("selectionchange", followSelection, { signal: listening.signal });
  return followSelection;
}
