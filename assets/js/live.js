// Keeps a tab with data-live up to date with what other processes store, and out of the way of the user's hand.

const LOOK_MS = 1000;
// After a look that took long, the page rests this many times as long, so that it leaves the machine to the model.
const REST_PER_WORK = 9;
// A pointer that has moved this lately may be on its way to a row, which must then stay where it is.
const AIMING_MS = 500;
const CHECK_MS = 50;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

let isPressed = false;
let aimedAt = -Infinity;
for (const type of ["pointerdown", "pointermove", "pointerup"]) {
  addEventListener(type, ({ buttons, target }) => {
    isPressed = buttons > 0;
    if (target.closest?.("[data-shifts]")) aimedAt = performance.now();
  }, true);
}
// A list of options, a dialog or another window can take the release of a button away.
for (const type of ["pointercancel", "input", "keydown"]) addEventListener(type, () => (isPressed = false), true);
addEventListener("blur", () => (isPressed = false));

// Waits until no click is under way, or until `isUrgent` says that the user waits for a drawing.
export async function handAtRest(isUrgent) {
  while (!isUrgent() && (isPressed || performance.now() < aimedAt + AIMING_MS)) await pause(CHECK_MS);
}

// Calls `look` now and then, for as long as somebody can see a live tab. It gives the time that the look took.
export async function keepLooking(root, look) {
  let rest = LOOK_MS;
  for (;;) {
    await pause(rest);
    const isSeen = !document.hidden && root.querySelector("[data-live]");
    const work = isSeen ? await look() : 0;
    rest = Math.min(Math.max(LOOK_MS, work * REST_PER_WORK), 10 * LOOK_MS);
  }
}
