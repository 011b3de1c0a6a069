"""From the server to the screen, in Chromium at 500 tokens a second: `python -m benchmarks.page`."""

import shutil
import statistics
import sys

from playwright.sync_api import Browser, expect, sync_playwright

from benchmarks.loopback import scratch_home, serving, upstream

TARGET_MS = 50
_RUNS = [("Rounds", 1000), *((pane, 10_000) for pane in ("Rounds", "Budget", "Parser", "Request", "Tokens"))]
# Each token is the time at which it was sent, and seven characters long.
_WATCH = """() => {
  const output = document.querySelector("#output");
  let seen = 0;
  window.delays = [];
  new MutationObserver(() => requestAnimationFrame(() => {
    const [text, now] = [output.textContent, Date.now()];
    if (!/^\\d{6}/.test(text)) return;
    for (; seen + 7 <= text.length; seen += 7) delays.push((now - Number(text.slice(seen, seen + 6))) % 1e6);
    if (seen > 2100 && !window.picked) {
      const node = output.firstChild.firstChild;
      getSelection().setBaseAndExtent(node, 0, node, 6);
      [output.scrollTop, window.picked] = [40, getSelection().toString()];
    }
  })).observe(output, { subtree: true, childList: true, characterData: true });
}"""
_KEPT = "picked === getSelection().toString() && document.querySelector('#output').scrollTop === 40"


def measure(browser: Browser, url: str, tokens: int, tab: str) -> tuple[float, int, bool]:
    with serving("serve", "plain", "--no-browser", "--base-url", url, "--model", f"0,{tokens},0.002") as site:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        sizes = list[int]()
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        page.goto(site)
        expect(page.locator(".gauge")).to_contain_text("tokens", timeout=60_000)
        page.get_by_role("tab", name=tab, exact=True).click()
        page.wait_for_timeout(5000)
        page.evaluate(_WATCH)
        network.on("Network.dataReceived", lambda event: sizes.append(event["dataLength"]))
        page.locator("#run").click()
        page.locator(".verdict[data-outcome=text]").wait_for(timeout=300_000)
        page.wait_for_function(f"delays.length === {tokens}")
        delays = page.evaluate("delays")
        kept = page.evaluate(_KEPT)
        page.close()
    return statistics.quantiles(delays, n=20)[-1], sum(sizes), kept


def main() -> int:
    met = True
    with scratch_home(), upstream() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for tab, tokens in _RUNS:
            delay, size, kept = measure(browser, url, tokens, tab)
            print(f"{tab} open, {tokens:,} tokens: 95% on screen within {delay:.0f} ms, target {TARGET_MS}; ", end="")
            print(f"{size / 1e6:.2f} MB sent; ", end="")
            print(f"scroll position and selection {'kept' if kept else 'lost'}")
            met = met and delay <= TARGET_MS and size < 5e6 and kept
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
