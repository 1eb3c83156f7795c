// The tab's WebSocket. The server answers requests one at a time, in order.
import { showBusy, showError } from "./notices.js";

const BUSY_DELAY_MS = 400;
const COMPILING_MESSAGE = "Compiling for this CPU… Only the first run of each kind waits.";

const socket = new WebSocket(`ws://${location.host}/session`);
const opened = Promise.withResolvers();
const pendingReplies = [];
let closeMessage;

socket.onopen = socket.onerror = opened.resolve;
socket.onmessage = (event) => {
  const reply = JSON.parse(event.data);
  const { resolve, reject } = pendingReplies.shift();
  if (reply.error) reject(new Error(reply.error));
  else resolve(reply);
};
socket.onclose = (event) => {
  const cause = event.reason || "the server has stopped: start neurosim playground again";
  closeMessage = `${cause}, then reload this page. The URL keeps its settings.`;
  showError(closeMessage);
  for (const { reject } of pendingReplies.splice(0)) reject(new Error(closeMessage));
};

/** Calls a method of the server's `Session`, and shows `busyMessage` if the reply is slow. */
export async function sendRequest(name, parameters = {}, busyMessage = COMPILING_MESSAGE) {
  await opened.promise;
  if (closeMessage) throw new Error(closeMessage);
  const reply = Promise.withResolvers();
  pendingReplies.push(reply);
  socket.send(JSON.stringify([name, parameters]));
  const timer = setTimeout(() => showBusy(busyMessage), BUSY_DELAY_MS);
  try {
    return await reply.promise;
  } finally {
    clearTimeout(timer);
    if (!pendingReplies.length) showBusy("");
  }
}

/** Wraps `task` so that the calls made while it runs cause only one more run, as a drag needs. */
export function coalesceCalls(task) {
  let currentRun, isRequested;
  async function runUntilCurrent() {
    try {
      while (isRequested) {
        isRequested = false;
        await task().catch((error) => {
          if (!isRequested) throw error;
        });
      }
    } finally {
      currentRun = undefined;
    }
  }
  return () => {
    isRequested = true;
    return (currentRun ??= runUntilCurrent());
  };
}
