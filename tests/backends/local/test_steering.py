import json
from threading import Event

import pytest

from tests.backends.local.helpers import causes, forget, ids, work
from workbench import api
from workbench.backends.choose import open_backend
from workbench.runs import saving
from workbench.types.errors import InputError

PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Paris", "Rome", "北京"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["city", "days"],
}
TOOLS = json.dumps([{"type": "function", "function": {"name": "get_weather", "parameters": PARAMETERS}}])
SCHEMA = json.dumps(PARAMETERS | {"additionalProperties": False})
DECLINE = "<tool_call>[]</tool_call>"


@pytest.fixture
def calling(tiny):
    changes = {"input": "What is the weather in Rome?", "prompt.tools": TOOLS, "decode.chat.max_tokens": 64}
    return tiny.edited(changes | {"remedies.constrain": True})


@pytest.fixture
def listing(calling):
    return calling.edited({"prompt.call.as_list": True, "remedies.bias": "call_or_decline", "remedies.bias_amount": 0})


def biased(preset, amount):
    return api.run(preset.edited({"remedies.bias_amount": amount}))


@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_makes_data_of_any_sample(tiny, seed):
    preset = tiny.edited({"prompt.schema": SCHEMA, "remedies.constrain": True})
    run = api.run(preset, temperature=3, seed=seed, max_tokens=64)
    assert (run.outcome, causes(run), run.findings) == ("data", ["complete"], [])


def test_the_model_runs_once_for_each_choice_and_never_for_a_forced_token(calling):
    run = api.run(calling.edited({"prompt.tool_choice": "required", "probabilities": True}))
    (round_,) = run.rounds
    assert (run.outcome, run.findings, run.calls[0].name) == ("calls", [], "get_weather")
    chosen = [token for token in round_.tokens if token.logprob is not None]
    assert work(round_).batches == len(chosen) <= 4
    assert len(round_.tokens) > 25


@pytest.mark.parametrize(
    "markers", [("<tool_call>", "</tool_call>"), ("<issue_start>", "<file_sep>"), ("【调用】", "")]
)
def test_markers_may_be_text_or_control_tokens(calling, markers):
    opener, closer = markers
    changes = {"prompt.call": {"opener": opener, "closer": closer}, "remedies.bias": "first_token"}
    run = api.run(calling.edited(changes | {"prompt.tool_choice": "required"}))
    assert run.text.startswith(opener + '{"name": "get_weather"') and run.text.endswith("}}" + closer)
    assert causes(run) == ["complete"]


@pytest.mark.parametrize("cap", [1, 7])
def test_a_constrained_call_survives_cuts(calling, cap):
    required = calling.edited({"prompt.tool_choice": "required", "probabilities": True})
    whole, joined = api.run(required), api.run(required, max_tokens=cap, max_rounds=64)
    assert (ids(joined), joined.calls, joined.outcome) == (ids(whole), whole.calls, "calls")
    assert [token for round_ in joined.rounds for token in round_.tokens] == whole.rounds[0].tokens


def test_a_constrained_round_reproduces_on_an_empty_cache(tiny):
    schema = json.dumps({"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]})
    preset = tiny.edited({"prompt.schema": schema, "remedies.constrain": True, "probabilities": True})
    run = api.run(preset.edited({"remedies.prefill": '{"story": "Once'}), max_tokens=4, max_rounds=1)
    forget(tiny)
    again = saving.result(saving.resend(run, 2, open_backend(tiny.backend), Event()))
    assert again.rounds[-1].tokens == run.rounds[1].tokens


def test_under_tool_choice_auto_the_model_can_decline_in_words(calling):
    free = api.run(calling.edited({"remedies.constrain": False}), "Say hello.", max_tokens=12)
    assert api.run(calling, "Say hello.", max_tokens=12).text == free.text
    assert "<tool_call>" not in free.text


def test_under_tool_choice_auto_a_call_once_opened_is_held_to_its_schema(calling):
    assert api.run(calling.edited({"remedies.prefill": "<tool_call>"})).outcome == "calls"


def test_the_margin_is_where_the_bias_turns_a_decline_into_a_call(listing):
    margin = work(api.run(listing).rounds[0]).call_margin
    above, below = biased(listing, 0.01 - margin), biased(listing, -0.01 - margin)
    assert above.outcome == "calls"
    assert (below.outcome, below.text, below.findings) == ("text", DECLINE, [])
    assert work(below.rounds[0]).call_margin == margin
    assert work(below.rounds[0]).batches == 1


def test_the_call_or_decline_bias_needs_no_constraint(listing):
    free = listing.edited(
        {"remedies.constrain": False, "remedies.prefill": "<tool_call>[", "decode.chat.max_tokens": 2}
    )
    assert biased(free, 100).text.startswith("<tool_call>[{")
    assert not biased(free, -100).text.startswith("<tool_call>[{")


def test_the_first_token_bias_acts_on_one_step_only(calling):
    free = calling.edited({"remedies.constrain": False, "decode.chat.max_tokens": 8})
    pushed = biased(free.edited({"remedies.bias": "first_token"}), 100)
    assert pushed.text.startswith("<") and not api.run(free).text.startswith("<")
    assert pushed.text == api.run(free.edited({"remedies.prefill": "<"}), max_tokens=7).text
    cut = api.run(
        free.edited({"remedies.bias": "first_token", "remedies.bias_amount": 100}), max_tokens=2, max_rounds=3
    )
    assert cut.text == pushed.text


def test_the_bias_waits_for_the_end_of_reasoning_that_the_model_opened(calling):
    def margin_after(thought):
        changes = {"remedies.bias": "call_or_decline", "remedies.bias_amount": 100, "remedies.prefill": thought}
        return work(api.run(calling.edited(changes), max_tokens=2).rounds[0]).call_margin

    assert margin_after("<think>Rome is") is None
    assert margin_after("<think>Rome is a city.</think>") is not None


def test_what_a_constraint_cannot_do_is_said(tiny):
    def constrained(schema, prefill=""):
        changes = {"prompt.schema": json.dumps(schema), "remedies.constrain": True, "remedies.prefill": prefill}
        return api.run(tiny.edited(changes), max_tokens=2)

    assert "uniqueItems" in " ".join(constrained({"type": "array", "uniqueItems": True}).warnings)
    with pytest.raises(InputError, match=r"\Aremedies\.constrain: [^\n]+\Z"):
        constrained({"type": "string", "pattern": "(?=a)b"})
    with pytest.raises(InputError, match=r"remedies\.prefill: the constraint does not allow 'Sure"):
        constrained({"type": "object"}, prefill="Sure")
