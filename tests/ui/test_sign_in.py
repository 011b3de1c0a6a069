"""The page with a password, on loopback as behind a tunnel."""

from contextlib import contextmanager

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.desk import new_desk
from tests.support.servers import chunk, free_port
from tests.ui.conftest import Visit
from workbench.ui.bench.draft_file import DraftFile

PASSWORD = "a long one"
INPUT = "#input textarea"
STORAGE = "JSON.stringify([localStorage, sessionStorage])"


@pytest.fixture
def serve(server, monkeypatch):
    """Each start is on the same port, as a restart is."""
    monkeypatch.setenv("WORKBENCH_PASSWORD", PASSWORD)
    flags = "--no-browser", "--port", free_port(), "--base-url", server.url, "--model", "m"

    @contextmanager
    def start():
        with serving("serve", "plain", *flags) as process:
            yield process
        assert "Traceback" not in process.said, process.said

    return start


def sign_in(page):
    expect(page.get_by_role("button", name="Login")).to_be_visible()
    page.locator("input[type=password]").fill(PASSWORD)
    page.get_by_role("button", name="Login").click()
    expect(page.locator(".masthead")).to_be_visible()


def type_draft(page, text):
    with page.expect_response(lambda response: text in (response.request.post_data or "")):
        page.locator(INPUT).fill(text)


@pytest.mark.slow
def test_the_password_applies_on_loopback_under_any_name_and_wrong_ones_are_logged(serve):
    tunnel = {"host": "team.example", "x-forwarded-for": "192.0.2.7"}
    with serve() as site, httpx2.Client(base_url=site.url, headers=tunnel, trust_env=False, timeout=60) as http:
        assert http.get("/config").status_code == 401
        assert http.post("/login", data={"password": "my-guess"}).status_code == 400
        assert http.post("/login", files={"password": ("file", PASSWORD)}).status_code == 400
        # Gradio's route also matches this path, which would go around the gate.
        assert http.post("/login%0A", data={"username": "x", "password": PASSWORD}).status_code != 200
        cookies = http.post("/login", data={"password": PASSWORD}).cookies
        plain_http = {"cookie": "; ".join(f"{one.name}={one.value}" for one in cookies.jar if not one.secure)}
        link = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "document"}
        http.get("/logout", headers=plain_http | link)
        assert http.get("/config", headers=plain_http).status_code == 200
        http.get("/logout", headers=plain_http)
        assert http.get("/config", headers=plain_http).status_code == 401
    assert site.said.count("A wrong password came from 192.0.2.7.") == 1
    assert "my-guess" not in site.said


def test_after_sign_out_the_next_person_has_nothing_of_the_last_ones(serve, server, page, browser, home):
    server.send(chunk("Secret reply"), then="stall").reply("Hello")
    with serve() as site, browser.new_context() as colleagues_browser:
        colleague = colleagues_browser.new_page()
        for one in (colleague, page):
            one.goto(site.url)
            sign_in(one)
        type_draft(colleague, "A colleague's draft")
        other_tab, tab_elsewhere = page.context.new_page(), page.context.new_page()
        for tab in (other_tab, tab_elsewhere):
            Visit(tab, site.url)
            type_draft(tab, "Secret draft")
        tab_elsewhere.route("**/component_server**", lambda route: route.abort())
        tab_elsewhere.locator(INPUT).fill("Secret and never sent")
        tab_elsewhere.goto("about:blank")
        tab_elsewhere.unroute("**/component_server**")

        visit = Visit(page, site.url)
        type_draft(page, "Secret prompt")
        visit.tab("Model")
        visit.field("API key").fill("secret-key-0123456789")
        page.locator("#run").click()
        expect(visit.output).to_have_text("Secret reply")
        desk_name = page.evaluate("sessionStorage.workbenchDesk")
        page.get_by_role("link", name="Sign out").click()

        for tab in (page, other_tab):
            expect(tab.get_by_role("button", name="Login")).to_be_visible()
            assert "workbench" not in tab.evaluate(STORAGE)
        assert ["Secret" in path.read_text() for path in (home / "drafts").iterdir()] == [False]
        # Not even the old desk's name brings anything back.
        page.evaluate("name => sessionStorage.workbenchDesk = name", desk_name)
        sign_in(page)
        other_tab.reload()
        tab_elsewhere.go_back()
        for tab in (page, other_tab, tab_elsewhere):
            expect(tab.locator(INPUT)).not_to_have_value("Secret and never sent")
            assert "Secret" not in tab.content() + tab.locator(INPUT).input_value() + tab.evaluate(STORAGE)
        visit.run("text")
        first_key, second_key = (headers.get("authorization", "") for headers in server.headers)
        assert ("secret-key" in first_key, "secret-key" in second_key) == (True, False)
        expect(page.locator("#jobs")).to_have_count(0)
        colleague.reload()
        expect(colleague.locator(INPUT)).to_have_value("A colleague's draft")
        page.context.close()
    page.errors[:] = [error for error in page.errors if "401" not in error]


def test_drafts_outlast_an_upgrade_and_a_restart_but_not_a_sign_out(serve, page, home):
    bench = new_desk("plain").bench
    bench.editor.set("input", "From before")
    DraftFile("old-tab", bench.drafts).write()
    with serve() as site:
        page.goto(site.url)
        page.evaluate("sessionStorage.workbenchDesk = 'old-tab'")
        sign_in(page)
        page.get_by_role("button", name="Undo").first.click()
        expect(page.locator(INPUT)).to_have_value("From before")
        type_draft(page, "Typed since")
    with serve():
        page.reload()
        sign_in(page)
        page.get_by_role("button", name="Undo").first.click()
        expect(page.locator(INPUT)).to_have_value("Typed since")
    with serve():
        page.get_by_role("link", name="Sign out").click()
        expect(page.get_by_role("button", name="Login")).to_be_visible()
        assert list((home / "drafts").iterdir()) == []
        page.close()
    page.errors[:] = [error for error in page.errors if "Failed to load resource" not in error]
