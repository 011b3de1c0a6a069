"""History's list of conversations: its folds, filters and pages, its links, and how it follows another process."""

import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.pages import Page, Workbench
from tests.support.samples import pair, response
from workbench.capture.importing import import_text
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.storage.store import Store


def talk(topic, steps, start=0, cut_at=None):
    """Stores the steps of a conversation from `start` on, and returns their runs."""
    messages = []
    lines = []
    for number in range(1, steps + 1):
        messages.append({"role": "user", "content": f"{topic}, question {number}?"})
        answer = f"{topic}, answer {number}."
        reply = response(answer, "length" if number == cut_at else "stop", None, f"{topic}-{number}")
        lines.append(pair({"model": "small", "messages": messages}, reply))
        messages.append({"role": "assistant", "content": answer})
    runs = import_text("\n".join(lines[start:]))
    return sorted(runs, key=lambda run: len(run.rounds[0].request["messages"]))


def lose_prompt(run):
    Store().update(run.id, lambda stored: stored.findings.append(finding("prompt_dropped", "Lost.")))


def history_page():
    page = Page(Workbench())
    page.press("open", tab="history")
    return page


def rows(page):
    return re.findall('data-row="(.*?)"', page.html)


def conversations(page):
    return re.findall('<tr data-conversation="(.*?)"', page.html)


def test_steps_are_folded_under_their_conversation_and_a_lone_run_is_a_plain_row():
    steps = talk("Oak", 3, cut_at=2)
    (lone,) = talk("Elm", 1)
    page = history_page()
    assert (rows(page), conversations(page)) == ([lone.id], [steps[0].id])
    assert "Step 2" in page.html
    page.press("unfold")
    assert rows(page) == [lone.id, *(step.id for step in steps)]
    page.press("open", run=steps[1].id)
    page.press("compare", run=steps[2].id)
    assert page.desk.tabs["history"].view.previous.id == steps[1].id
    page.press("unfold")
    assert rows(page) == [lone.id]


def test_a_filter_shows_the_steps_that_match():
    steps = talk("Oak", 4, cut_at=3)
    talk("Elm", 2)
    page = history_page()
    page.type("outcome", "truncated")
    assert (rows(page), conversations(page)) == ([steps[2].id], [steps[0].id])
    assert "1 of 4 steps match" in page.html
    page.type("outcome", "")
    page.type("search", steps[3].id)
    assert rows(page) == [steps[3].id]


def test_a_long_fold_draws_its_ends_and_its_first_fault():
    ids = [run.id for run in talk("Oak", 20, cut_at=10)]
    page = history_page()
    page.press("unfold")
    assert rows(page) == [*ids[:6], ids[9], *ids[-6:]]
    assert re.findall(r"(\d+) more steps", page.html) == ["3", "4"]
    page.press("unfold", most="52")
    assert rows(page) == ids


def test_a_lost_prompt_is_never_green_and_the_monitor_counts_it():
    lose_prompt(talk("Oak", 3)[2])
    lose_prompt(*talk("Elm", 1))  # It is imported alone, so it counts towards no rate.
    page = history_page()
    page.press("unfold")
    assert re.findall('class="badge (.*?)"', page.html) == ["bad", "bad", "good", "good", "bad"]
    page.type("pane", "monitor")
    page.type("measure", "lost_prompt")
    watch = page.desk.tabs["history"].context()["watch"]
    assert [group.share("lost_prompt") for group in watch.groups] == [1 / 3]
    assert any(watch.chart.data[0].y)


def test_a_look_draws_only_when_the_store_has_changed(monkeypatch):
    monkeypatch.setattr("workbench.storage.overview._CLOCK_TICK_NS", 10**12)
    assert not Store().summaries()
    page = history_page()
    assert "workbench watch --upstream URL -- COMMAND" in page.html
    assert "changes" not in page.watch()
    talk("Oak", 2)
    assert page.watch()["is_news"] and "2 steps" in page.html
    assert "changes" not in page.watch()
    page.press("open_conversation")
    talk("Oak", 3, start=2)
    assert page.watch()["is_news"] and 'id="step-3"' in page.html


def test_a_later_page_stays_while_runs_come():
    import_text("\n".join(pair({"messages": [{"role": "user", "content": f"Tree {n}?"}]}) for n in range(22)))
    page = history_page()
    page.press("turn", pages="1")
    before = rows(page)
    talk("Elm", 1)
    page.watch()
    assert rows(page) == before and len(before) == 2
    page.press("refresh")
    assert len(rows(page)) == 3


def test_a_link_opens_a_conversation_which_is_deleted_only_after_a_question(page, site):
    steps = talk("Oak", 3)
    (lone,) = talk("Elm", 1)
    page.goto(f"{site.url}/?{urlencode({'conversation': '<b>none'})}")
    expect(page.locator(".history")).to_contain_text(say("thread.gone"))
    page.goto(f"{site.url}/?conversation={steps[1].id}")
    expect(page.locator("#thread li[id]")).to_have_count(3)
    assert "conversation=" not in page.url
    delete = page.get_by_role("button", name="Delete the conversation")
    page.once("dialog", lambda question: question.dismiss())
    delete.click()
    assert len(Store().summaries()) == 4
    page.once("dialog", lambda question: question.accept())
    delete.click()
    expect(page.locator("#runs tbody tr")).to_have_count(1)
    assert [run.id for run in Store().summaries()] == [lone.id]


def test_it_fills_in_without_disturbing_the_user(page, site):
    talk("Oak", 2)
    page.goto(f"{site.url}/?tab=history")
    page.get_by_role("button", name="2 steps", exact=True).click()
    expect(page.locator("tr.folded")).to_have_count(2)
    search = page.get_by_label("Search")
    search.press_sequentially("answer")
    search.press("ArrowLeft")
    page.get_by_role("button", name="2 of 2 steps match").click()
    search.focus()
    talk("Oak", 3, start=2)
    expect(page.locator("tr.folded")).to_have_count(3)
    expect(search).to_be_focused()
    assert search.evaluate("box => [box.value, box.selectionStart]") == ["answer", 5]

    # A new conversation would push the row away from under a button that is held down.
    page.locator("[data-action=open_conversation]").hover()
    page.mouse.down()
    with page.expect_response(lambda answer: "component_server" in answer.url and "Elm" in answer.text()):
        talk("Elm", 2)
    expect(page.locator("tr[data-conversation]")).to_have_count(1)
    page.mouse.up()
    expect(page.locator("#thread")).to_contain_text("Oak, question 3?")


def test_a_page_that_nobody_sees_asks_for_nothing(page, site):
    talk("Oak", 2)
    page.clock.install()
    page.goto(f"{site.url}/?tab=history")
    expect(page.locator(".history:not([data-zone='']) tr[data-conversation]")).to_have_count(1)
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
    page.clock.run_for(20_000)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.clock.run_for(60_000)
    assert not [url for url in asked if "component_server" in url]
    talk("Elm", 2)
    page.evaluate("delete document.hidden")
    expect(page.locator("tr[data-conversation]")).to_have_count(2)
