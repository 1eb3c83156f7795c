"""Measures the playground's frames per second, in headless Chromium without a GPU."""

import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

CASES = {
    "moons, 6 hidden": "data=moons&hidden=6&epochs=100000",
    "digits, 32 hidden": "data=digits&epochs=100000",
}
# The epoch counter's text is replaced once per frame.
COUNT_FRAMES = """async (seconds) => {
  let frameCount = 0;
  const counter = document.querySelector("#learning [data-part=counter]");
  new MutationObserver(() => frameCount++).observe(counter, { childList: true });
  await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  return frameCount / seconds;
}"""


def main() -> None:
    command = [sys.executable, "-m", "neurosim", "playground", "--port", "0", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            # Without the flag, a machine that has no GPU emulates one, which is slower.
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-gpu"]
            )
            for name, fragment in CASES.items():
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                page.goto(f"{url}#{fragment}")
                page.locator(".scores b").first.wait_for(timeout=120_000)
                page.get_by_role("button", name="Play", exact=True).click()
                print(f"{name}: {page.evaluate(COUNT_FRAMES, 5):.1f} frames/s, of 30 requested")
                page.close()
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
