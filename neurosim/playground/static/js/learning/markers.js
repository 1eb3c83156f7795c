// The marker of each class. Training rows are filled, and test rows are hollow.
import { paintPath } from "../common/canvas.js";
import { createElement } from "../common/dom.js";
import { getClassColor } from "../common/palette.js";

// Regular polygons, as [corner count, angle of the first corner in turns, relative radius].
const SHAPES = [[16, 0, 1], [3, -1 / 4, 1.35], [4, 1 / 8, 1.25], [4, 0, 1.3], [3, 1 / 4, 1.35]];

export function drawMarker(context, x, y, radius, classIndex, isHollow, color = getClassColor(classIndex)) {
  const [cornerCount, phase, scale] = SHAPES.at(classIndex % SHAPES.length);
  context.beginPath();
  for (let corner = 0; corner < cornerCount; corner++) {
    const angle = 2 * Math.PI * (phase + corner / cornerCount);
    context.lineTo(x + scale * radius * Math.cos(angle), y + scale * radius * Math.sin(angle));
  }
  context.closePath();
  if (isHollow) paintPath(context, "#fff", color, 1.4);
  else paintPath(context, color, "#fff", 0.8);
}

export function createMarkerIcon(classIndex, isHollow = false, color = undefined) {
  const canvas = createElement("canvas", { className: "marker", width: 42, height: 42 });
  const context = canvas.getContext("2d");
  context.scale(3, 3);
  drawMarker(context, 7, 7.5, 4.8, classIndex, isHollow, color);
  return canvas;
}
