// An editor for a list of blocks, such as few-shot examples. `props.fields` says what a block holds.
const list = element.querySelector(".blocks");
const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};
let blocks = [];

function publish() {
  props.value = JSON.stringify(blocks);
}

function control(block, { key, label, choices, kind }, name) {
  const ariaLabel = `${name} ${label}`;
  if (kind === "switch") {
    const box = make("input", { type: "checkbox", checked: block[key], ariaLabel });
    box.onchange = () => ((block[key] = box.checked), publish());
    return make("label", {}, box, ` ${label}`);
  }
  const editor = choices
    ? make("select", { ariaLabel }, ...choices.map((choice) => make("option", {}, choice)))
    : make("textarea", { ariaLabel, placeholder: label, rows: 1, spellcheck: false });
  editor.value = block[key];
  editor.dataset.key = key;
  editor.oninput = () => ((block[key] = editor.value), publish());
  return editor;
}

function rearrange(change, focusLabel) {
  change();
  publish();
  draw();
  ([...list.querySelectorAll("[aria-label]")].find((node) => node.ariaLabel === focusLabel && !node.disabled) ?? add).focus();
}

function draw() {
  const rows = blocks.map((block, at) => {
    const name = `${props.noun} ${at + 1}`;
    const mover = (sign, verb, step) =>
      make("button", {
        textContent: sign,
        ariaLabel: `Move ${name} ${verb}`,
        disabled: !blocks[at + step],
        onclick: () =>
          rearrange(() => blocks.splice(at + step, 0, ...blocks.splice(at, 1)), `Move ${props.noun} ${at + step + 1} ${verb}`),
      });
    const remove = make("button", { textContent: "✕", ariaLabel: `Remove ${name}` });
    remove.onclick = () => rearrange(() => blocks.splice(at, 1));
    const inHeader = (field) => field.choices || field.kind === "switch";
    const controls = (wanted) => props.fields.filter(wanted).map((field) => control(block, field, name));
    const header = make("header", {}, make("b", {}, name), ...controls(inHeader), mover("↑", "up", -1), mover("↓", "down", 1), remove);
    return make("div", { className: "block-row" }, header, ...controls((field) => !inHeader(field)));
  });
  list.replaceChildren(...rows, add);
}

const add = make("button", { className: "add", textContent: `Add ${props.noun}` });
add.onclick = () => {
  const block = Object.fromEntries(props.fields.map(({ key, choices, kind }) => [key, kind === "switch" || (choices?.[0] ?? "")]));
  rearrange(() => blocks.push(block), `${props.noun} ${blocks.length + 1} ${props.fields.find((field) => !field.kind).label}`);
};

// Only a value from outside redraws, so that typing keeps its focus.
function load() {
  if (props.value === JSON.stringify(blocks) && list.firstChild) return;
  blocks = JSON.parse(props.value || "[]");
  draw();
}

watch("value", load);
load();
