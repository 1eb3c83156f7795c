// A control for each training option that the server declares. An empty one means the default.
import { createElement, createOptions, setControlValue } from "../common/dom.js";
import { formatNumber } from "../common/format.js";

const MAIN_LABELS = {
  rule: "Rule", hidden: "Hidden layers", transfer: "Transfer", rate: "Learning rate", batch: "Batch",
  epochs: "Epochs",
};

export class OptionFields {
  #controls = new Map();

  /** `onChange` receives an object with the changed setting. */
  constructor(mainContainer, moreContainer, declarations, onChange) {
    this.declarations = declarations;
    const createField = (option, text) => {
      const control = option.choices.length
        ? createElement("select", {}, ...createOptions([["", "default"], ...option.choices]))
        : createElement("input", { spellcheck: false, autocomplete: "off" });
      control.onchange = () => onChange({ [option.name]: control.value.trim() });
      this.#controls.set(option.name, control);
      const className = option.choices.length ? "" : "narrow";
      return createElement("label", { className, title: option.description ?? "" }, text, control);
    };
    for (const [name, text] of Object.entries(MAIN_LABELS)) {
      mainContainer.append(createField(declarations.find((option) => option.name === name), text));
    }
    const others = declarations.filter((option) => !Object.hasOwn(MAIN_LABELS, option.name));
    for (const [group, options] of Map.groupBy(others, (option) => option.group)) {
      const fields = options.map((option) => createField(option, `--${option.name.replaceAll("_", "-")}`));
      moreContainer.append(createElement("h2", {}, group), ...fields);
    }
  }

  update(settings) {
    for (const option of this.declarations) {
      const [control, isApplicable] = [this.#controls.get(option.name), appliesToRule(option, settings)];
      setControlValue(control, settings[option.name] ?? "");
      if (Object.hasOwn(MAIN_LABELS, option.name)) control.disabled = !isApplicable;
      else control.parentElement.hidden = !isApplicable;
    }
  }

  /** Shows the value that each empty control stands for. */
  showDefaults(resolvedOptions, settings) {
    for (const [name, control] of this.#controls) {
      const value = settings[name] || control.disabled ? null : resolvedOptions[name];
      const text = typeof value === "number" && !Number.isInteger(value) ? formatNumber(value) : String(value ?? "");
      if (control.options) control.options[0].text = text ? `(${text})` : "default";
      else control.placeholder = text;
    }
  }

  /** Returns the options to train with. Those of other rules stay in `settings`, unused. */
  selectOptions(settings) {
    const options = this.declarations.filter((option) => settings[option.name] && appliesToRule(option, settings));
    return Object.fromEntries(options.map(({ name }) => [name, settings[name]]));
  }
}

function appliesToRule(option, settings) {
  return option.name === "rule" || option.rules.includes(settings.rule || "backprop");
}
