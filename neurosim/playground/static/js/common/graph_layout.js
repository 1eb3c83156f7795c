// Arranges a network's inputs and layers in columns.
/** Returns lists of names from left to right. A feedback connection does not move its target. */
export function assignColumns(inputNames, layerNames, connections) {
  const depths = new Map(inputNames.map((name) => [name, 0]));
  const visiting = new Set();
  function computeDepth(name) {
    if (depths.has(name)) return depths.get(name);
    if (visiting.has(name)) return 0;
    visiting.add(name);
    const sources = connections.filter((each) => each.to === name).map((each) => each.from);
    depths.set(name, 1 + Math.max(0, ...sources.map(computeDepth)));
    return depths.get(name);
  }
  layerNames.toReversed().forEach(computeDepth);
  const columns = [];
  for (const name of [...inputNames, ...layerNames]) (columns[depths.get(name)] ??= []).push(name);
  return columns.filter(Boolean);
}
