// Reads a control: its value, its panel, and what it was drawn for. The server's side is ui/frame/gestures.py.

export function valueOf(control) {
  if (control.type !== "checkbox") return control.value;
  const group = control.closest("[data-checks]");
  return group ? [...group.querySelectorAll(":checked")].map((box) => box.value) : control.checked;
}

// By panel, the outermost first. A row's target stands inside its panel.
function targetsAround(element) {
  const holder = element.parentElement?.closest("[data-target]");
  if (!holder) return {};
  const targets = targetsAround(holder);
  if (holder.dataset.target) targets[holder.closest("[data-panel]").dataset.panel] = holder.dataset.target;
  return targets;
}

export function originOf(control, { isAction = false } = {}) {
  const { panel } = control.closest("[data-panel]").dataset;
  const frame = document.querySelector(`[data-panel="${CSS.escape(panel)}"][data-drawn-by]`);
  // A tab only changes the view.
  const targets = control.role === "tab" ? {} : targetsAround(control);
  // A press means what a list shows as picked, even before that is drawn. Typing goes on in the text that is there.
  for (const list of isAction ? document.querySelectorAll("[data-picks]") : []) {
    if (list.dataset.picks in targets) targets[list.dataset.picks] = list.value;
  }
  return { panel, targets, drawn_by: frame?.dataset.drawnBy ?? "" };
}

// A row's name ends in a digest of its text, which typing changes. That is still the same row.
const withoutDigests = (targets) => JSON.stringify(targets ?? {}).replaceAll(/ [0-9a-f]{16}"/g, '"');

export function standsFor(control, targets) {
  return control.matches("[data-picks]") || withoutDigests(targetsAround(control)) === withoutDigests(targets);
}
