// Placing and erasing points, with the pointer or the keyboard.
import { getPointerPosition } from "../common/canvas.js";
import { createElement } from "../common/dom.js";
import { createMarkerIcon } from "./markers.js";
import { getPoints, isCurve } from "./point_sets.js";

const CLASS_NAMES = ["A", "B", "C", "D"];
const ERASER = -1;
const ERASER_RADIUS = 0.1;
const CURSOR_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class PointEditor {
  #tool = 0;
  #points = null;
  /** The keyboard's position in the plot, or null if the keyboard is not in use. */
  cursor = null;

  /** `onChange` receives the new points. `onCursorMove` must redraw the plots. */
  constructor(toolbar, onChange, onCursorMove) {
    Object.assign(this, { toolbar, onChange, onCursorMove });
  }

  update(settings) {
    [this.#points, this.isCurve] = [getPoints(settings), isCurve(settings)];
    this.toolbar.hidden = !this.#points;
    if (!this.#points) this.cursor = null;
    if (this.toolsAreForCurve !== this.isCurve) this.#createTools();
  }

  /** Returns a scene of the points alone, for when there are too few to train on. */
  createScene() {
    if (!this.#points) return null;
    const targetCount = new Set(this.#points.map((point) => point.at(-1))).size;
    return {
      hint: targetCount < 2 && `Click the plot to place points${this.isCurve ? "" : " of at least two classes"}.`,
      kind: this.isCurve ? "curve" : "plane",
      task: this.isCurve ? "regress" : "classify",
      axisNames: ["x", "y"],
      bounds: [[-1, 1], [-1, 1]],
      labels: this.isCurve ? [] : CLASS_NAMES,
      points: this.#points,
      targets: this.#points.map((point) => point[2] ?? 0),
      isTest: [],
    };
  }

  /** `toData` converts a position on `canvas` to the data's units. */
  connectCanvas(canvas, toData) {
    canvas.onclick = (event) => this.#points && this.#applyTool(toData(getPointerPosition(event)));
    canvas.onkeydown = (event) => {
      const step = CURSOR_STEPS[event.key];
      if (!this.#points || !(step || event.key === "Enter")) return;
      event.preventDefault();
      this.cursor ??= [0, 0];
      if (!step) return this.#applyTool(this.cursor);
      this.cursor = this.cursor.map((value, axis) => Math.min(Math.max(value + step[axis] / 20, -1), 1));
      this.onCursorMove();
    };
    canvas.onblur = () => {
      this.cursor = null;
      this.onCursorMove();
    };
  }

  #applyTool([x, y]) {
    if (Math.max(Math.abs(x), Math.abs(y)) > 1) return;
    if (this.#tool === ERASER) {
      this.onChange(this.#points.filter((point) => Math.hypot(point[0] - x, point[1] - y) > ERASER_RADIUS));
    } else {
      this.onChange([...this.#points, this.isCurve ? [x, y] : [x, y, this.#tool]]);
    }
  }

  #createTools() {
    this.toolsAreForCurve = this.isCurve;
    const buttons = (this.isCurve ? ["point"] : CLASS_NAMES).map((name, index) =>
      createElement("button", { value: index, ariaLabel: `Place ${name}` }, createMarkerIcon(index), name),
    );
    buttons.push(createElement("button", { value: ERASER }, "Erase"));
    const selectTool = (tool) => {
      this.#tool = tool;
      for (const button of buttons) button.ariaPressed = Number(button.value) === tool;
    };
    for (const button of buttons) button.onclick = () => selectTool(Number(button.value));
    selectTool(0);
    const clear = createElement("button", { onclick: () => this.onChange([]) }, "Clear");
    this.toolbar.replaceChildren("Click to place", ...buttons, clear);
  }
}
