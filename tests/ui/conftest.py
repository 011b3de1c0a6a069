import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.servers import free_port


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The page, served with no model on the machine and a key in its environment."""
    folder = tmp_path_factory.mktemp("site")
    places = {"WORKBENCH_HOME": folder / "home", "WORKBENCH_CACHE": folder / "cache", "HF_HUB_CACHE": folder / "hub"}
    places["GRADIO_TEMP_DIR"] = folder / "uploads"
    environment = os.environ | {name: str(path) for name, path in places.items()} | {"OTHER_KEY": "other-1234567890"}
    with serving("serve", "--no-browser", "--port", free_port(), env=environment) as process:
        process.folder = folder
        yield process
    assert "Traceback" not in process.said and "Warning" not in process.said, process.said


@pytest.fixture(autouse=True)
def home(request, home, monkeypatch):
    """A test that visits the site shares its home folder."""
    if "site" not in request.fixturenames:
        return home
    site = request.getfixturevalue("site")
    monkeypatch.setenv("WORKBENCH_HOME", str(site.folder / "home"))
    shutil.rmtree(site.folder / "home", ignore_errors=True)
    return site.folder / "home"


class Visit:
    """What a user does on the page."""

    def __init__(self, page, url):
        self.page, self.output, self.verdict = page, page.locator("#output"), page.locator("#results .verdict")
        page.goto(url)
        expect(page.locator(".masthead")).to_be_visible()

    def tab(self, *names):
        for name in names:
            tab = self.page.get_by_role("tab", name=name, exact=True)
            tab.click()
            expect(tab).to_have_attribute("aria-selected", "true")

    def click(self, name):
        self.page.get_by_role("button", name=name).locator("visible=true").first.click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true").first

    def choose(self, label, option):
        self.field(label).select_option(option)

    def preset(self, name, its_input):
        self.choose("Preset", name)
        expect(self.page.locator("#input textarea")).to_have_value(its_input)

    def use(self, url):
        self.tab("Model")
        self.field("Server").check()
        self.field("Base URL").fill(url)
        self.field("Server's model").fill("m")

    def run(self, outcome):
        self.ask(self.page.locator("#run").click, outcome)

    def ask(self, press, outcome):
        """Waits for the new run that `press` starts."""
        before = self.page.locator("#results .run-id").all_text_contents()
        press()
        for run_id in before:
            expect(self.verdict).not_to_contain_text(run_id)
        expect(self.verdict).to_have_attribute("data-outcome", outcome)

    def download(self, name):
        with self.page.expect_download() as started:
            self.click(name)
        return started.value.path()


@pytest.fixture
def visit(page, site):
    return Visit(page, site.url)
