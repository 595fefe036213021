const FRAME_MILLISECONDS = 120;

function show(figure) {
  const plot = figure.querySelector(".plot");
  const data = JSON.parse(figure.querySelector("script").textContent);
  const choice = figure.querySelector("select");
  if (!choice) return drawChart(plot, data);
  const draw = () => drawScene(plot, data, choice.selectedIndex);
  choice.onchange = draw;
  const button = figure.querySelector("button");
  let timer = null;
  const advance = () => {
    choice.selectedIndex = (choice.selectedIndex + 1) % choice.length;
    draw();
  };
  button?.addEventListener("click", () => {
    timer = timer ? clearInterval(timer) : setInterval(advance, FRAME_MILLISECONDS);
    button.textContent = timer ? "Pause" : "Play";
  });
  return draw();
}

// One figure at a time, so that the answer at the top can be read at once.
(async () => {
  for (const figure of document.querySelectorAll("figure")) {
    await new Promise((resume) => setTimeout(resume));
    await show(figure);
  }
  document.body.dataset.drawn = "yes";
})();
