// Names this browser tab to the server, so that a reload finds its edits again; and the keyboard's shortcut.
sessionStorage.workbenchTab ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
props.value = sessionStorage.workbenchTab;
trigger("input");

document.addEventListener(
  "keydown",
  (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.stopPropagation();
    [...document.querySelectorAll("#work button.primary")].find((button) => button.checkVisibility())?.click();
  },
  true,
);
