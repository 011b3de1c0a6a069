import json

import pytest

from tests.backends.local.helpers import ids, work
from workbench import api
from workbench.evals.tuning.steps import in_order
from workbench.prompt import steering
from workbench.types.record import ModelInfo, Run

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "unit": {"const": "kelvin"}},
    "required": ["city"],
}
TOOLS = json.dumps([{"type": "function", "function": {"name": "get_weather", "parameters": PARAMETERS}}])


@pytest.fixture
def calling(tiny):
    remedies = {"constrain": True, "bias": "call_or_decline", "bias_amount": 100}
    changes = {"input": "What is the weather?", "prompt.tools": TOOLS, "decode.chat.max_tokens": 48}
    return tiny.edited(changes | {"remedies": remedies, "prompt.call.several": False, "probabilities": True})


@pytest.fixture
def listing(calling):
    """The reply is a call or an empty list, and never words."""
    return calling.edited({"prompt.call.as_list": True})


@pytest.mark.slow
def test_a_call_that_stands_is_unchanged_and_is_not_evaluated_twice(listing):
    (plain,) = api.run(listing).rounds
    (weighed,) = api.run(listing.edited({"remedies.bias_per_doubt": 5})).rounds
    assert (weighed.tokens, weighed.remarks) == (plain.tokens, [])
    assert work(weighed).batches == work(plain).batches
    assert 0 < work(plain).call_margin - work(weighed).call_margin < 5


def test_a_guessed_call_is_held_back_before_any_of_it_is_written(listing):
    doubting = listing.edited({"remedies.bias_per_doubt": 20})
    margin = work(api.run(doubting).rounds[0]).call_margin
    above = api.run(doubting.edited({"remedies.bias_amount": 0.01 - margin}))
    below = api.run(doubting.edited({"remedies.bias_amount": -0.01 - margin}))
    declined = api.run(doubting.edited({"remedies.bias_amount": -100}))
    assert above.outcome == "calls"
    assert (ids(below), declined.rounds[0].remarks) == (ids(declined), [])
    (remark,) = Run.model_validate_json(below.model_dump_json()).rounds[0].remarks
    assert remark.code == "local.call_held_back"
    assert "get_weather" in remark


def test_a_required_call_is_never_held_back(listing):
    changes = {"remedies.bias_per_doubt": 100, "remedies.bias_amount": -100, "prompt.tool_choice": "required"}
    run = api.run(listing.edited(changes))
    assert (run.outcome, run.rounds[0].remarks) == ("calls", [])


@pytest.fixture
def closing(calling):
    """The example makes the model close the call after the city."""
    example = {"input": "Paris in kelvin?", "calls": [{"name": "get_weather", "arguments": {"city": "Paris"}}]}
    return calling.edited({"prompt.examples": [example], "backend.context": 512})


@pytest.mark.slow
def test_an_optional_argument_is_added_only_if_the_user_gave_it(closing):
    pushed = closing.edited({"remedies.bias_to_arguments": 100})
    assert "unit" not in api.run(closing, "Rome in kelvin?").calls[0].arguments
    added = api.run(pushed, "Rome in kelvin?")
    assert added.calls[0].arguments["unit"] == "kelvin"
    assert [remark.code for remark in added.rounds[0].remarks] == ["local.argument_added"]
    assert ids(api.run(pushed, "Rome in kelvin?", max_tokens=5, max_rounds=16)) == ids(added)
    assert api.run(pushed, "Rome?").rounds[0].tokens == api.run(closing, "Rome?").rounds[0].tokens


@pytest.mark.slow
def test_a_sampled_argument_is_written_as_it_was_checked(closing):
    tools = TOOLS.replace('{"const": "kelvin"}', '{"enum": ["kelvin", "celsius"]}')
    pushed = closing.edited({"prompt.tools": tools, "remedies.bias_to_arguments": 100})
    runs = [api.run(pushed, "Rome in kelvin or celsius?", temperature=1, seed=seed) for seed in range(4)]
    added = [(run, remark.params["value"]) for run in runs for remark in run.rounds[0].remarks]
    assert added
    assert all(run.calls[0].arguments["unit"] == json.loads(value) for run, value in added)


@pytest.mark.slow
def test_a_sampled_call_without_doubt_is_not_held_back(listing):
    margin = work(api.run(listing, max_tokens=8, max_rounds=0).rounds[0]).call_margin
    behind = listing.edited({"remedies.bias_amount": -0.1 - margin})
    barely_doubting = behind.edited({"remedies.bias_per_doubt": 1e-6})
    options = {"temperature": 1, "max_tokens": 8, "max_rounds": 0}
    plain = [api.run(behind, seed=seed, **options).text for seed in range(4)]
    assert any("name" in text for text in plain)
    assert [api.run(barely_doubting, seed=seed, **options).text for seed in range(4)] == plain


@pytest.mark.slow
def test_a_draft_may_meet_the_end_of_the_window_or_a_stop_string(listing):
    prompt_tokens = api.run(listing, max_tokens=1, max_rounds=0).rounds[0].usage.prompt_tokens
    narrow = {"backend.context": prompt_tokens + 6, "backend.margin": 0, "decode.chat.max_tokens": 6}
    for changes in ({"decode.chat.stop": ["city"]}, narrow):
        plain = listing.edited(changes | {"recovery.max_rounds": 0, "recovery.retries": 0})
        expected = api.run(plain)
        weighed = api.run(plain.edited({"remedies.bias_per_doubt": 5}))
        assert expected.text
        assert (weighed.text, weighed.outcome) == (expected.text, expected.outcome)


def test_a_server_says_that_a_call_gets_no_second_look(server):
    server.reply("No.", repeat=True)
    preset = api.load_preset("tool-tuned").edited({"backend.base_url": server.url, "backend.model": "m"})
    on_any_model = preset.edited({"remedies.bias_model": "", "prompt.call.format": "declared"})
    for tried in (preset, on_any_model):
        assert sum("second look" in warning for warning in api.run(tried).warnings) == 1


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"remedies.constrain": False}, "prompt.second_look_needs_constraint"),
        ({"remedies.bias_model": "another"}, "prompt.bias_and_second_look_off"),
    ],
)
def test_a_second_look_that_is_off_says_why(changes, code):
    on_any_model = {"remedies.bias_model": "", "remedies.bias_to_arguments": 7, "prompt.call.format": "declared"}
    preset = api.load_preset("tool-tuned").edited(on_any_model)
    model = ModelInfo(name="small")
    assert steering.bias(preset, model).user_text == preset.input
    bias = steering.bias(preset.edited(changes), model)
    assert not bias or (bias.per_doubt, bias.to_arguments) == (0, 0)
    assert [warning.code for warning in steering.warnings(preset.edited(changes), model)] == [code]


def test_tuning_tries_each_second_look_with_amounts_of_its_own_for_another_model():
    model = ModelInfo(name="small")
    steps = in_order([], model, quantise=False)
    preset = api.load_preset("tool-tuned").edited({"prompt.call.format": "declared"})
    stating = preset.edited(steps["stated_arguments"](preset))
    both = stating.edited(steps["doubt"](stating))
    biases = [steering.bias(tried, model) for tried in (stating, both)]
    assert [(bias.amount, bias.to_arguments, bias.per_doubt) for bias in biases] == [(0, 7, 0), (0, 7, 6)]
    assert steps["doubt"](both) == steps["doubt"](preset.edited({"remedies.constrain": False})) == {}
