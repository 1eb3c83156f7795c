// Uploads, downloads and the clipboard.
import { sendRequest } from "./connection.js";
import { createElement } from "./dom.js";
import { reportErrors, showToast } from "./notices.js";

export function decodeBytes(base64) {
  return Uint8Array.fromBase64(base64);
}

/** Makes `button` choose a file through `input`, and passes its name and content to `onFile`. */
export function connectFilePicker(button, input, maxBytes, onFile) {
  button.onclick = () => input.click();
  input.onchange = reportErrors(async () => {
    const [file] = input.files;
    input.value = "";
    if (file.size > maxBytes) {
      const [size, limit] = [file.size, maxBytes].map((count) => count.toLocaleString("en"));
      throw new Error(`${file.name} has ${size} bytes, and the playground's limit is ${limit}`);
    }
    await onFile({ name: file.name, content: (await file.bytes()).toBase64() });
  });
}

export async function copyText(text, confirmation) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    confirmation = `The browser denied clipboard access. Copy this:\n${text}`;
  }
  showToast(confirmation);
}

/**
 * Returns a "Copy command" button, and a download button per entry of `downloadLabels`.
 *
 * The buttons send `format_VIEW_command` and `download_VIEW` with the result of `getParameters`,
 * and then call `onReply`.
 */
export function createActionButtons(view, downloadLabels, getParameters, onReply = () => {}) {
  const createButton = (properties, text, action) => {
    const onclick = reportErrors(async () => {
      await action();
      await onReply();
    });
    return createElement("button", { onclick, ...properties }, text);
  };
  const copyCommand = async () => {
    const { command, note = "" } = await sendRequest(`format_${view}_command`, getParameters());
    await copyText(command, `Copied: ${command}\n${note}`.trim());
  };
  const downloadButtons = Object.entries(downloadLabels).map(([target, text]) =>
    createButton({ name: target, ariaLabel: `Download ${text}` }, text, async () => {
      const parameters = { ...getParameters(), target };
      saveFile(await sendRequest(`download_${view}`, parameters, "Preparing the download…"));
    }),
  );
  const heading = createElement("span", {}, "Download");
  return [createButton({}, "Copy command", copyCommand), heading, ...downloadButtons];
}

function saveFile({ name, content, note = "" }) {
  const href = URL.createObjectURL(new Blob([decodeBytes(content)]));
  createElement("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
  showToast(`Downloaded ${name}. ${note}`.trim());
}
