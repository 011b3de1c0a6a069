"""What the facts of a ticket or a log mean. The pastes are model-written and model-labelled."""

import json

import pytest

from workbench import diagnose
from workbench.capture.exchange import Exchange
from workbench.capture.paste import read_paste
from workbench.capture.recording import runs_of
from workbench.diagnosis.faults import all_codes, is_clean
from workbench.diagnosis.prose import breaks_off
from workbench.diagnosis.reported import shows_no_cut_or_leak
from workbench.engine.finishing import finish
from workbench.parsing.loops import loop_at_end
from workbench.types.record import Fact, Run

CALL = '<tool_call>{"name": "ping", "arguments": {}}</tool_call>'
ASKED = {"model": "m", "messages": [{"role": "user", "content": "Is it up?"}]}
TOOLS = [{"type": "function", "function": {"name": "ping", "parameters": {"type": "object"}}}]


def judged(text):
    (exchange,) = read_paste(text).exchanges
    return checked(exchange)


def checked(exchange):
    """Its run, which is concluded the same once it was stored."""
    (run,) = runs_of(exchange, "import")
    again = Run.read(run.model_dump_json())
    finish(again)
    assert again == run
    return run


def response(reason="stop", **message):
    return json.dumps({"choices": [{"finish_reason": reason, "message": {"role": "assistant", **message}}]})


def shown(reply, *, guessed=False, words=""):
    fact = Fact(kind="reply", value=reply, start=0, end=len(reply), guessed=guessed)
    return checked(Exchange("ticket", facts=[fact], words=words))


@pytest.mark.parametrize(
    "message",
    [
        {"content": CALL, "tool_calls": []},
        {"content": f"One moment. {CALL} Anything else?"},
        {"content": "", "reasoning_content": f"I should check. {CALL}"},
        {"content": f"<think>I should check. {CALL}</think>"},
    ],
)
@pytest.mark.parametrize(("asked", "is_left"), [(None, True), (ASKED | {"tools": TOOLS}, True), (ASKED, False)])
def test_a_call_in_the_text_is_not_parsed_unless_no_tools_were_offered(message, asked, is_left):
    run = judged(f"{json.dumps(asked) if asked else ''}\n{response(**message)}")
    assert [found.code for found in run.findings].count("call_not_parsed") == is_left
    if is_left:
        assert run.verdict.startswith("Not parsed") and not is_clean(run)


def test_a_request_that_is_shown_in_part_may_have_offered_tools():
    run = checked(Exchange("log", request=ASKED, request_is_partial=True, text=CALL))
    assert "call_not_parsed" in all_codes(run)


def test_text_alone_is_not_judged_as_a_report():
    assert diagnose(CALL).findings == []
    assert diagnose("Set it in the").outcome == "text"


@pytest.mark.parametrize(
    ("text", "is_cut"),
    [
        ("Loosen the roots and set it in the", True),
        ("Water it well. Then wait", True),
        ("1. Warm the milk.\n2. Whisk two eg", True),
        ("```python\nprint(1)", True),
        ("先把水烧开，然后把茶叶放进", True),
        ("Paris", False),
        ("Option A", False),
        ("- milk\n- two eggs from a farm nearby", False),
        ("It is all on this page here: https://example.org/docs", False),
        ("Water it well.", False),
    ],
)
def test_only_a_sentence_can_break_off(text, is_cut):
    assert breaks_off(text) == is_cut
    assert shown(text).outcome == ("truncated" if is_cut else "text")


@pytest.mark.parametrize(
    ("text", "is_loop"),
    [
        ("It is the the the the the the the ...", True),
        ("!" * 30 + "\n", True),
        ("I will now open the file and read it. " * 3, True),
        ("Totals\n" + "-" * 40, False),
        ("[" + "0, " * 20, False),
        ("No, no, no.", False),
    ],
)
def test_a_shortened_loop_is_still_one(text, is_loop):
    assert bool(loop_at_end(text)) == is_loop


def test_a_loop_with_no_ending_is_invalid():
    run = shown("Misc; " * 170)
    assert (run.outcome, all_codes(run)) == ("invalid", {"repetition_loop"})


@pytest.mark.parametrize(("reply", "outcome"), [("It is up.", "failed"), ('{"up": true}', "failed"), (CALL, "calls")])
def test_a_guess_proves_nothing(reply, outcome):
    run = shown(reply, guessed=True)
    assert (run.outcome, run.whole) == (outcome, False)
    assert "only a guess" in run.verdict


def test_a_reply_that_is_reported_as_broken_is_not_usable_on_weak_evidence():
    assert shown("It is up.").outcome == "text"
    assert shown("It is up.", words="Replies get cut off.").outcome == "failed"
    assert shown("It is up.", words="All I get is gibberish.").outcome == "failed"
    half = judged("Replies get cut off:\n\n" + response(content="It has been up since"))
    assert (half.outcome, half.rounds[0].ending.certain) == ("truncated", False)
    assert judged("Replies get cut off:\n\n" + response(content="It is up.")).outcome == "text"


def test_bad_arguments_are_no_cut():
    refused = judged("ResponseError: error parsing tool call: raw='{\"a\":1]', err=invalid character ']'")
    assert (refused.outcome, all_codes(refused)) == ("failed", {"lenient_json"})
    cut = judged("ResponseError: error parsing tool call: raw='{\"a\":', err=unexpected end of JSON input")
    assert cut.outcome == "truncated"
    empty = [{"id": "1", "type": "function", "function": {"name": "ping", "arguments": ""}}]
    assert judged(response("tool_calls", content=None, tool_calls=empty)).outcome == "invalid"


@pytest.mark.parametrize(
    ("paste", "shows"),
    [
        ("openai.AuthenticationError: Error code: 401 - Incorrect API key provided", "HTTP 401"),
        ("Since the upgrade every reply is very slow, and I do not know why.", "speed"),
        ("I cannot install it on my laptop. Could you help?", "installing"),
        ("My replies are cut off. Could you help?", None),
        ("upstream said: 504 Gateway Timeout", None),
    ],
)
def test_a_report_about_something_else_says_so(paste, shows):
    run = judged(paste)
    assert shows_no_cut_or_leak(run) == bool(shows) == run.verdict.startswith("This paste shows no cut or leak")
    assert not run.usable and (shows or "") in run.verdict


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("The model keeps repeating the same sentence.", "repetition_loop"),
        ("Tool calls come back as plain text.", "call_not_parsed"),
        ("The thinking is mixed in with the answer.", "reasoning_leak"),
    ],
)
def test_what_is_only_told_is_marked_and_proves_nothing(words, code):
    for run in (checked(Exchange("ticket", words=words)), shown("It is up.", words=words)):
        assert (run.outcome, all_codes(run), run.rounds[0].ending.certain) == ("failed", {code}, False)
