// Clicks that need no server, on the page and in a report: going to a section, stepping, unfolding the reasoning,
// and highlighting a span of the output.

const FOLD = ".channel[aria-expanded]";

function turnFold(fold) {
  fold.setAttribute("aria-expanded", fold.getAttribute("aria-expanded") === "false");
}

function showStep(stepper, index) {
  const buttons = [...stepper.querySelectorAll(":scope > .steps > [data-step]")];
  if (!buttons[index]) return;
  buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === index));
  stepper.querySelectorAll(":scope > .step").forEach((step, at) => (step.hidden = at !== index));
  highlight(buttons[index].dataset.span);
}

// Highlights a span of the output, given as "channel:start:end". Its offsets count code points, while those of a text
// node count UTF-16 units.
function highlight(span) {
  CSS.highlights?.delete("picked");
  const output = document.querySelector("#output");
  if (!span || !output) return;
  const [channel, start, end] = span.split(":").map((part, at) => (at ? Number(part) : part));
  if (channel === "reasoning") output.querySelector(FOLD)?.setAttribute("aria-expanded", true);
  const ranges = [];
  let at = 0;
  for (const piece of output.querySelectorAll(`[data-channel="${channel}"]`)) {
    const points = [...piece.textContent];
    // A span whose start is its end has no width, so the character before it is highlighted.
    const [from, to] = [Math.max(Math.min(start, end - 1) - at, 0), Math.min(end - at, points.length)];
    at += points.length;
    if (from >= to) continue;
    const range = new Range();
    range.setStart(piece.firstChild, points.slice(0, from).join("").length);
    range.setEnd(piece.firstChild, points.slice(0, to).join("").length);
    ranges.push(range);
  }
  if (!ranges.length) return;
  CSS.highlights?.set("picked", new Highlight(...ranges));
  output.scrollTop += ranges[0].getBoundingClientRect().top - output.getBoundingClientRect().top - 40;
}

document.addEventListener("keydown", (event) => {
  if (!event.target.matches?.(FOLD) || !["Enter", " "].includes(event.key)) return;
  event.preventDefault();
  turnFold(event.target);
});

document.addEventListener("click", ({ target }) => {
  if (target.matches(FOLD)) turnFold(target);
  const place = target.closest("[data-go]")?.dataset.go;
  if (place) document.querySelector(place)?.scrollIntoView();
  const control = target.closest("[data-step], [data-move], [data-span]");
  if (!control) return;
  const { step, move, span } = control.dataset;
  const stepper = control.closest(".stepper");
  if (step) showStep(stepper, Number(step));
  else if (move) showStep(stepper, Number(stepper.querySelector("[aria-pressed=true]").dataset.step) + Number(move));
  else highlight(span);
});
