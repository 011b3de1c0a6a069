"""Check this server on the Bench, and the check's report."""

import html
from threading import Event

import pytest
from playwright.sync_api import expect

from tests.support.desk import User, new_desk
from tests.support.samples import KEY
from workbench.backends.server import measured
from workbench.checking.table import CHECKS, Row
from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.server_check import CHECK_NAMES, Check, Conclusion, ServerCheck
from workbench.views.server_check import check_report, summary

HOSTILE = "</div><script>alert(1)</script>"
LEAKING = f"Hello {HOSTILE}<|im_end|>"
SETTING = 'TEMPLATE """<|user|>\n{{ .Prompt }}"""'


def passing(session):
    session.ask("Say hello.", cap=16, why="To see that it answers.")
    session.measure("window", 2048)
    return Conclusion.passed("It answers.")


def failing(session):
    run = session.ask("Say more.", cap=16, why="To see the turn end.")
    return Conclusion.failed(f"It wrote {run.text}", "Use the model's own template.", SETTING, ["--special"])


@pytest.fixture
def bench(user, server, monkeypatch):
    """The Bench under Model, with two small checks that send one request each in place of the real ones."""
    for name in list(CHECKS):
        monkeypatch.delitem(CHECKS, name)
    monkeypatch.setitem(CHECKS, "answers", Row(passing, requests=1, tokens=100))
    monkeypatch.setitem(CHECKS, "tools", Row(failing, requests=1, tokens=100, long_prompts=1))
    user.use(server.url)
    user.type(user.desk.bench.editor, pane="model")
    return user.desk.bench


@pytest.fixture
def checked(user, bench, server):
    server.reply("Hello").reply(LEAKING)
    user.type(bench.editor.keys, api_key=KEY)
    user.press(bench.editor.check_button, "check")
    return bench.check.result


def result_of(*states, **fields):
    checks = [
        Check(name=name, state=state, evidence="Seen.", fix=f"Mend what {state}.")
        for name, state in zip(CHECK_NAMES, states, strict=False)
    ]
    return ServerCheck(base_url="http://127.0.0.1:1/v1", model="m", checks=checks, **fields)


def test_the_cost_is_said_before_anything_is_sent_and_follows_the_bound(user, bench, server):
    button = bench.editor.check_button
    assert say("check.plan", requests=2, tokens=10_816) in user.html()
    user.type(button, long_prompt="1,000")
    assert say("check.plan", requests=2, tokens=1_816) in user.html()
    user.type(button, long_prompt="many")
    user.press(button, "check")
    assert (button.problem.field, server.seen) == ("long_prompt", [])
    user.type(bench.editor, {"where.kind": "local"})
    assert "Check this server" not in user.html()


def test_the_result_leads_with_the_verdict_and_a_setting_to_copy(user, server, checked):
    assert [request["model"] for request in server.requests] == ["m", "m"]
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    page = user.html()
    lead, _ = page.split('class="checks"')
    assert 'class="verdict bad"' in lead
    assert f'data-copy="{SETTING}"' in html.unescape(lead)
    assert "<code>--special</code>" in lead
    assert HOSTILE not in page and KEY not in page and "check-mismatch" not in page


def test_a_run_opens_with_its_marks_and_the_benchs_own_run_is_kept(user, bench, checked):
    own_run = bench.view.run
    (run_id,) = checked.checks[1].runs
    user.press(bench.check, "open_run", run=run_id)
    assert bench.check.run_view.run.text == LEAKING
    assert bench.check.run_view.run.findings and 'class="findings"' in user.html()
    user.press(bench.check, "back")
    assert "Download the report" in user.html()
    Store().delete([run_id])
    user.press(bench.check, "open_run", run=run_id)
    assert "no longer in the history" in user.html()
    user.press(bench.check, "close")
    assert own_run.id in user.html() and 'id="server-check"' not in user.html()


def test_a_server_that_is_down_is_not_green_and_the_header_says_so(user, bench, server, checked):
    assert "server answered" in user.html()
    server.close()
    user.press(bench.editor.check_button, "check")
    page = user.html()
    assert 'class="verdict fair"' in page and 'data-state="passed"' not in page and "server not reached" in page
    assert page.count(html.escape(say("check.obstacle.down_fix"))) == 1


def test_a_checks_run_can_be_taken_to_the_bench(user, bench, checked):
    (run_id,) = checked.checks[1].runs
    user.press(bench.check, "open_run", run=run_id)
    user.press(bench.check.run_view, "to_bench", run=run_id)
    assert (bench.view.run.id, bench.preset().input) == (run_id, "Say more.")
    assert 'id="server-check"' not in user.html()


def test_a_new_run_comes_in_front_of_the_check(user, bench, server, checked):
    server.reply("Fine.")
    user.press(bench, "run")
    assert bench.view.run.id in user.html() and 'id="server-check"' not in user.html()


@pytest.mark.parametrize("edit", [{"where.server": "other"}, {"backend.base_url": "http://127.0.0.1:1/v1"}])
def test_a_result_of_another_server_or_model_says_so(user, bench, checked, edit):
    user.type(bench.editor, edit)
    page = user.html()
    assert "check-mismatch" in page and "Open the last check" not in page and 'id="measured"' not in page


def test_checks_show_as_they_finish_and_stop_keeps_them(user, bench, server):
    server.reply("Hello").hang()
    user.press(bench.editor.check_button, "check", wait=False)
    assert server.stalled.wait(30)
    page = user.html()
    assert 'data-check="answers" data-state="passed"' in page and 'class="waiting"' in page
    assert 'class="verdict' not in page and "Download the report" not in page
    user.press(bench.editor.check_button, "check", wait=False)
    assert "still under way" in user.html()
    user.press(bench, "stop")
    assert [check.state for check in bench.check.result.checks] == ["passed", "could_not_test"]
    assert 'class="verdict fair"' in user.html() and len(server.requests) == 2


def test_the_last_result_opens_after_a_restart_and_in_chinese(server, checked):
    user = User(new_desk())
    bench = user.desk.bench
    user.use(server.url)
    user.type(bench.editor, pane="model")
    assert f'data-check="{checked.id}"' in user.html()
    user.press(bench.editor.check_button, "open_stored", check=checked.id)
    assert bench.check.result.checks == checked.checks
    user.desk.language = "zh"
    user.desk.redraw()
    assert "该服务器未通过" in user.html() and "下载报告" in user.html()


def test_the_card_shows_what_was_measured_until_it_is_forgotten(user, bench, checked):
    assert "The window holds 2,048 tokens." in user.html() and "just now" in user.html()
    user.press(bench.editor.card, "forget_measured")
    assert measured.recall(bench.preset().backend) == [] and 'id="measured"' not in user.html()


@pytest.mark.parametrize(
    ("result", "state", "fixes"),
    [
        (result_of("passed", "passed"), "passed", []),
        (result_of("passed", "could_not_test"), "passed_in_part", []),
        (result_of("passed", interrupted=True), "could_not_test", []),
        (result_of("could_not_test", "could_not_test"), "could_not_test", [["answers", "cap"]]),
        (result_of("could_not_test", "failed", "failed"), "failed", [["cap", "stop"]]),
    ],
)
def test_only_a_whole_pass_is_green_and_a_fix_leads_once(result, state, fixes):
    assert (summary(result).state, [mending.names for mending in summary(result).mendings]) == (state, fixes)
    assert ('class="verdict good"' in check_report(result)) == (state == "passed")


def test_the_report_stands_alone_with_marked_runs_and_no_key(user, bench, checked):
    user.press(bench.check, "report", check=checked.id)
    report = user.downloads[f"{checked.id}.html"]
    assert all(
        text in html.unescape(report) for text in (checked.verdict, SETTING, "To see the turn end.", "Say more.")
    )
    assert "data-finding=" in report
    assert not any(text in report for text in (HOSTILE, KEY, "data-action=", "<script src", "<link"))
    Store().delete(checked.checks[0].runs)
    assert "no longer in the history" in check_report(checked)


@pytest.mark.slow
def test_checking_a_server_in_the_browser(visit, page, server, tmp_path):
    """The real checks, on a server that leaves its template's end token in every reply."""
    may_go_on = Event()
    server.reply(LEAKING, usage=(12, 9), repeat=True)
    answer = server.response_to

    def held_after_the_first_check(seen):
        if len(server.requests) >= CHECKS["answers"].requests:
            may_go_on.wait(90)
        return answer(seen)

    server.response_to = held_after_the_first_check
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit.use(server.url)
    page.locator("[name='backend.profile']").select_option("llama-server")
    expect(page.locator("#check-button")).to_contain_text("This sends at most")
    visit.click("Check this server")
    check = page.locator("#server-check")
    expect(check.locator("[data-check=answers]")).to_have_attribute("data-state", "failed")
    page.reload()
    expect(check.locator(".waiting").first).to_be_visible()
    may_go_on.set()
    expect(check.locator(".verdict")).to_have_attribute("data-state", "failed")
    expect(check.locator(".verdict")).to_be_in_viewport(ratio=1)

    setting = check.locator(".verdict div.check-setting").first
    setting.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == setting.locator("code").text_content()

    check.locator("[data-check=answers]").get_by_role("button", name="Run 1").click()
    expect(visit.output).to_have_text(LEAKING)
    expect(visit.output.locator("[data-finding]").first).to_be_visible()
    visit.click("Back to the check")
    report = tmp_path / "report.html"
    report.write_bytes(visit.download("Download the report").read_bytes())
    page.goto(report.as_uri())
    expect(page.locator("[data-check]")).to_have_count(len(CHECKS))
    expect(page.locator("[data-check=answers] .output").first).to_have_text(LEAKING)
