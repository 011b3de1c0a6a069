"""The tour: its shipped scenes, the user's own, and stepping through them in a browser."""

import re

import pytest
from playwright.sync_api import expect

from workbench.messages import shown
from workbench.tour.scenes import add_scene, read_tour, shipped_folder


def test_each_of_the_three_stories_ends_on_a_fix_that_works():
    cut, leak, ticket = (scene for scene in read_tour().scenes if not scene.optional)
    assert [beat.run.outcome for beat in cut.beats] == ["truncated", "data"]
    assert [beat.run.usable and bool(beat.run.calls) for beat in leak.beats[:2]] == [False, True]
    before, after = leak.beats[2].comparison.reports
    assert after.correct > before.correct
    pasted, searched, proxied = (beat.run for beat in ticket.beats)
    assert (pasted.rounds[0].ending.cause, pasted.rounds[0].ending.certain) == ("max_tokens", True)
    assert [part.role for part in pasted.capture.parts] == ["words", "code", "log", "error"]
    assert [trial.suspect for trial in searched.inquiry.trials if trial.result == "removes"] == ["cap"]
    assert (proxied.source, proxied.usable, len(proxied.rounds) > 1) == ("proxy", True, True)


def test_every_shipped_step_is_told_in_chinese():
    beats = [beat for scene in read_tour().scenes for beat in scene.beats]
    told = [scene.title for scene in read_tour().scenes] + [beat.caption for beat in beats]
    told += [beat.staged for beat in beats if beat.staged] + [beat.run.verdict for beat in beats if beat.run]
    assert [text for text in told if not re.search("[一-龥]", shown(text, "zh"))] == []


@pytest.mark.parametrize("stray", ["", "{}", "[1]", '{"title": "t", "beats": []}'])
def test_a_stray_file_is_named_and_removes_no_scene(stray, home):
    add_scene(read_tour().scenes[0].beats[0].run, "Mine")
    (home / "tour" / "notes.json").write_text(stray)
    scenes, (problem,) = read_tour()
    assert (len(scenes), scenes[-1].title) == (len(list(shipped_folder("en").glob("*.json"))) + 1, "Mine")
    assert problem.params["subject"] == "notes.json"


def test_space_is_next_whatever_was_clicked_last(visit):
    page, (first, second, *_) = visit.page, read_tour().scenes
    visit.tab("Tour")
    visit.click("Pause")
    for beat, following in zip(first.beats, [first.beats[1], second.beats[0]], strict=True):
        visit.click("Play again")
        expect(page.locator(".beat .result")).to_be_hidden()
        page.keyboard.press("Space")
        expect(page.locator(".beat .result")).to_contain_text(beat.run.verdict)
        expect(page.locator(".beat .result")).to_be_visible()
        assert page.locator(".played .output").text_content() == beat.run.text
        page.keyboard.press("Space")
        expect(page.locator(".caption")).to_have_text(following.caption)
