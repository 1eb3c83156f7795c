// A network's inputs and neurons as one flat list, in the order of the input columns and the waveform.
import { formatNeuronName } from "../common/format.js";

export function listNeurons(network) {
  const expand = (group, size, properties) =>
    Array.from({ length: size }, (_, index) => ({ group, index, name: formatNeuronName(group, size, index), ...properties }));
  return [
    ...Object.entries(network.inputs).flatMap(([name, size]) => expand(name, size, { isInput: true })),
    ...Object.entries(network.layers).flatMap(([name, layer]) => expand(name, layer.size, { layer })),
  ];
}
