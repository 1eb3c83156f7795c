// Numbers and names as text.
/** Rounds to `digits` significant digits. The server sends a non-finite number as null. */
export function formatNumber(value, digits = 4) {
  if (value === null) return "n/a";
  const rounded = Number(value.toPrecision(digits));
  const isExtreme = rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7);
  return (isExtreme ? rounded.toExponential() : String(rounded)).replace(/^-/, "−");
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatNeuronName(layerName, layerSize, index) {
  return layerSize === 1 ? layerName : `${layerName}[${index}]`;
}

export function truncateText(text, maxLength) {
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}
