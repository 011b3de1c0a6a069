"""The tour: its shipped scenes, the user's own, and stepping through them in a browser."""

import re

import pytest
from playwright.sync_api import expect

from workbench.messages import LANGUAGES, Message, say, shown
from workbench.runs.jobs import Jobs
from workbench.tour.display import display_of
from workbench.tour.figure import Figure
from workbench.tour.scenes import Beat, Scene, add_scene, read_tour, remove_scene, removed_scenes, shipped_folder
from workbench.tour.wording import reworded
from workbench.ui.launch import Launch
from workbench.ui.tabs import DeskWithTabs

_CHINESE = re.compile("[一-龥]")
_OUT_OF_SIGHT = """
(named) => {
  const problems = [];
  const check = (name, places, inside) => {
    if (!places.length) problems.push(`${name} is not drawn`);
    const frames = [{ top: 0, left: 0, bottom: innerHeight, right: innerWidth }];
    for (let box = inside; box; box = box.parentElement) {
      if (getComputedStyle(box).overflowY !== "visible") frames.push(box.getBoundingClientRect());
    }
    const holds = (frame, place) => ["top", "left"].every((side) => place[side] >= frame[side] - 1)
      && ["bottom", "right"].every((side) => place[side] <= frame[side] + 1);
    if (!frames.every((frame) => [...places].every((place) => holds(frame, place)))) problems.push(`${name} is cut`);
  };
  const checkAll = (name, box) => {
    const range = new Range();
    range.selectNodeContents(box);
    check(name, range.getClientRects(), box);
    if (box.scrollHeight > box.clientHeight + 1) problems.push(`${name} scrolls`);
  };
  for (const [part, quote] of Object.entries(named)) {
    const box = document.querySelector(`.beat [data-part=${part}] .literal`);
    const marked = [...CSS.highlights.get("named")].find((range) => box?.contains(range.startContainer));
    if (!box) problems.push(`${part} is not shown`);
    else if (!quote) checkAll(part, box);
    else if (marked?.toString() !== quote) problems.push(`${part} has no mark on ${quote}`);
    else check(part, marked.getClientRects(), box);
  }
  const always = ".caption, .tour .result, .tally, .found, .growing ol, .source, [data-control=on]";
  for (const box of document.querySelectorAll(always)) checkAll(box.className, box);
  // A room cannot read less than 15 pixels.
  for (const each of document.querySelectorAll(".beat *")) {
    const sizes = each.textContent && !each.children.length ? [getComputedStyle(each).fontSize] : [];
    if (each.dataset.label) sizes.push(getComputedStyle(each, each.matches("mark") ? "::after" : "::before").fontSize);
    if (each.checkVisibility() && sizes.some((size) => parseFloat(size) < 15)) problems.push(each.outerHTML);
  }
  return problems;
}
"""


def beats_of(language):
    return [beat for scene in read_tour(language).scenes for beat in scene.beats]


def finish_step(page):
    """Presses Next if the text is still playing. Both happen at once, or the press might move on instead."""
    page.evaluate("document.querySelector('.beat.ended') || document.querySelector('[data-control=on]').click()")
    expect(page.locator(".beat.ended")).to_be_visible()


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_shipped_step_is_told_in_chinese(language):
    beats = beats_of(language)
    told = [scene.title for scene in read_tour(language).scenes] + [beat.caption for beat in beats]
    told += [text for beat in beats for text in (beat.staged, beat.result) if text]
    told += [beat.run.verdict for beat in beats if beat.run]
    assert [text for text in told if not _CHINESE.search(shown(text, "zh"))] == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_shipped_steps_are_told_in_todays_plain_words(language):
    for beat in beats_of(language):
        assert beat.caption == say(beat.caption.code, **beat.caption.params)
        assert not re.search("max_tokens|schema", shown(display_of(beat).result, language))


def test_words_that_the_catalogue_cannot_say_stay_as_they_were_stored():
    for text in ("Mine {x}", Message("Old", "tour.gone", {}), Message("Old", "verdict.joined", {})):
        assert reworded(text) is text


def test_back_moves_after_another_tab_removed_the_scene_on_show(user):
    tour = user.desk.tabs["tour"]
    user.desk.tab = "tour"
    shipped = beats_of("en")
    add_scene(shipped[0].run, "Mine")
    user.press(tour, "go", place=len(shipped))
    remove_scene(*read_tour().own)
    assert tour.context()["beat"].caption == shipped[-1].caption
    user.press(tour, "step", by=-1)
    assert tour.context()["beat"].caption == shipped[-2].caption


def test_a_stray_file_is_named_at_the_start_and_not_in_the_middle_of_a_story(user, home):
    user.desk.tab = "tour"
    (home / "tour").mkdir(parents=True)
    (home / "tour" / "notes.json").write_text("{")
    assert "notes.json" in user.html()
    user.press(user.desk.tabs["tour"], "step", by=1)
    assert "notes.json" not in user.html()


@pytest.mark.parametrize(
    ("gained", "lost", "code", "tries"),
    [(0, 0, "maybe_chance", None), (5, 0, "maybe_chance", None), (6, 0, "not_chance", 20),
     (14, 9, "maybe_chance", None), (12, 1, "not_chance", 100),
     (20, 1, "not_chance", 1000), (0, 20, "not_chance", 1000)],
)  # fmt: skip
def test_a_figure_says_whether_it_could_be_luck(gained, lost, code, tries):
    pairs = [(False, True)] * gained + [(True, False)] * lost + [(True, True)] * 3
    figure = Figure.of_pairs("Right", ("old", "new"), pairs, more_is_better=True, model="m")
    assert (figure.before, figure.after, figure.total) == (lost + 3, gained + 3, gained + lost + 3)
    assert (figure.chance.code, figure.chance.params.get("tries")) == (f"tour.figure.{code}", tries)
    assert figure.is_improvement == (tries is not None and gained > lost)


@pytest.mark.parametrize("stray", ["", "{}", "[1]", '{"title": "t", "beats": []}'])
def test_a_stray_file_is_named_and_removes_no_scene(stray, home):
    add_scene(beats_of("en")[0].run, "Mine")
    (home / "tour" / "notes.json").write_text(stray)
    scenes, (problem,), _ = read_tour()
    assert (len(scenes), scenes[-1].title) == (len(list(shipped_folder("en").glob("*.json"))) + 1, "Mine")
    assert problem.params["subject"] == "notes.json"


def test_a_removed_scene_comes_back_whole_until_it_is_deleted(user, home):
    tour = user.desk.tabs["tour"]
    user.desk.tab = "tour"
    add_scene(beats_of("en")[0].run, "Mine <b>")
    (file,) = (home / "tour").glob("*.json")
    written = file.read_bytes()
    for name in ("1-cut.json", f"../tour/{file.name}"):
        user.press(tour, "remove", name=name)
        assert (tour.problem is not None, file.exists()) == (True, True)

    user.press(tour, "remove", name=file.name)
    assert read_tour().own == {}
    assert "“Mine &lt;b&gt;” was removed" in user.html()
    file.write_text(Scene(title="Another", beats=[Beat(caption="Of the same name")]).model_dump_json())
    user.press(tour, "put_back", name=file.name)
    name_of = {scene.title: name for name, scene in read_tour().own.items()}
    assert sorted(name_of) == ["Another", "Mine <b>"]
    assert (home / "tour" / name_of["Mine <b>"]).read_bytes() == written
    assert '<p class="caption">Mine &lt;b&gt;</p>' in user.html()

    user.press(tour, "remove", name=file.name)
    user.press(tour, "delete", name=file.name)
    assert (removed_scenes(), list(read_tour().own)) == ({}, [name_of["Mine <b>"]])


def test_the_first_screen_follows_the_language_until_it_is_worked_on(user):
    bench = user.desk.bench
    shell = user.desk.panels["shell"]
    english = (bench.view.run.id, bench.drafts.name)
    user.press(shell, "speak", language="zh")
    opened_in_chinese = DeskWithTabs(Launch.of("", {}), Jobs(), "zh").bench
    for each in (bench, opened_in_chinese):
        assert _CHINESE.search(each.view.run.text)
        assert each.preset().input == each.view.run.preset.input
    user.press(shell, "speak", language="en")
    assert (bench.view.run.id, bench.drafts.name) == english

    user.type(bench.editor, input="My own question")
    user.press(shell, "speak", language="zh")
    assert (bench.view.run.id, bench.preset().input) == (english[0], "My own question")
    assert DeskWithTabs(Launch.of("plain", {}), Jobs(), "zh").bench.drafts.name == "plain"


@pytest.mark.slow
def test_what_each_caption_speaks_of_is_on_a_small_screen(visit):
    page = visit.page
    page.set_viewport_size({"width": 1280, "height": 720})
    visit.tab("Tour")
    problems = {}
    for language in LANGUAGES:
        for place, beat in enumerate(beats_of(language)):
            if place:
                page.keyboard.press("ArrowRight")
            page.wait_for_selector(f".beat[data-key^='{place} {language}'] .boards[style]")
            finish_step(page)
            if found := page.evaluate(_OUT_OF_SIGHT, beat.points_at):
                problems[language, beat.caption] = found
        page.locator(".tour nav > button").first.click()
        page.locator("#language").click()
    assert problems == {}


@pytest.mark.slow
def test_keys_play_pause_and_scroll_whatever_was_clicked_last(visit, home):
    page = visit.page
    run = beats_of("en")[1].run
    slow_round = run.rounds[0].model_copy(
        update={"chunks": [(0.0, "text", 5), (9999.0, "text", 5)], "first_token_seconds": 0}
    )
    endless = run.model_copy(update={"rounds": [slow_round]})
    long_log = "\n".join(f"line {number}" for number in range(12))
    beats = [Beat(caption="One", run=endless), Beat(caption="Two", run=endless, terminal=long_log)]
    (home / "tour").mkdir(parents=True)
    (home / "tour" / "mine.json").write_text(Scene(title="Mine", beats=beats).model_dump_json())
    reply = page.locator(".beat .output")
    pause = page.get_by_role("button", name="Pause")
    visit.tab("Tour")
    visit.click("More scenes")
    visit.click("Mine")
    expect(page.locator(".caption")).to_have_text("One")
    pause.click()
    expect(pause).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".beat .result")).to_be_hidden()
    page.keyboard.press("Space")
    expect(page.locator(".beat .result")).to_be_visible()
    assert reply.text_content() == endless.text

    page.keyboard.press("Space")
    expect(page.locator(".caption")).to_have_text("Two")
    expect(reply).to_have_text(endless.text[:5])
    expect(pause).to_have_attribute("aria-pressed", "false")
    page.keyboard.press("Space")
    expect(page.locator(".scroll-hint")).to_be_visible()
    log = page.locator("[data-part=terminal] .literal")
    for key, rest in (
        ("ArrowDown", "box.scrollHeight - box.clientHeight - box.scrollTop"),
        ("ArrowUp", "box.scrollTop"),
    ):
        assert log.evaluate(f"box => {rest}") > 1
        for _ in range(14):
            page.keyboard.press(key)
        assert log.evaluate(f"box => {rest}") <= 1

    visit.click("Remove this scene")
    expect(page.locator(".tour .notice")).to_contain_text("“Mine” was removed")
    visit.click("Put back")
    expect(page.locator(".caption")).to_have_text("One")
