// The network, with a line per weight. With one or two inputs, each neuron shows its output.
import { drawPixels, drawPolyline, drawText, paintPath, prepareCanvas } from "../common/canvas.js";
import { computeFullScale, drawDial } from "../common/dial.js";
import { decodeBytes } from "../common/files.js";
import { formatNumber, truncateText } from "../common/format.js";
import { assignColumns } from "../common/graph_layout.js";
import { computeSignedTint, getSignColor, INK, LAMP, MUTED, POSITIVE } from "../common/palette.js";

const MAX_NEURONS_PER_COLUMN = 10;
const MAX_DIAL_COUNT = 24;
const MAX_LABELLED_EDGE_COUNT = 4;

/** Draws `run.network`, and returns the neurons' boxes, each with its `layer` and `index`. */
export function drawNetwork(canvas, scene, run, [selectedLayer, selectedIndex]) {
  const { context, width, height } = prepareCanvas(canvas);
  const nodes = layOutNodes(context, run.network, width, height);
  const edges = run.network.connections.flatMap(({ from, to, weights }) =>
    nodes.filter((node) => node.layer === to).flatMap((target) =>
      nodes.filter((node) => node.layer === from).map((source) => (
        { source, target, weight: weights[target.index]?.[source.index] ?? 0 }
      )),
    ),
  );
  drawEdges(context, edges, run.hasDials);
  for (const node of nodes) {
    const isSelected = node.layer === selectedLayer && node.index === selectedIndex;
    drawNode(context, node, run.thumbnails?.[node.layer]?.[node.index], scene.kind, isSelected);
    if (!node.isInput && edges.length <= MAX_LABELLED_EDGE_COUNT) {
      const bias = run.network.layers.find((layer) => layer.name === node.layer).biases[node.index];
      const style = { color: INK, size: 15, weight: 700, maxWidth: 54 };
      drawText(context, "bias", node.x + node.width / 2, node.y + node.height + 14);
      drawText(context, formatNumber(bias, 3), node.x + node.width / 2, node.y + node.height + 30, style);
    }
    if (node.isInput && node.height >= 16) {
      const style = { color: INK, size: 11, maxWidth: node.width - 4 };
      const text = truncateText(scene.inputNames[node.index], 12);
      drawText(context, text, node.x + node.width / 2, node.y + node.height / 2, style);
    }
  }
  return nodes.filter((node) => !node.isInput);
}

/** Returns the box of each neuron that fits, and draws the columns' captions. */
function layOutNodes(context, { inputs, layers, connections }, width, height) {
  const groups = new Map(layers.map((layer) => [layer.name, layer]));
  for (const [name, size] of Object.entries(inputs)) groups.set(name, { size });
  const columns = assignColumns(Object.keys(inputs), layers.map((layer) => layer.name), connections);
  return columns.flatMap((names, columnIndex) => {
    const neurons = names.flatMap((layer) =>
      Array.from({ length: groups.get(layer).size }, (_, index) => ({ layer, index })),
    );
    const visible = neurons.slice(0, MAX_NEURONS_PER_COLUMN);
    const isInput = columnIndex === 0;
    const pitch = Math.min((height - 36) / visible.length, 110);
    const size = Math.min(pitch - 4, isInput ? 26 : 44, width / columns.length / 2);
    const nodeWidth = isInput ? 44 : size;
    const centre = 26 + ((width - 54) * columnIndex) / (columns.length - 1);
    const kind = groups.get(names[0]).transfer ?? (neurons.length === 1 ? "input" : "inputs");
    const count = visible.length < neurons.length ? `${visible.length} of ${neurons.length}` : neurons.length;
    drawText(context, count, centre, height - 22, { weight: 700, maxWidth: 52 });
    drawText(context, kind, centre, height - 8, { maxWidth: 52 });
    return visible.map((neuron, index) => ({
      ...neuron,
      isInput,
      x: centre - nodeWidth / 2,
      y: (height - 30) / 2 + pitch * (index - (visible.length - 1) / 2) - size / 2,
      width: nodeWidth,
      height: size,
    }));
  });
}

function drawEdges(context, edges, hasDials) {
  const fullScale = computeFullScale(edges.map((edge) => edge.weight));
  const maxLineWidth = edges.length > 60 ? 3.5 : 8;
  const getPoint = ({ source, target }, fraction) => {
    const [x, y] = [source.x + source.width, source.y + source.height / 2];
    return [x + (target.x - x) * fraction, y + (target.y + target.height / 2 - y) * fraction];
  };
  for (const edge of edges) {
    const magnitude = Math.abs(edge.weight) / fullScale;
    context.globalAlpha = Math.min(0.4 + 1.3 * magnitude, 0.9);
    const color = edge.weight ? getSignColor(edge.weight) : MUTED;
    drawPolyline(context, [getPoint(edge, 0), getPoint(edge, 1)], color, 0.8 + maxLineWidth * magnitude);
  }
  context.globalAlpha = 1;
  for (const edge of edges) {
    const isSparse = edges.length <= MAX_LABELLED_EDGE_COUNT;
    // Edges into one neuron converge, so alternate ones have their dials at different distances.
    const [x, y] = getPoint(edge, isSparse || !edge.source.isInput ? 0.4 : 0.5 + 0.27 * (edge.source.index % 2));
    const radius = isSparse ? 20 : 9.5;
    if (hasDials && edges.length <= MAX_DIAL_COUNT) {
      const colors = { face: "#fff", sector: getSignColor(edge.weight), needle: INK, rim: INK };
      drawDial(context, x, y, radius, edge.weight / fullScale, colors);
    }
    if (isSparse) {
      const side = edge.source.y > edge.target.y + edge.target.height / 2 ? 1 : -1;
      const style = { color: INK, size: 15, weight: 700 };
      drawText(context, formatNumber(edge.weight, 3), x, y + side * (hasDials ? 32 : 20), style);
    }
  }
}

function drawNode(context, node, thumbnail, sceneKind, isSelected) {
  const traceOutline = () => {
    context.beginPath();
    context.roundRect(node.x, node.y, node.width, node.height, 5);
  };
  traceOutline();
  if (isSelected) paintPath(context, null, LAMP, 9);
  paintPath(context, node.isInput ? "#eef1f5" : "#fff");
  const outputs = thumbnail && decodeBytes(thumbnail);
  if (outputs && sceneKind === "curve") {
    const points = [...outputs].map((output, index) => [
      node.x + (node.width * index) / (outputs.length - 1),
      node.y + node.height * (0.9 - (0.8 * output) / 255),
    ]);
    drawPolyline(context, points, POSITIVE, 2);
  } else if (outputs) {
    const size = Math.sqrt(outputs.length);
    context.save();
    context.clip();
    drawPixels(context, [size, size], (index) => computeSignedTint((outputs[index] - 127.5) / 160), node, true);
    context.restore();
  }
  traceOutline();
  paintPath(context, null, node.isInput ? MUTED : INK, 1.4);
}
