// The training and test loss of both runs, as evaluated at each frame.
import { drawCircle, drawPolyline, prepareCanvas } from "../common/canvas.js";
import { formatNumber } from "../common/format.js";
import { RUN_COLORS } from "../common/palette.js";
import { Axes, computeTicks } from "./axes.js";

const MAX_SAMPLE_COUNT = 2000;
const MIN_LOGARITHMIC_RATIO = 30;

export class LossChart {
  /** Per run, [epochs, training loss, test loss] samples. */
  #histories = [[], []];

  /** `sparkline` gets the curves without axes. It stays in view when the page scrolls. */
  constructor(canvas, sparkline) {
    Object.assign(this, { canvas, sparkline });
  }

  clear() {
    this.#histories = [[], []];
  }

  addFrame(runs) {
    runs.forEach(({ epochs, losses }, index) => {
      const history = this.#histories[index];
      if (!losses || history.at(-1)?.[0] === epochs) return;
      if (history.length >= MAX_SAMPLE_COUNT) {
        this.#histories[index] = history.filter((_, sampleIndex) => sampleIndex % 2 === 0);
      }
      this.#histories[index].push([epochs, ...losses]);
    });
  }

  draw() {
    const { context, width, height } = prepareCanvas(this.canvas);
    const small = prepareCanvas(this.sparkline);
    const samples = this.#histories.flat();
    const losses = samples.flatMap((sample) => sample.slice(1)).filter(Number.isFinite);
    if (!losses.length) return;
    const [minimum, maximum] = [Math.min(...losses), Math.max(...losses)];
    const isLogarithmic = minimum > 0 && maximum / minimum > MIN_LOGARITHMIC_RATIO;
    const transform = isLogarithmic ? Math.log10 : (value) => value;
    const range = isLogarithmic
      ? [transform(minimum) - 0.1, transform(maximum) + 0.1]
      : [Math.min(minimum, 0), 1.1 * Math.max(maximum, 0) || 1];
    const ticks = computeTicks(range, 4)
      .filter(([value]) => !isLogarithmic || Number.isInteger(value))
      .map(([value, text]) => [value, isLogarithmic ? formatNumber(10 ** value) : text]);
    const lastEpoch = Math.max(1, ...samples.map(([epochs]) => epochs));
    const axes = new Axes(width, height, [[0, lastEpoch], range], { left: 54, bottom: 32 });
    axes.drawFrame(context, ["epoch", isLogarithmic ? "log scale" : ""], ticks);
    this.#drawCurves(context, axes, transform, 1);
    const smallAxes = new Axes(small.width, small.height, axes.bounds, { left: 4, bottom: 4 });
    this.#drawCurves(small.context, smallAxes, transform, 0.6);
  }

  #drawCurves(context, axes, transform, lineScale) {
    this.#histories.forEach((history, runIndex) => {
      [[], [2, 4]].forEach((dashes, splitIndex) => {
        const points = history
          .filter((sample) => Number.isFinite(sample[1 + splitIndex]))
          .map((sample) => axes.toCanvas([sample[0], transform(sample[1 + splitIndex])]));
        // A is wider, so that it shows beneath B where the runs agree.
        drawPolyline(context, points, RUN_COLORS[runIndex], lineScale * (runIndex ? 1.8 : 2.8), dashes);
        if (points.length) drawCircle(context, ...points.at(-1), 3 * lineScale, RUN_COLORS[runIndex]);
      });
    });
  }
}
