"""A gesture is carried out on what was on show, and once: after a restart, in a second tab, and on a double click."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.desk import User, new_desk
from tests.support.pages import Page, Workbench
from tests.support.samples import KEY
from tests.support.servers import chunk, free_port
from tests.ui.conftest import Visit
from workbench import load_preset
from workbench.tour.scenes import read_tour
from workbench.ui.frame.link import Seen
from workbench.views.charts import run_charts


@pytest.fixture
def workbench(server):
    server.reply("Hello.", repeat=True)
    return Workbench(base_url=server.url, model="m")


def test_a_new_tab_lists_the_edited_drafts_and_works_on_copies(workbench):
    first = Page(workbench)
    name = first.desk.bench.drafts.name
    first.type("input", "Mine")
    first.type("preset", "plain")
    workbench.restart()
    second = Page(workbench, "second", last_desk="tab")
    assert f"{name} (edited)" in second.html
    assert second.desk.bench.preset().input == "Mine"
    second.type("input", "Changed")
    assert first.desk.bench.drafts.by_name[name].value("input") == "Mine"


def test_a_preset_keeps_the_backend_that_it_followed_over_a_restart(server):
    workbench = Workbench()
    page = Page(workbench)
    User(page.desk).use(server.url)
    page.type("preset", "plain")
    page.type("preset", "tool-contract")
    workbench.restart()
    assert (page.desk.bench.drafts.name, page.desk.bench.preset().backend.base_url) == ("tool-contract", server.url)


def test_text_for_a_run_that_is_gone_is_refused_and_kept(workbench):
    page = Page(workbench)
    page.type("preset", "plain")
    page.press("run")
    box = f"input {page.desk.bench.view.run.id}"
    workbench.restart()
    page.type(box, "And <b>then</b>?")
    assert page.desk.refusal.code == "page.refused.gone"
    assert "And &lt;b&gt;then&lt;/b&gt;?" in page.html
    page.press("dismiss")
    assert 'id="refusal"' not in page.html


def test_a_stale_page_keeps_no_other_run_than_it_shows(workbench):
    page = Page(workbench)
    page.press("run")
    User(page.desk).type(page.desk.bench.view, pane="share")
    stale, scenes = Page(workbench), len(read_tour().scenes)
    page.press("run")
    stale.press("to_tour")
    assert (stale.desk.refusal.code, len(read_tour().scenes)) == ("page.refused.gone", scenes)
    stale.type("caption", "Mine")
    stale.press("to_tour", clicks=2)
    assert (stale.desk.refusal, len(read_tour().scenes)) == ("", scenes + 1)


def test_a_key_typed_before_the_address_belongs_to_the_first_that_it_is_sent_to(user, server):
    server.reply("Hello.")
    editor = user.desk.bench.editor
    user.type(editor, {"where.kind": "server", "where.server": "m"})
    user.type(editor.keys, key=KEY)
    for typed in (server.url[:10], server.url[:19], server.url):
        user.type(editor, {"backend.base_url": typed})
    user.press(user.desk.bench, "run")
    assert (user.desk.bench.view.problem, bool(server.requests)) == (None, True)
    user.use("http://127.0.0.1:9/v1")
    assert user.desk.bench.workspace.preview().problem.code == "page.key.other_server"


def test_an_effect_is_sent_until_the_browser_has_carried_it_out(user):
    user.desk.download("a.txt", "text")
    lost, again = user.link.watch(Seen()), user.link.watch(Seen())
    assert [effect["download"] for effect in again["effects"]] == ["a.txt"]
    assert lost["effects"] == again["effects"]
    assert user.link.watch(Seen(effects=[again["effects"][0]["id"]]))["effects"] == []


def test_a_job_of_another_tab_is_ended_only_after_a_question(user, server):
    server.send(chunk("Hel"), then="stall")
    user.use(server.url)
    user.press(user.desk.bench, "run", wait=False)
    job, other = user.desk.bench.view.job, User(new_desk(jobs=user.desk.jobs))
    assert ("started in another tab" in other.html(), "started in another tab" in user.html()) == (True, False)
    other.press(other.desk.panels["shell"], "stop_job", job=job.id)
    assert not job.stopped
    user.press(user.desk.panels["shell"], "stop_job", job=job.id)
    assert job.stopped


def test_chinese_twins_are_listed_on_the_chinese_page_alone(user):
    assert "plain-zh" not in user.html()
    user.press(user.desk.panels["shell"], "speak", language="zh")
    assert "plain-zh" in user.html()


def test_the_cost_of_continuing_is_charted_only_for_several_rounds(desk):
    run = desk.launch.recorded
    assert len(run_charts(run)) == 3
    assert len(run_charts(run.model_copy(update={"rounds": run.rounds[:1]}))) == 2


@pytest.mark.slow
def test_an_open_page_keeps_its_word_over_a_restart(page, server):
    server.reply("Hello.", repeat=True)
    command = "serve", "--no-browser", "--port", free_port(), "--base-url", server.url, "--model", "m"
    plain = load_preset("plain").input
    with serving(*command, env=os.environ) as site:
        visit = Visit(page, site.url)
        visit.preset("json-article", load_preset("json-article").input)
        visit.field("Input").fill("Unsaved")
        visit.preset("plain", plain)
        visit.tab("Model")
        visit.field("API key").fill(KEY)
        expect(page.get_by_role("button", name="Forget the key")).to_be_visible()
    with serving(*command, env=os.environ) as site:
        page.locator("#run").click()
        expect(page.locator("#refusal")).to_contain_text("restarted")
        expect(visit.field("API key")).to_have_value("")
        assert not server.requests
        visit.field("Input").fill(plain + "!")
        visit.run("text")
        assert server.requests[0]["messages"][-1]["content"] == plain + "!"
        other = Visit(page.context.new_page(), site.url)
        other.preset("json-article", "Unsaved")
        other.page.close()
        visit.tab("Suites")
        visit.field("Typed here").check()
        visit.field("Inputs").fill("One\nTwo")
        visit.click("Add a variant")
        expect(page.get_by_label("Try another system prompt")).to_have_count(2)
    with serving(*command, env=os.environ):
        page.locator("#run-suite").click()
        expect(page.locator("#refusal")).to_contain_text("restarted")
        expect(visit.field("Inputs")).to_have_value("One\nTwo")
        # An open page may go on calling the stopped server, and log errors after they were cleared.
        page.goto("about:blank")
    page.errors.clear()


@pytest.mark.slow
def test_a_double_click_counts_once_and_a_lost_answer_loses_no_download(visit, server):
    page, rows = visit.page, visit.page.locator("[data-key=examples] .block-row")
    visit.preset("plain", load_preset("plain").input)
    page.get_by_role("button", name="Add example").click(click_count=3)
    expect(rows).to_have_count(3)
    for delay in (0, 300):
        left = rows.count() - 1
        rows.first.get_by_role("button", name="Remove").dblclick(delay=delay)
        visit.tab("Model", "Prompt")
        expect(rows).to_have_count(left)

    visit.click("Save, import, export")
    lost, downloads = [], []

    def lose_one_answer(route):
        answer = route.fetch()
        if "plain.toml" in answer.text() and not lost:
            lost.append(answer)
            route.abort()
        else:
            route.fulfill(response=answer)

    page.on("download", lambda download: downloads.append(download))
    page.route("**/component_server*/**", lose_one_answer)
    page.route("**/component_server*", lose_one_answer)
    visit.download("Export TOML")
    page.unroute_all(behavior="wait")
    page.reload()
    visit.tab("Model")
    assert (len(lost), len(downloads)) == (1, 1)
    page.errors.clear()


@pytest.mark.slow
def test_a_radio_button_stays_checked_under_a_drawing_from_before_the_click(visit):
    page = visit.page
    visit.tab("Suites")
    variants = page.get_by_label("Try another system prompt")
    before = variants.count()
    held = []

    def hold_gestures(route):
        if b'"gestures"' in route.request.post_data_buffer:
            held.append(route)
        else:
            route.continue_()

    page.route("**/component_server*/**", hold_gestures)
    page.route("**/component_server*", hold_gestures)
    visit.click("Add a variant")
    visit.field("Typed here").check()
    # Only the first gesture reaches the server, so its drawing still has the other radio button checked.
    held[0].continue_()
    expect(variants).to_have_count(before + 1)
    assert visit.field("Typed here").is_checked()
    held[1].continue_()
    expect(visit.field("Inputs")).to_be_visible()
