// The circuit as SVG, with the neurons that fire and the wires whose signal arrives in this tick.
import { createSvgElement } from "../common/dom.js";
import { formatNumber, truncateText } from "../common/format.js";
import { assignColumns } from "../common/graph_layout.js";
import { getSignColor, INK } from "../common/palette.js";
import { listNeurons } from "./neurons.js";
import { RADIUS, routeWires } from "./routing.js";

const ROW_PITCH = 104;
const MAX_LABELLED_WIRE_COUNT = 30;

/** `getValue(group, index, age)` returns a signal `age` ticks ago. `onToggle` takes an input column. */
export function drawCircuit(svg, network, getValue, onToggle) {
  const neurons = listNeurons(network);
  const columns = assignColumns(Object.keys(network.inputs), Object.keys(network.layers), network.connections)
    .map((groups) => neurons.filter((neuron) => groups.includes(neuron.group)));
  const height = ROW_PITCH * Math.max(...columns.map((column) => column.length), 2.4) + 50;
  const width = Math.max(190 * columns.length, (0.95 * height * svg.clientWidth) / svg.clientHeight || 0);
  columns.forEach((column, columnIndex) =>
    column.forEach((neuron, row) => {
      neuron.x = (width * (columnIndex + 0.5)) / columns.length;
      neuron.y = 25 + ((height - 50) * (row + 0.5)) / column.length;
    }),
  );
  const wires = routeWires(listWires(network, neurons), neurons, height).map((wire) => {
    const isActive = getValue(wire.source.group, wire.source.index, wire.delay) > 0;
    return createWire(wire, isActive);
  });
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren(
    ...wires.map((wire) => wire.shape),
    ...(wires.length <= MAX_LABELLED_WIRE_COUNT ? wires.map((wire) => wire.label) : []),
    ...neurons.map((neuron, column) => {
      const element = createNeuron(neuron, getValue);
      if (neuron.isInput) element.onpointerdown = () => onToggle(column);
      return element;
    }),
  );
}

/** Lists the nonzero weights. `rank` counts the earlier wires between the same two neurons. */
function listWires(network, neurons) {
  const findNeuron = (group, index) => neurons.find((each) => each.group === group && each.index === index);
  const wires = [];
  for (const { from, to, weights, delay, veto } of network.connections) {
    weights?.forEach((row, targetIndex) =>
      row.forEach((weight, sourceIndex) => {
        if (!weight) return;
        const [source, target] = [findNeuron(from, sourceIndex), findNeuron(to, targetIndex)];
        const rank = wires.filter((wire) => wire.source === source && wire.target === target).length;
        wires.push({ source, target, weight, delay, veto, rank });
      }),
    );
  }
  return wires;
}

function createWire(wire, isActive) {
  const { points, labelPosition } = wire;
  const [[controlX, controlY], [endX, endY]] = points.slice(2);
  const color = wire.veto ? INK : getSignColor(wire.weight);
  // As in McCulloch and Pitts's diagrams, an inhibitory ending is a small circle.
  const head = wire.veto || wire.weight < 0
    ? createSvgElement("circle", { cx: 4, r: 5.5, fill: "#fff", "stroke-width": 2.5 })
    : createSvgElement("path", { d: "M-2 -6 10 0 -2 6Z", fill: color });
  const degrees = (Math.atan2(endY - controlY, endX - controlX) * 180) / Math.PI;
  head.setAttribute("transform", `translate(${endX} ${endY}) rotate(${degrees})`);
  const path = createSvgElement("path", {
    class: isActive ? "wire active" : "wire",
    d: `M${points[0]} C${points.slice(1).join(" ")}`,
    "stroke-dasharray": wire.veto ? "4 5" : "none",
  });
  const text = (wire.veto ? "veto" : formatNumber(wire.weight, 3)) + (wire.delay === 1 ? "" : ` Δ${wire.delay}`);
  const width = 7 * text.length + 11;
  const label = createSvgElement(
    "g",
    { class: "weight", transform: `translate(${labelPosition})` },
    createSvgElement("rect", { x: -width / 2, y: -9, width, height: 18, rx: 9, stroke: color }),
    createSvgElement("text", {}, text),
  );
  return { shape: createSvgElement("g", { stroke: color }, path, head), label };
}

function createNeuron({ group, index, name, isInput, layer, x, y }, getValue) {
  const value = getValue(group, index, 0);
  const shape = isInput
    ? createSvgElement("rect", { x: -RADIUS, y: -RADIUS + 4, width: 2 * RADIUS, height: 2 * RADIUS - 8, rx: 7 })
    : createSvgElement("circle", { r: RADIUS });
  const isThreshold = ["step", "sign"].includes(layer?.transfer);
  const text = isThreshold
    ? `${layer.strict ? ">" : "≥"}${formatNumber(layer.threshold[index], 3)}`
    : formatNumber(value ?? 0, 2);
  const potential = isInput ? undefined : getValue(`${group}.potential`, index, 0);
  const details = potential === undefined ? "" : `: potential ${formatNumber(potential)}, output ${formatNumber(value)}`;
  return createSvgElement(
    "g",
    { class: `neuron${isInput ? " input" : ""}${value > 0 ? " firing" : ""}`, transform: `translate(${x} ${y})` },
    shape,
    createSvgElement("title", {}, name + details),
    createSvgElement("text", { class: "value" }, text),
    createSvgElement("text", { class: "label", y: RADIUS + 13, "font-weight": 700 }, truncateText(name, 20)),
  );
}
