// Gathers a burst of edits, such as typing or opening a preset, into one event.
let timer;
window.addEventListener("workbench-edit", () => {
  clearTimeout(timer);
  timer = setTimeout(() => trigger("input"), 150);
});
