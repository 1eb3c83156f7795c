// Chooses each wire's curve and label position, so that they avoid neurons and other labels.
export const RADIUS = 25;
const BENDS = [0, -0.25, 0.25, -0.5, 0.5, -0.75, 0.75, -1.05, 1.05]; // radians, the straightest first
const LABEL_FRACTIONS = [0.5, 0.65, 0.35, 0.75, 0.25];
const SAMPLE_FRACTIONS = Array.from({ length: 19 }, (_, index) => (index + 1) / 20);
const MAX_ROUTED_WIRE_COUNT = 100; // more wires stay straight

/** Adds `points`, the control points of a Bézier curve, and `labelPosition` to each wire. */
export function routeWires(wires, neurons, height) {
  const labelPositions = [];
  return wires.map((wire) => {
    if (wires.length > MAX_ROUTED_WIRE_COUNT) return { ...wire, points: createCurve(wire, 0), labelPosition: [0, 0] };
    const others = neurons.filter((neuron) => neuron !== wire.source && neuron !== wire.target);
    const hasReverse = wires.some((other) => other.source === wire.target && other.target === wire.source);
    const curves = BENDS.filter((bend) => !hasReverse || bend < 0).map((bend) => createCurve(wire, bend - 0.3 * wire.rank));
    const points = findMinimum(curves, (curve) =>
      SAMPLE_FRACTIONS.reduce((cost, fraction) => {
        const [x, y] = evaluateCurve(curve, fraction);
        return cost + Math.max(10 - y, y - height + 10, 0) + measureNeuronOverlap([x, y], others);
      }, 0),
    );
    const labelPosition = findMinimum(
      LABEL_FRACTIONS.map((fraction) => evaluateCurve(points, fraction)),
      ([x, y]) => labelPositions.reduce(
        (cost, [otherX, otherY]) => cost + Math.max(24 - Math.hypot((x - otherX) / 2, y - otherY), 0),
        measureNeuronOverlap([x, y], neurons),
      ),
    );
    labelPositions.push(labelPosition);
    return { ...wire, points, labelPosition };
  });
}

function createCurve({ source, target, rank }, bend) {
  const getPolarPoint = ({ x, y }, angle, distance) => [x + distance * Math.cos(angle), y + distance * Math.sin(angle)];
  let [startAngle, endAngle, reach] = [-1.35, -0.3, 85 + 35 * rank]; // a loop at the upper right
  if (source !== target) {
    const direction = Math.atan2(target.y - source.y, target.x - source.x);
    [startAngle, endAngle] = [direction + bend, direction + Math.PI - bend];
    reach = Math.hypot(target.x - source.x, target.y - source.y) / 3 + RADIUS / 2;
  }
  return [
    getPolarPoint(source, startAngle, RADIUS),
    getPolarPoint(source, startAngle, reach),
    getPolarPoint(target, endAngle, reach),
    getPolarPoint(target, endAngle, RADIUS + 11),
  ];
}

function evaluateCurve(points, t) {
  const factors = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t ** 3];
  return [0, 1].map((axis) => points.reduce((sum, point, index) => sum + factors[index] * point[axis], 0));
}

/** A neuron occupies its circle and the name below it. */
function measureNeuronOverlap([x, y], neurons) {
  return neurons.reduce((sum, neuron) => sum + Math.max(RADIUS + 22 - Math.hypot(x - neuron.x, y - neuron.y - 8), 0), 0);
}

function findMinimum(candidates, getCost) {
  const costs = candidates.map(getCost);
  return candidates[costs.indexOf(Math.min(...costs))];
}
