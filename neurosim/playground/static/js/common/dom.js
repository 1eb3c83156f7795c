// Element construction. Strings become text nodes, so a name or a label is never parsed as HTML.
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** `choices` holds values, or [value, text] pairs. */
export function createOptions(choices) {
  return choices.map((choice) => {
    const [value, text] = Array.isArray(choice) ? choice : [choice, choice];
    return new Option(text, value);
  });
}

/** Sets a control's value. A select gains an option for a value that it lacks. */
export function setControlValue(control, value) {
  if (control.options && ![...control.options].some((option) => option.value === value)) {
    control.append(new Option(value, value));
  }
  control.value = value;
}

export function createTable(className, headings, rows) {
  const headingCells = headings.map((text) => createElement("th", { scope: "col" }, text));
  const createRow = ([name, ...cells]) =>
    createElement("tr", {}, createElement("th", { scope: "row" }, name), ...cells);
  return createElement(
    "table",
    { className },
    createElement("thead", {}, createElement("tr", {}, ...headingCells)),
    createElement("tbody", {}, ...rows.map(createRow)),
  );
}

/** Returns the descendants of `root` by their `data-part`, in camel case. */
export function findParts(root) {
  const toCamelCase = (name) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  const elements = [...root.querySelectorAll("[data-part]")];
  return Object.fromEntries(elements.map((each) => [toCamelCase(each.dataset.part), each]));
}
