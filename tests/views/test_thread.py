"""A conversation's thread, chart and report, from runs as the proxy records them."""

import html
import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.support.samples import URL, response
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.engine.finishing import take_prompt_fits
from workbench.evals.suites.suite import find_suite, load_suite
from workbench.messages import speaking
from workbench.parsing.findings import finding
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store
from workbench.types.conversation import PromptPart
from workbench.types.prompt_fit import PromptFit
from workbench.ui.run.conversation import ConversationView
from workbench.ui.run.thread import PAGE
from workbench.views.conversation import chart
from workbench.views.conversation.thread import Thread
from workbench.views.conversation.whole import with_whole_texts
from workbench.views.report import conversation_report

NAMES = ("read_file", "<b>search</b>")
SECRET = "Remember the code word zebrafish. <script>alert(1)</script>"


def ledger(number):
    return f"Ledger {number}. " * (24 + number**2) + f"End of page {number}."


def agent(steps, loses_from=None, names=NAMES, window=2048, page=None):
    """Yields an agent's runs. From step `loses_from` on, each loses the user's request and one more call."""
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in names]
    messages = [{"role": "system", "content": "Be confidential."}, {"role": "user", "content": SECRET}]
    for number in range(1, steps + 1):
        function = {"name": names[number % len(names)], "arguments": json.dumps({"page": page or number})}
        call = {"id": f"call{number:05}", "type": "function", "function": function}
        reply = response("", "tool_calls", usage=None, name=f"chatcmpl-{number}")
        reply["choices"][0]["message"]["tool_calls"] = [call]
        request = {"model": "small", "messages": list(messages), "tools": tools}
        (run,) = runs_of(Exchange("proxy", URL, request, response=[(0.1, json.dumps(reply).encode())]), "proxy")
        lost = [(1, 4 + 2 * (number - loses_from))] if loses_from and number >= loses_from else []
        sent = 200 + 250 * number
        seen = min(sent, window) - 50 if lost else sent
        fit = PromptFit(window=window, sent=sent, sent_is_exact=True, seen=seen, lost=lost, exact=True)
        take_prompt_fits(run, [fit])
        yield run
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": ledger(number)})


def stored(runs):
    runs = list(runs)
    for run in runs:
        Store().save(run)
    return runs


@pytest.fixture
def view(desk):
    return ConversationView(desk, "conversation", desk.bench)


def drawing(view):
    view.desk.canvas.clear()
    drawn = html.unescape(view.html())
    assert "The workbench itself failed" not in drawn
    return drawn


def test_each_message_is_marked_with_the_first_step_that_lost_it():
    thread = Thread.of_runs(list(agent(9, loses_from=8)))
    first, second, third, fourth = thread.drawn(0, 4)
    assert (first.lost_at.get(0), first.lost_at[1], first.reply_lost_at) == (None, 8, 8)
    assert (second.lost_at[3], second.reply_lost_at, third.lost_at[5], third.reply_lost_at) == (8, 9, 9, None)
    assert fourth.lost_at == {}
    assert thread.drawn(1, 2)[0].lost_at == second.lost_at
    assert [drawn.tone for drawn in thread.drawn(6, 9)][1:] == ["bad", "bad"]


def test_a_branch_does_not_mark_the_messages_of_another():
    kept = list(agent(4))
    other = list(agent(3, loses_from=2, names=("other",)))
    drawn = Thread.of_runs([*kept, *other[1:]]).drawn(0, 4)
    assert [step.lost_at for step in drawn[1:]] == [{}, {}, {}]


def test_the_chart_groups_many_steps_and_tools_and_keeps_the_first_loss(monkeypatch):
    monkeypatch.setattr(chart, "_MOST_BARS", 4)
    names = [f"tool_{number}" for number in range(9)]
    drawn = Thread.of_runs(list(agent(12, loses_from=8, names=names))).chart
    assert [(bar.number, bar.has_lost) for bar in drawn.bars] == [(3, False), (6, False), (8, True), (10, True)]
    heights = [re.findall(r"M3\.14 \d+h[\d.]+v(\d+)", series.path) for series in drawn.series]
    assert sum(int(height) for found in heights for height in found) == 2700
    assert [series.colour for series in drawn.series][-2:] == ["result-6", "other-results"]


def test_a_drawing_reads_few_long_runs_and_always_that_of_the_step_in_hand():
    runs = {run.id: run for run in agent(6)}
    conversation = Thread.of_runs(list(runs.values())).conversation
    long_and_marked = {"parts": {PromptPart("user"): 150_000}, "findings": [finding("prose_outside_call", "Words.")]}
    steps = [replace(step, **long_and_marked) for step in conversation.steps]
    drawn = Thread(replace(conversation, steps=steps), runs.get).drawn(0, 6, whole=5)
    assert [one.step.number for one in drawn if one.run] == [1, 5]


def test_the_verdict_leads_to_the_first_loss_also_after_another_fault():
    thread = Thread.of_runs(list(agent(4, loses_from=3)))
    after_another = Thread(replace(thread.conversation, first_fault=thread.conversation.runs[0]), {}.get)
    assert [[step.number for step in one.named_faults] for one in (thread, after_another)] == [[3], [1, 3]]


def test_a_far_window_does_not_flatten_the_bars():
    drawn = Thread.of_runs(list(agent(3, window=131072))).chart
    assert (drawn.top < 5000, drawn.window_path, drawn.window) == (True, "", 131072)


def test_a_step_opens_whole_on_the_bench_and_as_a_case(view, desk):
    runs = stored(agent(9, loses_from=8, names=("read_file", "search")))
    view.show(runs[3].id)
    drawn = drawing(view)
    assert drawn.index("Step 8 lost") < drawn.index("window-fix") < drawn.index("conversation-chart")
    assert "<script>" not in view.html()
    view.perform("open", {"run": runs[7].id})
    assert 'id="results"' in drawing(view)
    view.perform("to_case", {"run": runs[2].id})
    assert view.problem is None
    assert len(load_suite(find_suite("my-cases"))) == 1
    view.perform("to_bench", {"run": runs[2].id})
    preset = desk.bench.preset()
    assert (preset.backend.base_url, len(preset.prompt.messages)) == (URL.removesuffix("/chat/completions"), 5)
    assert "read_file" in str(preset.prompt.tools)
    with speaking("zh"):
        assert "在第 8 步丢失" in drawing(view)


def test_the_view_follows_the_history_and_keeps_its_page(view):
    runs = list(agent(PAGE + 2, window=65536))
    view.show(stored(runs[:-1])[0].id)
    view.perform("go_to", {"number": PAGE + 1})
    assert f'id="step-{PAGE}"' not in drawing(view)
    stored(runs[-1:])
    assert f'id="step-{PAGE + 2}"' in drawing(view)
    Conversations().delete(runs[0].id)
    view.perform("open", {"run": runs[0].id})
    assert (view.problem.code, "no longer in History" in drawing(view)) == ("thread.step_gone", True)


def test_the_view_stays_when_the_first_step_is_deleted(view):
    runs = stored(agent(3))
    view.show(runs[0].id)
    Store().delete([runs[0].id])
    assert 'id="step-2"' in drawing(view)


def test_going_to_a_message_shows_all_of_it(view):
    view.show(stored(agent(4))[0].id)
    assert "End of page 2." not in drawing(view)
    view.perform("go_to", {"number": 3, "place": 5})
    assert ledger(2) in drawing(view)


def test_long_arguments_are_marked_as_cut_until_their_step_is_in_hand(view):
    view.show(stored(agent(2, page="far " * 90 + "away"))[0].id)
    assert "…</button></div>" in drawing(view) and "away" not in drawing(view)
    view.perform("go_to", {"number": 2})
    assert "far away" in drawing(view)


def test_a_report_has_whole_messages_and_reads_one_run_of_a_chain_for_them():
    runs = stored(agent(5))
    conversation = Conversations().get(runs[0].id)
    report = conversation_report(conversation)
    assert all(ledger(number) in report for number in range(1, 5))
    read = []
    with_whole_texts(conversation.steps, lambda run_id: read.append(run_id) or Store().find(run_id))
    assert read == [runs[-1].id]


def test_a_report_without_the_prompt_keeps_the_verdict_and_the_counts():
    runs = stored(agent(9, loses_from=8))
    conversation = Conversations().get(runs[0].id)
    whole = conversation_report(conversation)
    private = conversation_report(conversation, with_prompt=False)
    for text in ("zebrafish", "confidential", "Ledger"):
        assert (text in whole, text in private) == (True, False)
    assert "<script>alert" not in whole and "<b><b>search" not in whole and "of <b>search" not in whole
    assert conversation.verdict in html.unescape(private)
    assert "2,450" in private and "window-fix" in private


@pytest.mark.slow
def test_a_report_opens_offline_and_leads_from_a_part_to_its_message(page, tmp_path):
    runs = stored(agent(9, loses_from=8))
    path = tmp_path / "report.html"
    path.write_text(conversation_report(Conversations().get(runs[0].id)), encoding="utf-8")
    page.goto(path.as_uri())
    expect(page.locator(".bar.has-lost")).to_have_count(2)
    page.locator("#largest-parts a", has_text="read_file").click()
    expect(page.locator(".message:target")).to_contain_text("Ledger 8.")
    expect(page.locator(".message:target")).to_be_in_viewport()
