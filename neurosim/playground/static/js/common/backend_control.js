// The controls of one backend. They edit its specification, which the server validates.
import { createElement, createOptions, setControlValue } from "./dom.js";

const DEFAULT_FORMAT = "s16/12";
const DEVICE_FAULTS = { stuck: "Stuck fraction", noise: "Pulse noise", backlash: "Backlash" };

export class BackendControl {
  #fields = new Map();

  /** Appends the controls to `container`. `onChange` receives each new specification. */
  constructor(container, catalog, onChange, { hasFormatControls = true } = {}) {
    Object.assign(this, { container, catalog, onChange });
    const createSelect = (choices) => createElement("select", {}, ...createOptions(choices));
    this.#addField("name", "Backend", createSelect(Object.keys(catalog.backends)));
    if (hasFormatControls) {
      this.#addField("width", "Word length", createElement("input", { type: "range", min: 4, max: 24 }));
      this.#addField("rounding", "Rounding", createSelect(catalog.roundingModes));
      const modes = [["", "the same"], ...catalog.roundingModes];
      this.#addField("update_rounding", "Update rounding", createSelect(modes));
    }
    this.#addField("preset", "Device", createSelect(catalog.devicePresets));
    for (const [key, text] of Object.entries(DEVICE_FAULTS)) {
      this.#addField(key, text, createElement("input", { placeholder: "preset", inputMode: "decimal" }));
    }
    const text = createElement("input", { className: "code", spellcheck: false });
    this.#addField("specification", "Specification", text).className = "specification wide";
    this.#fields.get("width")?.addEventListener("input", ({ target }) => this.#edit("width", target.value));
  }

  setSpecification(specification) {
    const [, name, optionText] = specification.match(/^([^:]*):?(.*)$/s);
    // An option extends to the next comma outside brackets, as in ap_fixed<16,4>.
    const items = optionText.match(/(?:<[^<>]*>|\([^()]*\)|[^,])+/g) ?? [];
    const pairs = items.map((item) => (item.includes("=") ? item.split("=") : ["format", item]));
    [this.name, this.options] = [name, Object.fromEntries(pairs)];
    const { width } = this.#parseFormat();
    const values = { rounding: "half_even", preset: "plain", ...this.options, name, width, specification };
    for (const [key, control] of this.#fields) {
      setControlValue(control, String(values[key] ?? ""));
      control.parentElement.hidden = !this.#isApplicable(key, name);
      if (key === "width") control.previousSibling.data = `Word length: ${width}`;
    }
  }

  #addField(key, text, control) {
    if (control.type !== "range") control.onchange = () => this.#edit(key, control.value.trim());
    this.#fields.set(key, control);
    return this.container.appendChild(createElement("label", {}, text, control));
  }

  #isApplicable(key, name) {
    if (key === "name" || key === "specification") return true;
    const isDeviceOption = (kind) => kind.deviceOptions.includes(key);
    const kind = this.catalog.backends[name];
    if (!kind?.isInteger) return false;
    return isDeviceOption(kind) || !Object.values(this.catalog.backends).some(isDeviceOption);
  }

  #parseFormat() {
    const pattern = /^s(\d+)\/(-?\d+)$/;
    const [, width, fractionBits] = this.options.format?.match(pattern) ?? DEFAULT_FORMAT.match(pattern);
    return { width: Number(width), fractionBits: Number(fractionBits) };
  }

  #edit(key, value) {
    if (key === "specification") return this.onChange(value);
    const name = key === "name" ? value : this.name;
    const options = { format: DEFAULT_FORMAT, ...this.options };
    if (key === "width") {
      const { width, fractionBits } = this.#parseFormat(); // the range stays the same
      options.format = `s${value}/${fractionBits + Number(value) - width}`;
    } else if (key !== "name") {
      options[key] = value;
    }
    const items = Object.entries(options)
      .filter(([option, text]) => text && this.#isApplicable(option, name))
      .map(([option, text]) => (option === "format" ? text : `${option}=${text}`));
    return this.onChange(items.length ? `${name}:${items.join(",")}` : name);
  }
}
