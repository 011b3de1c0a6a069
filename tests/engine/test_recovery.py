"""Continuing, retrying and giving up, on a scripted backend."""

import json
import threading

import pytest

import workbench
from tests.support.scripted import WAIT, ScriptedBackend, field_call, thinking
from workbench.diagnosis.faults import got_no_answer, never_answered
from workbench.engine.finishing import finish
from workbench.engine.resend import resend
from workbench.messages import LANGUAGES, Message, shown

GOOD = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'
BAD = GOOD.replace("code", "id")
HALF = "Cover the dough and wait for the"


@pytest.fixture
def backend():
    return ScriptedBackend()


@pytest.fixture
def prefilling():
    """A server that is said to take a prefill, and has just been cut."""
    return ScriptedBackend(resumes_by="prefill").reply(HALF, finish="length")


def codes(run):
    return [found.code for found in run.findings]


def seams(run):
    return [round_.seam.by for round_ in run.rounds[1:]]


def said(message):
    """The codes of a message and of all that are nested in it."""
    if isinstance(message, list):
        return {code for item in message for code in said(item)}
    return {message.code, *said(list(message.params.values()))} if isinstance(message, Message) else set()


def test_a_repeated_tail_is_trimmed_and_marked(backend):
    run = (
        backend.reply("The yeast feeds on the sugar in the", finish="length").reply("on the sugar in the dough.").run()
    )
    assert (run.text, run.outcome) == ("The yeast feeds on the sugar in the dough.", "text")
    assert (codes(run), backend.requests[1]["messages"][-1]["role"]) == (["cut_by_length", "seam_repeat"], "user")
    assert len({shown(run.verdict, language) for language in LANGUAGES}) == len(LANGUAGES)


def test_running_out_of_rounds_stays_truncated(backend):
    run = backend.reply("one ", finish="length").reply("one two ", finish="length").run(max_rounds=1)
    assert (run.outcome, run.text, run.calls) == ("truncated", "one two ", [])
    assert "engine.gave_up.no_rounds" in said(run.verdict)


def test_joined_json_is_checked_against_its_schema(backend):
    backend.reply('{"title": "Tomatoes", "sum', finish="length").reply('{"title": "Tomatoes", "summary": "Sun."}')
    run = backend.run("json-article", retries=0)
    assert (run.outcome, run.data, codes(run)) == (
        "invalid",
        None,
        ["cut_by_length", "seam_repeat", "schema_violation"],
    )


@pytest.mark.parametrize("by", ["prefill", "ask"])
@pytest.mark.parametrize("pieces", [[], [" \n"], [thinking(" dough.")], ["<think>Done.</think>"], ["Let me know if"]])
def test_a_continuation_that_adds_nothing_leaves_the_reply_cut(by, pieces):
    run = ScriptedBackend(resumes_by=by).reply(HALF, finish="length").reply(*pieces, repeat=True).run(retries=0)
    assert (run.outcome, run.text.strip(), codes(run).count("cut_by_length")) == ("truncated", HALF, 1)
    assert len(run.rounds) <= 3


@pytest.mark.parametrize(("added", "outcome"), [("", "truncated"), (" dough.", "text")])
def test_a_continuation_that_is_sent_again_alone_is_read_after_its_text(prefilling, added, outcome):
    stored = prefilling.reply(added, repeat=True).run()
    *_, last = resend(workbench.Run(preset=stored.preset), stored, 2, prefilling, threading.Event())
    assert (last.run.outcome, last.run.text, prefilling.requests[-1]) == (
        outcome,
        HALF + added,
        stored.rounds[1].request,
    )


def test_an_end_token_after_a_prefill_shows_that_the_cap_fell_at_the_end():
    backend = ScriptedBackend(resumes_by="prefill").reply("That is all.", finish="length")
    assert backend.reply(native_reason="eos").run().outcome == "text"


@pytest.mark.parametrize(
    "misbehave",
    [
        lambda backend: backend.error(400, "This model does not support assistant message prefill."),
        lambda backend: backend.reply(thinking(" dough to rise.")),
        lambda backend: backend.reply("Let me know", " if you need more."),
        lambda backend: backend.reply(HALF, finish="length"),
    ],
    ids=["refused", "in reasoning", "new turn", "ignored"],
)
def test_a_prefill_that_is_not_honoured_falls_back_to_asking(prefilling, misbehave):
    events = list(
        misbehave(prefilling).reply(f"{HALF} dough", finish="length").reply("for the dough to rise.").events()
    )
    run, written = events[-1].run, [e.text for e in events if isinstance(e, workbench.Written) and e.channel == "text"]
    assert (run.outcome, run.text, "".join(written)) == ("text", f"{HALF} dough to rise.", run.text)
    assert (seams(run), "interrupted" in codes(run)) == (["prefill", "ask", "ask"], False)


def test_a_refused_prefill_uses_up_no_round(prefilling):
    assert prefilling.error(400, "Bad request").reply(f"{HALF} dough.").run(max_rounds=1).outcome == "text"


def test_another_error_on_a_prefill_is_not_worked_around(prefilling):
    run = prefilling.error(429, "Slow down").run()
    assert (run.outcome, run.text, len(run.rounds)) == ("failed", HALF, 2)


def test_a_cut_in_the_field_is_retried_with_a_cap_that_the_model_allows():
    backend = ScriptedBackend(output_limit=200).reply(field_call("track_parcel", '{"co'), finish="length", repeat=True)
    run = backend.run("tool-contract", settings={"prompt.tools_in": "field"}, max_tokens=8, retries=5)
    assert ([request["max_tokens"] for request in backend.requests], run.outcome) == ([8, 136, 200], "truncated")


def test_auto_stays_under_the_models_output_limit_and_a_cut_there_is_continued():
    backend = ScriptedBackend(window=128_000, output_limit=16_384).reply(HALF, finish="length").reply(f"{HALF} dough.")
    assert (backend.run(max_tokens="auto").outcome, backend.requests[0]["max_tokens"]) == ("text", 16_384)


@pytest.mark.parametrize(("cap", "outcome", "rounds"), [("auto", "text", 2), (100_000, "failed", 1)])
def test_only_a_cap_of_our_own_is_lowered_when_the_server_names_its_limit(cap, outcome, rounds):
    backend = ScriptedBackend(window=128_000)
    backend.error(400, "max_tokens is too large. This model supports at most 4096 completion tokens.").reply("Hi.")
    run = backend.run(max_tokens=cap)
    assert (run.outcome, len(run.rounds), run.rounds[-1].attempt) == (outcome, rounds, 1)
    assert backend.requests[-1]["max_tokens"] == (4096 if cap == "auto" else cap)


def test_a_larger_cap_keeps_within_a_window_that_is_learnt_late():
    class Late(ScriptedBackend):
        def prepare(self, stop):
            self.model = self.model.model_copy(update={"window": 4096 if self.requests else None})
            return iter(())

    backend = Late().reply(HALF, finish="length", usage=(2000, 1500)).reply("Done.")
    run = backend.run(max_tokens=1500, settings={"recovery.on_cut": "retry"})
    assert (run.text, [request["max_tokens"] for request in backend.requests]) == ("Done.", [1500, 2096])


@pytest.mark.parametrize(
    ("error", "caps"),
    [
        ("This model's maximum context length is 4096 tokens.", [1500, 3000, 2096]),
        ("The maximum context length is 4096 tokens and your request has 2010 input tokens.", [1500, 3000, 2086]),
        ("max_tokens is too large. This model supports at most 2048 completion tokens.", [1500, 3000, 2048]),
        ("This model's maximum context length is 3500 tokens.", [1500, 3000]),
    ],
)
def test_a_larger_cap_that_is_refused_gives_way_to_what_fits(backend, error, caps):
    backend.reply(HALF, finish="length", usage=(2000, 1500)).error(400, error).reply("Done.")
    run = backend.run(max_tokens=1500, retries=1, settings={"recovery.on_cut": "retry"})
    assert ([request["max_tokens"] for request in backend.requests], run.usable) == (caps, len(caps) == 3)


def test_a_continuation_that_overflows_the_window_is_sent_with_what_fits(prefilling):
    error = "The maximum context length is 4096 tokens. You requested 5000 (3500 in the messages, 1500 more)."
    run = prefilling.error(400, error).reply(" dough.").run(max_tokens=1500, max_rounds=1)
    assert (run.text, run.outcome, prefilling.requests[-1]["max_tokens"]) == (f"{HALF} dough.", "text", 596)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ({"finish": "function_call_filter: MALFORMED_FUNCTION_CALL"}, "calls"),
        ({"finish": "error", "native_reason": "MALFORMED_FUNCTION_CALL"}, "calls"),
        ({"finish": "malformed_tool_use"}, "calls"),
        ({"finish": "error"}, "failed"),
    ],
)
def test_a_call_that_the_server_could_not_read_is_retried(backend, ending, outcome):
    assert backend.reply(**ending).reply(GOOD).run("tool-contract").outcome == outcome
    assert all(message["content"] for message in backend.requests[-1]["messages"])


@pytest.mark.parametrize(("first", "outcome"), [("He said that it", "text"), ('He said "it', "truncated")])
def test_a_stop_at_the_cap_is_judged_by_the_joined_text(first, outcome):
    backend = ScriptedBackend(resumes_by="prefill").reply(first, finish="length").reply(" rose.", usage=(9, 16))
    assert backend.run(max_tokens=16, max_rounds=1).outcome == outcome


@pytest.mark.parametrize("feedback", [True, False])
def test_a_retry_shows_the_fault_unless_it_is_blind(backend, feedback):
    run = backend.reply(BAD).reply(GOOD).run("tool-contract", settings={"recovery.feedback": feedback})
    assert (run.outcome, [round_.kind for round_ in run.rounds]) == ("calls", ["first", "retry"])
    assert (BAD in [message["content"] for message in backend.requests[1]["messages"]]) == feedback
    assert [found.code for found in run.rounds[0].findings] == ["schema_violation"]


def test_a_feedback_retry_that_is_cut_keeps_its_feedback(backend):
    backend.reply(BAD).reply(GOOD[:30], finish="length").reply(GOOD)
    assert backend.run("tool-contract", settings={"recovery.on_cut": "retry"}, max_tokens=20).outcome == "calls"
    first, second, third = backend.requests
    assert (first["messages"] != second["messages"] == third["messages"], third["max_tokens"]) == (True, 148)


def test_after_two_retries_it_degrades(backend, caplog):
    run = backend.reply(BAD, repeat=True).run("tool-contract")
    assert (run.outcome, run.degraded, len(run.rounds), run.calls) == ("invalid", True, 3, [])
    assert run.id in caplog.text


@pytest.mark.parametrize(("tools_in", "found"), [("field", ["call_not_parsed"]), ("system", [])])
def test_a_server_that_got_the_tools_should_have_parsed_the_call(backend, tools_in, found):
    run = backend.reply(GOOD).run("tool-contract", settings={"prompt.tools_in": tools_in})
    assert (run.outcome, codes(run), "findings.call_not_parsed.verdict" in said(run.verdict)) == (
        "calls",
        found,
        bool(found),
    )


def test_a_promised_call_that_did_not_come_is_retried(backend):
    run = backend.reply(finish="tool_calls").reply(GOOD).run("tool-contract")
    assert (run.outcome, [found.code for found in run.rounds[0].findings]) == ("calls", ["reason_mismatch"])


@pytest.mark.parametrize(("timed_out", "rounds"), [(True, 2), (False, 4)])
def test_a_server_that_hangs_is_given_one_more_chance(backend, timed_out, rounds):
    run = backend.reply(HALF, finish=None, broke="Nothing came.", timed_out=timed_out, repeat=True).run()
    assert (len(run.rounds), "verdict.cut.hung" in said(run.verdict)) == (rounds, timed_out)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (lambda backend: backend.error(500, "boom"), (True, True)),
        (lambda backend: backend.reply(finish=None), (True, True)),
        (lambda backend: backend.reply(HALF, finish=None), (True, False)),
        (lambda backend: backend.reply(HALF, finish="length"), (False, False)),
        (lambda backend: backend.error(400, "The prompt is too long."), (False, False)),
    ],
)
def test_what_counts_as_no_answer(backend, script, expected):
    run = script(backend).run(max_rounds=0)
    assert ((got_no_answer(run), never_answered(run)), len(backend.requests)) == (expected, 1)


def test_the_verdict_names_stop_strings_that_may_have_ended_the_reply(backend):
    backend.reply("Here are the steps:", repeat=True)
    assert "verdict.maybe_a_stop" in said(backend.run(stop="\n\n").verdict) - said(backend.run().verdict)


def test_a_window_error_gives_the_servers_window_and_blames_no_prompt(backend):
    run = backend.error(400, "Range of input length should be [1, 30720]").run(context=128_000)
    assert (run.rounds[0].budget.window, codes(run)) == (30_720, ["cut_by_length"])


def test_a_call_whose_schema_was_not_applied_is_not_called_valid(backend):
    run = backend.reply(BAD).run("tool-contract", settings={"parser.skip": ["schema"]})
    assert {"verdict.call", "verdict.unchecked.calls"} & said(run.verdict) == {"verdict.unchecked.calls"}


def test_a_prompt_with_no_budget_is_refused_unless_sent_anyway(backend):
    with pytest.raises(workbench.InputError):
        backend.reply("Hi").run(input="word " * 400, context=300)
    assert not backend.requests
    assert backend.run(input="word " * 400, context=300, send_anyway=True).text == "Hi"


def test_thinking_comes_first_as_a_pass_of_its_own(backend):
    run = backend.reply("track_parcel fits.").reply(GOOD).run("tool-contract", settings={"remedies.think_first": True})
    assert ([round_.kind for round_ in run.rounds], run.text, run.findings) == (["think", "first"], GOOD, [])


def test_many_tools_are_routed_and_slim_names_map_back(backend):
    tools = json.dumps([{"name": f"shop.tool_{number}", "description": f"Does {number}."} for number in range(12)])
    backend.reply("tool_7").reply('<tool_call>{"name": "tool_7", "arguments": {}}</tool_call>')
    remedies = {"prompt.tools": tools, "remedies.route": True, "remedies.slim_tools": True}
    assert backend.run("tool-contract", settings=remedies).calls[0].name == "shop.tool_7"
    assert "tool_3" not in backend.requests[1]["messages"][0]["content"]


def test_a_call_under_a_tools_plainer_name_maps_back(backend):
    backend.reply(field_call("math_factorial", '{"n": 5}'), finish="tool_calls")
    run = backend.run(settings={"prompt.tools": '[{"name": "math.factorial"}]', "prompt.tools_in": "field"})
    assert (run.calls[0].name, run.rounds[0].tool_calls[0].name) == ("math.factorial", "math_factorial")


@pytest.mark.parametrize("text", ["Half of", ""])
def test_stop_keeps_the_text_and_blames_nothing(backend, text):
    stop = threading.Event()
    for event in backend.reply(text, WAIT).events(cancel=stop):
        if isinstance(event, workbench.Updated):
            stop.set()
    assert (event.run.text, event.run.outcome, event.run.rounds[0].ending.by) == (text, "truncated", "user")
    assert codes(event.run) == ["interrupted"]


def test_finishing_a_run_again_changes_nothing(backend):
    backend.reply(BAD).reply("Sure! ", GOOD[:30], finish="length").reply(GOOD)
    run = backend.run("tool-contract")
    again = run.model_copy(deep=True)
    finish(again)
    assert (again, [found.code for found in run.rounds[1].findings]) == (run, ["cut_by_length", "prose_outside_call"])
