"""This script takes the README's pictures: the page as it first opens, in each language.

Run it as `python scripts/screenshots.py`. It needs the `dev` extra, Chromium on PATH, and a Chinese font such as
Debian's fonts-noto-cjk.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

from workbench.messages import Language, say, shown

FOLDER = Path(__file__).parents[1] / "assets" / "screenshots"
PICTURES: dict[Language, str] = {"en": "bench.png", "zh": "bench-zh.png"}


@contextmanager
def served_page() -> Iterator[str]:
    """Serves the page from an empty home, so that nobody's drafts are in the picture. Yields its address."""
    command = [sys.executable, "-m", "workbench", "serve", "--no-browser"]
    with TemporaryDirectory() as home:
        environment = os.environ | {"WORKBENCH_HOME": home}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                yield announced_address(server)
            finally:
                server.terminate()


def announced_address(server: subprocess.Popen[str]) -> str:
    for line in server.stderr or ():
        if address := re.search(r"http://[\w.]+:\d+", line):
            return address[0]
    sys.exit("The page did not start.")


def take_picture(browser: Browser, address: str, language: Language) -> None:
    page = browser.new_page(viewport={"width": 1366, "height": 768}, locale=language)
    page.goto(address)
    page.get_by_role("tab", name=shown(say("view.pane.budget"), language), exact=True).click()
    page.locator(".js-plotly-plot .bars").first.wait_for()
    # Opening a pane scrolls to it, and the picture should start with the verdict.
    page.locator("#results .verdict").evaluate("verdict => verdict.scrollIntoView({block: 'end', behavior: 'instant'})")
    page.mouse.move(0, 0)
    page.screenshot(path=FOLDER / PICTURES[language], animations="disabled")
    page.close()


def main() -> None:
    with served_page() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for language in PICTURES:
            take_picture(browser, address, language)


if __name__ == "__main__":
    main()
