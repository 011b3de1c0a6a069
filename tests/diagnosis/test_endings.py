"""Why a round ended, from the evidence alone."""

import pytest

from workbench.diagnosis.counts import Limits
from workbench.diagnosis.endings import judge
from workbench.messages import shown
from workbench.parsing.reply import Reply
from workbench.types.diagnosis import ToolCall
from workbench.types.rounds import Failure, Signals, Usage

HALF, WHOLE = "The answer is a long", "The answer is a long one."


def ended(reason=None, counts=None, text=HALF, pieces=0, limits=None, **signals):
    usage = counts and Usage(prompt_tokens=counts[0], completion_tokens=counts[1])
    signals = Signals(finish_reason=reason, usage=usage, **signals)
    ending, findings = judge(signals, Limits(**limits or {}), Reply(text), pieces)
    assert shown(ending.evidence, "zh") != ending.evidence
    return ending.cause, ending.certain, *(found.code for found in findings)


@pytest.mark.parametrize(
    ("reason", "counts", "limits", "expected"),
    [
        ("stop", (10, 5), {"cap": 16}, ("complete", True)),
        ("stop", (10, 16), {"cap": 16}, ("max_tokens", False, "reason_mismatch")),
        ("tool_calls", (10, 16), {"cap": 16}, ("max_tokens", False, "reason_mismatch")),
        ("stop", (10, 76), {"cap": 5}, ("complete", True, "reason_mismatch")),
        ("stop", (90, 10), {"window": 100}, ("context_full", False, "reason_mismatch")),
        ("stop", None, {"stop": ["\n\n"]}, ("complete", False)),
        ("eos", (10, 16), {"cap": 16}, ("complete", True)),
        ("stop_sequence", None, {}, ("stop_sequence", True)),
        ("length", None, {}, ("max_tokens", False)),
        ("length", (10, 16), {"cap": 16}, ("max_tokens", True)),
        ("length", (10, 16), {"cap": 16, "auto": True}, ("context_full", True)),
        ("length", (84, 16), {"cap": 16, "window": 100}, ("context_full", True)),
        ("length", (10, 50), {"cap": 500, "window": 4096}, ("server_limit", True, "reason_mismatch")),
        ("length", (10, 50), {"cap": 500}, ("server_limit", False, "reason_mismatch")),
        ("model_context_window_exceeded", None, {}, ("context_full", True)),
        ("SAFETY", None, {}, ("filtered", True)),
        ("abort", None, {}, ("cancelled", True)),
        ("a_word_of_tomorrow", None, {}, ("unknown", False)),
        (None, None, {}, ("dropped", True)),
        (None, (10, 5), {}, ("unknown", False)),
        (None, (10, 16), {"cap": 16}, ("max_tokens", False)),
        ("stop", (2050, 5), {"window": 4096, "sent_tokens": 7900}, ("complete", True, "prompt_dropped")),
    ],
)
def test_the_reason_is_weighed_against_the_counts(reason, counts, limits, expected):
    assert ended(reason, counts, limits=limits) == expected


@pytest.mark.parametrize(
    ("pieces", "cap", "text", "counts", "cause"),
    [
        (16, 16, HALF, None, "max_tokens"),
        (16, 16, "答案是一个很长的", None, "max_tokens"),
        (250, 256, HALF, None, "max_tokens"),
        (16, 16, WHOLE, None, "complete"),
        (15, 16, HALF, None, "complete"),
        (60, 16, HALF, None, "complete"),
        (16, 16, HALF, (10, 7), "complete"),
    ],
)
def test_without_counts_the_chunks_can_show_the_cap(pieces, cap, text, counts, cause):
    assert ended("stop", counts, text, pieces, {"cap": cap})[:2] == (cause, cause == "complete")


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (400, "This model's maximum context length is 8192 tokens.", "context_full"),
        (400, "Range of input length should be [1, 30720]", "context_full"),
        (400, "Content Exists Risk", "filtered"),
        (429, "Too many tokens per min", "error"),
        (401, "Incorrect API key", "error"),
    ],
)
def test_an_error_gets_its_cause(status, message, cause):
    assert ended(failure=Failure(status=status, message=message)) == (cause, True)


@pytest.mark.parametrize(
    "text",
    [
        WHOLE,
        'He said "go."',
        "It is **done!** 🎉",
        "答案就是这样。",
        "यह पूरा उत्तर है।",
        "هل انتهيت؟",
        '{"days": 12}',
        "<think>Hm.</think>\n[1, 2]",
        'Like so:\n```python\nprint("(")\n```',
        'I will look.\n<tool_call>{"name": "a", "arguments": {}}</tool_call>',
        '<call>{"name": "a"}</call>',
        '[TOOL_CALLS]track[ARGS]{"code": "PX"}',
    ],
)
def test_a_reply_that_shows_itself_whole_at_the_cap_is_not_cut(text):
    assert ended("stop", (10, 16), text, limits={"cap": 16}) == ("complete", False)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "12",
        "It costs 12.",
        "Steps:\n1. Mix it.\n2.",
        "Steps:\niv.",
        "Use a tool, e.g.",
        "Ask Dr.",
        "And then...",
        'He said "go.',
        "It rose (by a lot.",
        "他说：“走吧。",
        '{"note": "Done.',
        '[{"days": 12}',
        "```python\n# Done.",
        "Run this:\n```",
        "<think>That is it.",
        '<tool_call>{"name": "a", "arguments": {}}',
        "<tool_call>\n<function=a>\n<parameter=b>\n1\n</parameter>",
    ],
)
def test_a_stop_at_the_cap_is_a_cut_if_nothing_shows_the_reply_to_be_whole(text):
    assert ended("stop", (10, 16), text, limits={"cap": 16}) == ("max_tokens", False, "reason_mismatch")


@pytest.mark.parametrize(
    "reply", [Reply(WHOLE, tool_calls=[ToolCall(name="a", arguments="{}")]), Reply(WHOLE, in_reasoning=True)]
)
def test_a_field_call_or_open_thinking_at_the_cap_is_distrusted(reply):
    signals = Signals(finish_reason="stop", usage=Usage(prompt_tokens=10, completion_tokens=16))
    assert judge(signals, Limits(cap=16), reply)[0].cause == "max_tokens"


def test_a_stream_that_closes_on_a_stuck_tail_met_a_guard():
    assert ended(text="Contents " + "." * 40) == ("server_limit", False)


def test_a_hang_is_told_apart_from_a_drop():
    def first_sentence(**signals):
        return judge(Signals(**signals), Limits(), Reply(HALF))[0].evidence.params["sentences"][0].code

    assert (first_sentence(timed_out=True, broke="Nothing came."), first_sentence()) == (
        "endings.hung",
        "endings.closed",
    )
