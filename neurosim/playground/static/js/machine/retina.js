// The 20 x 20 photocells, which the pointer or the keyboard draws on.
import { prepareCanvas } from "../common/canvas.js";
import { DARK_PANEL, LAMP } from "../common/palette.js";

const SIZE = 20;
const CURSOR_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Retina {
  photocells = Array(SIZE * SIZE).fill(0);
  #cursor = [SIZE / 2, SIZE / 2];
  #stroke = null;

  /** `onEdit` is called after each change by the user. */
  constructor(canvas, onEdit) {
    Object.assign(this, { canvas, onEdit });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      const position = this.#getPosition(event);
      this.#stroke = { value: this.photocells[getIndex(position.map(Math.floor))] ? 0 : 1, position };
      this.#extendStroke(position);
    };
    canvas.onpointermove = (event) => this.#stroke && this.#extendStroke(this.#getPosition(event));
    canvas.onlostpointercapture = () => (this.#stroke = null);
    canvas.onkeydown = (event) => this.#handleKey(event);
    canvas.onfocus = canvas.onblur = () => this.draw();
  }

  /** The photocells in hexadecimal, for the URL. */
  get text() {
    const digits = this.photocells.join("").match(/.{4}/g).map((bits) => parseInt(bits, 2).toString(16));
    return digits.join("").replace(/0+$/, "") || "0";
  }

  set text(digits) {
    this.photocells = this.photocells.map((_, index) => (parseInt(digits[index >> 2], 16) >> (3 - (index % 4))) & 1);
  }

  draw() {
    const { context, width } = prepareCanvas(this.canvas);
    const pitch = width / SIZE;
    this.photocells.forEach((value, index) => {
      context.fillStyle = value ? "#fffdf2" : DARK_PANEL.cell;
      context.fillRect((index % SIZE) * pitch + 0.75, Math.floor(index / SIZE) * pitch + 0.75, pitch - 1.5, pitch - 1.5);
    });
    if (this.canvas.matches(":focus-visible")) {
      Object.assign(context, { strokeStyle: LAMP, lineWidth: 2.5 });
      context.strokeRect(this.#cursor[0] * pitch, this.#cursor[1] * pitch, pitch, pitch);
    }
  }

  #getPosition(event) {
    return [event.offsetX, event.offsetY].map((offset) => (offset * SIZE) / this.canvas.clientWidth);
  }

  /** Paints a line 2 photocells wide, like the strokes of the generated letters. */
  #extendStroke(end) {
    const start = this.#stroke.position;
    const stepCount = Math.ceil(2 * Math.hypot(end[0] - start[0], end[1] - start[1])) || 1;
    for (let step = 0; step <= stepCount; step++) {
      const [x, y] = start.map((value, axis) => Math.round(value + ((end[axis] - value) * step) / stepCount));
      for (const cell of [[x - 1, y - 1], [x, y - 1], [x - 1, y], [x, y]]) {
        if (cell.every((value) => value >= 0 && value < SIZE)) this.photocells[getIndex(cell)] = this.#stroke.value;
      }
    }
    this.#stroke.position = end;
    this.draw();
    this.onEdit();
  }

  #handleKey(event) {
    const step = CURSOR_STEPS[event.key];
    if (!step && event.key !== "Enter") return;
    event.preventDefault();
    if (step) this.#cursor = this.#cursor.map((value, axis) => (value + step[axis] + SIZE) % SIZE);
    else this.photocells[getIndex(this.#cursor)] ^= 1;
    this.draw();
    if (!step) this.onEdit();
  }
}

function getIndex([x, y]) {
  return y * SIZE + x;
}
