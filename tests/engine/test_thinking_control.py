"""The thinking switch and budget: what a server is sent, and how a thought is closed where it does not do that."""

import json
import random
from itertools import pairwise

import pytest

import workbench
from tests.support.thinking import ALWAYS_OPENS, NO_SWITCH, OPENS_UNLESS_OFF, WORDS_OVERRIDE
from workbench.backends.choose import open_backend
from workbench.engine.finishing import finish
from workbench.evals.variants import variants
from workbench.export.deploy import deployment
from workbench.formats.thinking_switch import switch_variables
from workbench.prompt.effect import changes_prompt
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo, Run

WORDS = [f" w{number}" for number in range(30)]
FIELD = [{"reasoning_content": word} for word in WORDS]


def preset_for(server, thinking, profile="vllm", template=None, **changes):
    if template:
        server.route("/tokenizer_info", {"chat_template": template})
        server.route("/props", {"chat_template": template})
    settings = {"backend.base_url": server.url, "backend.profile": profile, "backend.model": "m", "input": "2+2?"}
    decode = {"decode.chat": {"thinking": thinking, "max_tokens": 100}}
    return Preset().edited(settings | decode | changes)


def warned(run):
    return {warning.code.removeprefix("thinking.") for warning in run.warnings if warning.code.startswith("thinking.")}


@pytest.mark.parametrize("value", [True, False, -1, 1.5, "maybe", "", [], 10**12])
def test_a_bad_value_is_refused_by_name(value):
    with pytest.raises(InputError, match=r"decode\.chat\.thinking"):
        Preset().edited({"decode.chat.thinking": value})


def test_it_can_be_varied_and_is_not_stored_unless_set():
    varied = variants([Preset()], "thinking=on,off,0,64,none")
    assert [each.preset.decode.chat.thought_limit for each in varied] == [None, 0, 0, 64, None]
    assert [each.preset.decode.chat.thinks for each in varied] == [True, False, False, True, None]
    assert "thinking" not in Preset().model_dump()["decode"]["chat"]


@pytest.mark.parametrize(
    ("cue", "off"),
    [
        ("{% if thinking %}<think>{% endif %}", {"thinking": False}),
        ("{% if not no_think %}<think>{% endif %}", {"no_think": True}),
        ("{% if thinking_budget == 0 %}</think>{% endif %}", {"thinking_budget": 0}),
        ("Reasoning: {{ reasoning }}", {}),
        ("I am thinking", {}),
    ],
)
def test_the_switch_is_learnt_from_the_template(cue, off):
    assert switch_variables(NO_SWITCH + cue, on=False) == off


@pytest.mark.parametrize(
    ("template", "contract", "changes"),
    [(WORDS_OVERRIDE, "Hi", True), (WORDS_OVERRIDE, "/think", False), (None, "", None)],
)
def test_it_is_known_whether_the_switch_changes_the_prompt(template, contract, changes):
    preset = Preset().edited({"input": "2+2?", "prompt.contract": contract})
    off = preset.edited({"decode.chat.thinking": "off"})
    assert changes_prompt(preset, off, ModelInfo(template=template)) is changes


@pytest.mark.parametrize(
    ("profile", "model", "thinking", "fields", "warnings"),
    [
        ("vllm", "m", "off", {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}, set()),
        ("ollama", "m", 0, {"reasoning_effort": "none"}, set()),
        ("ollama", "m", "on", {}, set()),
        ("ollama", "gpt-oss:20b", 50, {}, {"no_budget"}),
        ("dashscope", "m", 50, {"enable_thinking": True, "thinking_budget": 50}, set()),
        ("openrouter", "m", 50, {"reasoning": {"enabled": True, "max_tokens": 50}}, set()),
        ("deepseek", "m", "off", {"thinking": {"type": "disabled"}}, set()),
        ("anthropic", "m", 50, {}, {"budget_too_small"}),
        ("openai", "gpt-4o", "off", {}, set()),
        ("openai", "o3", "off", {}, {"no_switch"}),
        ("openai", "gpt-5.1", "off", {"reasoning_effort": "none"}, set()),
        ("generic", "m", "off", {}, {"no_switch"}),
        ("generic", "m", 50, {}, {"no_budget"}),
    ],
)
def test_each_server_gets_its_own_setting_or_a_warning(server, profile, model, thinking, fields, warnings):
    preset = preset_for(server, thinking, profile, **{"backend.model": model})
    exported = deployment(preset, open_backend(preset.backend, None))
    usual = ("model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens")
    assert {name: value for name, value in exported["request"].items() if name not in usual} == fields
    gaps = [gap for gap in exported["not_reproduced"] if gap["setting"] == "decode.chat.thinking"]
    assert {gap["reason"].code.removeprefix("thinking.") for gap in gaps} == warnings


def test_off_holds_against_extra_fields_and_keeps_their_other_arguments(server):
    server.reply("4")
    extra = {"backend.extra": {"chat_template_kwargs": {"enable_thinking": True, "tone": "dry"}}}
    run = workbench.run(preset_for(server, "off", template=OPENS_UNLESS_OFF, **extra))
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False, "tone": "dry"}
    assert (run.text, len(server.requests[0]["messages"]), warned(run)) == ("4", 1, set())


@pytest.mark.parametrize("template", [WORDS_OVERRIDE, NO_SWITCH, ALWAYS_OPENS])
def test_off_is_a_prefilled_empty_thought_where_the_switch_does_nothing(server, template):
    server.reply("<think>\n\n</think>\n\n4")  # The server echoes the prefill.
    run = workbench.run(preset_for(server, "off", template=template, **{"prompt.contract": "/think"}))
    assert server.requests[0]["messages"][-1] == {"role": "assistant", "content": "<think>\n\n</think>\n\n"}
    assert (run.text, run.findings, run.whole, warned(run)) == ("4", [], True, set())


def test_what_was_not_honoured_is_said(server):
    server.reply("4").reply(*FIELD, "4").reply(*FIELD, "4")
    overridden = preset_for(server, "on", template=WORDS_OVERRIDE, **{"prompt.contract": "/no_think"})
    assert warned(workbench.run(overridden)) == {"prompt_closes_thought"}
    assert warned(workbench.run(preset_for(server, "off", "deepseek"))) == {"still_thought"}
    assert warned(workbench.run(preset_for(server, 5, "dashscope"))) == {"overran"}


@pytest.mark.parametrize(
    ("template", "pieces"), [(None, FIELD), (NO_SWITCH, ["<th", "ink>", *WORDS]), (ALWAYS_OPENS, WORDS)]
)
def test_a_second_round_answers_after_the_closed_thought(server, template, pieces):
    server.reply(*pieces, then="stall", finish=None).reply("Four.", usage=(20, 2))
    run = workbench.run(preset_for(server, 5, template=template))
    second = server.requests[1]
    assert second["messages"][-1]["content"] == "<think>\nw0 w1 w2 w3 w4\n</think>\n\n"
    assert (second["max_tokens"], second["continue_final_message"]) == (95, True)
    assert (run.reasoning.strip(), run.text, run.findings, run.whole) == ("w0 w1 w2 w3 w4", "Four.", [], True)
    assert [(round_.kind, round_.thought_closed_at) for round_ in run.rounds] == [("think", 5), ("first", 5)]
    assert "closed by its budget at 5 tokens" in run.verdict
    stored = Run.model_validate_json(run.model_dump_json())
    finish(stored)
    assert (stored.verdict, stored.reasoning) == (run.verdict, run.reasoning)


def test_a_reply_within_the_budget_is_untouched_however_it_is_split(server):
    chance = random.Random(0)
    for text in ["<think>a b</think>" + "".join(WORDS), "<b>" + "".join(WORDS), "Write <think>" + "".join(WORDS)] * 2:
        cuts = sorted({0, len(text), *chance.sample(range(len(text)), 70)})
        server.reply(*(text[start:end] for start, end in pairwise(cuts)))
        run = workbench.run(preset_for(server, 5))
        assert [(round_.text, round_.thought_closed_at) for round_ in run.rounds] == [(text, None)]


def test_a_budget_above_the_cap_leaves_half_for_the_answer_also_unstreamed(server):
    server.reply(*FIELD, finish="length").reply("Four.")
    run = workbench.run(preset_for(server, 500, **{"decode.chat.max_tokens": 20, "backend.stream": False}))
    assert (run.text, run.whole, run.rounds[-1].thought_closed_at, warned(run)) == ("Four.", True, 10, {"lowered"})


def test_a_stop_string_inside_the_thought_closes_it(server):
    server.reply(*FIELD[:3]).reply("Four")
    run = workbench.run(preset_for(server, 50, **{"decode.chat.stop": ["."]}))
    assert (run.text, run.rounds[-1].thought_closed_at) == ("Four", 3)


def test_a_cut_answer_is_continued_behind_the_same_thought(server):
    server.reply(*FIELD).reply("The sum is", finish="length", usage=(20, 95)).reply(" four.")
    run = workbench.run(preset_for(server, 2))
    assert server.requests[2]["messages"][-1]["content"] == "<think>\nw0 w1\n</think>\n\nThe sum is"
    assert (run.text, run.reasoning, run.whole) == ("The sum is four.", " w0 w1", True)


def test_a_refused_prefill_still_ends_in_an_answer(server):
    server.reply(*FIELD).error(400, "no prefill while thinking").reply(*FIELD, "Four.")
    run = workbench.run(preset_for(server, 5))
    assert (run.text, run.whole, warned(run)) == ("Four.", True, {"prefill_refused"})


def test_a_servers_own_budget_needs_no_second_round(server):
    server.reply(*FIELD[:5], "Four.")
    run = workbench.run(preset_for(server, 5, "dashscope"))
    assert [request["thinking_budget"] for request in server.requests] == [5]
    assert (run.text, run.rounds[0].thought_closed_at) == ("Four.", 5)


def test_the_schema_holds_after_a_closed_thought(server):
    server.reply(*FIELD).reply('{"sum": 4}')
    schema = json.dumps({"type": "object", "properties": {"sum": {"type": "integer"}}})
    run = workbench.run(preset_for(server, 5, **{"prompt.schema": schema, "remedies.constrain": True}))
    assert "response_format" in server.requests[1]
    assert run.data == {"sum": 4}


def test_the_thought_and_the_answer_stay_within_the_cap(server):
    server.reply(*FIELD * 4).reply("Four.")
    workbench.run(preset_for(server, 100, **{"decode.chat.max_tokens": 120}))
    assert [request["max_tokens"] for request in server.requests] == [120, 20]


def test_on_holds_against_an_extra_field_that_switches_it_off(server):
    server.reply("4")
    workbench.run(preset_for(server, "on", "ollama", **{"backend.extra": {"reasoning_effort": "none"}}))
    assert "reasoning_effort" not in server.requests[0]
