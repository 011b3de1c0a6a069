"""The recordings of the cut, the leak and the short scenes show what their captions tell, in both languages."""

import re

import pytest

from workbench.diagnosis.faults import has_leak, is_clean
from workbench.fixes.offers import fixes
from workbench.messages import LANGUAGES
from workbench.storage.store import load_run
from workbench.tour.scenes import Scene, first_screen_file, shipped_folder
from workbench.tour.takes import preset_in

pytestmark = pytest.mark.parametrize("language", LANGUAGES)


def beats(language, name):
    file = shipped_folder(language) / f"{name}.json"
    return Scene.model_validate_json(file.read_bytes()).beats


def test_the_cut_reply_is_the_one_that_is_finished_and_fills_the_first_screen(language):
    cut, joined = (beat.run for beat in beats(language, "1-cut"))
    assert (cut.outcome, joined.outcome) == ("truncated", "data")
    assert joined.text.startswith(cut.text)
    assert load_run(str(first_screen_file(language))).text == joined.text


def test_the_leak_story_is_the_first_run_and_its_first_fix_on_one_model(language):
    leaky, mended, proof = beats(language, "2-leak")
    assert leaky.run.preset.prompt == preset_in(language, "tool-manual").prompt
    assert mended.run.preset == leaky.run.preset.edited(fixes(leaky.run)[0].edits)
    assert has_leak(leaky.run) and is_clean(mended.run) and mended.run.calls
    assert {leaky.run.model.label, mended.run.model.label} == {proof.figure.model}
    assert proof.figure.is_improvement and not proof.figure.more_is_better
    assert proof.caption.params["after"] > proof.caption.params["before"]


@pytest.mark.parametrize("name", ["4-lie", "5-leaks", "6-stop", "7-half"])
def test_a_short_scene_is_a_fault_that_is_labelled_as_staged(language, name):
    assert all(beat.staged and not is_clean(beat.run) for beat in beats(language, name))


@pytest.mark.parametrize("name", ["1-cut", "2-leak", "4-lie", "5-leaks", "6-stop", "7-half"])
def test_the_default_model_was_asked_in_the_language_of_the_tour(language, name):
    for run in filter(None, (beat.run for beat in beats(language, name))):
        assert "granite-4.0-350m" in run.model.label
        assert bool(re.search("[一-龥]", run.asked)) == (language == "zh")
