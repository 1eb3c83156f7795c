// The Play button, and the loop that it starts.
import { reportErrors } from "./notices.js";

export class Player {
  #activeLoop = null;

  /** `advance` computes and draws one frame. `getFrameRate` returns frames per second. */
  constructor(button, advance, getFrameRate) {
    Object.assign(this, { button, advance, getFrameRate });
    button.onclick = reportErrors(() => (this.isPlaying ? this.pause() : this.play()));
  }

  get isPlaying() {
    return this.#activeLoop !== null;
  }

  pause() {
    this.#activeLoop = null;
    this.button.textContent = "Play";
  }

  async play() {
    const loop = (this.#activeLoop = Symbol());
    this.button.textContent = "Pause";
    try {
      while (this.#activeLoop === loop) {
        const interval = new Promise((resolve) => setTimeout(resolve, 1000 / this.getFrameRate()));
        // A hidden tab gets no animation frames, so it waits here and uses no CPU.
        await Promise.all([this.advance(), interval, new Promise(requestAnimationFrame)]);
      }
    } finally {
      if (this.#activeLoop === loop) this.pause();
    }
  }
}
