"""The grid at 1,000 cases by four variants, beside 40 by four, in Chromium: `python -m benchmarks.grid`."""

import json
import shutil
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.loopback import scratch_home, serving, upstream

_TURNS = 20
# From the click until the other page's rows are painted.
_TURN = """async () => {
  const first = () => document.querySelector("#grid tbody tr").dataset.key;
  const before = first(), began = performance.now();
  [...document.querySelectorAll("#rows [data-action=turn]")].at(before === "0" ? -1 : 0).click();
  while (first() === before) await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""


class Timing(NamedTuple):
    """Median milliseconds to turn a page, and the elements drawn."""

    filling: float
    full: float
    elements: int


def turning(page: Page) -> float:
    return float(statistics.median(page.evaluate(_TURN) for _ in range(_TURNS)))


def measure(browser: Browser, url: str, cases: int, latency: float) -> Timing:
    with scratch_home() as home:
        rows = (json.dumps({"input": f"Question {number}", "contains": "7"}) for number in range(cases))
        (Path(home) / "suites").mkdir()
        (Path(home) / "suites/many.jsonl").write_text("\n".join(rows))
        with serving("serve", "plain", "--no-browser", "--base-url", url, "--model", f"{latency},20,0") as site:
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.set_default_timeout(1_800_000)
            page.goto(site)
            page.get_by_role("tab", name="Suites").click()
            page.get_by_label("Suite", exact=True).select_option("many")
            page.get_by_label("Also vary a setting").fill("seed=1,2,3,4")
            page.locator("#run-suite").click()
            page.locator("#grid .cell-verdict").first.wait_for()
            filling = turning(page)
            assert page.locator("#stop-suite").is_visible(), "the suite ended before the pages were turned"
            page.locator("#outcome .figure").nth(3).wait_for()
            timing = Timing(filling, turning(page), page.locator("#side-by-side *").count())
            page.close()
    return timing


def main() -> int:
    with upstream() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # The small suite's server is slower, so that it is still running while its pages are turned.
        small = measure(browser, url, 40, 2)
        large = measure(browser, url, 1000, 0.2)
    for name, timing in (("40", small), ("1,000", large)):
        print(f"{name} cases by 4: a page turns in {timing.filling:.0f} ms while it fills, ", end="")
        print(f"and {timing.full:.0f} ms once full; {timing.elements:,} elements")
    print(f"Once full, 25 times the cases take {large.full / small.full:.2f} times as long, target 1.5")
    return 0 if large.full / small.full <= 1.5 else 1


if __name__ == "__main__":
    sys.exit(main())
