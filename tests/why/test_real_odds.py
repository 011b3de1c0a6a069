"""The odds of the real 135M model agree with llama-cpp-python's own logits, locally and through llama-server."""

import json
import math
from threading import Event

import numpy as np
import pytest

import workbench
from workbench.backends.choose import open_backend
from workbench.why.odds import weigh
from workbench.why.values import Question

LEAD = '<tool_call>{"name": "'


@pytest.fixture
def asked(tiny):
    tools = json.dumps([{"name": "weather"}, {"name": "save"}])
    remedies = {"prefill": LEAD, "slim_tools": True}
    return tiny.edited({"input": "Rain today?", "prompt.contract": "", "prompt.tools": tools, "remedies": remedies})


def odds_of(preset):
    weighing = weigh(Question(preset), open_backend(preset.backend), Event())
    try:
        while True:
            next(weighing)
    except StopIteration as end:
        return end.value


def test_the_odds_and_an_effect_are_those_of_the_models_logits(asked, tiny_gguf):
    from llama_cpp import Llama

    model = Llama(str(tiny_gguf), n_ctx=256, logits_all=True, verbose=False)
    pieces = [model.detokenize([token]).strip() for token in range(model.n_vocab())]

    def lead(run):
        model.reset()
        model.eval(model.tokenize(run.rounds[0].prompt.encode(), add_bos=False, special=True))
        logits = model.scores[model.n_tokens - 1]
        starts = {name: [bool(piece) and name.startswith(piece) for piece in pieces] for name in (b"save", b"weather")}
        return np.logaddexp.reduce(logits[starts[b"save"]]) - np.logaddexp.reduce(logits[starts[b"weather"]])

    run = workbench.run(asked, max_tokens=1)
    found = workbench.explain(run, "save")
    assert found.odds.lead("save", "weather") == pytest.approx(lead(run), abs=0.2)
    effect = lead(workbench.run(asked, "today?", max_tokens=1)) - lead(run)
    assert {part.text: part.effect for part in found.parts}["Rain"] == pytest.approx(effect, abs=0.3)
    assert found.complete


def test_the_bias_and_the_grammar_are_in_the_odds(asked):
    held = asked.edited({"remedies.prefill": "", "remedies.constrain": True, "prompt.call.as_list": True})
    plain = odds_of(held)
    pushed = odds_of(held.edited({"remedies.bias": "call_or_decline", "remedies.bias_amount": 3}))
    assert sum(plain.choices.values()) == pytest.approx(1)
    assert pushed.lead("save", "none") - plain.lead("save", "none") == pytest.approx(3, abs=0.1)
    assert odds_of(held.edited({"prompt.tool_choice": "required"})).logprobs["none"] == -math.inf


@pytest.mark.slow
def test_a_call_that_was_held_back_is_not_shown_as_the_likeliest(asked):
    remedies = {"constrain": True, "bias": "call_or_decline", "bias_amount": 30, "bias_per_doubt": 100}
    tool = {"name": "save", "parameters": {"type": "object", "properties": {"pin": {"type": "integer"}}}}
    tool["parameters"]["required"] = ["pin"]
    changes = {"remedies": remedies, "prompt.call.as_list": True, "prompt.tools": json.dumps([tool])}
    found = workbench.explain(workbench.run(asked.edited(changes), "Hi", max_tokens=40), "save")
    assert (found.chosen, found.odds.likeliest) == ("none", "none")
    assert "why.note.held_back" in [note.code for note in found.notes]


def test_llama_server_gives_the_same_odds(asked, llama_server):
    started = asked.edited({"remedies.prefill": '<tool_call>{"name"'})
    local = odds_of(started)
    served = odds_of(started.edited({"backend.base_url": llama_server}))
    assert not served.at_most
    assert served.logprobs == pytest.approx(local.logprobs, abs=0.5)
