// The card of one run: its backend, scores, data plot, diagram and findings.
import { BackendControl } from "../common/backend_control.js";
import { getPointerPosition, prepareCanvas } from "../common/canvas.js";
import { createElement, findParts } from "../common/dom.js";
import { truncateText } from "../common/format.js";
import { MUTED } from "../common/palette.js";
import { drawConfusionMatrix } from "./confusion_matrix.js";
import { drawGallery } from "./gallery.js";
import { createMarkerIcon } from "./markers.js";
import { drawNetwork } from "./network_diagram.js";
import { drawScene } from "./scene_plot.js";
import { drawWeights } from "./weight_grid.js";

const DIAGRAMS = { Network: drawNetwork, Weights: drawWeights, Confusion: drawConfusionMatrix };
const MAX_LEGEND_CLASS_COUNT = 10;
const SCENE_CAPTIONS = {
  plane: "arrows: weight vectors",
  projection: "ringed: misclassified",
  gallery: "predicted classes; × marks an error",
};

export class RunPanel {
  #neuronBoxes = [];

  /** `handlers` has `onBackendChange`, `onDiagramSelect` and `onNeuronSelect`. */
  constructor(container, name, catalog, handlers) {
    const root = document.getElementById("run-panel").content.firstElementChild.cloneNode(true);
    container.append(root);
    root.ariaLabel = `Run ${name}`;
    const parts = (this.parts = findParts(root));
    parts.badge.textContent = name;
    this.backendControl = new BackendControl(parts.backend, catalog, handlers.onBackendChange);
    for (const diagram of Object.keys(DIAGRAMS)) {
      const onclick = () => handlers.onDiagramSelect(diagram);
      parts.diagramTabs.append(createElement("button", { onclick }, diagram));
    }
    parts.diagram.onclick = (event) => {
      const [x, y] = getPointerPosition(event);
      const box = this.#neuronBoxes.find(
        (each) => x >= each.x && x <= each.x + each.width && y >= each.y && y <= each.y + each.height,
      );
      if (box) handlers.onNeuronSelect([box.layer, box.index]);
    };
  }

  setScene(scene, isEditable) {
    const { scene: canvas, legend, actions } = this.parts;
    this.scene = scene;
    canvas.classList.toggle("editable", isEditable);
    canvas.tabIndex = isEditable ? 0 : -1;
    canvas.role = isEditable ? "application" : "img";
    canvas.ariaLabel = `The data and the predictions.${isEditable ? " Arrow keys move, and Enter places a point." : ""}`;
    actions.querySelector("[name=data]").hidden = !isEditable;
    const items = [];
    if (scene.kind !== "gallery") {
      scene.labels.slice(0, MAX_LEGEND_CLASS_COUNT).forEach((label, index) => {
        items.push([createMarkerIcon(scene.classIndices?.[index] ?? index), truncateText(label, 24)]);
      });
      if (scene.isTest.includes(true)) items.push([createMarkerIcon(0, true, MUTED), "test"]);
    }
    if (scene.task === "classify" && SCENE_CAPTIONS[scene.kind]) items.push([SCENE_CAPTIONS[scene.kind]]);
    legend.replaceChildren(...items.map((item) => createElement("span", {}, ...item)));
  }

  /** `selection` has `diagram`, `neuron`, `cursor` and `isStepping`. */
  draw(run, selection) {
    const { parts, scene } = this;
    if (scene.kind === "gallery") drawGallery(parts.scene, scene, run);
    else this.axes = drawScene(parts.scene, scene, run, this.#getHighlights(run, selection));
    this.#drawDiagram(run, selection);
    parts.scores.replaceChildren(
      ...(run.scores ?? []).map((cells, index) => {
        const [metric, text] = Object.entries(cells)[0];
        const title = Object.entries(cells).map((cell) => cell.join(" ")).join(", ");
        return createElement("span", { title }, index ? "test " : `training ${metric} `, createElement("b", {}, text));
      }),
    );
  }

  showFindings(messages) {
    const list = this.parts.findings;
    if (list.textContent === messages.join("")) return; // a screen reader would repeat them
    list.replaceChildren(...messages.map((text) => createElement("li", {}, text)));
  }

  #getHighlights(run, { neuron: [layer, index], cursor, isStepping }) {
    const isOneRow = isStepping && this.scene.kind === "plane" && run.lastStep?.batchRowCount === 1;
    return {
      lineIndex: layer === run.network?.connections[0].to ? index : null,
      point: isOneRow ? run.lastStep.point : null,
      cursor,
    };
  }

  #drawDiagram(run, selection) {
    const { diagram: canvas, diagramTabs, diagramLegend } = this.parts;
    const name = selection.diagram === "Confusion" && !run.confusion ? "Network" : selection.diagram;
    for (const button of diagramTabs.children) {
      button.ariaPressed = button.textContent === name;
      button.hidden = button.textContent === "Confusion" && !run.confusion;
    }
    canvas.ariaLabel = `${name} diagram`;
    if (!run.network) return prepareCanvas(canvas);
    this.#neuronBoxes = DIAGRAMS[name](canvas, this.scene, run, selection.neuron) ?? [];
    const createKey = (sign) => createElement("span", {}, createElement("i", { className: `line ${sign}` }), sign);
    if (name === "Confusion") diagramLegend.replaceChildren(`${run.scores.length > 1 ? "test" : "training"} rows`);
    else diagramLegend.replaceChildren(createKey("positive"), createKey("negative"));
  }
}
