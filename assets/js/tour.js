// Plays a step's marked text with its recorded timing, and steps through the tour from the keyboard.
const KEYS = { " ": "on", ArrowRight: "on", PageDown: "on", ArrowLeft: "back", PageUp: "back", p: "pause" };
const LONGEST_FRAME_MS = 200;

export default function (element, act) {
  const listening = new AbortController();
  // `beat` is the element of the step on show, `seconds` how far it has played, and `last` the time of the last frame.
  let beat = null;
  let seconds = 0;
  let paused = false;
  let last = 0;
  // `times` holds pairs of [seconds, characters that had come by then], and `pieces` pairs of [span, its characters].
  let times = [];
  let pieces = [];
  const hasEnded = () => !beat || beat.classList.contains("ended");

  // Shows the first `chars` characters. -1 also hides the marks that have no text, and Infinity ends the step.
  function reveal(chars) {
    let left = chars;
    for (const [span, points] of pieces) {
      span.hidden = left < 0 || (left === 0 && points.length > 0);
      const text = points.slice(0, Math.max(left, 0)).join("");
      if (span.textContent !== text) span.textContent = text;
      left -= points.length;
    }
    beat?.classList.toggle("ended", chars === Infinity);
  }

  function play() {
    seconds = 0;
    reveal(times.length ? -1 : Infinity);
  }

  function takeUpNewBeat() {
    element.querySelector("[data-control=pause]").ariaPressed = paused;
    const drawn = element.querySelector(".beat");
    if (drawn === beat) return;
    beat = drawn;
    times = JSON.parse(beat?.dataset.times ?? "[]");
    pieces = [...(beat?.querySelectorAll(".played .output > span") ?? [])].map((span) => [span, [...span.textContent]]);
    play();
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
    if (!element.isConnected) return listening.abort();
    if (!paused && !hasEnded()) {
      seconds += (Math.min(now - last, LONGEST_FRAME_MS) / 1000) * Number(element.querySelector("select").value);
      reveal(charsDue());
    }
    last = now;
    requestAnimationFrame(frame);
  }

  const controls = {
    back: () => act("step", { by: -1 }),
    on: () => (hasEnded() ? act("step", { by: 1 }) : reveal(Infinity)),
    again: play,
    pause: () => {
      paused = !paused;
      element.querySelector("[data-control=pause]").ariaPressed = paused;
    },
  };

  // The key's release is taken too, or it would press whichever button was clicked last.
  function onKey(event) {
    const control = controls[KEYS[event.key]];
    if (!control || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, input[type=text]")) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "keydown") control();
  }

  element.addEventListener("click", ({ target }) => controls[target.closest("[data-control]")?.dataset.control]?.());
  for (const type of ["keydown", "keyup"]) document.addEventListener(type, onKey, { capture: true, signal: listening.signal });
  takeUpNewBeat();
  requestAnimationFrame(frame);
  act("warm");
  return takeUpNewBeat;
}
