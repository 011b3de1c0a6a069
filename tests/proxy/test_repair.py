"""What a client of `proxy --repair` gets, streamed and whole."""

import json

import httpx2
import openai
import pytest

from tests.proxy.replies import QUESTION, TOOLS, Received, answering, ask
from tests.support.servers import DONE, Response, call, chunk, event, free_port
from workbench import Preset

GOOD = '<tool_call>{"name": "track", "arguments": {"code": "PX-4471"}}</tool_call>'
BAD = GOOD.replace("code", "id")
TRACK = [("track", {"code": "PX-4471"})]
HALF = "The yeast feeds on the sugar in the"
JSON_FORMAT = {"type": "json_schema", "json_schema": {"name": "p", "schema": {"type": "object", "required": ["age"]}}}
THINKING_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\nPROMPT_END{% endif %}"
)

both = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture
def proxy(repairing, server):
    return repairing(server.url)


def streamed(proxy, **request):
    """The chunks, as they arrive."""
    return proxy.sdk.chat.completions.create(model="m", messages=QUESTION, stream=True, **request)


@both
def test_a_clean_reply_is_the_same_and_takes_one_unchanged_request(proxy, server, stream):
    text = 'Use <b>List<int></b> if a < b:\n```json\n{"a": [1]}\n```\n'
    picture = [{"role": "user", "name": "ann", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    server.reply(*text, usage=(9, 7))
    assert ask(proxy, stream, messages=picture, tools=TOOLS, extra_body={"x": {"y": None}}) == Received(
        text, "stop", usage=(9, 7)
    )
    (seen,) = server.seen
    sent = {name: value for name, value in seen.body.items() if not name.startswith("stream")}
    assert sent == {"model": "m", "messages": picture, "tools": TOOLS, "x": {"y": None}}
    assert (seen.headers["authorization"], proxy.run().delivery.repairs) == ("Bearer key-of-the-client", [])


def test_a_clean_whole_reply_keeps_its_bytes_and_headers(proxy, server):
    body = b'{"choices":[{"message":{"content":"Hi", "x": 1},"finish_reason":"stop"}],  "y": 2}\n'
    server.send(body, headers={"X-Request-Id": "7"})
    answer = proxy.http.post("/chat/completions", json={"model": "m", "messages": QUESTION})
    assert (answer.content, answer.headers["x-request-id"]) == (body, "7")
    assert answer.headers["x-workbench-run"] == proxy.run().id


def test_a_clean_stream_keeps_every_event(proxy, server):
    signed = {"id": "c9", "function": {"name": "track", "arguments": '{"code":"PX"}'}, "extra_content": {"sig": "s"}}
    events = [
        event({"id": "", "model": "", "choices": [], "prompt_filter_results": []}),
        event({"id": "r1", "model": "big", "choices": [{"delta": {"reasoning": "Hm"}}], "usage": {"total_tokens": 1}}),
        chunk({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "So"}]}]}),
        chunk({"tool_calls": [signed]}),
        chunk(finish="stop", native_finish_reason="STOP"),
        event({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4, "cost": 0.1}}),
        DONE,
    ]
    server.send(*events)
    request = {"model": "m", "messages": QUESTION, "stream": True, "tools": TOOLS}
    assert proxy.http.post("/chat/completions", json=request).content == b"".join(events)


def test_text_is_passed_on_as_it_comes_and_a_hang_up_stops_the_upstream(proxy, server):
    server.reply("Let me look. ", "<tool", finish=None, then="stall")
    with streamed(proxy, tools=TOOLS) as chunks:
        assert next(chunks).choices[0].delta.content.rstrip() == "Let me look."
    assert server.client_left.wait(60)
    run = proxy.run()
    assert (run.rounds[0].ending.by, run.delivery.finish_reason, len(server.requests)) == ("client", None, 1)


def test_a_client_that_gives_up_before_any_answer_stops_the_upstream(proxy, server):
    server.hang()
    with pytest.raises(httpx2.ReadTimeout):
        proxy.http.post("/chat/completions", json={"model": "m", "messages": QUESTION}, timeout=0.3)
    assert (server.client_left.wait(60), proxy.run().rounds[0].ending.by) == (True, "client")


@both
@pytest.mark.parametrize("finish", ["length", "stop"])
def test_a_cut_is_continued_without_its_repeated_seam(proxy, server, stream, finish):
    server.reply(HALF, finish=finish, usage=(10, 16)).reply("on the sugar ", "in the dough.", usage=(30, 6))
    assert ask(proxy, stream, max_tokens=16, extra_body={"x": 1}) == Received(f"{HALF} dough.", "stop", usage=(40, 22))
    run = proxy.run()
    assert (run.delivery.repairs, run.rounds[0].text, server.requests[1]["x"]) == (["continued"], HALF, 1)


@pytest.mark.parametrize(("cut", "rest"), [(HALF, " dough."), ("面团需要温暖的地方才", "能发酵。")])
def test_a_model_that_repeats_the_words_it_is_asked_for_is_joined(proxy, server, cut, rest):
    def obey(request):
        words = request["messages"][-1]["content"].partition("last words: ")[2]
        return Response([chunk(words), chunk(rest), chunk(finish="stop")])

    server.reply(cut, finish="length").respond(obey)
    assert ask(proxy, True) == Received(cut + rest, "stop")


@pytest.mark.parametrize(
    ("cut", "skipping", "whole"),
    [
        ("Please transfer exactly 12", "1200 dollars.", "Please transfer exactly 1200 dollars."),
        ("[1, 2, 3, 4, 5, 6, ", "9, 10]", "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"),
    ],
)
def test_without_that_repeat_the_answer_is_written_again_or_stays_cut(proxy, server, cut, skipping, whole):
    def respond(request):
        text = skipping if len(request["messages"]) > 1 else cut if request["max_tokens"] == 20 else whole
        return answering(text, "length" if text == cut else "stop")(request)

    server.respond(respond, repeat=True)
    assert ask(proxy, True, max_tokens=20) == Received(cut, "length")
    assert ask(proxy, False, max_tokens=20) == Received(whole, "stop")
    assert [proxy.run().delivery.failed for _ in range(2)] == [True, False]


def test_a_dropped_stream_is_continued_and_its_tokens_estimated(proxy, server):
    server.reply(HALF, finish=None, then="sever").reply("on the sugar in the dough.", usage=(30, 2))
    got = ask(proxy, True)
    assert (got.text, got.reason, got.usage[1]) == (f"{HALF} dough.", "stop", 10)


@both
def test_a_reply_that_breaks_off_before_any_text_is_asked_for_again(proxy, server, stream):
    server.send(b'{"choices": [{"mess', then="sever").reply("Hi.")
    assert (ask(proxy, stream), server.requests[0]) == (Received("Hi.", "stop"), server.requests[1])


def test_counts_are_asked_for_but_not_passed_to_a_client_that_did_not(proxy, server):
    server.reply(HALF, usage=(10, 16)).reply("on the sugar in the dough.", usage=(30, 2))
    chunks = list(streamed(proxy, max_tokens=16))
    assert "".join(one.choices[0].delta.content or "" for one in chunks) == f"{HALF} dough."
    assert (server.requests[0]["stream_options"], {one.usage for one in chunks}) == ({"include_usage": True}, {None})


def test_a_server_that_refuses_our_request_for_counts_gets_the_clients_own(proxy, server):
    server.error(400, "Unknown parameter: stream_options").reply("Hi.")
    assert "".join(one.choices[0].delta.content or "" for one in streamed(proxy)) == "Hi."
    assert server.requests[1] == {"model": "m", "messages": QUESTION, "stream": True}


@both
def test_a_server_that_takes_a_prefill_gets_one_and_no_format(proxy, server, stream):
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "vllm"}]})
    server.reply('{"age": 3', finish="length").reply("0}")
    assert ask(proxy, stream, response_format=JSON_FORMAT) == Received('{"age": 30}', "stop")
    second = server.requests[1]
    assert (second["messages"][-1]["content"], second["continue_final_message"]) == ('{"age": 3', True)
    assert "response_format" not in second


@both
@pytest.mark.parametrize(
    "later",
    [
        lambda server: server.reply(finish="length", repeat=True),
        lambda server: server.reply(repeat=True),
        lambda server: server.error(429, "Slow down"),
        lambda server: server.hang(then="sever"),
    ],
    ids=["rounds spent", "nothing added", "error", "no answer"],
)
def test_a_cut_that_is_not_mended_ends_in_length(proxy, server, stream, later):
    later(server.reply(HALF, finish="length"))
    assert ask(proxy, stream, max_tokens=20) == Received(HALF, "length")
    run = proxy.run()
    assert (run.delivery.failed, run.verdict.startswith("The repair failed.")) == (True, True)


@both
def test_json_that_was_asked_for_and_is_left_open_is_never_called_whole(repairing, server, stream):
    server.reply('{"age": 30')
    got = ask(repairing(server.url, retries=0), stream, response_format=JSON_FORMAT)
    assert got == Received('{"age": 30', "length")


def test_a_continuation_that_starts_over_cannot_finish_what_was_sent(proxy, server):
    again = "The yeast feeds on the flour and makes the gas that lifts a loaf."
    server.reply(HALF, finish="length").reply(again).reply(HALF, finish="length").reply(again, repeat=True)
    assert (ask(proxy, True), ask(proxy, False)) == (Received(HALF, "length"), Received(again, "stop"))


@both
@pytest.mark.parametrize(
    "written",
    [
        GOOD,
        '{"name": "track", "parameters": {"code": "PX-4471"}}',
        '[track(code="PX-4471")]',
        f"```json\n{GOOD[11:-12]}\n```",
    ],
)
def test_a_call_in_the_text_becomes_a_tool_call(proxy, server, stream, written):
    server.reply(*written)
    assert ask(proxy, stream, tools=TOOLS) == Received("", "tool_calls", TRACK)
    assert proxy.run().delivery.repairs == ["call_from_text"]


@both
@pytest.mark.parametrize("request_", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_without_tools_on_offer_a_written_call_is_the_clients_text(proxy, server, stream, request_):
    server.reply(*BAD)
    assert ask(proxy, stream, **request_) == Received(BAD, "stop")


@both
@pytest.mark.parametrize("cut", [GOOD[:50], call("track", '{"code": "PX-4')], ids=["text", "field"])
def test_a_cut_call_is_retried_with_a_larger_cap_and_its_prose_comes_once(proxy, server, stream, cut):
    server.reply("Let me look.", cut, finish="length").reply("Let me look.", GOOD)
    assert ask(proxy, stream, tools=TOOLS, max_completion_tokens=20) == Received("Let me look.", "tool_calls", TRACK)
    assert server.requests[1] == server.requests[0] | {"max_completion_tokens": 148}


@both
@pytest.mark.parametrize("bad", [BAD, call("trace", "{}"), GOOD[:50]], ids=["text", "field", "left open"])
def test_a_bad_call_is_retried_with_feedback(proxy, server, stream, bad):
    server.reply(bad).reply(call("track", '{"code": "PX-4471",}'), finish="tool_calls")
    assert ask(proxy, stream, tools=TOOLS) == Received("", "tool_calls", TRACK)
    assert [message["role"] for message in server.requests[1]["messages"]] == ["user", "assistant", "user"]
    assert proxy.run().delivery.repairs == ["feedback", "arguments"]


@both
def test_a_retry_that_answers_in_words_leaves_the_first_reply(proxy, server, stream):
    server.reply("Sure. Let me look.", BAD).reply("Sorry. Which parcel do you mean?")
    assert ask(proxy, stream, tools=TOOLS) == Received(f"Sure. Let me look.{BAD}", "stop")
    assert proxy.run().delivery.failed


@both
@pytest.mark.parametrize(("pieces", "retries"), [([GOOD, GOOD[:30]], 2), ([call("track", '{"code": "P"}')], 0)])
def test_when_no_whole_call_comes_there_is_none_and_length(repairing, server, stream, pieces, retries):
    server.reply(*pieces, finish="length", repeat=True)
    got = ask(repairing(server.url, retries=retries), stream, tools=TOOLS)
    assert (got, len(server.requests)) == (Received("", "length"), retries + 1)


@both
@pytest.mark.parametrize(
    ("pieces", "finish", "expected"),
    [
        ([BAD], "stop", Received(BAD, "stop")),
        ([], "tool_calls", Received("", "tool_calls")),
        ([call("track", '{"code": 3}')], "tool_calls", Received("", "tool_calls", [("track", {"code": 3})])),
    ],
)
def test_when_no_valid_call_comes_the_client_gets_the_first_reply(proxy, server, stream, pieces, finish, expected):
    server.reply(*pieces, finish=finish).reply(BAD.replace("id", "other"), repeat=True)
    assert (ask(proxy, stream, tools=TOOLS), len(server.requests)) == (expected, 3)
    assert proxy.run().delivery.failed


@both
def test_reasoning_in_the_text_moves_to_its_field_and_a_call_in_it_is_none(proxy, server, stream):
    server.reply(*f"<think>Maybe {GOOD}?</think>\n\nIt is on its way.")
    got = ask(proxy, stream, tools=TOOLS)
    assert (got.text.strip(), got.reasoning, got.calls, got.reason) == (
        "It is on its way.",
        f"Maybe {GOOD}?",
        [],
        "stop",
    )


@pytest.mark.parametrize("opens", [True, False])
def test_all_before_a_lone_closer_is_reasoning_if_the_template_opened_it(proxy, server, opens):
    template = THINKING_TEMPLATE.replace("PROMPT_END", "<think>" if opens else "")
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "llamacpp"}]})
    server.route("/props", {"chat_template": template}).reply("hm so</think>Yes.")
    expected = Received("Yes.", "stop", reasoning="hm so") if opens else Received("hm so</think>Yes.", "stop")
    assert ask(proxy, False) == expected


@both
def test_json_that_was_asked_for_comes_without_its_fence_and_is_retried_until_it_fits(proxy, server, stream):
    server.reply(*'Here:\n```json\n{"name": "Ann"}\n```').reply(*'```json\n{"age": 30}\n```')
    got = ask(proxy, stream, response_format=JSON_FORMAT)
    assert (json.loads(got.text), got.reason) == ({"age": 30}, "stop")


@both
def test_a_filtered_reply_is_passed_on_as_it_came(proxy, server, stream):
    server.reply("Well ", GOOD, finish="content_filter")
    assert (ask(proxy, stream, tools=TOOLS), len(server.requests)) == (Received(f"Well {GOOD}", "content_filter"), 1)


@both
def test_an_error_on_the_first_request_is_unchanged(proxy, server, stream):
    server.send(b'{"error":  {"message": "Slow down"}}\n', b"\n", status=429, headers={"Retry-After": "3"})
    answer = proxy.http.post("/chat/completions", json={"model": "m", "messages": QUESTION, "stream": stream})
    assert (answer.status_code, answer.headers["retry-after"], len(server.requests)) == (429, "3", 1)
    assert answer.content == b'{"error":  {"message": "Slow down"}}\n\n'


def test_an_error_inside_a_stream_is_passed_on(proxy, server):
    server.send(chunk("Half"), event({"error": {"message": "Overloaded", "code": "busy"}}))
    with pytest.raises(openai.APIError) as raised:
        ask(proxy, True)
    assert raised.value.code == "busy"


@both
def test_an_upstream_that_is_down_is_a_502(repairing, stream):
    with pytest.raises(openai.APIStatusError) as raised:
        ask(repairing(f"http://127.0.0.1:{free_port()}/v1"), stream)
    assert raised.value.status_code == 502


@pytest.mark.parametrize(
    "fields",
    [{"n": 2}, {"messages": [*QUESTION, {"role": "assistant", "content": "It"}]}, {"functions": [{}]}, {"messages": 5}],
)
def test_what_cannot_be_repaired_safely_passes_through(proxy, server, fields):
    server.send(cut := chunk(HALF) + chunk(finish="length") + DONE)
    request = {"model": "m", "messages": QUESTION, "stream": True} | fields
    assert (proxy.http.post("/chat/completions", json=request).content, server.requests) == (cut, [request])


@both
def test_a_preset_wraps_the_clients_messages_and_tools(repairing, server, stream):
    preset = Preset.checked(
        {
            "prompt": {"contract": "Call tools.", "examples": [{"input": "Hi", "output": "Hello"}], "tools": ""},
            "decode": {"chat": {"temperature": 0.1}},
            "remedies": {"stops": ["closer"]},
        }
    )
    messages = [{"role": "system", "content": "You work for {{Acme}}."}, *QUESTION]
    server.reply(GOOD.removesuffix("</tool_call>"))
    given = {"tools": TOOLS, "temperature": 1, "max_tokens": 50, "parallel_tool_calls": True, "user": "ann"}
    assert ask(repairing(server.url, preset), stream, messages=messages, **given) == Received("", "tool_calls", TRACK)
    (sent,) = server.requests
    system, *turns = (message["content"] for message in sent["messages"])
    assert system.startswith("Call tools.\n\nYou work for {{Acme}}.") and "Track a parcel." in system
    assert turns == ["Hi", "Hello", QUESTION[0]["content"]]
    assert [sent.get(name) for name in (*given, "stop")] == [None, 0.1, 50, None, "ann", ["</tool_call>"]]
