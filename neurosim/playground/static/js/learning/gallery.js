// Images of the data, each with the class that a run predicts.
import { drawPixels, drawText, layOutGrid, prepareCanvas } from "../common/canvas.js";
import { decodeBytes } from "../common/files.js";
import { truncateText } from "../common/format.js";
import { computeTint, INK, NEGATIVE, RULE } from "../common/palette.js";

export function drawGallery(canvas, scene, { predictions }) {
  const { context, width, height } = prepareCanvas(canvas);
  const cells = layOutGrid(scene.images.length, { x: 0, y: 4, width, height: height - 4 }, 0.72);
  cells.forEach((cell, cellIndex) => {
    const [pixels, row] = [decodeBytes(scene.images[cellIndex]), scene.indices[cellIndex]];
    const box = { x: cell.x + 4, y: cell.y + 2, width: cell.width - 8, height: cell.width - 8 };
    drawPixels(context, scene.imageShape, (index) => computeTint(INK, pixels[index] / 255), box);
    const isWrong = predictions && predictions[row] !== scene.targets[row];
    Object.assign(context, { strokeStyle: isWrong ? NEGATIVE : RULE, lineWidth: isWrong ? 3 : 1 });
    context.strokeRect(box.x, box.y, box.width, box.height);
    if (!predictions) return;
    const text = `${isWrong ? "× " : ""}${truncateText(scene.labels[predictions[row]], 8)}`;
    const style = { color: isWrong ? "#a84f00" : INK, size: 14, weight: 700, maxWidth: cell.width };
    drawText(context, text, cell.x + cell.width / 2, box.y + box.height + 11, style);
  });
}
