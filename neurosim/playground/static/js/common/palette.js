// Canvas colours. Classes use Okabe and Ito's colour-blind-safe hues, and also differ in shape.
export const INK = "#17212e";
export const MUTED = "#526071";
export const RULE = "#d5dbe3";
export const LAMP = "#ffc53d";
export const POSITIVE = "#0072b2";
export const NEGATIVE = "#d96c00";
export const RUN_COLORS = [INK, "#b0368c"];
export const DARK_PANEL = { positive: "#56b4e9", negative: "#ffa940", cell: "#121922" };

const CLASS_COLORS = [
  NEGATIVE, POSITIVE, "#009e73", "#cc79a7", "#56b4e9", "#b8a400", "#333333", "#7a4fc4", "#8c510a",
  "#8a949f",
];

/** A class that is absent from the training rows has the index -1, and the last colour. */
export function getClassColor(index) {
  return CLASS_COLORS.at(index % CLASS_COLORS.length);
}

export function getSignColor(value) {
  return value < 0 ? NEGATIVE : POSITIVE;
}

/** Returns [red, green, blue] between white, at `amount` 0, and `color`, at 1. */
export function computeTint(color, amount) {
  const code = parseInt(color.slice(1), 16);
  return [code >> 16, (code >> 8) & 255, code & 255].map((value) => 255 + (value - 255) * amount);
}

/** Returns the colour of `value`, from -1 to 1, on the diverging scale. */
export function computeSignedTint(value) {
  return computeTint(getSignColor(value), Math.min(Math.abs(value), 1));
}
