// Drawing primitives, in CSS pixels.
import { MUTED } from "./palette.js";

const FONT_FAMILY = getComputedStyle(document.documentElement).fontFamily;

/** Clears `canvas`, matches its resolution to the screen, and returns its context and size. */
export function prepareCanvas(canvas) {
  const { clientWidth, clientHeight } = canvas;
  const [pixelWidth, pixelHeight] = [clientWidth, clientHeight].map((length) =>
    Math.round(length * devicePixelRatio),
  );
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
  }
  // The drawing units follow the root font size, so that text grows on a large screen.
  const zoom = getZoom();
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio * zoom, devicePixelRatio * zoom);
  return { context, width: clientWidth / zoom, height: clientHeight / zoom };
}

export function getZoom() {
  return parseFloat(getComputedStyle(document.documentElement).fontSize) / 15;
}

/** Returns a pointer event's position in the units of `prepareCanvas`. */
export function getPointerPosition(event) {
  return [event.offsetX / getZoom(), event.offsetY / getZoom()];
}

export function drawText(context, text, x, y, style = {}) {
  const { color = MUTED, align = "center", size = 12, weight = 400, maxWidth } = style;
  context.font = `${weight} ${size}px ${FONT_FAMILY}`;
  Object.assign(context, { fillStyle: color, textAlign: align, textBaseline: "middle" });
  context.fillText(text, x, y, maxWidth);
}

export function drawVerticalText(context, text, x, y) {
  context.save();
  context.translate(x, y);
  context.rotate(-Math.PI / 2);
  drawText(context, text, 0, 0);
  context.restore();
}

export function drawPolyline(context, points, color, lineWidth = 1, dashes = []) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: color, lineWidth, lineJoin: "round" });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

export function drawCircle(context, x, y, radius, fill, stroke, lineWidth = 1) {
  context.beginPath();
  context.arc(x, y, Math.max(radius, 0), 0, 2 * Math.PI);
  paintPath(context, fill, stroke, lineWidth);
}

export function paintPath(context, fill, stroke, lineWidth = 1) {
  if (fill) {
    context.fillStyle = fill;
    context.fill();
  }
  if (stroke) {
    Object.assign(context, { strokeStyle: stroke, lineWidth });
    context.stroke();
  }
}

/** Draws an image of `shape`, [rows, columns], whose pixel at an index is `getColor(index)`. */
export function drawPixels(context, [rowCount, columnCount], getColor, box, isSmooth = false) {
  const image = new ImageData(columnCount, rowCount);
  image.data.fill(255);
  for (let index = 0; index < rowCount * columnCount; index++) {
    image.data.set(getColor(index), 4 * index);
  }
  const bitmap = new OffscreenCanvas(columnCount, rowCount);
  bitmap.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = isSmooth;
  context.drawImage(bitmap, box.x, box.y, box.width, box.height);
}

/** Returns `count` boxes of equal size that fill `box` row by row, as large as they can be. */
export function layOutGrid(count, box, aspectRatio = 1) {
  let [columnCount, width] = [1, 0];
  for (let candidate = 1; candidate <= count; candidate++) {
    const heightLimit = box.height / Math.ceil(count / candidate);
    const candidateWidth = Math.min(box.width / candidate, heightLimit * aspectRatio);
    if (candidateWidth > width) [columnCount, width] = [candidate, candidateWidth];
  }
  const [left, height] = [box.x + (box.width - columnCount * width) / 2, width / aspectRatio];
  return Array.from({ length: count }, (_, index) => ({
    x: left + (index % columnCount) * width,
    y: box.y + Math.floor(index / columnCount) * height,
    width,
    height,
  }));
}
