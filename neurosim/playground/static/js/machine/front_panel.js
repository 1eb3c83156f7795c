// The lamps of the association units, their potentiometers, and the response meters.
import { drawCircle, layOutGrid, prepareCanvas } from "../common/canvas.js";
import { computeFullScale, drawDial } from "../common/dial.js";
import { createElement } from "../common/dom.js";
import { formatNumber } from "../common/format.js";
import { DARK_PANEL, LAMP } from "../common/palette.js";

const getPanelColor = (value) => (value < 0 ? DARK_PANEL.negative : DARK_PANEL.positive);

/** Calls `drawCell(context, x, y, radius, index)` for `count` cells, in the same layout on any canvas. */
function drawCells(canvas, count, drawCell) {
  const { context, width, height } = prepareCanvas(canvas);
  layOutGrid(count, { x: 0, y: 0, width, height }).forEach((cell, index) => {
    drawCell(context, cell.x + cell.width / 2, cell.y + cell.height / 2, 0.44 * cell.width, index);
  });
}

export function drawUnits(canvas, units) {
  drawCells(canvas, units.length, (context, x, y, radius, index) => {
    drawCircle(context, x, y, 0.9 * radius, units[index] > 0 ? LAMP : DARK_PANEL.cell);
  });
}

/** The dials of active units are bright: only they add to the response, and only they turn. */
export function drawPotentiometers(canvas, weights, fullScale, units) {
  drawCells(canvas, weights.length, (context, x, y, radius, index) => {
    const isActive = units[index] > 0;
    context.globalAlpha = isActive ? 1 : 0.8;
    drawDial(context, x, y, radius, weights[index] / fullScale, {
      face: isActive ? "#56657a" : DARK_PANEL.cell,
      sector: getPanelColor(weights[index]),
      needle: isActive ? "#fff" : "#9aa8b8",
      rim: isActive ? "#fff" : null,
    });
  });
}

/** With two classes there is one response unit, and its sign selects the class. */
export function createMeters(labels, potentials) {
  const fullScale = Math.max(computeFullScale(potentials), 4);
  return potentials.map((potential, index) => {
    const bar = createElement("i");
    const width = (50 * Math.abs(potential)) / fullScale;
    Object.assign(bar.style, {
      left: `${potential < 0 ? 50 - width : 50}%`,
      width: `${width}%`,
      background: getPanelColor(potential),
    });
    const sum = `sum ${formatNumber(potential, 3)}`;
    const texts = potentials.length === 1 ? [labels[0], sum, labels[1]] : [labels[index], sum];
    const caption = createElement("p", {}, ...texts.map((text) => createElement("span", {}, text)));
    return createElement("div", { className: "meter" }, caption, createElement("div", {}, bar));
  });
}
