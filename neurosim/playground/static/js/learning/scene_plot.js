// The data, with a run's decision regions, neuron lines, fitted curve, prototypes or errors.
import { drawCircle, drawPixels, drawPolyline, paintPath, prepareCanvas } from "../common/canvas.js";
import { decodeBytes } from "../common/files.js";
import { computeSignedTint, computeTint, getClassColor, INK, MUTED, NEGATIVE, POSITIVE } from "../common/palette.js";
import { Axes } from "./axes.js";
import { drawMarker } from "./markers.js";

/**
 * Draws `scene`, and returns its axes. `run` may lack any overlay.
 *
 * `highlights` has `lineIndex`, the selected first-layer neuron; `point`, the row of the last
 * step; and `cursor`, the keyboard's position.
 */
export function drawScene(canvas, scene, run, highlights) {
  const { context, width, height } = prepareCanvas(canvas);
  const axes = new Axes(width, height, scene.bounds);
  axes.drawFrame(context, scene.axisNames);
  axes.clipToFrame(context);
  if (run.regions) drawRegions(context, axes, run.regions, scene.classIndices);
  if (scene.kind === "fit") {
    const diagonal = scene.bounds[0].map((value) => axes.toCanvas([value, value]));
    drawPolyline(context, diagonal, MUTED, 1.5, [5, 4]);
  }
  drawPoints(context, axes, scene, run);
  run.lines?.forEach((line, index) => {
    const isSelected = index === highlights.lineIndex || run.lines.length === 1;
    context.globalAlpha = isSelected ? 1 : Math.min(0.7, 5 / run.lines.length);
    drawNeuronLine(context, axes, line, isSelected ? 2.5 : 1.1);
  });
  context.globalAlpha = 1;
  if (run.curve) {
    const getX = (index) => axes.box.x + (axes.box.width * index) / (run.curve.length - 1);
    drawPolyline(context, run.curve.map((y, index) => [getX(index), axes.toCanvas([0, y])[1]]), NEGATIVE, 3);
  }
  if (run.prototypes) drawPrototypes(context, run.prototypes.map(axes.toCanvas), scene.mapShape);
  for (const point of [highlights.point, highlights.cursor].filter(Boolean)) {
    drawCircle(context, ...axes.toCanvas(point), 13, null, INK, 2.5);
  }
  return axes;
}

function drawRegions(context, axes, regions, classIndices) {
  const [classes, margins] = [decodeBytes(regions.classes), decodeBytes(regions.margins)];
  const size = Math.sqrt(classes.length);
  const tints = [];
  const getColor = (index) => {
    const [classIndex, level] = [classes[index], margins[index] >> 3];
    const color = getClassColor(classIndices?.[classIndex] ?? classIndex);
    return (tints[32 * classIndex + level] ??= computeTint(color, 0.09 + (0.25 * level) / 31));
  };
  drawPixels(context, [size, size], getColor, axes.box, true);
}

function drawPoints(context, axes, scene, { predictions }) {
  const points = scene.points ?? predictions?.map((value, index) => [scene.targets[index], value]) ?? [];
  const radius = Math.min(Math.max(55 / Math.sqrt(points.length), 2.8), points.length > 8 ? 4.5 : 7.5);
  const [minimum, maximum] = [Math.min(...scene.targets), Math.max(...scene.targets)];
  points.forEach((point, index) => {
    const [position, target, isTest] = [axes.toCanvas(point), scene.targets[index], scene.isTest[index]];
    if (scene.task === "classify") {
      drawMarker(context, ...position, radius, scene.classIndices?.[target] ?? target, isTest);
      if (scene.kind === "projection" && predictions && predictions[index] !== target) {
        drawCircle(context, ...position, radius + 3.5, null, INK, 1.3);
      }
    } else if (scene.task === "regress" && scene.kind === "plane") {
      const tint = computeSignedTint((2 * (target - minimum)) / (maximum - minimum || 1) - 1);
      drawCircle(context, ...position, radius, `rgb(${tint})`, isTest ? "#fff" : MUTED);
    } else {
      drawMarker(context, ...position, radius, 0, isTest, scene.task === "regress" ? POSITIVE : "#8fa6bd");
    }
  });
}

/** Draws where a x + b y + c = 0, and the weight vector, which points to the positive side. */
function drawNeuronLine(context, axes, [a, b, c], lineWidth) {
  const { x, y, width, height } = axes.box;
  const [[xMin, xMax], [yMin, yMax]] = axes.bounds;
  const gradient = [(a * (xMax - xMin)) / width, (-b * (yMax - yMin)) / height]; // per pixel
  const slope = Math.hypot(...gradient);
  if (!slope) return;
  const [normalX, normalY] = gradient.map((value) => value / slope);
  const distance = ((a * (xMin + xMax)) / 2 + (b * (yMin + yMax)) / 2 + c) / slope; // from the centre
  const getPoint = (along, across) => [
    x + width / 2 + (across - distance) * normalX - along * normalY,
    y + height / 2 + (across - distance) * normalY + along * normalX,
  ];
  drawPolyline(context, [getPoint(-width, 0), getPoint(width, 0)], INK, lineWidth);
  const length = 12 + 40 * Math.tanh((slope * width) / 12);
  const headSize = 3 + 2 * lineWidth;
  drawPolyline(context, [getPoint(0, 0), getPoint(0, length)], INK, lineWidth + 0.4);
  context.beginPath();
  context.moveTo(...getPoint(0, length + 1.4 * headSize));
  context.lineTo(...getPoint(-0.7 * headSize, length));
  context.lineTo(...getPoint(0.7 * headSize, length));
  paintPath(context, INK);
}

function drawPrototypes(context, positions, mapShape) {
  positions.forEach((position, index) => {
    if (!mapShape) return;
    const columnCount = mapShape[1];
    const neighbours = [index % columnCount ? positions[index - 1] : null, positions[index - columnCount]];
    for (const neighbour of neighbours.filter(Boolean)) drawPolyline(context, [position, neighbour], INK, 1.2);
  });
  for (const position of positions) drawCircle(context, ...position, mapShape ? 3.5 : 7, NEGATIVE, INK);
}
