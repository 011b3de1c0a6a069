"""Opening an agent's conversation in Chromium, beside Gradio's chat component: `python -m benchmarks.thread`.

Arguments name the numbers of steps. The default is 300. Storing 3,000 is slow, since their requests are gigabytes.
"""

import shutil
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import gradio as gr
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.conversation_store import conversation
from benchmarks.loopback import scratch_home, serving
from workbench.engine.finishing import take_prompt_fits
from workbench.host.scrubber import Scrubber
from workbench.storage.store import Store
from workbench.types.prompt_fit import PromptFit
from workbench.types.schemas import Json

TARGET_MS = 1000
TARGET_STEPS = 300
_OPENINGS = 3
_RESULT_WORDS = 130
_WINDOW = 65536
_FIRST_PROMPT = 9000
_TOKENS_A_STEP = 280
# From the click until the frame after the one that holds what is awaited.
_CLICK = """async ([control, awaited]) => {
  const began = performance.now();
  document.querySelector(control).click();
  while (!document.querySelector(awaited)) {
    if (performance.now() - began > 60000) throw new Error(`${awaited} never came`);
    await new Promise(requestAnimationFrame);
  }
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - began;
}"""


def store_conversation(steps: int) -> list[Json]:
    """Stores steps that lose their oldest messages once the window is full. Returns the last one's messages."""
    scrubber = Scrubber()
    for number, run in enumerate(conversation(steps, _RESULT_WORDS)):
        sent = _FIRST_PROMPT + _TOKENS_A_STEP * number
        steps_lost = max(0, sent - _WINDOW + _TOKENS_A_STEP) // _TOKENS_A_STEP
        lost = [(1, 2 + 2 * steps_lost)] if steps_lost else []
        fit = PromptFit(window=_WINDOW, sent=sent, sent_is_exact=True, seen=min(sent, _WINDOW), lost=lost, exact=True)
        take_prompt_fits(run, [fit])
        Store().save(run, scrubber=scrubber)
    return list(run.rounds[0].request["messages"])


def click(page: Page, control: str, awaited: str) -> float:
    page.locator(control).first.wait_for()
    return float(page.evaluate(_CLICK, [control, awaited]))


@contextmanager
def new_tab(browser: Browser, url: str) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(url)
        yield page


def open_ours(browser: Browser, site: str) -> tuple[float, float]:
    """Returns the milliseconds to open the conversation, and then to go to a step on another page."""
    with new_tab(browser, f"{site}/?tab=history") as page:
        opening = click(page, "[data-action=open_conversation]", "#conversation-chart")
        return opening, click(page, ".bar:last-child", ".thread > li:last-child[aria-current]")


def open_peer(browser: Browser, messages: list[Json]) -> float:
    """The peer has the messages in memory, and shows them as plain text with no chart."""
    chat = [
        {"role": "assistant" if sent["role"] == "assistant" else "user", "content": sent["content"]}
        for sent in messages
    ]
    with gr.Blocks(analytics_enabled=False) as peer:
        chatbot = gr.Chatbot(render_markdown=False)
        gr.Button(elem_id="open").click(lambda: chat, outputs=chatbot)
    _, url, _ = peer.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
    try:
        with new_tab(browser, url) as page:
            return click(page, "#open", ".message-row")
    finally:
        peer.close(verbose=False)


def measure(browser: Browser, steps: int) -> bool:
    with scratch_home():
        messages = store_conversation(steps)
        with serving("serve", "plain", "--no-browser") as site:
            openings, jumps = zip(*(open_ours(browser, site) for _ in range(_OPENINGS)), strict=True)
    opening = statistics.median(openings)
    print(f"{steps:,} steps open in {opening:.0f} ms, and in {openings[0]:.0f} ms the first time; ", end="")
    print(f"a bar leads to its step in {statistics.median(jumps):.0f} ms", flush=True)
    peer = open_peer(browser, messages)
    print(f"  Gradio's Chatbot takes {peer:.0f} ms, {peer / opening:.1f} times as long")
    return steps > TARGET_STEPS or opening < TARGET_MS


def main() -> int:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        results = [measure(browser, int(steps)) for steps in sys.argv[1:] or [str(TARGET_STEPS)]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
