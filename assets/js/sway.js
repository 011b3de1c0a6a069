// Keeps the colours of an explanation behind their words. The layer is a copy of a text box's text, in clear ink, that
// lies under that box, so typing, selecting and Undo are the browser's own.

export default function follow(layer) {
  const box = layer.parentElement.querySelector("textarea");
  const leaving = new AbortController();
  const resizing = new ResizeObserver(fit);

  function fit() {
    if (!layer.isConnected) {
      resizing.disconnect();
      leaving.abort();
      return;
    }
    // The client size leaves out a scroll bar, so both texts wrap alike.
    Object.assign(layer.style, {
      top: `${box.offsetTop + box.clientTop}px`,
      left: `${box.offsetLeft + box.clientLeft}px`,
      width: `${box.getBoundingClientRect().width - (box.offsetWidth - box.clientWidth)}px`,
      height: `${box.clientHeight}px`,
    });
    layer.scrollTop = box.scrollTop;
    // The server takes the layer away after an edit, but only once typing has paused.
    layer.toggleAttribute("data-fits", layer.textContent === box.value);
  }

  const untilLeaving = { signal: leaving.signal };
  box.addEventListener("input", fit, untilLeaving);
  box.addEventListener("scroll", fit, untilLeaving);
  // Going to a part scrolls the layer, and the box must follow.
  layer.addEventListener("scroll", () => (box.scrollTop = layer.scrollTop), untilLeaving);
  resizing.observe(box);
  return fit;
}
