// Editable point sets in the square from -1 to 1. A point is [x, y, class], or [x, y] for a curve.
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

const generate = (count, getPoint) => Array.from({ length: count }, (_, index) => getPoint(index));
const toCartesian = (radius, angle) => [radius * Math.cos(angle), radius * Math.sin(angle)];

/** Returns the point at `index` of `count` that fill a disc evenly. */
function getDiscPoint(index, count, radius) {
  return toCartesian(radius * Math.sqrt((index + 0.5) / count), index * GOLDEN_ANGLE);
}

export const POINT_SETS = {
  clouds: generate(60, (index) => {
    const [x, y] = getDiscPoint(index, 60, 0.4);
    const side = index % 2 ? 1 : -1;
    return [x + 0.42 * side, y + 0.3 * side, index % 2];
  }),
  rings: generate(200, (index) => [...getDiscPoint(index, 200, 0.9), Number(index < 80)]).filter(
    (_, index) => index < 55 || index >= 105,
  ),
  spirals: generate(180, (index) => {
    const progress = index / 180;
    return [...toCartesian(0.1 + 0.8 * progress, 8 * progress + Math.PI * index), index % 2];
  }),
  wave: generate(50, (index) => {
    const x = 0.9 * (index / 24.5 - 1);
    return [x, 0.6 * Math.sin(4.5 * x) + 0.07 * Math.sin(index * index)];
  }),
};

export function formatPoints(points) {
  return points.map((point) => point.map((value) => Number(value.toFixed(2)))).join(";") || "none";
}

/** Returns the points that `settings` select, or null if its data is not a point set. */
export function getPoints({ data, points }) {
  const name = data.match(/^points:(.*)/)?.[1];
  if (!Object.hasOwn(POINT_SETS, name)) return null;
  const text = points || formatPoints(POINT_SETS[name]);
  return text === "none" ? [] : text.split(";").map((point) => point.split(",").map(Number));
}

export function isCurve({ data }) {
  return data === "points:wave";
}
