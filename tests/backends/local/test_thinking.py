"""The token loop closes a thought at its budget. The tiny model spells the markers in several tokens."""

import json

import pytest

import workbench
from tests.support.thinking import ALWAYS_OPENS, NO_SWITCH, OPENS_UNLESS_OFF, WORDS_OVERRIDE


@pytest.fixture(scope="module")
def thinker(tiny):
    """The prefill stands in for a model that opens a thought by itself."""
    settings = {"prompt.template": NO_SWITCH, "remedies.prefill": "<think>\nOnce upon a time,", "input": "Tell a tale."}
    return tiny.edited(settings | {"decode.chat.thinking": 4, "decode.chat.max_tokens": 20})


def test_the_thought_is_closed_at_its_budget_and_a_continuation_writes_the_same(thinker):
    whole = workbench.run(thinker)
    round_ = whole.rounds[0]
    assert round_.thought_closed_at == 4
    assert "\n</think>" in round_.text
    assert whole.reasoning.startswith("Once upon a time,")
    assert "closed by its budget at 4 tokens" in whole.verdict
    # A cap of 6 falls inside the closer.
    uncut = workbench.run(thinker, thinking=3).rounds[0].token_ids
    pieces = workbench.run(thinker, thinking=3, max_tokens=6, max_rounds=2)
    assert [token for each in pieces.rounds for token in each.token_ids] == uncut[:18]


def test_the_grammar_holds_after_a_thought_that_the_template_opened(thinker):
    schema = json.dumps({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})
    settings = {"prompt.template": ALWAYS_OPENS, "remedies.prefill": "Well,", "prompt.schema": schema}
    run = workbench.run(thinker.edited(settings | {"remedies.constrain": True}), max_tokens=40)
    assert (run.outcome, run.whole, run.rounds[0].thought_closed_at) == ("data", True, 4)


def test_no_stop_string_matches_inside_the_thought(thinker):
    run = workbench.run(thinker, stop=[" ", "\n", "</"])
    assert run.rounds[0].thought_closed_at == 4
    assert "</think>" in run.rounds[0].text


@pytest.mark.parametrize("template", [OPENS_UNLESS_OFF, WORDS_OVERRIDE, ALWAYS_OPENS, NO_SWITCH])
def test_off_ends_the_prompt_with_one_empty_thought(tiny, template):
    preset = tiny.edited({"prompt.template": template, "prompt.contract": "/think", "input": "Hi"})
    run = workbench.run(preset, thinking="off", max_tokens=2)
    assert "".join(run.rounds[0].prompt.split()).endswith("assistant<think></think>")
    assert (run.reasoning, run.rounds[0].in_reasoning) == ("", False)


def test_a_model_that_does_not_think_is_unharmed(tiny):
    runs = [workbench.run(tiny, thinking=thinking, max_tokens=4) for thinking in (None, "off", "on", 1)]
    assert len({(run.rounds[0].prompt, run.text) for run in runs}) == 1
