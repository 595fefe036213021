const byId = (id) => document.getElementById(id);
const inputs = [...document.querySelectorAll("input")];
const short = (value, digits) => String(Number(value.toPrecision(digits)));
const valueAt = ({ low, high, logarithmic }, share) => (logarithmic ? low * (high / low) ** share : low + (high - low) * share);
const shareOf = ({ low, high, logarithmic, value }) => (logarithmic ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low));
let values = [];
let drawnPlace = null;
let isBusy = false;
let isBehind = false;

async function ask(address, body) {
  const headers = { "Content-Type": "application/json" };
  try {
    return await (await fetch(address, { method: "POST", headers, body: JSON.stringify(body) })).json();
  } catch {
    return { error: "foamcgm explore has stopped. Start it again, and open the address it prints." };
  }
}

// While one answer is under way, only the latest position of the sliders is kept.
async function update() {
  inputs.forEach((input, index) => { input.nextElementSibling.value = short(values[index], 3); });
  isBehind = isBusy;
  if (isBusy) return;
  isBusy = true;
  const place = byId("place").value;
  const answer = await ask("answer", { values, colouring: byId("colouring").value, place });
  byId("warning").textContent = answer.error ?? answer.warning;
  if (!answer.error) {
    byId("outputs").replaceChildren();
    for (const [name, value, deviation, unitName] of answer.outputs) {
      const row = byId("outputs").insertRow();
      row.dataset.value = value;
      for (const text of [name, short(value, 5), `± ${short(deviation, 2)}`, unitName]) row.insertCell().textContent = text;
    }
    await drawScene(document.querySelector(".plot"), answer.scene, 0, place !== drawnPlace);
    drawnPlace = place;
  }
  isBusy = false;
  document.body.dataset.drawn = Number(document.body.dataset.drawn ?? 0) + 1;
  if (isBehind) update();
}

function reset() {
  values = SLIDERS.map((slider) => slider.value);
  inputs.forEach((input, index) => { input.value = shareOf(SLIDERS[index]); });
  update();
}

inputs.forEach((input, index) => input.addEventListener("input", () => {
  values[index] = valueAt(SLIDERS[index], Number(input.value));
  update();
}));
byId("colouring").onchange = byId("place").onchange = update;
byId("reset").onclick = reset;
byId("save").onclick = async () => {
  const answer = await ask("save", { values });
  byId("saved").textContent = answer.error ?? `Saved. Solve it with: foamcgm run ${answer.set}`;
};
reset();
