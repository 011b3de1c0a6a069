"""The Reproduce tab's parts of a paste, its answer, and its import of a log."""

import html
import random
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.samples import KEY, pair, response
from workbench.capture.answer import answer_to
from workbench.capture.corrections import roles_of
from workbench.storage.store import Store
from workbench.types.record import Capture, Fact
from workbench.types.ticket import TicketPart
from workbench.ui.frame.gestures import Gesture, apply_gesture
from workbench.views.paste import rows_of

REPLY = "租约 🏠 runs for a year and then the"
TICKET = f"""😀😀 摘要总是不完整 <b>again</b>.

```python
client = OpenAI(api_key="{KEY}", base_url="http://localhost:11434/v1")
```

🙁 Yesterday {REPLY} was all of it.

```
finish_reason='length' max_tokens=16
```
""".replace("\n", "\r\n")


@pytest.fixture
def tab(desk):
    desk.tab = "reproduce"
    return desk.tabs["reproduce"]


def paste(user, tab, text):
    user.type(tab, pasted=text)
    user.press(tab, "read")


def select(user, tab, text):
    start = tab.parts.paste.index(text)
    user.press(tab.parts, "mark", start=start, end=start + len(text), role="reply")


def log_of(calls):
    """Every third call is cut."""
    requests = [{"model": "m", "messages": [{"role": "user", "content": f"Task {n}"}]} for n in range(calls)]
    whole = response("Done.", "stop", None)
    return "\n".join(pair(request, whole) if n % 3 else pair(request) for n, request in enumerate(requests))


def test_a_selection_becomes_the_reply_and_each_change_is_undone_in_turn(user, tab):
    paste(user, tab, TICKET)
    first = tab.subject
    assert {"words", "code"} <= set(re.findall('data-role="(.*?)"', user.html()))
    assert KEY not in user.html() and "<b>again" not in user.html()
    select(user, tab, REPLY)
    assert (tab.subject.text, tab.subject.outcome, tab.subject.id) == (REPLY, "truncated", first.id)
    select(user, tab, "runs for a year")
    assert tab.view.run.text == "runs for a year"
    user.press(tab.parts, "undo")
    assert tab.subject.text == REPLY
    user.press(tab.parts, "undo")
    assert (tab.subject.verdict, tab.subject.capture.parts) == (first.verdict, first.capture.parts)
    assert "undo-role" not in user.html() and len(Store().summaries()) == 1


def test_a_changed_role_outlasts_another_import_and_can_still_be_undone(user, tab):
    paste(user, tab, TICKET)
    words = next(part for part in tab.subject.capture.parts if REPLY in tab.parts.paste[part.start : part.end])
    assert f'name="{words.start}:{words.end}"' in user.html()
    user.type(tab.parts, {f"{words.start}:{words.end}": "reply"})
    paste(user, tab, TICKET)
    assert REPLY in tab.subject.text and "set by you" in user.html()
    user.press(tab.parts, "undo")
    assert not roles_of(tab.subject) and REPLY not in tab.subject.text


def test_a_selection_takes_the_place_of_a_typed_reply_until_it_is_undone(user, tab):
    paste(user, tab, TICKET)
    user.type(tab.form, reply="Typed words")
    user.press(tab.form, "correct")
    select(user, tab, REPLY)
    assert tab.subject.text == REPLY
    user.press(tab.parts, "undo")
    assert tab.subject.text == "Typed words"


@pytest.mark.parametrize(("start", "end", "role"), [(2, 3, "reply"), (5, 10**9, "reply"), (-1, 4, "log"), (0, 4, "x")])
def test_a_span_that_is_blank_or_not_in_the_paste_changes_nothing(user, tab, start, end, role):
    paste(user, tab, TICKET)
    user.press(tab.parts, "mark", start=start, end=end, role=role)
    assert 'role="alert"' in user.html() and not roles_of(tab.subject)


def test_a_selection_in_the_last_paste_never_reaches_the_next(user, desk, tab):
    paste(user, tab, TICKET)
    targets = {tab.parts.name: tab.parts.target()}
    paste(user, tab, "Another matter. " + TICKET)
    span = {"start": 0, "end": 9, "role": "reply"}
    apply_gesture(desk, Gesture(panel=tab.parts.name, name="mark", arguments=span, targets=targets))
    assert desk.refusal and not roles_of(tab.subject)


def test_the_diagnosis_names_the_hop_and_has_the_setting_and_the_reply_to_copy(user, tab):
    paste(user, tab, "mlx_lm.generate stops early: content='The lease runs for' finish_reason='length' max_tokens=100")
    answer = answer_to(tab.subject)
    copied = [html.unescape(text) for text in re.findall('data-copy="(.*?)"', user.html(), re.DOTALL)]
    assert f'data-hop="{answer.hop}"' in user.html()
    assert answer.setting in copied and copied[-1] == answer.reply


@pytest.mark.parametrize("seed", range(20))
def test_each_stretch_is_the_paste_at_its_place_and_nothing_is_lost(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices("a 中😀\n", k=chance.choice([60, 40_000])))
    cuts = sorted(chance.sample(range(len(text)), 12))
    parts = [TicketPart(role="log", start=start, end=end) for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    starts = chance.sample(range(len(text) - 9), 5)
    facts = [Fact(kind="cap", value="", start=start, end=start + 9) for start in starts]
    accounted_for = ""
    for row in rows_of(text, Capture(form="", parts=parts, facts=facts)):
        assert all(text.startswith(stretch.text, stretch.start) for stretch in row.stretches)
        accounted_for += "".join(stretch.text for stretch in row.stretches) or text[row.start : row.end]
    assert "".join(accounted_for.split()) == "".join(text.split())


def test_a_long_paste_is_folded_around_its_facts_and_unfolds(user, tab):
    filler = "".join(f"Nothing of note in line {number}.\n\n" for number in range(2000))
    paste(user, tab, f"{filler}content='The lease runs for' finish_reason='length'\n\n{filler}")
    shown = user.html()
    assert len(shown) < 100_000 and 'data-fact="reason"' in shown and "line 200." not in shown
    start, end = re.search(r'data-start="(\d+)" data-end="(\d+)"', shown).groups()
    user.press(tab.parts, "unfold", start=start, end=end)
    assert "line 200." in user.html()


def test_calls_whose_replies_were_not_logged_are_counted_apart(user, desk, tab):
    paste(user, tab, (Path(__file__).parents[1] / "data" / "logs" / "genai-no-content.jsonl").read_text())
    totals = dict(re.findall(r'data-total="(\w+)">(\d+)', user.html()))
    assert (totals["faulty"], totals["clean"]) == ("2", "0")
    assert "Not judged: 3 calls" in user.html()
    conversation = next(listed for listed in tab.log.conversations if listed.steps == 2)
    user.press(desk.tabs["history"], "open_conversation", conversation=conversation.id)
    assert 'class="badge fair">not judged<' in user.html() and ">failed</span>" not in user.html()


def test_a_log_shows_its_summary_first_and_leads_to_history(user, desk, tab, tmp_path):
    (uploads := tmp_path / "uploads").mkdir()
    (uploads / "log.jsonl").write_text(log_of(9))
    user.press(tab, "upload", files=[uploads / "log.jsonl"])
    shown = user.html()
    totals = dict(re.findall(r'data-total="(\w+)">(\d+)', shown))
    assert totals == {"calls": "9", "faulty": "3", "clean": "6", "conversations": "9"}
    places = [shown.index(f'id="{name}"') for name in ("faults", "faulty-calls", "log-conversations", "diagnosis")]
    assert places == sorted(places) and not list(uploads.iterdir())
    last = tab.log.summary.faulty[-1].id
    user.press(tab, "pick", run=last)
    assert tab.subject.id == last
    conversation = re.search('data-conversation="(.*?)"', shown)[1]
    user.press(desk.tabs["history"], "open_conversation", conversation=conversation)
    assert desk.tab == "history" and "Task 0" in user.html()


@pytest.mark.slow
def test_a_stopped_import_says_so_and_keeps_what_it_stored(user, tab):
    text = log_of(5000)
    user.type(tab, pasted=text)
    user.press(tab, "read", wait=False)
    user.until(lambda: tab.job.progress)
    assert "<progress" in user.html()
    user.press(tab, "stop")
    assert 'id="stopped"' in user.html() and tab.text("pasted") == text
    assert 0 < tab.log.summary.calls == len(Store().summaries(limit=5000)) < 5000


SELECT = """(wanted) => {
  const stretches = [...document.querySelectorAll("#paste [data-at]")];
  const text = stretches.find((each) => each.textContent.includes(wanted)).firstChild;
  const range = new Range();
  range.setStart(text, text.data.indexOf(wanted));
  range.setEnd(text, text.data.indexOf(wanted) + wanted.length);
  text.parentElement.scrollIntoView({ block: "center" });
  const lines = [...range.getClientRects()];
  return [[lines[0].left + 1, lines[0].top + 6], [lines.at(-1).right - 1, lines.at(-1).top + 6]];
}"""


@pytest.mark.slow
def test_the_reply_is_selected_by_mouse_and_by_keyboard(visit, tmp_path):
    page = visit.page
    visit.tab("Reproduce")
    (tmp_path / "ticket.txt").write_bytes(TICKET.encode())
    page.locator("input[data-upload]").set_input_files(tmp_path / "ticket.txt")
    expect(page.locator("#this-is-the-reply")).to_be_disabled()
    start, end = page.evaluate(SELECT, REPLY)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()
    visit.click("This is the reply")
    expect(visit.output).to_have_text(REPLY)
    page.reload()
    expect(page.locator("#paste [data-role=reply] .text")).to_have_text(REPLY)
    visit.click("Undo the role")
    expect(page.locator("#paste [data-role=reply]")).to_have_count(0)

    page.locator("#paste").focus()
    for key in ("Control+Home", "ArrowRight", *["Shift+ArrowRight"] * 4, "Enter"):
        page.keyboard.press(key)
    expect(visit.output).to_have_text("😀 摘要")
    page.locator("#paste [data-role=reply] select").select_option("prompt")
    expect(page.locator("#paste [data-role=prompt] .text")).to_have_text("😀 摘要")
