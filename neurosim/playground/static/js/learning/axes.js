// A plot's frame, ticks and axis names, and its mapping from data to the canvas.
import { drawPolyline, drawText, drawVerticalText } from "../common/canvas.js";
import { formatNumber, truncateText } from "../common/format.js";
import { RULE } from "../common/palette.js";

export class Axes {
  /** `bounds` is [[xMin, xMax], [yMin, yMax]]. */
  constructor(width, height, bounds, margin = { left: 40, bottom: 32 }) {
    this.bounds = bounds;
    this.box = { x: margin.left, y: 4, width: width - margin.left - 4, height: height - margin.bottom - 4 };
  }

  toCanvas = ([x, y]) => {
    const [[[xMin, xMax], [yMin, yMax]], box] = [this.bounds, this.box];
    return [box.x + ((x - xMin) / (xMax - xMin)) * box.width, box.y + ((yMax - y) / (yMax - yMin)) * box.height];
  };

  toData = ([x, y]) => {
    const [[[xMin, xMax], [yMin, yMax]], box] = [this.bounds, this.box];
    return [xMin + ((x - box.x) / box.width) * (xMax - xMin), yMax - ((y - box.y) / box.height) * (yMax - yMin)];
  };

  /** `yTicks` holds [position, text] pairs. */
  drawFrame(context, [xName, yName], yTicks = computeTicks(this.bounds[1], 5)) {
    const { x, y, width, height } = this.box;
    for (const [value, text] of computeTicks(this.bounds[0], Math.max(width / 110, 5))) {
      const [position] = this.toCanvas([value, 0]);
      drawPolyline(context, [[position, y], [position, y + height]], "#e8ecf1");
      drawText(context, text, Math.min(position, x + width - 3 * text.length), y + height + 10, { size: 11 });
    }
    for (const [value, text] of yTicks) {
      const [, position] = this.toCanvas([0, value]);
      drawPolyline(context, [[x, position], [x + width, position]], "#e8ecf1");
      drawText(context, text, x - 4, Math.max(position, 7), { align: "right", size: 11, maxWidth: x - 15 });
    }
    Object.assign(context, { strokeStyle: RULE, lineWidth: 2 });
    context.strokeRect(x, y, width, height);
    drawText(context, truncateText(xName, 40), x + width / 2, y + height + 24);
    drawVerticalText(context, truncateText(yName, 40), 7, y + height / 2);
  }

  clipToFrame(context) {
    context.beginPath();
    context.rect(this.box.x, this.box.y, this.box.width, this.box.height);
    context.clip();
  }
}

/** Returns at most about `maxCount` round values in the range, each with its text. */
export function computeTicks([minimum, maximum], maxCount) {
  const minStep = (maximum - minimum) / maxCount;
  const decade = 10 ** Math.floor(Math.log10(minStep));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= minStep);
  const firstIndex = Math.ceil(minimum / step);
  return Array.from({ length: Math.floor(maximum / step) - firstIndex + 1 }, (_, index) => {
    const value = (firstIndex + index) * step;
    return [value, formatNumber(value, 6)];
  });
}
