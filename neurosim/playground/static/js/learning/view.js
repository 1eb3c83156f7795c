// The learning view: connects its settings, playback and panels to the server's two runs.
import { coalesceCalls, sendRequest } from "../common/connection.js";
import { createOptions, findParts } from "../common/dom.js";
import { connectFilePicker, createActionButtons } from "../common/files.js";
import { formatCount, formatNeuronName } from "../common/format.js";
import { applyOrMarkStale, reportErrors, showError } from "../common/notices.js";
import { Player } from "../common/player.js";
import { updateDataSelect } from "./data_select.js";
import { LESSONS } from "./lessons.js";
import { LossChart } from "./loss_chart.js";
import { OptionFields } from "./option_fields.js";
import { PointEditor } from "./point_editor.js";
import { formatPoints, getPoints } from "./point_sets.js";
import { RunPanel } from "./run_panel.js";
import { createStepPanel, formatStepCaption } from "./step_table.js";

const RUN_KEYS = ["a", "b"];
const BASE_SETTINGS = { data: "moons", a: "float", b: "fixed:s8/4", speed: "30 epochs/s" };
const SPEEDS = {
  "2 steps/s": { unit: "step", count: 1, frameRate: 2 },
  "20 steps/s": { unit: "step", count: 1, frameRate: 20 },
  "5 epochs/s": { unit: "epoch", count: 1, frameRate: 5 },
  "30 epochs/s": { unit: "epoch", count: 1, frameRate: 30 },
  "300 epochs/s": { unit: "epoch", count: 10, frameRate: 30 },
  maximum: { unit: "epoch", count: 100000, frameRate: 60 },
};
const DOWNLOAD_LABELS = { model: "Model", c: "C", verilog: "Verilog", data: "Points" };
const DIAGNOSIS_DELAY_MS = 700;

export class LearningView {
  #runs = null;
  #isValid = false;
  #replaysOnChange = false;
  #diagnosisTimer;
  #selection = { diagram: "Network", neuron: ["", 0], isStepping: false };

  constructor(root, catalog, saveSettings) {
    Object.assign(this, { root, catalog, saveSettings });
    const parts = (this.parts = findParts(root));
    const speed = () => SPEEDS[this.settings.speed];
    this.player = new Player(parts.play, () => this.#advance(speed()), () => speed().frameRate);
    this.lossChart = new LossChart(parts.loss, parts.sparkline);
    this.optionFields = new OptionFields(parts.mainOptions, parts.moreOptions, catalog.options, (changes) =>
      // A rate or a transfer function that suits one rule seldom suits another.
      this.#changeSettings("rule" in changes ? { ...changes, rate: "", transfer: "", lesson: "" } : changes),
    );
    this.pointEditor = new PointEditor(
      parts.pointTools,
      (points) => this.#changeSettings({ points: formatPoints(points) }),
      () => this.draw(),
    );
    this.panels = RUN_KEYS.map((key, index) => this.#createPanel(key, index));
    this.#connectSettings();
    this.#connectPlayback();
  }

  loadSettings(settings) {
    const { startupData } = this.catalog;
    const defaults = startupData ? { data: "startup" } : { ...LESSONS[0].settings, lesson: "0" };
    this.settings = { ...BASE_SETTINGS, ...(Object.keys(settings).length ? settings : defaults) };
    if (!Object.hasOwn(SPEEDS, this.settings.speed)) this.settings.speed = BASE_SETTINGS.speed;
    return this.#reset();
  }

  draw() {
    if (!this.#runs) return;
    const selection = { ...this.#selection, cursor: this.pointEditor.cursor };
    this.panels.forEach((panel, index) => panel.draw(this.#runs[index], selection));
    this.lossChart.draw();
    const steps = this.#runs.map((run) => run.lastStep);
    this.parts.steps.replaceChildren(...steps.map((step, index) => createStepPanel("AB"[index], step)));
    this.parts.stepCaption.textContent = formatStepCaption(steps.find(Boolean));
    const epochs = Math.max(...this.#runs.map((run) => run.epochs ?? 0));
    this.parts.counter.textContent = epochs.toLocaleString("en", { maximumFractionDigits: 3 });
  }

  #createPanel(key, index) {
    const panel = new RunPanel(this.parts.runs, key.toUpperCase(), this.catalog, {
      onBackendChange: (specification) => this.#changeSettings({ [key]: specification }),
      onNeuronSelect: this.#selectNeuron,
      onDiagramSelect: (diagram) => {
        this.#selection.diagram = diagram;
        this.draw();
      },
    });
    const pauseAndSelectRun = () => {
      this.player.pause();
      return { run: index };
    };
    // The server completes a partial epoch first, so the page must fetch the new frame.
    panel.parts.actions.append(...createActionButtons("learning", DOWNLOAD_LABELS, pauseAndSelectRun, this.#refresh));
    this.pointEditor.connectCanvas(panel.parts.scene, (position) => panel.axes.toData(position));
    return panel;
  }

  #connectSettings() {
    const { lesson, data, load, file, more, moreOptions } = this.parts;
    lesson.append(...createOptions([["", "Your own settings"], ...LESSONS.map((each, index) => [index, each.title])]));
    lesson.onchange = () => this.loadSettings({ ...(LESSONS[lesson.value]?.settings ?? this.settings), lesson: lesson.value });
    const selectData = (name) => this.#changeSettings({ data: name, points: "", target: "", lesson: "" });
    data.onchange = () => selectData(data.value);
    file.accept = this.catalog.tableSuffixes.join(",");
    connectFilePicker(load, file, this.catalog.maxTableBytes, async (upload) => {
      await sendRequest("upload_table", upload, "Loading the table…");
      this.uploadName = upload.name;
      await selectData("upload");
    });
    more.onclick = () => {
      moreOptions.hidden = !moreOptions.hidden;
      more.ariaExpanded = !moreOptions.hidden;
    };
  }

  #connectPlayback() {
    const { step, epoch, reset, speed, neuron } = this.parts;
    for (const [unit, button] of Object.entries({ step, epoch })) {
      button.onclick = reportErrors(() => {
        this.player.pause();
        return this.#advance({ unit, count: 1 });
      });
    }
    reset.onclick = this.#reset;
    speed.append(...createOptions(Object.keys(SPEEDS)));
    speed.onchange = () => this.saveSettings(Object.assign(this.settings, { speed: speed.value }));
    neuron.onchange = () => this.#selectNeuron(JSON.parse(neuron.value));
  }

  #reset = () => {
    this.player.pause();
    this.#replaysOnChange = false;
    return this.#changeSettings({});
  };

  /** Restarts both runs. If they were playing or had played to the end, they play again. */
  #changeSettings = reportErrors((changes) => {
    const { parts, settings } = this;
    this.saveSettings(Object.assign(settings, changes));
    this.optionFields.update(settings);
    this.pointEditor.update(settings);
    this.panels.forEach((panel, index) => panel.backendControl.setSpecification(settings[RUN_KEYS[index]]));
    updateDataSelect(parts.data, this.catalog, this.uploadName, settings.data);
    [parts.speed.value, parts.lesson.value] = [settings.speed, settings.lesson ?? ""];
    parts.caption.textContent = LESSONS[settings.lesson]?.caption ?? "";
    return this.#restart();
  });

  #restart = coalesceCalls(async () => {
    const { settings } = this;
    const points = getPoints(settings);
    const backends = RUN_KEYS.map((key) => settings[key]);
    const request = { data: points ?? settings.data, options: this.optionFields.selectOptions(settings), backends };
    try {
      await applyOrMarkStale(this.root, async () => this.#showStart(await sendRequest("start_learning", request), points));
    } catch (error) {
      this.#isValid = false;
      this.player.pause();
      this.#updateButtons();
      const scene = this.pointEditor.createScene();
      if (scene) {
        for (const panel of this.panels) panel.setScene(scene, true);
        this.lossChart.clear();
        this.#showFrame([{}, {}]);
      }
      if (!scene?.hint) throw error;
      showError("");
      this.parts.caption.textContent = scene.hint;
    }
  });

  #showStart({ scene, runs, summary, resolvedOptions, layerSizes, outputLayer }, points) {
    const { parts } = this;
    // A drawn class keeps its marker while an earlier class has no points.
    if (points && scene.labels.length) scene.classIndices = scene.labels.map((label) => label.charCodeAt(0) - 65);
    if (scene.kind !== this.panels[0].scene?.kind) this.#selection.diagram = scene.imageShape ? "Weights" : "Network";
    for (const panel of this.panels) panel.setScene(scene, points !== null);
    this.optionFields.showDefaults(resolvedOptions, this.settings);
    parts.summary.textContent = summary;
    parts.step.textContent = `Step ${formatCount(resolvedOptions.batch, "row")}`;
    parts.total.textContent = `of ${resolvedOptions.epochs.toLocaleString("en")}`;
    const neurons = Object.entries(layerSizes).flatMap(([layer, size]) =>
      Array.from({ length: size }, (_, index) => [JSON.stringify([layer, index]), formatNeuronName(layer, size, index)]),
    );
    parts.neuron.replaceChildren(...createOptions(neurons));
    const [layer, index] = this.#selection.neuron;
    if (!(index < layerSizes[layer])) this.#selection.neuron = [outputLayer, 0];
    parts.neuron.value = JSON.stringify(this.#selection.neuron);
    this.#isValid = true;
    this.lossChart.clear();
    this.#showFrame(runs);
    if (this.#replaysOnChange && !this.player.isPlaying) parts.play.click();
    this.#replaysOnChange = false;
  }

  async #advance({ unit, count }) {
    if (count) this.#selection.isStepping = unit === "step";
    const parameters = { unit, count, neuron: this.#selection.neuron };
    this.#showFrame((await sendRequest("advance_learning", parameters, "Training…")).runs);
  }

  #refresh = () => this.#isValid && this.#advance({ unit: "step", count: 0 });

  #selectNeuron = reportErrors((neuron) => {
    this.#selection.neuron = neuron;
    this.parts.neuron.value = JSON.stringify(neuron);
    return this.#refresh();
  });

  #showFrame(runs) {
    const hasProgressed = runs.some((run, index) => !run.epochs || run.epochs !== this.#runs?.[index].epochs);
    this.#runs = runs;
    if (runs.every((run) => run.isFinished)) {
      this.#replaysOnChange ||= this.player.isPlaying;
      this.player.pause();
    }
    this.lossChart.addFrame(runs);
    this.#updateButtons();
    // Deferred while playing, so that the server computes the next frame as this one is drawn.
    if (this.player.isPlaying) setTimeout(() => this.draw());
    else this.draw();
    if (!hasProgressed) return;
    this.#showFindings([[], []]);
    clearTimeout(this.#diagnosisTimer);
    if (runs.some((run) => run.epochs >= 1)) this.#diagnosisTimer = setTimeout(this.#diagnose, DIAGNOSIS_DELAY_MS);
  }

  /** Runs once frames have stopped arriving, since it can repeat the training on float. */
  #diagnose = reportErrors(async () => {
    if (!this.#isValid) return;
    this.#showFindings((await sendRequest("diagnose_learning", {}, "Looking for findings…")).findings);
  });

  #showFindings(findings) {
    this.#runs.forEach(({ failure, warnings = [] }, index) => {
      this.panels[index].showFindings([...(failure ? [failure] : warnings), ...findings[index]]);
    });
  }

  #updateButtons() {
    const isFinished = this.#isValid && this.#runs.every((run) => run.isFinished);
    for (const name of ["play", "step", "epoch"]) this.parts[name].disabled = !this.#isValid || isFinished;
    if (!this.player.isPlaying) this.parts.play.textContent = isFinished ? "Finished" : "Play";
    for (const button of this.parts.runs.querySelectorAll(".actions button")) button.disabled = !this.#isValid;
  }
}
