"""What a reporter says in words keeps a report on topic, and chooses the advice. It proves nothing."""

import pytest

from tests.capture.test_answer import response
from workbench.capture.answer import answer_to
from workbench.capture.importing import import_text
from workbench.diagnosis.reported import shows_no_cut_or_leak

REQUEST = '\n```json\n{"model": "fern", "messages": [{"role": "user", "content": "Name a moss."}]}\n```'


@pytest.mark.parametrize(
    ("words", "trouble"),
    [
        ("It just keeps on talking until I close the window.", "loop"),
        ("模型不停地输出，只能手动关掉", "loop"),
        ("Why is there a stray [EOS] in my chat?", "turn_not_ended"),
        ("I find </s> at the end each time.", "turn_not_ended"),
        ("回复末尾总有 <eos>", "turn_not_ended"),
        ("The think block is visible to our visitors.", "reasoning_in_answer"),
        ("Long questions end in a Gateway Timeout page.", "gateway_timeout"),
        ("We receive only half of the answer.", "cut"),
        ("I get an empty answer, and the raw output shows just </s>.", "empty"),
        ("The model says nothing at all.", "empty"),
        ("By the fifth turn it has forgotten the earlier messages.", "prompt_dropped"),
        ("聊几轮之后就记不住前面的内容", "prompt_dropped"),
        ("My long prompt is silently truncated.", "prompt_dropped"),
        ("Replies are capped at 2048 whatever max_tokens says." + REQUEST, "cap_ignored"),
        ("It writes EOS too early.", "early_end_token"),
        ("Unterminated string, whenever the JSON comes wrapped in a Markdown fence.", "wrapped_json"),
        ("This used to work last week." + REQUEST, "disputed_request"),
    ],
)
def test_a_complaint_is_on_topic_and_gets_its_own_advice(words, trouble):
    run = import_text(words)[0]
    answer = answer_to(run)
    assert (shows_no_cut_or_leak(run), run.usable) == (False, False)
    assert (answer.trouble, answer.sureness) == (trouble, "guess")
    assert not run.rounds[0].ending.certain


@pytest.mark.parametrize(
    "words",
    [
        "I get a 401, so my API key does not work.",
        "The install gives up after a while (Client.Timeout exceeded).",
        "Generating an answer takes forever on my laptop, it is so slow.",
        "The install ignores the context menu setting.",
    ],
)
def test_another_topic_gets_no_advice_on_a_cut(words):
    run = import_text(words)[0]
    assert shows_no_cut_or_leak(run)
    assert answer_to(run).trouble in ("", "key")


def test_a_reply_is_not_usable_where_the_model_is_said_to_forget():
    run = import_text("It ignores my previous messages. The reply is:\n```\nI do not know your name.\n```")[0]
    assert (run.usable, answer_to(run).trouble) == (False, "prompt_dropped")


def test_the_cap_comes_first_only_where_something_points_at_it():
    def first_advice(words):
        return answer_to(import_text(words)[0]).advice[0].code

    assert first_advice("Our replies get cut off.") == "answer.do.reason_first"
    assert first_advice("Our replies get cut off, with max_tokens=50.") != "answer.do.reason_first"


@pytest.mark.parametrize(
    "call",
    [
        '<tool_call>\n{"name": "mist", "arguments": {"plant": "fern"}\n</tool_call>',
        '<tool_call>\n{"name": "mist", "arguments": {"plant": "fern"}',
        "<tool_call>\n<function=mist>\n<parameter=plant>\nfern\n</tool_call>",
    ],
)
def test_a_faulty_call_in_the_text_is_the_parsers_unless_a_limit_cut_it(call):
    run = import_text("vLLM sends:" + response(call, "stop"))[0]
    assert answer_to(run).trouble == "calls_not_parsed"
    assert answer_to(import_text("vLLM sends:" + response(call, "length"))[0]).trouble == "cap"
