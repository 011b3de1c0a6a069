// Reads a control: its value, its panel, and what it was drawn for. The server's side is ui/frame/gestures.py.

export function valueOf(control) {
  if (control.type !== "checkbox") return control.value;
  const group = control.closest("[data-checks]");
  return group ? [...group.querySelectorAll(":checked")].map((box) => box.value) : control.checked;
}

// The radio buttons of a group are one control, since checking any of them unchecks the others.
export function isSameControl(one, other) {
  const areRadios = one?.type === "radio" && other.type === "radio";
  return one === other || (areRadios && one.name === other.name);
}

// Returns the targets around an element by the name of their panel, the outermost first. A target names the draft, run
// or row that was drawn there. A row's target is listed under the panel that holds the row.
function targetsAround(element) {
  const holder = element.parentElement?.closest("[data-target]");
  if (!holder) return {};
  const targets = targetsAround(holder);
  if (holder.dataset.target) targets[holder.closest("[data-panel]").dataset.panel] = holder.dataset.target;
  return targets;
}

// Returns the part of a gesture that says what it was made on: its panel, its targets and the desk that drew it.
export function originOf(control, { isAction = false } = {}) {
  const { panel } = control.closest("[data-panel]").dataset;
  const frame = document.querySelector(`[data-panel="${CSS.escape(panel)}"][data-drawn-by]`);
  // A tab only changes the view.
  const targets = control.role === "tab" ? {} : targetsAround(control);
  // A list with data-picks chooses the target of the panel that it names, as the list of presets does for the Bench. A
  // press acts on what the list shows now, even before the server has drawn that. Typing goes to the old target, whose
  // text is still in the control.
  for (const list of isAction ? document.querySelectorAll("[data-picks]") : []) {
    if (list.dataset.picks in targets) targets[list.dataset.picks] = list.value;
  }
  return { panel, targets, drawn_by: frame?.dataset.drawnBy ?? "" };
}

// A row's name ends in a digest of its text, which typing changes. That is still the same row.
const withoutDigests = (targets) => JSON.stringify(targets ?? {}).replaceAll(/ [0-9a-f]{16}"/g, '"');

// Says whether the control still belongs to the draft, run or row that a gesture with these targets was made on.
export function standsFor(control, targets) {
  return control.matches("[data-picks]") || withoutDigests(targetsAround(control)) === withoutDigests(targets);
}
