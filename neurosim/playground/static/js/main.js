// Starts the page, and switches between its views.
import { CircuitView } from "./circuits/view.js";
import { sendRequest } from "./common/connection.js";
import { copyText } from "./common/files.js";
import { reportErrors, showError } from "./common/notices.js";
import { readUrlSettings, writeUrlSettings } from "./common/url_settings.js";
import { LearningView } from "./learning/view.js";
import { MachineView } from "./machine/view.js";

const VIEW_CLASSES = { learning: LearningView, circuits: CircuitView, machine: MachineView };
const views = new Map();
let catalog, activeName;

/** Shows a view. Without `settings`, one that was opened before keeps its state. */
async function showView(name, settings) {
  views.get(activeName)?.player.pause();
  activeName = name;
  showError("");
  for (const button of document.querySelectorAll("[data-view]")) {
    button.ariaCurrent = button.dataset.view === name ? "page" : null;
    document.getElementById(button.dataset.view).hidden = button.dataset.view !== name;
  }
  if (!views.has(name)) {
    const saveSettings = (values) => activeName === name && writeUrlSettings({ view: name, ...values });
    views.set(name, new VIEW_CLASSES[name](document.getElementById(name), catalog, saveSettings));
    settings ??= {};
  }
  const view = views.get(name);
  if (settings) return view.loadSettings(settings);
  view.saveSettings(view.settings);
  view.draw();
}

function showViewFromUrl() {
  const { view, ...settings } = readUrlSettings();
  return showView(Object.hasOwn(VIEW_CLASSES, view) ? view : "learning", settings);
}

/** Clicks the button whose `data-key` was pressed, unless the focused control uses that key. */
function handleShortcut(event) {
  const controls = event.key === " " ? "input, select, button" : "input, select";
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches(controls)) return;
  const buttons = document.getElementById(activeName).querySelectorAll("[data-key]");
  const button = [...buttons].find((each) => each.dataset.key === event.key);
  if (!button) return;
  event.preventDefault();
  button.click();
}

reportErrors(async () => {
  catalog = await sendRequest("get_catalog");
  for (const button of document.querySelectorAll("[data-view]")) {
    button.onclick = reportErrors(() => showView(button.dataset.view));
  }
  for (const button of document.querySelectorAll("[data-key]")) {
    button.ariaKeyShortcuts = button.dataset.key.trim().toUpperCase() || "Space";
    button.title = `Shortcut: ${button.ariaKeyShortcuts}`;
  }
  document.getElementById("copy-link").onclick = reportErrors(() =>
    copyText(location.href, "Copied a link to these settings."),
  );
  addEventListener("keydown", handleShortcut);
  addEventListener("hashchange", reportErrors(showViewFromUrl));
  addEventListener("resize", () => views.get(activeName).draw());
  await showViewFromUrl();
})();
