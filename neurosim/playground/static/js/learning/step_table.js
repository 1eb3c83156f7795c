// One neuron's signals and weight updates in the last step, with raw codes on integer backends.
import { createElement, createTable } from "../common/dom.js";
import { formatCount, formatNumber } from "../common/format.js";

const HEADINGS = ["from", "input", "weight before", "change", "weight after"];

export function createStepPanel(runName, step) {
  const signals = Object.entries(step?.signals ?? {}).map(([name, number]) =>
    createElement("span", {}, `${name} `, createElement("b", {}, ...formatValueAndCode(number))),
  );
  const badge = createElement("b", { className: "badge" }, runName);
  const panel = createElement("div", { className: "step-panel" });
  panel.append(createElement("p", { className: "signals" }, badge, ...signals));
  if (!step) return panel;
  const rows = step.terms.map((term) => [
    term.name,
    ...["input", "before", "change", "after"].map((key) => {
      const className = key === "change" && term.change.value ? "changed" : "";
      return createElement("td", { className }, ...(term[key] ? formatValueAndCode(term[key]) : []));
    }),
  ]);
  panel.append(createTable("step", HEADINGS, rows));
  return panel;
}

export function formatStepCaption(step) {
  if (!step) return "Press Step to see one update, number by number.";
  return [
    step.batchRowCount > 1
      ? `The signals are of row ${step.row}, the last of a batch of ${step.batchRowCount}; the change is the whole batch's.`
      : `Row ${step.row}.`,
    step.omittedInputCount ? `${formatCount(step.omittedInputCount, "smaller input")} not shown.` : "",
    "Grey boxes hold raw integer codes.",
  ].join(" ");
}

function formatValueAndCode({ value, code }) {
  const text = formatNumber(value);
  return code === null ? [text] : [text, createElement("span", { className: "raw" }, code)];
}
