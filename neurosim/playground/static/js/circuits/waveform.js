// One trace per input and neuron. Inputs that are already set for later ticks are drawn faintly.
import { drawPolyline, drawText, getZoom, prepareCanvas } from "../common/canvas.js";
import { truncateText } from "../common/format.js";
import { INK, LAMP, MUTED, RULE } from "../common/palette.js";

const ROW_HEIGHT = 29;
const AXIS_HEIGHT = 22;
const LABEL_WIDTH = 92;
const MIN_TICK_WIDTH = 26;
const MAX_VISIBLE_TICKS = 60;

/**
 * Draws the ticks around `tickCount`. `getValue(traceIndex, tick)` may return undefined.
 *
 * Returns a function from a position on the canvas to {traceIndex, tick}.
 */
export function drawWaveform(canvas, neurons, tickCount, getValue) {
  canvas.style.height = `${(neurons.length * ROW_HEIGHT + AXIS_HEIGHT) * getZoom()}px`;
  const { context, width, height } = prepareCanvas(canvas);
  const visibleCount = Math.min(Math.max(Math.floor((width - LABEL_WIDTH) / MIN_TICK_WIDTH), 4), MAX_VISIBLE_TICKS);
  const firstTick = Math.max(tickCount + 2 - visibleCount, 0);
  const ticks = Array.from({ length: visibleCount }, (_, offset) => firstTick + offset);
  const tickWidth = (width - LABEL_WIDTH) / visibleCount;
  const getX = (tick) => LABEL_WIDTH + (tick - firstTick) * tickWidth;
  context.fillStyle = "#e1e7ef";
  if (tickCount) context.fillRect(getX(tickCount - 1), 0, tickWidth, height);
  for (const tick of ticks) {
    drawPolyline(context, [[getX(tick), 0], [getX(tick), height - AXIS_HEIGHT]], "#e8ecf1");
    const style = tick === tickCount - 1 ? { color: INK, weight: 700 } : {};
    drawText(context, tick, getX(tick + 0.5), height - 10, { ...style, maxWidth: tickWidth - 2 });
  }
  drawText(context, "tick", LABEL_WIDTH - 8, height - 10, { align: "right" });
  neurons.forEach((neuron, traceIndex) => {
    const values = ticks.map((tick) => getValue(traceIndex, tick));
    const known = values.filter(Number.isFinite);
    const [minimum, maximum] = [Math.min(0, ...known), Math.max(1, ...known)];
    const getY = (value) => ROW_HEIGHT * (traceIndex + 0.84 - (0.64 * (value - minimum)) / (maximum - minimum));
    const style = { align: "right", size: 14, color: neuron.isInput ? MUTED : INK, weight: 700, maxWidth: LABEL_WIDTH - 8 };
    drawText(context, truncateText(neuron.name, 14), LABEL_WIDTH - 8, ROW_HEIGHT * (traceIndex + 0.55), style);
    drawPolyline(context, [[LABEL_WIDTH, getY(0)], [width, getY(0)]], RULE);
    values.forEach((value, offset) => {
      if (!Number.isFinite(value)) return;
      const [x, y] = [getX(ticks[offset]), getY(value)];
      context.globalAlpha = ticks[offset] < tickCount ? 1 : 0.3;
      context.fillStyle = value > 0 ? LAMP : "#b9dcf2";
      context.fillRect(x, y, tickWidth, getY(0) - y);
      drawPolyline(context, [[x, getY(values[offset - 1] ?? value)], [x, y], [x + tickWidth, y]], INK, 2);
    });
    context.globalAlpha = 1;
  });
  return ([x, y]) => ({
    traceIndex: Math.floor(y / ROW_HEIGHT),
    tick: x < LABEL_WIDTH ? undefined : firstTick + Math.floor((x - LABEL_WIDTH) / tickWidth),
  });
}
