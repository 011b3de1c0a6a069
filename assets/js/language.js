// Shows the interface in Chinese, from a table of whole texts and patterns. Model and user text is left alone.
const button = element.querySelector("button");
const { texts, patterns } = props.value;
const table = new Map(Object.entries(texts));
const rules = Object.entries(patterns).map(([pattern, chinese]) => [new RegExp(`^${pattern}$`, "s"), chinese]);
const VERBATIM = ".literal, .verbatim, .evidence, code, textarea, script, style, .js-plotly-plot, #language";
const ATTRIBUTES = ["placeholder", "data-label"];
const changed = new WeakMap();
let chinese = (localStorage.workbenchLanguage ?? navigator.language).startsWith("zh");

function translated(english) {
  if (table.has(english)) return table.get(english);
  const [pattern, wording] = rules.find(([rule]) => rule.test(english)) ?? [];
  const parts = pattern?.exec(english);
  return parts ? wording.replace(/\$(\d)/g, (_, at) => parts[at] && parts[at] !== english ? translated(parts[at]) : (parts[at] ?? "")) : english;
}

// A text node or an attribute. Its English is kept, to switch back.
function update(node) {
  const [english, shown] = changed.get(node) ?? [];
  const source = node.nodeValue === shown ? english : node.nodeValue;
  const words = source.trim().replace(/\s+/g, " ");
  const wanted = chinese && words && translated(words) !== words ? ` ${translated(words)} `.slice(node.name ? 1 : 0) : source;
  changed.set(node, [source, wanted]);
  if (node.nodeValue !== wanted) node.nodeValue = wanted;
}

function visit(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.parentElement?.closest(VERBATIM) || update(node);
  for (const name of ATTRIBUTES) if (node.hasAttribute?.(name)) update(node.getAttributeNode(name));
  node.childNodes.forEach(visit);
}

const observer = new MutationObserver((changes) => {
  for (const { type, target, addedNodes } of changes) (type === "childList" ? addedNodes : [target]).forEach(visit);
});

function apply() {
  [button.textContent, button.lang] = chinese ? ["English", "en"] : ["中文", "zh"];
  document.documentElement.lang = chinese ? "zh" : "en";
  observer.disconnect();
  visit(document.body);
  if (chinese) observer.observe(document.body, { subtree: true, childList: true, characterData: true, attributeFilter: ATTRIBUTES });
}

button.onclick = () => {
  chinese = !chinese;
  localStorage.workbenchLanguage = chinese ? "zh" : "en";
  apply();
};
apply();
