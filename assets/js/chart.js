// Draws a Plotly figure, and draws it again only when it has changed. The library is fetched when first needed.
const library = new Promise((onload) => {
  document.head.append(Object.assign(document.createElement("script"), { src: new URL("../plotly/plotly.min.js", import.meta.url), onload }));
});

// Returns the function that page.js calls after each later drawing.
export default async (element) => {
  await library;
  let drawn;
  const draw = () => {
    if (drawn === element.dataset.figure || !element.isConnected) return;
    const { data, layout } = JSON.parse((drawn = element.dataset.figure));
    Plotly.react(element.firstElementChild, data, layout, { displayModeBar: false, responsive: true });
  };
  draw();
  return draw;
};
