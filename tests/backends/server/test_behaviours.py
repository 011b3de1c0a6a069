"""How real servers end a reply, or lie about it, played from loopback through the whole engine."""

import json

import pytest

from tests.support.servers import DONE, Response, call, chunk, event

TRACK = '{"code": "PX-4471"}'
TAGGED = f'<tool_call>{{"name": "track_parcel", "arguments": {TRACK}}}</tool_call>'
WHOLE_OR_STREAMED = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def summary(run):
    return run.rounds[-1].ending.cause, run.outcome, {found.code for found in run.findings}


def usage(prompt, written):
    return {"prompt_tokens": prompt, "completion_tokens": written}


@WHOLE_OR_STREAMED
@pytest.mark.parametrize(
    ("word", "counts", "cause", "outcome", "codes"),
    [
        ("stop", (30, 9), "complete", "text", set()),
        ("stop", None, "complete", "text", set()),
        ("stop", (30, 63), "complete", "text", set()),
        ("stop", (0, 0), "complete", "text", set()),
        ("stop", (30, 64), "max_tokens", "truncated", {"cut_by_length", "reason_mismatch"}),
        ("stop", (30, 200), "complete", "text", {"reason_mismatch"}),
        ("stop", (500, 40), "context_full", "truncated", {"cut_by_length", "reason_mismatch"}),
        ("length", (30, 64), "max_tokens", "truncated", {"cut_by_length"}),
        ("length", None, "max_tokens", "truncated", {"cut_by_length"}),
        ("length", (490, 22), "context_full", "truncated", {"cut_by_length"}),
        ("length", (448, 64), "context_full", "truncated", {"cut_by_length"}),
        ("length", (30, 16), "server_limit", "truncated", {"cut_by_length", "reason_mismatch"}),
        ("model_length", None, "context_full", "truncated", {"cut_by_length"}),
        ("insufficient_system_resource", (30, 9), "server_limit", "truncated", {"cut_by_length"}),
        ("abort", (30, 9), "cancelled", "truncated", {"interrupted"}),
        ("content_filter", (30, 9), "filtered", "failed", {"interrupted"}),
        ("error", None, "error", "failed", {"interrupted"}),
        ("out_of_ink", (30, 9), "unknown", "failed", {"interrupted"}),
    ],
)
def test_the_word_is_weighed_against_the_counts(server, run, stream, word, counts, cause, outcome, codes):
    server.reply("Yeast makes", " gas", finish=word, usage=counts)
    result = run(max_tokens=64, context=512, settings={"backend.stream": stream})
    assert summary(result) == (cause, outcome, codes)
    assert (result.text, result.rounds[0].ending.raw) == ("Yeast makes gas", word)


@pytest.mark.parametrize(
    ("word", "beside", "cause", "stop"),
    [
        ("stop", {"stop_reason": None}, "complete", None),
        ("stop", {"stop_reason": "END"}, "stop_sequence", "END"),
        ("stop", {"stop_reason": 128009}, "complete", None),
        ("stop", {"matched_stop": 2}, "complete", None),
        ("stop", {"matched_stop": "END"}, "stop_sequence", "END"),
        ("stop", {"matched_stop": "NaN happened"}, "error", None),
        ("abort", {"matched_stop": None}, "error", None),
        ("stop", {"native_finish_reason": "stop_sequence"}, "stop_sequence", "END"),
        ("stop", {"native_finish_reason": "MAX_TOKENS"}, "max_tokens", None),
        ("stop", {"native_finish_reason": "RECITATION"}, "filtered", None),
        ("stop", {"native_finish_reason": "a_new_word"}, "complete", None),
        ("length", {"native_finish_reason": "model_context_window_exceeded"}, "context_full", None),
        ("length", {"native_finish_reason": "end_turn"}, "max_tokens", None),
    ],
)
def test_a_more_specific_field_is_preferred(server, run, word, beside, cause, stop):
    server.reply("Yeast", finish=word, **beside)
    ending = run(stop="END").rounds[0].ending
    assert (ending.cause, ending.stop, ending.raw) == (cause, stop, word)


@pytest.mark.parametrize(
    ("word", "beside", "cause"),
    [
        ("length", {"__verbose": {"stop_type": "limit", "truncated": True}}, "context_full"),
        ("length", {"__verbose": {"stop_type": "limit", "truncated": False}, "usage": usage(30, 64)}, "max_tokens"),
        ("length", {"__verbose": {"stop_type": "limit", "truncated": False}, "usage": usage(30, 9)}, "server_limit"),
        ("stop", {"__verbose": {"stop_type": "eos"}, "usage": usage(30, 64)}, "complete"),
        ("stop", {"__verbose": {"stop_type": "word", "stopping_word": "END"}}, "stop_sequence"),
        ("length", {"stats": {"stop_reason": "contextLengthReached"}}, "context_full"),
        ("stop", {"stats": {"stop_reason": "userStopped"}}, "cancelled"),
    ],
)
def test_a_local_servers_own_account_is_read(server, run, word, beside, cause):
    server.send(chunk("Yeast"), event({"choices": [{"delta": {}, "finish_reason": word}], **beside}), DONE)
    assert run(max_tokens=64).rounds[0].ending.cause == cause


@WHOLE_OR_STREAMED
@pytest.mark.parametrize("arguments", [TRACK, '{"code": "PX-44'])
def test_a_call_at_the_cap_is_distrusted_whatever_the_label(server, run, stream, arguments):
    server.reply(call("track_parcel", arguments), finish="tool_calls", usage=(600, 20))
    result = run("tool-contract", max_tokens=20, settings={"backend.stream": stream})
    assert summary(result) == ("max_tokens", "truncated", {"cut_by_length", "reason_mismatch"})
    assert (result.calls, result.rounds[0].tool_calls[0].arguments) == ([], arguments)


def test_a_cut_call_is_retried_with_a_larger_cap_not_continued(server, run):
    server.reply(call("track_parcel", '{"code": "PX'), finish="length", usage=(600, 20))
    server.reply(call("track_parcel", TRACK), finish="tool_calls", usage=(600, 25))
    result = run("tool-contract", max_tokens=20, max_rounds=3, retries=1)
    assert [round_.kind for round_ in result.rounds] == ["first", "retry"]
    assert server.requests[1]["max_tokens"] > 20
    assert result.calls[0].arguments == {"code": "PX-4471"}


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "deltas",
    [
        pytest.param(
            [
                fragment('{"code": ', "track_parcel", id="a"),
                fragment('"A"}'),
                fragment('{"code": "B"}', "track_parcel", id="b"),
            ],
            id="no index",
        ),
        pytest.param(
            [call("track_parcel", '{"code": "A"}', id="a"), call("track_parcel", '{"code": "B"}', id="b")],
            id="every index is 0",
        ),
        pytest.param(
            [
                fragment('{"code"', "track_parcel", index=0),
                fragment(': "A', "", index=0, id="late"),
                fragment('"}', "", index=0, id=""),
                fragment('{"code": "B"}', "track_parcel", index=1),
            ],
            id="ids are late, empty or absent",
        ),
    ],
)
@pytest.mark.parametrize("word", ["tool_calls", "stop"])
def test_calls_are_found_from_the_deltas(server, run, deltas, word):
    server.reply(*deltas, finish=word)
    result = run("tool-contract")
    assert summary(result) == ("complete", "calls", set())
    assert [made.arguments for made in result.calls] == [{"code": "A"}, {"code": "B"}]


@pytest.mark.parametrize(
    ("parts", "then", "cause"),
    [
        pytest.param([], "end", "dropped", id="clean end"),
        pytest.param([], "sever", "dropped", id="severed"),
        pytest.param([DONE], "end", "dropped", id="only the end mark"),
        pytest.param([chunk("")], "end", "dropped", id="an empty chunk"),
        pytest.param([b'data: {"choices": [{"del'], "end", "dropped", id="half an event"),
        pytest.param([event({"choices": [], "usage": usage(30, 5)}), DONE], "end", "unknown", id="null and usage"),
        pytest.param([chunk(finish="stop")], "end", "complete", id="no end mark"),
        pytest.param([chunk(finish="stop")], "sever", "complete", id="severed after the reason"),
        pytest.param([chunk(finish="stop").rstrip()], "end", "complete", id="no last blank line"),
        pytest.param([chunk(finish="stop"), DONE], "stall", "complete", id="left open after the end mark"),
        pytest.param([chunk(finish="stop"), chunk(), DONE], "end", "complete", id="null after the reason"),
        pytest.param([chunk(finish="stop"), chunk(finish="content_filter")], "end", "filtered", id="late filter"),
        pytest.param([chunk(finish="length"), chunk(finish="stop"), DONE], "end", "max_tokens", id="gateway's stop"),
    ],
)
def test_how_the_stream_closes(server, run, parts, then, cause):
    server.send(chunk("Yeast makes"), *parts, then=then)
    result = run()
    assert (result.rounds[0].ending.cause, result.text) == (cause, "Yeast makes")
    assert result.usable == (cause == "complete")


def test_a_gateways_stop_does_not_make_open_json_whole(server, run):
    server.reply('{"title": "Tomatoes", "summary": "They need', usage=(200, 12))
    assert summary(run("json-article")) == ("complete", "truncated", {"unfinished_structure"})


@pytest.mark.parametrize("token", [".", " .", "AAAA", "。"])
def test_no_ending_after_a_run_of_equal_tokens_is_the_servers_guard(server, run, token):
    server.reply("Contents", *[token] * 31, finish=None)
    assert summary(run())[:2] == ("server_limit", "truncated")


OVERFLOW = "The input (9000 tokens) is longer than the model's context length (8192 tokens)."


@pytest.mark.parametrize(
    ("tail", "cause", "said"),
    [
        (event({"error": {"message": OVERFLOW, "code": 400}}), "context_full", "9000 tokens"),
        (event({"object": "error", "message": "Engine died", "code": 500}), "error", "Engine died"),
        (b'error: {"code": 500, "message": "Slot lost"}\n\n', "error", "Slot lost"),
        (b'event: error\ndata: {"message": "Overloaded"}\n\n', "error", "Overloaded"),
        (b'{"error": {"message": "Upstream gone"}}', "error", "Upstream gone"),
        (event({"error": {"message": "Rate limit exceeded", "code": 429}}), "error", "429"),
        (chunk(finish="error", error={"code": 502, "message": "Provider left"}), "error", "Provider left"),
        (event({"error": {"message": "Failed to parse input at pos 9", "code": 500}}), "error", "cap"),
        (event({"error": "malformed response, retry"}), "error", "cap"),
        (event({"error": "prediction aborted, token repeat limit reached"}), "server_limit", "repeat limit"),
    ],
)
def test_an_error_inside_a_200_stream_outranks_the_status(server, run, tail, cause, said):
    server.send(chunk("Yeast"), tail)
    result = run()
    assert (result.rounds[0].ending.cause, result.text, result.usable) == (cause, "Yeast", False)
    assert said in result.rounds[0].ending.evidence


def test_reasoning_that_uses_the_cap_is_retried_with_a_larger_one(server, run):
    server.reply({"reasoning_content": "Let me think"}, finish="length", usage=(30, 200)).reply("Yeast.")
    result = run(max_tokens=200, max_rounds=3, retries=1)
    assert "reasoning_exhausted" in {found.code for found in result.rounds[0].findings}
    assert ([round_.kind for round_ in result.rounds], result.text) == (["first", "retry"], "Yeast.")
    assert server.requests[1]["max_tokens"] > 200


@pytest.mark.parametrize("beside", [{}, {"stop_reason": "END"}])
def test_a_stop_string_inside_the_reasoning(server, run, beside):
    server.reply({"reasoning": "I should write ", "content": None}, **beside)
    cause, outcome, codes = summary(run(stop="END"))
    assert (cause, outcome) == ("stop_sequence", "truncated")
    assert "cut_by_stop" in codes


@pytest.mark.parametrize(
    ("words", "counted", "dropped"),
    [(7900, 2050, True), (7900, 40, True), (4600, 2050, True), (3000, 2050, True), (3000, 2700, False), (20, 5, False)],
)
def test_a_prompt_that_the_server_shortened_is_flagged(server, run, words, counted, dropped):
    server.reply("Yes.", usage=(counted, 2))
    assert summary(run(input="bread " * words)) == ("complete", "text", {"prompt_dropped"} if dropped else set())


def test_a_thrifty_tokenizer_is_not_taken_for_a_dropped_prompt(server, run):
    server.reply("好。", usage=(900, 2))
    assert summary(run(input="面包为什么会发酵膨胀" * 180)) == ("complete", "text", set())


@pytest.mark.parametrize("choices", [{"choices": []}, {"choices": None}, {}])
def test_usage_after_the_reason_is_read(server, run, choices):
    server.send(chunk("Yeast"), chunk(finish="stop"), event({"usage": usage(30, 8), **choices}), DONE)
    assert summary(run(max_tokens=8))[0] == "max_tokens"


def test_azures_filter_notes_are_not_content(server, run):
    notes = {"id": "", "model": "", "choices": [{"index": 0, "content_filter_results": {}, "finish_reason": None}]}
    server.send(event({"choices": [], "prompt_filter_results": []}), chunk("Yeast"), chunk(finish="stop"), event(notes))
    assert summary(result := run()) == ("complete", "text", set())
    assert result.text == "Yeast"


def test_a_call_streamed_as_text_one_character_at_a_time(server, run):
    server.reply(*TAGGED)
    result = run("tool-contract", settings={"prompt.tools_in": "field"})
    assert (result.outcome, result.calls[0].arguments) == ("calls", {"code": "PX-4471"})


def test_a_call_left_in_the_reasoning_is_marked_and_not_handed_back(server, run):
    server.reply({"reasoning_content": f"I will look it up.\n{TAGGED}"})
    result = run("tool-contract")
    assert result.calls == []
    assert "reasoning" in {found.channel for found in result.findings}


def test_a_lone_closing_think_tag_is_a_leak(server, run):
    server.reply({"reasoning": "It is"}, " yeast.</think>", "Yeast.")
    assert "reasoning_leak" in summary(run(stop="END"))[2]


def test_a_character_split_between_network_chunks_is_whole(server, run):
    body = json.dumps({"choices": [{"delta": {"content": "面\u2028包🍞"}}]}, ensure_ascii=False)
    server.send(*(bytes([byte]) for byte in f"data: {body}\n\n".encode()), chunk(finish="stop"))
    assert run().text == "面\u2028包🍞"


def test_a_refusal_is_filtered(server, run):
    server.reply({"refusal": "I cannot help with that."})
    assert summary(run())[:2] == ("filtered", "failed")


def test_a_whole_body_in_answer_to_a_streamed_request(server, run):
    server.send({"choices": [{"message": {"content": "Yeast."}, "finish_reason": "stop"}]})
    assert run().text == "Yeast."


@pytest.mark.parametrize(
    ("status", "body", "cause", "said"),
    [
        (400, {"error": {"message": "Too long", "code": "context_length_exceeded"}}, "context_full", "Too long"),
        (500, {"error": {"message": "No", "type": "exceed_context_size_error", "code": 500}}, "context_full", "No"),
        (400, {"object": "error", "message": OVERFLOW}, "context_full", "9000"),
        (400, {"error": "Trying to keep the first 5000 tokens"}, "context_full", "5000"),
        (400, {"error": {"message": "Blocked", "code": "content_filter"}}, "filtered", "Blocked"),
        (400, {"error": {"message": "No", "code": "unsupported_parameter", "param": "top_k"}}, "error", "top_k"),
        (400, {"error": {"message": "Unrecognized request argument supplied: min_p"}}, "error", "min_p"),
        (400, {"message": "Too many tokens, please wait before trying again."}, "error", "wait"),
        (401, {"error": {"message": "No key"}}, "error", "No key"),
        (402, {"error": {"message": "Insufficient credits", "code": 402}}, "error", "credits"),
        (404, b"404 page not found", "error", "page not found"),
        (408, b"", "error", "408"),
        (429, {"error": {"message": "Request too large: maximum context length"}}, "error", "retry after 3 s"),
        (503, {"error": "server busy"}, "error", "server busy"),
        (504, b"<html><h1>Gateway Time-out</h1></html>", "error", "proxy"),
    ],
)
def test_an_http_error_is_recorded_and_never_sent_again(server, run, status, body, cause, said):
    server.send(body, status=status, headers={"Retry-After": "3"}, repeat=True)
    result = run(max_rounds=3, retries=2)
    assert (len(server.requests), len(result.rounds), result.text) == (1, 1, "")
    assert summary(result)[:2] == (cause, "truncated" if cause == "context_full" else "failed")
    assert said in result.rounds[0].ending.evidence


def test_an_overflow_that_the_cap_causes_says_to_lower_the_cap(server, run):
    server.error(400, "This model's maximum context length is 512 tokens.")
    assert "lower the cap" in run(max_tokens=500, context=512).rounds[0].ending.evidence


def test_a_cut_at_an_automatic_cap_is_the_windows_fault(server, run):
    def fill_the_cap(request):
        counts = event({"usage": usage(40, request["max_tokens"])})
        return Response([chunk("Yeast", "length"), counts, DONE])

    server.respond(fill_the_cap)
    result = run(context=512, max_rounds=3)
    assert (len(result.rounds), *summary(result)[:2]) == (1, "context_full", "truncated")


def test_each_of_several_choices_keeps_its_own_ending(server, run):
    second = event({"choices": [{"index": 1, "delta": {"content": "Gas"}, "finish_reason": "length"}]})
    server.send(chunk("Yeast."), second, chunk(finish="stop"), DONE)
    result = run(settings={"backend.extra": {"n": 2}})
    assert (result.text, result.outcome) == ("Yeast.", "text")
