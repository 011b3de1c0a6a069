"""Real Chromium, through Playwright."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    """One for each module: Playwright keeps an event loop running, which would break tests that start their own."""
    names = "chromium", "chromium-browser", "google-chrome"
    program = needs.program(*names, advice="install Chromium and put it on PATH (Debian: apt install chromium)")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A laptop-sized tab. A script error or a console error in it fails the test."""
    context = browser.new_context(viewport={"width": 1366, "height": 768}, locale="en-GB")
    context.set_default_timeout(90_000)
    tab, errors = context.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error.stack or error.message))
    tab.on("console", lambda line: errors.append(line.text) if line.type == "error" else None)
    tab.errors = errors
    yield tab
    context.close()
    assert not errors
