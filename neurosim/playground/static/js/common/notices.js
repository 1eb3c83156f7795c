// The error banner, the busy indicator and short confirmations.
const TOAST_DURATION_MS = 7000;
let toastTimer;

export function showError(message) {
  document.getElementById("error").textContent = message && `error: ${message}`;
}

export function showBusy(message) {
  document.getElementById("busy").textContent = message;
}

export function showToast(message) {
  document.getElementById("toast").textContent = message;
  clearTimeout(toastTimer);
  if (message) toastTimer = setTimeout(showToast, TOAST_DURATION_MS, "");
}

/** Wraps an event handler so that its failure appears in the error banner. */
export function reportErrors(handler) {
  return async (...parameters) => {
    try {
      await handler(...parameters);
    } catch (error) {
      showError(error.message);
    }
  };
}

/** Runs `task`, which applies new settings. If it fails, the old plots in `root` are dimmed. */
export async function applyOrMarkStale(root, task) {
  try {
    await task();
  } catch (error) {
    root.classList.add("stale");
    throw error;
  }
  root.classList.remove("stale");
  showError("");
}
