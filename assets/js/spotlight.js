// Keeps what a caption of the tour speaks of on screen: it sizes a step's texts, marks the named words and scrolls.
const BOXES = ".board > :is(.literal, .found, ol), .result";
// The sizes of text to try, as multiples of the tour's type. A room could not read less than the last.
const FITS = [1.2, 1.1, 1, 0.95, 0.9, 0.85, 0.8];
const SCROLLED_SHARE = 0.6;

const boxesOf = (beat) => [...beat.querySelectorAll(BOXES)];
const overflows = (box) => box.scrollHeight > box.clientHeight + 1;

// Takes the largest size at which nothing scrolls, or else the smallest. The step's text must be whole meanwhile.
export function fit(beat) {
  for (const size of FITS) {
    beat.querySelector(".boards").style.setProperty("--fit", size);
    if (!boxesOf(beat).some(overflows)) break;
  }
  beat.classList.toggle("scrolls", boxesOf(beat).some(overflows));
}

// Returns the last place where a box has the quote, which may run over several text nodes.
function rangeOf(box, quote) {
  const start = box.textContent.lastIndexOf(quote);
  if (start < 0) return null;
  const end = start + quote.length;
  const range = new Range();
  const texts = document.createTreeWalker(box, NodeFilter.SHOW_TEXT);
  let at = 0;
  while (at < end && texts.nextNode()) {
    const text = texts.currentNode;
    if (at <= start && start < at + text.length) range.setStart(text, start - at);
    if (end <= at + text.length) range.setEnd(text, end - at);
    at += text.length;
  }
  return range;
}

// Scrolls a box so that the target is in its middle, or starts at its top if it is too tall for that.
function bringIntoView(box, target) {
  box.scrollTop = 0;
  const place = target.getBoundingClientRect();
  const top = place.top - box.getBoundingClientRect().top;
  const isInView = top + place.height + 8 <= box.clientHeight;
  if (!isInView) box.scrollTop = top - Math.max((box.clientHeight - place.height) / 2, 0);
}

// Marks the named words and scrolls to them. A text of which nothing is named shows its last mark, or else its start.
export function point(beat) {
  const ranges = [];
  for (const box of boxesOf(beat)) {
    const quote = box.parentElement.dataset.named;
    const range = quote ? rangeOf(box, quote) : null;
    if (range) ranges.push(range);
    const target = range ?? [...box.querySelectorAll(".mark, .point, li")].at(-1);
    if (target) bringIntoView(box, target);
    else box.scrollTop = 0;
  }
  CSS.highlights?.set("named", new Highlight(...ranges));
}

// Scrolls down (1) or up (-1): the box that has the focus, or else the first in that direction that can still move.
export function scroll(beat, direction) {
  const boxes = boxesOf(beat);
  if (direction < 0) boxes.reverse();
  const focused = boxes.filter((box) => box === document.activeElement);
  for (const box of [...focused, ...boxes].filter(overflows)) {
    const before = box.scrollTop;
    box.scrollTop += direction * box.clientHeight * SCROLLED_SHARE;
    if (box.scrollTop !== before) return;
  }
  // In a very low window the page itself is longer than the screen.
  window.scrollBy(0, direction * innerHeight * SCROLLED_SHARE);
}
