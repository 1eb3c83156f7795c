// The settings are in the URL's fragment, which the browser never sends to a server.
export function readUrlSettings() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function writeUrlSettings(settings) {
  const query = new URLSearchParams(Object.entries(settings).filter(([, value]) => value !== ""));
  // These characters need no escape in a fragment, and backends are easier to read with them.
  const fragment = `#${query.toString().replace(/%(2C|2F|3A|3B|3D)/g, decodeURIComponent)}`;
  if (fragment !== location.hash) history.replaceState(null, "", fragment);
}
