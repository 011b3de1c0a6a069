// Keeps the colours of an explanation behind their words. The layer is a copy of a text box's text, in clear ink, that
// lies under that box, so typing, selecting and Undo are the browser's own.

export default function follow(layer) {
  const box = layer.parentElement.querySelector("textarea");
  const leaving = new AbortController();
  const untilLeaving = { signal: leaving.signal };
  let scrolledWithBox = 0;

  // The server takes the layer away after an edit, but only once typing has paused.
  function compare() {
    if (!layer.isConnected) leaving.abort();
    layer.toggleAttribute("data-edited", layer.textContent !== box.value);
  }

  function scrollWithBox() {
    layer.scrollTop = box.scrollTop;
    scrolledWithBox = layer.scrollTop;
  }

  box.addEventListener("input", compare, untilLeaving);
  box.addEventListener("scroll", scrollWithBox, untilLeaving);
  // Going to a part scrolls the layer, and the box must follow.
  layer.addEventListener("scroll", () => {
    if (layer.scrollTop !== scrolledWithBox) box.scrollTop = layer.scrollTop;
  });
  if (!layer.scrollTop) scrollWithBox();
  compare();
  return compare;
}
