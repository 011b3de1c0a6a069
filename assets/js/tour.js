// Plays the tour's beats: each run's marked text appears with its recorded timing.
const find = (selector) => element.querySelector(selector);
const all = (selector, within = element) => [...within.querySelectorAll(selector)];
let [index, seconds, paused, ended, last] = [0, 0, false, false, 0];
let times = [];
let pieces = [];

function reveal(chars) {
  let left = chars;
  for (const [span, points] of pieces) {
    span.hidden = left < 0 || (left === 0 && points.length > 0);
    const text = points.slice(0, Math.max(left, 0)).join("");
    if (span.textContent !== text) span.textContent = text;
    left -= points.length;
  }
  ended = chars === Infinity;
  find(".beat:not([hidden])")?.classList.toggle("ended", ended);
}

function show(wanted) {
  const beats = all(".beat");
  if (!beats[wanted]) return;
  reveal(Infinity);
  [index, seconds] = [wanted, 0];
  beats.forEach((beat, at) => (beat.hidden = at !== index));
  for (const button of all("nav button")) button.ariaPressed = button.dataset.scene === beats[index].dataset.in;
  times = JSON.parse(beats[index].dataset.times);
  pieces = all(".output > span", beats[index]).map((span) => [span, [...span.textContent]]);
  delete find(".tour").dataset.live;
  reveal(times.length ? -1 : Infinity);
}

function frame(now) {
  if (!paused && !ended && element.checkVisibility()) {
    seconds += (Math.min(now - last, 200) / 1000) * Number(find("select")?.value ?? 0);
    const next = times.findIndex(([at]) => at > seconds);
    reveal(next < 0 ? Infinity : (times[next - 1]?.[1] ?? -1));
  }
  last = now;
  requestAnimationFrame(frame);
}

const controls = {
  back: () => show(index - 1),
  on: () => (ended ? show(index + 1) : reveal(Infinity)),
  again: () => show(index),
  pause: () => (find("[data-control=pause]").ariaPressed = paused = !paused),
  live: (button) => ((find(".tour").dataset.live = ""), trigger("click", { ...button.dataset })),
};

element.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.control) controls[button.dataset.control](button);
  else if (button) show(all(".beat").findIndex((beat) => beat.dataset.in === button.dataset.scene));
});

document.addEventListener("keydown", (event) => {
  const control = { ArrowLeft: "back", ArrowRight: "on", " ": "pause" }[event.key];
  const taken = event.target.closest(control === "pause" ? "button, select, input, textarea, summary" : "select, input, textarea");
  if (!control || taken || !find(".tour")?.checkVisibility()) return;
  event.preventDefault();
  controls[control]();
});

watch("value", () => requestAnimationFrame(() => show(0)));
show(0);
requestAnimationFrame(frame);
