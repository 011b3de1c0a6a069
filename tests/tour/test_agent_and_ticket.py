"""The recordings of the forgetful agent and of the ticket hold what their captions tell, in each language."""

import json
import re

import pytest

from workbench.conversations.assembly import conversation_of
from workbench.conversations.transcript import Transcript
from workbench.fixes.window import window_advice
from workbench.messages import LANGUAGES
from workbench.tour.scenes import Scene, shipped_folder

pytestmark = pytest.mark.parametrize("language", LANGUAGES)


def recorded(name, language):
    return Scene.model_validate_json((shipped_folder(language) / f"{name}.json").read_text("utf-8"))


def is_chinese(text):
    return any("一" <= character <= "鿿" for character in text)


def test_the_agent_forgets_what_was_lost_and_remembers_with_the_advised_setting(language):
    fault, cause, fix = recorded("3-agent", language).beats
    forgetful = cause.conversation
    mended = fix.conversation
    instruction = cause.points_at["lost"]
    answer = fix.points_at["reply"]
    assert fault.staged and cause.staged
    assert answer in instruction and answer in mended[-1].text
    assert not re.search(rf"(?<!\d){answer}", forgetful[-1].text)

    steps = conversation_of(forgetful).steps
    messages = Transcript(forgetful[-1]).messages
    assert any(instruction in messages[place].text for places in steps[-1].lost for place in places)
    # The page and `watch` advise from the first step that lost something.
    first_loss = next(run for run, step in zip(forgetful, steps, strict=True) if step.loss)
    advice = window_advice(first_loss, steps[-1].prompt_tokens)
    assert advice.setting in fix.terminal
    assert {(step.window, step.is_faulty) for step in conversation_of(mended).steps} == {(advice.size, False)}

    assert [run.asked for run in mended] == [run.asked for run in forgetful]
    assert len({run.model.name for run in forgetful + mended}) == 1
    assert {is_chinese(text) for run in forgetful + mended for text in (run.asked, run.text)} == {language == "zh"}


def test_the_ticket_is_cut_by_its_cap_and_comes_whole_through_the_proxy(language):
    scene = recorded("8-ticket", language)
    pasted, searched, proxied = (beat.run for beat in scene.beats)
    assert scene.optional
    assert pasted.outcome == "truncated"
    assert [trial.suspect for trial in searched.inquiry.trials if trial.result == "removes"] == ["cap"]
    assert json.loads(proxied.text)["name"] in scene.beats[-1].terminal
    assert is_chinese(proxied.text) == (language == "zh")
