// The circuits view. It holds the network and the input rows, and the server simulates them.
import { getPointerPosition } from "../common/canvas.js";
import { coalesceCalls, sendRequest } from "../common/connection.js";
import { createElement, createOptions, findParts, setControlValue } from "../common/dom.js";
import { connectFilePicker, createActionButtons } from "../common/files.js";
import { applyOrMarkStale, reportErrors } from "../common/notices.js";
import { Player } from "../common/player.js";
import { drawCircuit } from "./diagram.js";
import { createEditorTables } from "./editor.js";
import { listNeurons } from "./neurons.js";
import { drawWaveform } from "./waveform.js";

const DEFAULT_SETTINGS = { example: "heat_illusion", backend: "float", off: "0", speed: "3" };
const DOWNLOAD_LABELS = { network: "Network", data: "Inputs", c: "C", verilog: "Verilog" };

export class CircuitView {
  #network = null;
  /** The inputs of each tick, including later ones. After the last row, the inputs keep their values. */
  #rows = [];
  #tickCount = 0;
  #frame = null;

  constructor(root, catalog, saveSettings) {
    Object.assign(this, { root, saveSettings });
    const parts = (this.parts = findParts(root));
    this.player = new Player(parts.play, () => this.#runToTick(this.#tickCount + 1), () => Number(this.settings.speed) || 1);
    const tickTargets = { step: () => this.#tickCount + 1, back: () => Math.max(this.#tickCount - 1, 0), reset: () => 0 };
    for (const [name, getTickCount] of Object.entries(tickTargets)) {
      parts[name].onclick = reportErrors(() => {
        this.player.pause();
        return this.#runToTick(getTickCount());
      });
    }
    parts.example.append(...createOptions(Object.entries(catalog.circuits)));
    parts.example.onchange = reportErrors(() =>
      this.loadSettings({ ...this.settings, example: parts.example.value, network: "", inputs: "" }),
    );
    for (const key of ["backend", "off", "speed"]) {
      parts[key].onchange = () => this.#changeSettings({ [key]: parts[key].value.trim() });
    }
    connectFilePicker(parts.load, parts.file, catalog.maxNetworkFileBytes, async (upload) => {
      const { network } = await sendRequest("open_circuit_file", upload);
      await this.loadSettings({ ...this.settings, example: upload.name, network: JSON.stringify(network), inputs: "" });
    });
    parts.waveform.onclick = (event) => {
      const { traceIndex, tick } = this.locateInWaveform(getPointerPosition(event));
      if (traceIndex < this.#listInputs().length && tick !== undefined) this.#toggleAtTick(traceIndex, tick);
    };
    parts.actions.append(...createActionButtons("circuit", DOWNLOAD_LABELS, () => this.#getRequest()));
  }

  async loadSettings(urlSettings) {
    const settings = (this.settings = { ...DEFAULT_SETTINGS, ...urlSettings });
    this.player.pause();
    this.saveSettings(settings);
    for (const key of Object.keys(DEFAULT_SETTINGS)) setControlValue(this.parts[key], settings[key]);
    const { network, rows } = settings.network
      ? await sendRequest("open_circuit_definition", { text: settings.network })
      : await sendRequest("open_circuit_example", { name: settings.example });
    [this.#network, this.#tickCount, this.#frame] = [network, 0, null];
    this.#rows = settings.inputs?.length ? settings.inputs.split(";").map((row) => row.split(",").map(Number)) : rows;
    const onEdit = reportErrors(async () => {
      await this.#simulate(); // first, since a URL with an invalid network could not be edited
      this.saveSettings(Object.assign(settings, { network: JSON.stringify(network) }));
    });
    this.parts.editor.replaceChildren(...createEditorTables(network, onEdit));
    const buttons = this.#listInputs().map(({ name }, column) =>
      createElement("button", { onclick: () => this.#toggleFromNextTick(column) }, name),
    );
    this.parts.inputs.replaceChildren(buttons.length ? "Inputs of the next tick" : "", ...buttons);
    await this.#simulate();
  }

  draw() {
    if (!this.#frame) return;
    const { network, signals, firstTick, tickCount } = this.#frame;
    const neurons = listNeurons(network);
    const getTraceValue = (traceIndex, tick) => {
      const { group, index, isInput } = neurons[traceIndex];
      if (!isInput) return signals[group][tick - firstTick]?.[index];
      return tick < Math.max(this.#rows.length, tickCount + 1) ? this.#getRow(tick)[traceIndex] : undefined;
    };
    const getPastValue = (group, index, age) => {
      const tick = tickCount - 1 - age;
      const column = neurons.findIndex((each) => each.isInput && each.group === group && each.index === index);
      return column >= 0 && tick >= 0 ? this.#getRow(tick)[column] : signals[group]?.[tick - firstTick]?.[index];
    };
    drawCircuit(this.parts.diagram, network, getPastValue, (column) => this.#toggleFromNextTick(column));
    this.locateInWaveform = drawWaveform(this.parts.waveform, neurons, tickCount, getTraceValue);
    this.parts.counter.textContent = tickCount ? tickCount - 1 : "–";
    [...this.parts.inputs.children].forEach((button, column) => {
      button.ariaPressed = this.#getRow(tickCount)[column] > 0;
    });
  }

  #listInputs() {
    return listNeurons(this.#network).filter((neuron) => neuron.isInput);
  }

  #getRow(tick) {
    return this.#rows[tick] ?? this.#rows.at(-1) ?? this.#listInputs().map(() => Number(this.settings.off));
  }

  #getRows(count) {
    return Array.from({ length: count }, (_, tick) => [...this.#getRow(tick)]);
  }

  #getRequest() {
    return { circuit: { network: this.#network, rows: this.#getRows(this.#tickCount), backend: this.settings.backend } };
  }

  /** Discards the later rows, so that the new value holds until the next toggle. */
  #toggleFromNextTick(column) {
    this.#toggleInput(this.#getRows(this.#tickCount + 1), column, this.#tickCount);
  }

  #toggleAtTick(column, tick) {
    this.#toggleInput(this.#getRows(Math.max(this.#rows.length, tick + 2)), column, tick);
  }

  #toggleInput(rows, column, tick) {
    rows[tick][column] = rows[tick][column] > 0 ? Number(this.settings.off) : 1;
    this.#rows = rows;
    this.#changeSettings({ inputs: rows.join(";") });
  }

  #changeSettings = reportErrors((changes) => {
    this.saveSettings(Object.assign(this.settings, changes));
    return this.#network && this.#simulate();
  });

  async #runToTick(tickCount) {
    if (!this.#network) return this.player.pause();
    this.#tickCount = tickCount;
    try {
      await this.#simulate();
    } catch (error) {
      this.#tickCount = this.#frame?.tickCount ?? 0;
      throw error;
    }
  }

  #simulate = coalesceCalls(() =>
    applyOrMarkStale(this.root, async () => {
      this.#frame = await sendRequest("simulate_circuit", this.#getRequest());
      this.draw();
    }),
  );
}
