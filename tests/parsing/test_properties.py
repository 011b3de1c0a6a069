"""What holds for any call, any cut and any text, in every dialect."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.templates import SHAPES
from tests.parsing.dialect_samples import FORMS, TOOLS, calls_of, codes_of, same
from workbench.formats.call_format import CallFormat
from workbench.formats.learning import learn
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.diagnosis import Diagnosis, ToolCall
from workbench.types.rounds import Ending

# Cutting at every character takes a while, so the quick tier has one dialect of JSON and one of tags.
QUICK = ("hermes", "qwen3-coder")
every = pytest.mark.parametrize(
    "form", [pytest.param(form, id=form.name, marks=() if form.name in QUICK else pytest.mark.slow) for form in FORMS]
)
few = settings(max_examples=max(1, settings().max_examples // 4))

SYNTAX = [
    *"{}[]()\"'\\,:=<>`\n\t ｛｝：，“”【】",
    *["```", "```json\n", "<think>", "</think>", "<|im_end|>", "<|end|>", "12", "true", "None", "中文", "word", "//"],
    *["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "<|call|>", "<tool_call|>", "<|tool_call_end|>"],
    *["</function>", "<function=list_alarms>", "\n</tool_call>\n", '{"name": "list_alarms", "arguments": {}}'],
]
CALLS = [
    ("pay_bill", {"payee": "Ada } </tool_call> 水", "amount": 1200, "rate": 10.25}),
    ("list_alarms", {}),
    (
        "send_mail",
        {"to": "li", "copies": ["a", [10, 2]], "body": 'A "b"\n</function>\n</tool_call>\n```\nc', "urgent": True},
    ),
]

strings = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=3), max_size=8).map("".join)
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | numbers | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "name", "键"]), inner),
    max_leaves=6,
)
mails = st.fixed_dictionaries({"to": strings, "copies": st.lists(values, max_size=3), "body": strings})


def rules_for(form):
    return Rules(tools=TOOLS, declared=CallFormat.between(form.opener, form.closer) if form.declared else None)


def marks(diagnosis):
    return [(found.code, found.start, found.end) for found in diagnosis.findings]


@every
@pytest.mark.parametrize("lead", ["", "<think>Hm.</think>I'll do that now.\n"])
def test_a_cut_never_alters_a_call(form, lead):
    text, rules = lead + form.write(*CALLS), rules_for(form)
    assert same(calls_of(form.read(text)), CALLS)
    for end in range(len(lead), len(text)):
        calls = calls_of(parse(Reply(text[:end]), rules, Ending(cause="complete")))
        assert same(calls, CALLS[: len(calls)]), text[:end]


@every
def test_a_cut_inside_a_call_is_truncated_whatever_the_server_says(form):
    text, rules = form.write(CALLS[0]), rules_for(form)
    for end in range(text.index("pay_bill") + 1, text.index("10.25") + 6):
        assert parse(Reply(text[:end]), rules, Ending(cause="complete")).outcome == "truncated", text[:end]


@every
@few
@given(arguments=mails, share=st.floats(0, 1))
def test_any_value_survives_and_no_cut_alters_it(form, arguments, share):
    text, calls = form.write(("send_mail", arguments)), [("send_mail", arguments)]
    diagnosis = form.read(text)
    assert same(calls_of(diagnosis), calls)
    assert codes_of(diagnosis) <= {"code_fence"}
    cut = calls_of(form.read(text[: int(len(text) * share)]))
    assert not cut or same(cut, calls)


@every
def test_a_clean_call_is_never_marked_while_it_streams(form):
    text, rules = form.write(*CALLS), rules_for(form)
    for end in range(len(text) + 1):
        live = parse(Reply(text[:end]), rules, None)
        assert (live.outcome, live.calls) == ("truncated", [])
        assert codes_of(live) <= {"code_fence"}, text[:end]


@every
def test_any_chunking_gives_the_marks_of_the_whole_text(form):
    text = f"<think>Hm.</think>Paying now：\n{form.write(CALLS[0]).replace(', ', '，')}\nDone.<|im_end|>"
    rules, chance = rules_for(form), random.Random(form.name)
    whole = parse(Reply(text), rules, Ending(cause="complete"))
    assert {"reasoning_leak", "prose_outside_call", "special_token_leak"} <= codes_of(whole)
    for _ in range(3):
        for end in [*sorted(chance.sample(range(len(text)), 15)), len(text)]:
            live = parse(Reply(text[:end]), rules, None)
            for code, start, _ in marks(live):
                assert any(code == final and first <= start < last for final, first, last in marks(whole)), text[:end]
        assert marks(live) == marks(whole)


fragments = st.sampled_from(FORMS + SHAPES).flatmap(
    lambda form: st.tuples(st.integers(0, 300), st.integers(0, 300)).map(
        lambda at: form.write(*CALLS)[min(at) : max(at)]
    )
)
oddities = st.sampled_from(
    ["\ud83d", "\\ud83d", "\x00", "NaN", "1e999", "9" * 5000, "[" * 300, "analysis", "assistant"]
)


@pytest.mark.slow
@settings(max_examples=settings().max_examples * 4)
@given(
    text=st.lists(fragments | oddities | st.sampled_from(SYNTAX) | st.text(max_size=4), max_size=10).map("".join),
    rules=st.sampled_from([Rules(), Rules(tools=TOOLS), Rules(schema={}), Rules(tools=TOOLS, skip=["symbols"])]),
    ending=st.sampled_from([None, Ending(cause="complete"), Ending(cause="stop_sequence", stop="</tool_call>")]),
    channel=st.sampled_from(["text", "text", "reasoning", "tool_calls"]),
    shape=st.none() | st.sampled_from(SHAPES),
)
def test_no_input_crashes_it_and_the_result_can_be_stored(text, rules, ending, channel, shape):
    if shape:
        rules, text = replace(rules, taught=learn(shape.template)), shape.write(*CALLS)[: len(text) % 150] + text
    content = [ToolCall.model_construct(name="send_mail", arguments=text)] if channel == "tool_calls" else text
    diagnosis = parse(replace(Reply(""), **{channel: content}), rules, ending)
    stored = diagnosis.model_dump_json()
    assert Diagnosis.model_validate_json(stored) == diagnosis
    assert json.loads(stored)["outcome"] == diagnosis.outcome
    assert all(0 <= found.start <= found.end <= len(text) for found in diagnosis.findings if found.start is not None)
