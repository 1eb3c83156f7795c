// Every weight: as a matrix per connection, as dials on `mark1`, or as one image per neuron.
import { drawPixels, drawText, layOutGrid, prepareCanvas } from "../common/canvas.js";
import { computeFullScale, drawDial } from "../common/dial.js";
import { formatNumber } from "../common/format.js";
import { computeSignedTint, getSignColor, INK, MUTED, RULE } from "../common/palette.js";

const HEADING_HEIGHT = 20;
const MAX_CONNECTION_COUNT = 4;
const MIN_DIAL_SIZE = 9;

export function drawWeights(canvas, scene, { network, hasDials }) {
  const { context, width, height } = prepareCanvas(canvas);
  const connections = network.connections.slice(0, MAX_CONNECTION_COUNT);
  const shares = connections.map(({ weights }) => (weights.length * weights[0].length) ** 0.3);
  const totalShare = shares.reduce((sum, share) => sum + share);
  let top = 0;
  connections.forEach(({ from, to, weights }, index) => {
    const sectionHeight = (height * shares[index]) / totalShare;
    const box = { x: 2, y: top + HEADING_HEIGHT, width: width - 4, height: sectionHeight - HEADING_HEIGHT - 2 };
    const isImage = scene.imageShape && Object.hasOwn(network.inputs, from);
    const values = weights.flat();
    const scale = isImage ? Math.max(...values.map(Math.abs)) || 1 : computeFullScale(values);
    const layerSize = network.layers.find((layer) => layer.name === to).size;
    const omission = weights.length < layerSize ? `, first ${weights.length} neurons` : "";
    drawText(context, `${from} → ${to}, within ±${formatNumber(scale, 2)}${omission}`, width / 2, top + 11);
    const isClassLayer = connections.length === 1 && layerSize === scene.labels.length;
    if (isImage) drawImages(context, weights, scale, box, scene.imageShape, isClassLayer ? scene.labels : null);
    else drawMatrix(context, weights, scale, box, hasDials);
    top += sectionHeight;
  });
}

function drawImages(context, weights, scale, box, shape, labels) {
  const aspectRatio = shape[1] / shape[0];
  layOutGrid(weights.length, box, aspectRatio / (labels ? 1.2 : 1)).forEach((cell, neuron) => {
    const tile = { ...cell, width: 0.9 * cell.width, height: (0.9 * cell.width) / aspectRatio };
    const style = { color: INK, weight: 700, maxWidth: tile.width };
    if (labels) drawText(context, labels[neuron], tile.x + tile.width / 2, tile.y + tile.height + 9, style);
    drawPixels(context, shape, (index) => computeSignedTint((1.3 * weights[neuron][index]) / scale), tile);
    Object.assign(context, { strokeStyle: RULE, lineWidth: 1 });
    context.strokeRect(tile.x, tile.y, tile.width, tile.height);
  });
}

/** The longer side of the matrix runs horizontally. */
function drawMatrix(context, weights, scale, box, hasDials) {
  const isTall = weights.length > weights[0].length;
  const rows = isTall ? weights[0].map((_, column) => weights.map((row) => row[column])) : weights;
  const [values, columnCount] = [rows.flat(), rows[0].length];
  const size = Math.min(box.width / columnCount, box.height / rows.length, 64);
  const left = box.x + (box.width - size * columnCount) / 2;
  const hasRoomForDials = hasDials && size >= MIN_DIAL_SIZE;
  if (!hasRoomForDials) {
    const area = { x: left, y: box.y, width: size * columnCount, height: Math.min(Math.max(size, 22) * rows.length, box.height) };
    drawPixels(context, [rows.length, columnCount], (index) => computeSignedTint((0.8 * values[index]) / scale), area);
  }
  values.forEach((value, index) => {
    const x = left + size * ((index % columnCount) + 0.5);
    const y = box.y + size * (Math.floor(index / columnCount) + 0.5);
    if (hasRoomForDials) {
      const colors = { face: "#fff", sector: getSignColor(value), needle: INK, rim: MUTED };
      drawDial(context, x, y, 0.44 * size, value / scale, colors);
    } else if (size >= 30) {
      drawText(context, formatNumber(Number(value.toFixed(2)), 3), x, y, { color: INK, maxWidth: size - 2 });
    }
  });
}
