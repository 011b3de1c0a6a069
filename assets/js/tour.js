// Plays a step's marked text with its recorded timing, and steps through the tour from the keyboard.
import { fit, point, scroll } from "./spotlight.js";

const KEYS = {
  " ": "on", ArrowRight: "on", PageDown: "on", ArrowLeft: "back", PageUp: "back", p: "pause", P: "pause", ArrowDown: "down", ArrowUp: "up",
};
const LONGEST_FRAME_MS = 200;

export default function (element, act) {
  const listening = new AbortController();
  const resizing = new ResizeObserver(layOut);
  // `beat` is the element of the step on show, `seconds` how far it has played, and `last` the time of the last frame.
  let beat = null;
  let seconds = 0;
  let paused = false;
  let last = 0;
  // `times` holds pairs of [seconds, characters that had come by then], and `pieces` pairs of [span, its characters].
  let times = [];
  let pieces = [];
  let charsShown = Infinity;
  const hasEnded = () => charsShown === Infinity;

  // Shows the first `chars` characters. -1 also hides the marks that have no text.
  function write(chars) {
    let left = chars;
    for (const [span, points] of pieces) {
      span.hidden = left < 0 || (left === 0 && points.length > 0);
      const text = points.slice(0, Math.max(left, 0)).join("");
      if (span.textContent !== text) span.textContent = text;
      left -= points.length;
    }
  }

  // Plays up to `chars` characters, and keeps the newest in view. Infinity ends the step.
  function reveal(chars) {
    charsShown = chars;
    write(chars);
    beat?.classList.toggle("ended", hasEnded());
    if (!hasEnded()) {
      const reply = beat.querySelector(".output");
      reply.scrollTop = reply.scrollHeight;
      return;
    }
    setPaused(false);
    if (beat) point(beat);
  }

  // The size is chosen for the whole text, so that it stays the same while the text plays.
  function layOut() {
    if (!beat) return;
    write(Infinity);
    fit(beat);
    point(beat);
    reveal(charsShown);
  }

  // Only a text that is playing can be paused, so a pause never outlasts its step.
  function setPaused(wanted) {
    paused = wanted && !hasEnded();
    const button = element.querySelector("[data-control=pause]");
    button.ariaPressed = paused;
    button.disabled = hasEnded();
  }

  function play() {
    seconds = 0;
    reveal(times.length ? -1 : Infinity);
    setPaused(false);
  }

  function takeUpNewBeat() {
    const drawn = element.querySelector(".beat");
    if (drawn === beat) return setPaused(paused);
    beat = drawn;
    times = JSON.parse(beat?.dataset.times ?? "[]");
    pieces = [...(beat?.querySelectorAll(".output > span") ?? [])].map((span) => [span, [...span.textContent]]);
    play();
    layOut();
    resizing.disconnect();
    if (beat) resizing.observe(beat);
  }

  // Returns how many characters had come by `seconds`: -1 before the first recorded time, and Infinity after the last.
  function charsDue() {
    const next = times.findIndex(([at]) => at > seconds);
    if (next < 0) return Infinity;
    if (next === 0) return -1;
    const [, chars] = times[next - 1];
    return chars;
  }

  function frame(now) {
    if (!element.isConnected) {
      resizing.disconnect();
      return listening.abort();
    }
    if (!paused && !hasEnded()) {
      seconds += (Math.min(now - last, LONGEST_FRAME_MS) / 1000) * Number(element.querySelector("[name=speed]").value);
      reveal(charsDue());
    }
    last = now;
    requestAnimationFrame(frame);
  }

  const controls = {
    back: () => act("step", { by: -1 }),
    on: () => (hasEnded() ? act("step", { by: 1 }) : reveal(Infinity)),
    again: play,
    pause: () => setPaused(!paused),
    down: () => scroll(beat, 1),
    up: () => scroll(beat, -1),
  };

  // The key's release is taken too, or it would press whichever button was clicked last.
  function onKey(event) {
    const name = KEYS[event.key];
    if (!name || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, input[type=text]")) return;
    // A live run and the list of speeds have their own use for these keys.
    if (["down", "up"].includes(name) && (!beat || event.target.matches("select"))) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type !== "keydown") return;
    closeMenus();
    // Otherwise the room would see a focus ring on whatever was clicked last.
    if (["on", "back"].includes(name)) element.querySelector("[data-control=on]").focus({ preventScroll: true });
    controls[name]();
  }

  function closeMenus(except) {
    for (const menu of element.querySelectorAll(".menu")) if (menu !== except) menu.open = false;
  }

  element.addEventListener("click", ({ target }) => {
    closeMenus(target.closest("button") ? null : target.closest(".menu"));
    controls[target.closest("[data-control]")?.dataset.control]?.();
  });
  for (const type of ["keydown", "keyup"]) document.addEventListener(type, onKey, { capture: true, signal: listening.signal });
  document.fonts.addEventListener("loadingdone", layOut, { signal: listening.signal });
  takeUpNewBeat();
  requestAnimationFrame(frame);
  act("warm");
  return takeUpNewBeat;
}
