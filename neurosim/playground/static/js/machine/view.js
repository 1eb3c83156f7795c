// The Mark I view: connects the retina and the front panel to the server's machine.
import { BackendControl } from "../common/backend_control.js";
import { coalesceCalls, sendRequest } from "../common/connection.js";
import { computeFullScale } from "../common/dial.js";
import { createElement, findParts } from "../common/dom.js";
import { createActionButtons } from "../common/files.js";
import { formatCount } from "../common/format.js";
import { applyOrMarkStale, reportErrors } from "../common/notices.js";
import { Player } from "../common/player.js";
import { createMeters, drawPotentiometers, drawUnits } from "./front_panel.js";
import { Retina } from "./retina.js";

// The wider potential keeps the sums of several response units from saturating into a tie.
const DEFAULT_SETTINGS = { figures: "X,E", rotation: "30", noise: "0", rate: "0.25", backend: "mark1:potential=s24/12" };
const DOWNLOAD_LABELS = { data: "Lessons", model: "Model", c: "C", verilog: "Verilog" };
const LESSONS_PER_SECOND = 8;
const TURN_DURATION_MS = 450;
const URL_DELAY_MS = 200; // browsers limit how often a page may change its URL

export class MachineView {
  #frame = null;
  #turn = null;
  #urlTimer;

  constructor(root, catalog, saveSettings) {
    Object.assign(this, { root, saveSettings });
    const parts = (this.parts = findParts(root));
    this.player = new Player(parts.play, () => this.#presentExample(true), () => LESSONS_PER_SECOND);
    const pauseAndRun = (task) =>
      reportErrors(() => {
        this.player.pause();
        return task();
      });
    this.retina = new Retina(parts.retina, pauseAndRun(this.#presentDrawing));
    const onBackendChange = (backend) => this.#changeSettings({ backend });
    this.backendControl = new BackendControl(parts.backend, catalog, onBackendChange, { hasFormatControls: false });
    this.inputs = root.querySelectorAll("[data-setting]");
    for (const input of this.inputs) {
      input.onchange = () => this.#changeSettings({ [input.dataset.setting]: input.value.trim() });
    }
    parts.step.onclick = pauseAndRun(() => this.#presentExample(true));
    parts.example.onclick = pauseAndRun(() => this.#presentExample(false));
    parts.reset.onclick = pauseAndRun(() => this.#changeSettings({}));
    parts.clear.onclick = pauseAndRun(() => {
      this.retina.text = "";
      return this.#presentDrawing();
    });
    this.createTeachButton = (label) =>
      createElement("button", { onclick: pauseAndRun(() => this.#teachDrawing(label)) }, `Teach as ${label}`);
    parts.actions.append(...createActionButtons("machine", DOWNLOAD_LABELS, () => ({})));
  }

  loadSettings(settings) {
    this.settings = { ...DEFAULT_SETTINGS, ...settings };
    this.retina.text = settings.retina ?? "";
    return this.#changeSettings({});
  }

  draw() {
    this.retina.draw();
    if (!this.#frame) return;
    const { parts } = this;
    const { units, weights } = this.#frame;
    drawUnits(parts.units, units);
    const progress = Math.min((performance.now() - this.#turn.startTime) / TURN_DURATION_MS, 1);
    const positions = weights.map((weight, index) => weight + (this.#turn.from[index] - weight) * (1 - progress) ** 2);
    const fullScale = computeFullScale(weights);
    drawPotentiometers(parts.dials, positions, fullScale, units);
    parts.dialCaption.textContent =
      `One per unit, from −${fullScale} (orange, left) to +${fullScale} (blue, right). A mistake turns the bright ones.`;
    cancelAnimationFrame(this.animationFrame);
    if (progress < 1) this.animationFrame = requestAnimationFrame(() => this.draw());
  }

  #changeSettings = reportErrors((changes) => {
    this.saveSettings(Object.assign(this.settings, changes));
    for (const input of this.inputs) input.value = this.settings[input.dataset.setting];
    this.backendControl.setSpecification(this.settings.backend);
    return this.#restart();
  });

  #restart = coalesceCalls(() =>
    applyOrMarkStale(this.root, async () => {
      const { figures, rotation, noise, rate, backend } = this.settings;
      const parameters = { figures: figures.split(",").map((name) => name.trim()), rotation, noise, rate, backend };
      this.player.pause();
      const { labels } = await sendRequest("start_machine", parameters);
      this.parts.teach.replaceChildren(...labels.map(this.createTeachButton));
      await (this.settings.retina ? this.#presentDrawing() : this.#presentExample(false));
    }),
  );

  #presentDrawing = coalesceCalls(async () => {
    clearTimeout(this.#urlTimer);
    const saveDrawing = () => this.saveSettings(Object.assign(this.settings, { retina: this.retina.text }));
    this.#urlTimer = setTimeout(saveDrawing, URL_DELAY_MS);
    this.#showFrame(await sendRequest("present_retina", { retina: this.retina.photocells }));
  });

  async #teachDrawing(label) {
    this.#showFrame(await sendRequest("present_retina", { retina: this.retina.photocells, label }));
  }

  async #presentExample(teach) {
    const frame = await sendRequest("present_example", { teach });
    this.retina.photocells = frame.retina;
    this.saveSettings(Object.assign(this.settings, { retina: "" }));
    this.#showFrame(frame);
  }

  #showFrame(frame) {
    const [{ parts }, previous] = [this, this.#frame ?? frame];
    const turnedCount = frame.weights.filter((weight, index) => weight !== previous.weights[index]).length;
    if (turnedCount || !this.#turn) this.#turn = { from: previous.weights, startTime: performance.now() };
    this.#frame = frame;
    parts.response.textContent = frame.response;
    parts.meters.replaceChildren(...createMeters(frame.labels, frame.potentials));
    parts.lessons.textContent = frame.lessonCount;
    parts.corrections.textContent = frame.correctionCount;
    parts.accuracy.textContent = `${(100 * frame.accuracy).toFixed(1)}%`;
    const activeCount = frame.units.filter((unit) => unit > 0).length;
    parts.unitCaption.textContent = `${activeCount} of ${frame.units.length} are active. Each is wired to 20 random photocells.`;
    parts.outcome.textContent = describeOutcome(frame, previous, turnedCount);
    this.draw();
  }
}

function describeOutcome(frame, previous, turnedCount) {
  if (frame.lessonCount <= previous.lessonCount) return "Tell the machine what is on its retina.";
  if (frame.correctionCount === previous.correctionCount) return "It was right, so nothing turned.";
  return `It was wrong, so ${formatCount(turnedCount, "potentiometer")} turned.`;
}
