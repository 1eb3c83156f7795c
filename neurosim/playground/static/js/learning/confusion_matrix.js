// The number of rows of each true class that got each prediction.
import { drawText, drawVerticalText, prepareCanvas } from "../common/canvas.js";
import { truncateText } from "../common/format.js";
import { computeTint, INK, NEGATIVE, POSITIVE } from "../common/palette.js";

export function drawConfusionMatrix(canvas, { labels }, { confusion }) {
  const { context, width, height } = prepareCanvas(canvas);
  const left = 26 + Math.min(6 * Math.max(...labels.map((label) => label.length)), 50);
  const size = Math.min(width - left - 2, height - 40) / labels.length;
  const bottom = 4 + size * labels.length;
  confusion.forEach((counts, row) => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    counts.forEach((count, column) => {
      const [x, y] = [left + column * size, 4 + row * size];
      const tint = computeTint(row === column ? POSITIVE : NEGATIVE, 0.6 * Math.sqrt(count / total));
      context.fillStyle = count ? `rgb(${tint})` : "#f4f6f8";
      context.fillRect(x, y, size - 1, size - 1);
      const style = { color: INK, size: Math.min(0.5 * size, 20), weight: 700, maxWidth: size - 2 };
      if (count) drawText(context, count, x + size / 2, y + size / 2, style);
    });
    const [label, offset] = [truncateText(labels[row], 11), (row + 0.5) * size];
    drawText(context, label, left - 4, 4 + offset, { align: "right", maxWidth: left - 20 });
    drawText(context, label, left + offset, bottom + 9, { maxWidth: size - 2 });
  });
  drawText(context, "predicted class", left + bottom / 2, bottom + 25);
  drawVerticalText(context, "true class", 7, bottom / 2);
}
