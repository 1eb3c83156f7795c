// The tables of thresholds, weights and delays. They edit the network object in place.
import { createElement, createTable } from "../common/dom.js";
import { listNeurons } from "./neurons.js";

export function createEditorTables(network, onEdit) {
  const neurons = listNeurons(network);
  const getName = (group, index) => neurons.find((each) => each.group === group && each.index === index).name;
  const createInput = (container, key, ariaLabel, attributes = { step: "any" }) => {
    const input = createElement("input", { type: "number", value: container[key], ariaLabel, ...attributes });
    input.onchange = () => {
      container[key] = Number.isNaN(input.valueAsNumber) ? input.value : input.valueAsNumber;
      onEdit();
    };
    return input;
  };
  const thresholdRows = neurons.filter((neuron) => neuron.layer).map(({ name, layer, index }) => [
    name,
    createElement("td", {}, layer.transfer),
    createElement("td", {}, createInput(layer.threshold, index, `Threshold of ${name}`)),
  ]);
  const connectionRows = network.connections.map((connection) => {
    const { from, to, weights, veto } = connection;
    const inputs = weights.flatMap((row, target) =>
      row.map((_, source) => createInput(row, source, `Weight from ${getName(from, source)} to ${getName(to, target)}`)),
    );
    for (const input of inputs) input.title = input.ariaLabel;
    const matrix = createElement("div", { className: "matrix" }, ...inputs);
    matrix.style.gridTemplateColumns = `repeat(${weights[0].length}, auto)`;
    return [
      `${from} → ${to}${veto ? " (veto)" : ""}`,
      createElement("td", {}, matrix),
      createElement("td", {}, createInput(connection, "delay", `Delay from ${from} to ${to}`, { min: 0 })),
    ];
  });
  return [
    createTable("", ["neuron", "transfer", "threshold"], thresholdRows),
    createTable("", ["connection", "weights", "delay"], connectionRows),
  ];
}
