"""The Reproduce tab, and what History shows of a single run."""

import json
import re
from contextlib import closing

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.commands import serving, workbench
from tests.support.samples import KEY, REQUEST, URL, pair, response, stored
from tests.support.servers import Response, ScriptedServer, free_port
from workbench.capture.importing import import_text
from workbench.capture.paste import read_paste
from workbench.storage.store import Store

TICKET = f"""Our summaries stop half-way. The code:
```python
client = OpenAI(base_url="http://127.0.0.1:9/v1", api_key="{KEY}")
reply = client.chat.completions.create(
    model="small", messages=[{{"role": "user", "content": "SECRETPROMPT"}}], max_tokens=16)
```
It prints AIMessage(content='The lease runs for', response_metadata={{'finish_reason': 'length'}})
"""


def cut_at_16(server):
    def respond(body):
        is_cut = body.get("max_tokens") == 16
        return Response(
            [response("The lease runs for" + ("" if is_cut else " a year."), "length" if is_cut else "stop", None)]
        )

    return server.respond(respond, repeat=True)


@pytest.fixture
def tab(desk):
    desk.tab = "reproduce"
    return desk.tabs["reproduce"]


def pasted(user, tab, text):
    user.type(tab, pasted=text)
    user.press(tab, "read")
    return tab.subject


def test_a_found_cause_belongs_to_the_users_run_alone(user, tab, server):
    run = pasted(user, tab, TICKET)
    user.type(tab.reruns, url=cut_at_16(server).url, times="1")
    user.press(tab.reruns, "find_cause")
    assert 'data-suspect="cap" data-result="removes"' in user.html()
    user.press(tab.exports, "export", form="json")
    (record,) = map(json.loads, user.downloads.values())
    assert (record["id"], record["rounds"][0]["request"]) == (run.id, run.rounds[0].request)

    pasted(user, tab, pair())
    assert "data-suspect" not in user.html()
    user.press(user.desk.tabs["history"], "reproduce", run=run.id)
    assert 'data-suspect="cap" data-result="removes"' in user.html()


def test_a_search_under_way_never_reaches_the_next_paste(user, tab, server):
    pasted(user, tab, TICKET)
    user.type(tab.reruns, url=server.hang().url)
    user.press(tab.reruns, "find_cause", wait=False)
    assert server.stalled.wait(30)
    other = pasted(user, tab, pair())
    assert server.client_left.wait(30)
    assert (tab.subject, tab.reruns.search, tab.reruns.busy) == (other, None, False)


@pytest.mark.parametrize(
    "text", [TICKET, f"curl {URL} -H 'Authorization: Bearer {KEY}' -d '{{oops'"], ids=["read", "refused"]
)
def test_a_key_does_not_stay_in_the_box_and_the_rest_does(user, tab, text):
    pasted(user, tab, text)
    assert KEY not in user.html()
    assert tab.text("pasted") == text.replace(KEY, "[key]")


def test_a_fact_is_corrected_added_or_set_aside(user, tab):
    pasted(user, tab, "content='Oak and' eval_count=9\nhttpx.RemoteProtocolError: peer closed connection")
    assert tab.subject.rounds[0].ending.cause == "dropped"
    user.type(tab.form, statements=[], reason="stop", cap="many")
    user.press(tab.form, "correct")
    assert tab.form.problem.field == "cap"
    user.type(tab.form, cap="9", stop="\\n\\n")
    user.press(tab.form, "correct")
    round_ = tab.view.run.rounds[0]
    assert (round_.ending.cause, round_.request, len(Store().summaries())) == (
        "max_tokens",
        {"max_tokens": 9, "stop": ["\n\n"]},
        1,
    )


def test_no_address_is_contacted_until_it_is_picked_and_any_parameter_can_change(user, tab, server):
    pasted(user, tab, pair(url=f"{cut_at_16(server).url}/chat/completions"))
    user.press(tab.reruns, "rerun")
    assert (tab.reruns.problem.field, server.seen) == ("url", [])
    user.press(tab.reruns, "use_captured")
    user.type(tab.reruns, times="2", changes="max_tokens=null\ntop_p=0.5")
    user.press(tab.reruns, "rerun")
    assert server.requests == [{name: REQUEST[name] for name in REQUEST if name != "max_tokens"} | {"top_p": 0.5}] * 2
    user.type(tab.reruns, changes="")
    user.press(tab.reruns, "shrink")
    assert tab.reruns.shrinking.smallest.rounds[0].request.keys() == {"model", "messages", "max_tokens"}
    assert 'id="shrunk"' in user.html()


def test_a_changed_parameter_is_for_rerun_alone_and_for_one_ticket(user, tab, server):
    pasted(user, tab, TICKET)
    user.type(tab.reruns, url=cut_at_16(server).url, times="1", changes="max_tokens=2048")
    user.press(tab.reruns, "find_cause")
    assert server.requests[0]["max_tokens"] == 16 and "The cause is the cap" in user.html()
    pasted(user, tab, pair())
    assert tab.reruns.text("changes") == ""


def test_a_search_against_the_fixed_server_leaves_the_cause_on_show_and_in_the_report(user, tab, server):
    run = pasted(user, tab, TICKET)
    history = user.desk.tabs["history"]
    history.view.show(run)
    with closing(ScriptedServer().reply("A year, they say.", repeat=True)) as mended:
        for url in (cut_at_16(server).url, mended.url):
            user.type(tab.reruns, url=url, times="1")
            user.press(tab.reruns, "find_cause")
    for panel in (tab.exports, user.desk.panels["history.run.exports"]):
        user.downloads.clear()
        user.press(panel, "report")
        for html in (user.html(), *user.downloads.values()):
            assert "The cause is the cap" in html and "did not return" in html
        assert user.downloads


def test_an_open_run_is_handed_on_with_a_cause_that_another_process_found(user, desk, server):
    (run,) = import_text(TICKET)
    user.press(desk.tabs["history"], "open", run=run.id)
    workbench("rerun", run.id, "--base-url", cut_at_16(server).url, "--find-cause")
    user.press(desk.panels["history.run.exports"], "report")
    (report,) = user.downloads.values()
    assert "The cause is the cap" in report


def test_a_correction_outlasts_an_import_and_a_cause_does_not_outlast_its_facts(user, tab, server):
    pasted(user, tab, TICKET + "httpx.RemoteProtocolError: peer closed connection")
    user.type(tab.form, reply="The lease runs", statements=[])
    user.press(tab.form, "correct")
    user.type(tab.reruns, url=cut_at_16(server).url, times="1")
    user.press(tab.reruns, "find_cause")
    corrected = tab.subject
    assert pasted(user, tab, TICKET + "httpx.RemoteProtocolError: peer closed connection") == corrected
    assert (corrected.text, corrected.capture.set_aside) == ("The lease runs", ["dropped"]) and corrected.inquiry.fix
    user.press(tab.form, "undo")
    run = tab.subject
    assert (run.text, run.inquiry, tab.form.chosen("statements")) == ("The lease runs for", None, ["dropped"])
    assert [search.outdated for search in run.other_inquiries] == [True] and "since corrected" in user.html()


def test_a_refused_export_is_forgotten_with_its_ticket(user, tab):
    pasted(user, tab, TICKET)
    user.type(tab.exports, private=True)
    user.press(tab.exports, "export", form="pytest")
    assert "must send the prompt" in user.html() and not user.downloads
    pasted(user, tab, pair())
    assert "must send the prompt" not in user.html()


def test_a_cause_is_not_claimed_for_facts_that_another_tab_has_corrected(user, tab, server):
    pasted(user, tab, TICKET)
    read_paste(TICKET).stored({"reply": ["Other words"]})
    user.type(tab.reruns, url=cut_at_16(server).url, times="1")
    user.press(tab.reruns, "find_cause")
    assert tab.form.text("reply") == tab.subject.text == "Other words"
    assert "since corrected" in user.html() and "conclusion good" not in user.html()


def test_a_trial_that_was_stopped_is_not_called_a_failure(user, tab, server):
    pasted(user, tab, TICKET)
    for _ in range(2):
        server.reply("The lease runs for", finish="length")
    user.type(tab.reruns, url=server.reply("The lease runs a year.").hang().url, times="2")
    user.press(tab.reruns, "find_cause", wait=False)
    assert server.stalled.wait(30)
    user.press(tab.reruns, "stop")
    assert 'data-suspect="cap" data-result="unfinished"' in user.html()


def test_history_lists_filters_and_its_monitor_follows_a_delete(user, desk):
    desk.tab, history = "history", desk.tabs["history"]
    requests = [{"model": "small", "messages": [{"role": "user", "content": f"Task {n}"}]} for n in range(21)]
    done = [pair(request, response("Done.", "stop", None)) for request in requests]
    cut, *whole = import_text("\n".join([pair(), *done]))
    user.type(history, least="10", share="4")
    assert user.html().count("data-row=") == 20 and "alarm" in user.html()
    user.press(history, "turn", pages=1)
    assert user.html().count("data-row=") == 2
    user.type(history, outcome="truncated", share="5")
    assert re.findall('data-row="(.*?)"', user.html()) == [cut.id] and "alarm" not in user.html()
    user.press(history, "open", run=cut.id)
    user.press(history, "compare", run=whole[0].id)
    assert (history.view.previous.id, history.view.run.id) == (cut.id, whole[0].id)
    user.type(history, share="4")
    user.press(history, "delete", run=cut.id)
    assert "alarm" not in user.html()


@pytest.mark.slow
def test_history_shows_what_the_proxy_repaired_and_what_it_cost(user, desk, server):
    server.reply("The lease of the flat", finish="length", usage=(10, 16))
    server.reply("The lease of the flat runs a year.", usage=(30, 4))
    with serving("proxy", "--upstream", server.url, "--port", free_port(), "--repair") as proxy:
        request = {"model": "m", "messages": REQUEST["messages"][-1:], "max_tokens": 16}
        httpx2.post(f"{proxy.url}/v1/chat/completions", json=request, trust_env=False, timeout=60)
        (run,) = stored(1)
    user.press(desk.tabs["history"], "open", run=run.id)
    shown = user.html()
    repair = shown[shown.index('id="repair"') :]
    assert 'data-repair="continued"' in shown
    assert re.findall(r'class="literal"[^>]*>([^<]*)', repair)[:2] == [
        "The lease of the flat",
        "The lease of the flat runs a year.",
    ]
    assert "30 prompt tokens, 4 output tokens" in repair


def test_a_ticket_goes_from_paste_to_report(visit, server, tmp_path):
    page = visit.page
    visit.tab("Reproduce")
    page.locator("#pasted").fill(TICKET)
    page.locator("#import").click()
    expect(visit.verdict).to_have_attribute("data-outcome", "truncated")
    expect(page.locator("#paste [data-fact=reply]")).to_have_text("The lease runs for")
    expect(page.locator("#pasted")).to_have_value(TICKET.replace(KEY, "[key]"))
    visit.field("Output tokens").fill("16")
    page.locator("#correct").click()
    expect(page.locator("#possible")).to_have_count(0)

    visit.field("Server's address").fill(cut_at_16(server).url)
    page.locator("#find-cause").click()
    expect(page.locator("#cause .conclusion")).to_be_visible()
    page.reload()
    expect(page.locator("[data-suspect=cap]")).to_have_attribute("data-result", "removes")
    visit.field("Leave out the prompt's text").check()
    for button in ("Download the report", "curl"):
        assert "SECRETPROMPT" not in visit.download(button).read_text(encoding="utf-8")

    (tmp_path / "log.jsonl").write_text(f"{pair()}\n{pair(reply=response('Done.', 'stop', None))}\n", encoding="utf-16")
    page.locator("input[data-upload]").set_input_files(tmp_path / "log.jsonl")
    expect(page.locator("[data-total=calls]")).to_have_text("2")
    visit.click("Replay as it streamed")
    expect(visit.verdict).to_contain_text("replay")

    visit.tab("History")
    visit.choose("Outcome", "text")
    page.locator("#runs tr[data-row]:has(.badge.good) .link").first.click()
    expect(visit.verdict).to_have_attribute("data-outcome", "text")
    visit.tab("Monitor")
    expect(page.locator("#trend .point").first).to_be_visible()
