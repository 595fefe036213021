const CONFIG = { responsive: true, displaylogo: false, showSendToCloud: false };
const FONT = { family: "system-ui, sans-serif", size: 12 };
const AXES = ["x", "y", "z"];
const xyz = (values) => ({ x: values[0], y: values[1], z: values[2] });
const unit = (axis, length = 1) => xyz(AXES.map((_, other) => (other === axis ? length : 0)));

function drawChart(element, chart) {
  const axis = (text) => ({ title: { text, standoff: 8 }, automargin: true, zeroline: false, exponentformat: "e" });
  return Plotly.newPlot(element, chart.traces, {
    xaxis: axis(chart.x),
    yaxis: { ...axis(chart.y), type: chart.logarithmic ? "log" : "linear" },
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: FONT,
  }, { ...CONFIG, displayModeBar: false });
}

function sceneLayout(element, scene) {
  const isFlat = scene.flat !== null;
  const longest = Math.max(...scene.bounds.map(([low, high]) => high - low));
  const ranges = scene.bounds.map(([low, high]) => [low - 0.01 * longest, high + 0.01 * longest]);
  const sides = ranges.map(([low, high]) => high - low);
  const [across, upward] = [0, 1, 2].filter((axis) => axis !== scene.flat);
  // An orthographic view is two units high.
  const wide = (element.clientWidth - 200) / element.clientHeight;
  const scale = isFlat ? Math.min(1.55 / sides[upward], (1.8 * wide) / sides[across]) : 1.9 / Math.hypot(...sides);
  const layout = {
    aspectmode: "manual",
    aspectratio: xyz(sides.map((side) => side * scale)),
    dragmode: isFlat ? "pan" : "orbit",
    camera: {
      projection: { type: "orthographic" },
      eye: isFlat ? unit(scene.flat, scene.flat === 1 ? -2 : 2) : xyz(scene.eye),
      up: unit(isFlat ? upward : scene.up),
    },
  };
  AXES.forEach((name, axis) => {
    layout[`${name}axis`] = {
      title: { text: `${name} (m)` }, range: ranges[axis], visible: axis !== scene.flat,
      nticks: Math.max(3, Math.round((8 * sides[axis]) / longest)), showgrid: !isFlat, zeroline: false, showspikes: false, tickangle: 0,
    };
  });
  return { scene: layout, margin: { l: 0, r: 0, t: 0, b: 0 }, legend: { x: 0, y: 1 }, font: FONT };
}

// The layout is made once for each geometry, so that the view stays where the reader turned it.
function drawScene(element, scene, index, isNewGeometry = !element.layout) {
  const layer = scene.layers[index];
  const [i, j, k] = scene.triangles;
  const mesh = {
    type: "mesh3d", ...xyz(scene.positions[layer.position]), i, j, k,
    intensity: layer.values, intensitymode: "cell", cmin: layer.range[0], cmax: layer.range[1],
    colorscale: layer.signed ? "RdBu" : "Viridis",
    colorbar: { title: { text: layer.unit, side: "right" }, thickness: 14, len: 0.8, exponentformat: "e" },
    lighting: scene.flat === null ? { ambient: 0.6, diffuse: 0.55, specular: 0 } : { ambient: 1, diffuse: 0, specular: 0, fresnel: 0 },
    hoverinfo: "skip",
  };
  const lines = { type: "scatter3d", mode: "lines", ...xyz(scene.lines), line: { color: "#8c8c8c", width: 2 }, showlegend: false, hoverinfo: "skip" };
  const markers = Object.entries(scene.markers).map(([name, points], place) => (
    { type: "scatter3d", mode: "markers", name, ...xyz(points), marker: { size: 3, color: place ? "#000" : "#e07b00" } }
  ));
  const traces = scene.lines[0].bdata ? [mesh, lines, ...markers] : [mesh];
  return Plotly.react(element, traces, isNewGeometry ? sceneLayout(element, scene) : element.layout, CONFIG);
}
