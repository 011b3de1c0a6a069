"""A redraw sends only what changed, and the page that results is the one that a reload would show."""

import json
import queue

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.support.desk import User
from tests.support.drawings import apply_changes
from tests.support.pages import Page, Workbench
from tests.support.servers import chunk
from workbench.backends.protocol import Progress
from workbench.ui.frame import panel
from workbench.ui.frame.changes import SentDrawings

PASTE = 'A "line" of <text> 中文 😀, long enough to count.\n' * 23_000
SMALL = 5_000


@pytest.fixture
def workbench(server):
    return Workbench("plain", base_url=server.url, model="m")


@pytest.fixture
def pasted(workbench):
    page = Page(workbench)
    page.type("input", PASTE)
    assert page.bytes_received > len(PASTE.encode()) > 1_150_000
    return page


@pytest.mark.parametrize(
    ("name", "value"),
    [("prompt.contract", "x"), ("input", PASTE + "x"), ("input", "x" + PASTE), ("pane", "model")],
    ids=["another box", "end of the paste", "start of the paste", "another pane"],
)
@pytest.mark.slow
def test_a_keystroke_after_a_long_paste_costs_little(workbench, pasted, name, value):
    pasted.type(name, value)
    assert pasted.bytes_received < (4 * SMALL if name == "pane" else SMALL)
    assert pasted.html == Page(workbench).html


def test_a_tick_renders_and_sends_only_the_panels_that_show_the_job(workbench, pasted, monkeypatch):
    desk = pasted.desk
    view = desk.bench.view
    steps = queue.Queue()
    with desk.lock:
        view.play("Loading", lambda _: iter(steps.get, None))
        desk.redraw()
    try:
        pasted.draw()
        rendered = []
        render = panel.render
        monkeypatch.setattr(panel, "render", lambda name, **values: rendered.append(name) or render(name, **values))
        steps.put(Progress("Halfway there"))
        while "Halfway there" not in pasted.html:
            pasted.watch()
        assert pasted.bytes_received < SMALL
        assert rendered == ["frame/shell", "bench/tab", "run/view"]
        assert pasted.html == Page(workbench).html
    finally:
        steps.put(None)


def test_a_streaming_page_ends_as_a_reloaded_one(workbench, server):
    server.send(chunk("Hel"), chunk("lo"), then="stall")
    page = Page(workbench)
    user = User(page.desk)
    user.press(page.desk.bench, "run", wait=False)
    while "Hello" not in json.dumps(page.watch().get("output")):
        assert page.desk.busy
    user.press(page.desk.bench, "stop")
    page.watch()
    assert 'aria-busy="true"' not in page.html
    assert page.html == Page(workbench).html


def test_the_page_is_right_after_a_lost_answer_a_second_tab_another_language_and_a_restart(workbench):
    page = Page(workbench)
    page.type("input", "word " * 1000)
    User(page.desk).type(page.desk.bench.editor, input="Lost " + "word " * 1000)
    assert "changes" in page.link.watch(page.seen)
    page.watch()
    assert "Lost word" in page.html
    assert page.html == Page(workbench).html

    duplicate = Page(workbench)
    duplicate.type("input", "From the duplicate")
    page.watch()
    assert page.html == duplicate.html

    page.press("speak")
    assert 'class="shell" lang="zh"' in page.html
    assert page.html == Page(workbench).html

    workbench.restart()
    page.watch()
    assert "From the duplicate" in page.html
    assert page.html == Page(workbench).html


FRAGMENTS = [
    '<div data-panel="a" data-key=',
    "<!--/a-->",
    "<p>",
    '"',
    "a",
    "😀",
    "😁",
    "\ud83d",
    "a" * 4096,
    "中" * 1000,
]


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join), max_size=5))
def test_any_series_of_drawings_arrives_whole(drawings):
    sent = SentDrawings()
    held = ""
    parts = []
    for html in drawings:
        answer = json.loads(json.dumps(sent.changes("page", held, html)))
        held = answer["drawing"]
        parts = apply_changes(parts, answer["changes"])
        assert "".join(parts) == html


@pytest.mark.slow
def test_the_browser_puts_a_long_paste_together_from_changes(visit):
    page = visit.page
    box = visit.field("Input")
    undo = page.get_by_role("button", name="Undo", exact=True)
    text = '😀 <b>"word"</b> ' * 5000
    box.fill(text)
    expect(undo).to_be_enabled()
    sizes = []
    page.on("response", lambda response: sizes.append(len(response.body())))
    box.fill(text[:900] + "😁" + text[950:])
    visit.tab("Model")
    undo.click()
    expect(box).to_have_value(text)
    page.get_by_role("button", name="Redo", exact=True).click()
    expect(box).to_have_value(text[:900] + "😁" + text[950:])
    assert max(sizes) < len(text) / 2
