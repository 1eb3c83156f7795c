// A potentiometer, drawn as a dial that turns by up to 135 degrees either way.
import { drawCircle, drawPolyline, paintPath } from "./canvas.js";

const MAX_ANGLE = 0.75 * Math.PI;

/** Returns the smallest power of two, from 1, that covers `values`. It seldom changes in a run. */
export function computeFullScale(values) {
  const peak = values.reduce((maximum, value) => Math.max(maximum, Math.abs(value)), 1);
  return 2 ** Math.ceil(Math.log2(peak));
}

/** `position` is from -1 to 1. `colors` has `face`, `sector`, `needle` and, optionally, `rim`. */
export function drawDial(context, x, y, radius, position, colors) {
  const [top, angle] = [-Math.PI / 2, position * MAX_ANGLE - Math.PI / 2];
  drawCircle(context, x, y, radius, colors.face);
  context.beginPath();
  context.moveTo(x, y);
  context.arc(x, y, Math.max(radius, 0), top, angle, position < 0);
  paintPath(context, colors.sector);
  if (colors.rim) drawCircle(context, x, y, radius, null, colors.rim, colors.rimWidth);
  const tip = [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
  drawPolyline(context, [[x, y], tip], colors.needle, Math.min(Math.max(radius / 6, 1), 3));
}
