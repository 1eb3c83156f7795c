// The list of data: the user's own, editable point sets, and the built-in sets.
import { createElement, createOptions, setControlValue } from "../common/dom.js";
import { POINT_SETS } from "./point_sets.js";

export function updateDataSelect(select, catalog, uploadName, value) {
  const groups = {
    "Your data": [["startup", catalog.startupData], ["upload", uploadName]].filter(([, name]) => name),
    "Points that you can edit": Object.keys(POINT_SETS).map((name) => [`points:${name}`, name]),
    "Built in": catalog.datasets,
  };
  select.replaceChildren(
    ...Object.entries(groups)
      .filter(([, choices]) => choices.length)
      .map(([label, choices]) => createElement("optgroup", { label }, ...createOptions(choices))),
  );
  setControlValue(select, value);
}
