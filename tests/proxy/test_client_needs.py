"""What real clients and vendors need of a repaired reply, and of the request that follows it."""

import json
import re

import openai
import pytest

from tests.proxy.replies import QUESTION, TOOLS, Received, answering, ask
from tests.support.servers import DONE, Response, call, chunk, event
from workbench import Preset
from workbench.proxy.repair import exchange, upstream

GOOD = '<tool_call>{"name": "track", "arguments": {"code": "PX-4471"}}</tool_call>'
BAD = GOOD.replace("code", "id")
TRACK = [("track", {"code": "PX-4471"})]
HALF = "The yeast feeds on the sugar in the"

both = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture
def proxy(repairing, server):
    return repairing(server.url)


def bodies(proxy, stream, **request):
    reply = proxy.sdk.chat.completions.create(**{"model": "m", "messages": QUESTION, "stream": stream} | request)
    return [body.model_dump(exclude_none=True, warnings=False) for body in (reply if stream else [reply])]


def messages(proxy, stream, **request):
    choices = [choice for body in bodies(proxy, stream, **request) for choice in body["choices"]]
    return [choice.get("delta") or choice.get("message") or {} for choice in choices]


@both
def test_probabilities_outlive_a_repair(proxy, server, stream):
    tokens = {"content": [{"token": "Yes", "logprob": -0.5, "top_logprobs": []}]}
    server.reply("<think></think>", "Yes", logprobs=tokens)
    choices = [choice for body in bodies(proxy, stream, logprobs=True) for choice in body["choices"]]
    assert [choice["logprobs"] for choice in choices if "logprobs" in choice] == [tokens]
    assert proxy.run().delivery.text == "Yes"


@both
def test_a_call_from_text_gets_an_id_that_mistral_takes_back(proxy, server, stream):
    server.reply(GOOD, GOOD.replace("44", "55"))
    ids = {entry["id"] for one in messages(proxy, stream, tools=TOOLS) for entry in one.get("tool_calls", [])}
    assert [bool(re.fullmatch("[A-Za-z0-9]{9}", one)) for one in ids] == [True, True]


def test_it_gets_the_signature_that_gemini_demands(repairing, server):
    server.reply(GOOD)
    (message,) = messages(repairing(f"{server.root}/v1beta/openai"), False, tools=TOOLS, model="gemini-3-pro")
    assert message["tool_calls"][0]["extra_content"]["google"]["thought_signature"]


def test_a_mended_call_keeps_a_signature_from_a_later_fragment(proxy, server):
    later = {"tool_calls": [{"index": 0, "function": {"arguments": '"PX",}'}, "extra_content": {"sig": "s"}}]}
    server.reply(call("track", '{"code": '), later, finish="tool_calls")
    (entry,) = (entry for one in messages(proxy, True, tools=TOOLS) for entry in one.get("tool_calls", []))
    assert (entry["id"], entry["function"]["arguments"], entry["extra_content"]) == (
        "call_1",
        '{"code": "PX"}',
        {"sig": "s"},
    )


@both
@pytest.mark.parametrize(("second", "kept"), [('{"code": "PX"}', "two"), ("{}", "one")], ids=["mended", "failed"])
def test_signed_reasoning_stays_with_its_own_attempt(proxy, server, stream, second, kept):
    for name, arguments, repeat in (("one", "{}", False), ("two", second, True)):
        signed = {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.encrypted", "id": name}]}
        server.reply(signed, call("track", arguments, id=name), finish="tool_calls", repeat=repeat)
    got = messages(proxy, stream, tools=TOOLS)
    ids = [entry["id"] for field in ("reasoning_details", "tool_calls") for one in got for entry in one.get(field, [])]
    assert (ids, "".join(one.get("reasoning", "") for one in got)) == ([kept, kept], "Hm.")


def test_signed_reasoning_in_the_closing_chunk_outlives_a_repair(proxy, server):
    signed = {"reasoning_details": [{"type": "reasoning.encrypted", "id": "call_1"}]}
    server.send(chunk(call("track", '{"code": "PX",}')), chunk(signed, finish="tool_calls"), DONE)
    details = [one["reasoning_details"] for one in messages(proxy, True, tools=TOOLS) if "reasoning_details" in one]
    assert details == [signed["reasoning_details"]]


@both
@pytest.mark.parametrize("preset", [None, Preset()], ids=["as it is", "preset"])
def test_a_server_that_refuses_the_reasoning_that_we_moved_gets_the_turn_without_it(repairing, server, stream, preset):
    def strict(request):
        if any("reasoning_content" in message for message in request["messages"]):
            return Response([{"error": {"message": "property 'reasoning_content' is unsupported"}}], 400)
        return answering("<think>Hm.</think>Leeds.")(request)

    server.respond(strict, repeat=True)
    proxy = repairing(server.url, preset)
    first = ask(proxy, stream)
    echoed = {"role": "assistant", "content": first.text, "reasoning_content": first.reasoning}
    assert ask(proxy, stream, messages=[*QUESTION, echoed, *QUESTION]) == first == Received("Leeds.", "stop", [], "Hm.")


@both
def test_a_rate_limit_on_a_later_round_keeps_its_status_and_headers(proxy, server, stream):
    server.reply(BAD).error(429, "Slow down", headers={"Retry-After": "3", "X-Request-Id": "r2"})
    with pytest.raises(openai.RateLimitError) as raised:
        ask(proxy, stream, tools=TOOLS)
    headers = raised.value.response.headers
    assert (headers["retry-after"], headers["x-request-id"], "x-should-retry" in headers) == ("3", "r2", False)
    assert proxy.run().delivery.failed


@both
def test_a_refusal_of_our_own_retry_is_not_the_clients(proxy, server, stream):
    server.reply(BAD).error(400, "The prompt is too long.")
    assert ask(proxy, stream, tools=TOOLS) == Received(BAD, "stop")


def test_a_repaired_reply_tells_what_is_left_of_the_rate_limit(proxy, server):
    for text, left in ((BAD, "9"), (GOOD, "8")):
        server.send({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}, headers={"X-Left": left})
    answer = proxy.http.post("/chat/completions", json={"model": "m", "messages": QUESTION, "tools": TOOLS})
    assert answer.headers["x-left"] == "8"


@both
def test_a_call_that_the_server_could_not_read_is_retried(proxy, server, stream):
    reason = "function_call_filter: MALFORMED_FUNCTION_CALL"
    server.reply(finish=reason).reply(GOOD).reply(finish=reason, repeat=True)
    assert ask(proxy, stream, tools=TOOLS) == Received("", "tool_calls", TRACK)
    assert ask(proxy, stream, tools=TOOLS) == Received("", reason)


def test_a_larger_cap_stays_within_the_window(proxy, server):
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 4096}]})
    server.reply(GOOD[:40], finish="length", usage=(2000, 1500)).reply(GOOD)
    assert ask(proxy, False, tools=TOOLS, max_tokens=1500).calls == TRACK
    assert server.requests[1]["max_tokens"] == 2096


def test_a_repaired_stream_has_the_servers_id_and_its_unasked_cost(proxy, server):
    named = {"id": "r1", "model": "big"}
    usage = {"prompt_tokens": 3, "completion_tokens": 4, "cost": 0.1}
    server.send(
        event({"id": "", "model": "", "choices": []}),
        0.05,
        event(named | {"choices": [{"delta": {"content": GOOD}, "finish_reason": "stop"}]}),
        event(named | {"choices": [], "usage": usage}),
        DONE,
    )
    _, *written = bodies(proxy, True, tools=TOOLS)
    assert ({(one["id"], one["model"]) for one in written}, written[-1]["usage"]) == ({("r1", "big")}, usage)


def test_a_continued_reply_keeps_the_citations_of_each_round(proxy, server):
    def cited(start, end):
        return {"annotations": [{"type": "url_citation", "url_citation": {"start_index": start, "end_index": end}}]}

    server.reply(HALF, cited(4, 9), finish="length").reply("on the sugar in the dough.", cited(20, 25))
    (message,) = messages(proxy, False)
    spans = [(one["url_citation"]["start_index"], one["url_citation"]["end_index"]) for one in message["annotations"]]
    assert [message["content"][start:end] for start, end in spans] == ["yeast", "dough"]


@both
def test_a_continuation_that_breaks_the_schema_does_not_end_with_stop(repairing, server, stream):
    schema = {"type": "json_schema", "json_schema": {"name": "p", "schema": {"required": ["age"]}}}
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "vllm"}]})
    server.reply('{"name": "A', finish="length").reply('nn"}')
    assert ask(repairing(server.url, retries=0), stream, response_format=schema).reason == "length"


def test_a_preset_keeps_what_rides_on_the_clients_messages(repairing, server):
    cached = {"cache_control": {"type": "ephemeral"}}
    system = {"role": "system", "content": [{"type": "text", "text": "Be kind."} | cached]}
    earlier = {"role": "assistant", "content": "Which?", "reasoning": "Hm.", "reasoning_details": [{"id": "r"}]}
    last = {"role": "user", "content": [{"type": "text", "text": "PX-4471"} | cached]}
    server.reply("Leeds.")
    proxy = repairing(server.url, Preset.checked({"prompt": {"contract": "Be brief."}}))
    ask(proxy, False, messages=[system, *QUESTION, earlier, last], model="gpt-5", logprobs=True, top_logprobs=2)
    (sent,) = server.requests
    contract = {"role": "system", "content": [{"type": "text", "text": "Be brief.\n\nBe kind."} | cached]}
    assert (sent["messages"], sent["logprobs"], sent["top_logprobs"]) == ([contract, *QUESTION, earlier, last], True, 2)


def test_while_a_call_is_held_the_client_gets_chunks_though_the_server_is_silent(proxy, server, monkeypatch):
    monkeypatch.setattr(exchange, "KEEP_ALIVE_SECONDS", 0.05)
    server.reply({"role": "assistant"}, BAD).hang()
    with proxy.sdk.chat.completions.create(model="m", messages=QUESTION, tools=TOOLS, stream=True) as chunks:
        assert server.stalled.wait(60)
        assert [next(chunks).choices[0].delta.content or "" for _ in range(30)] == [""] * 30


@pytest.mark.parametrize("opening", ["", "<think>Hm.</think>"])
def test_a_stream_past_the_size_limit_passes_through_whole(proxy, server, monkeypatch, opening):
    monkeypatch.setattr(upstream, "MAX_STREAM_BYTES", 20_000)
    words = [f"word{number} " for number in range(2000)]
    server.reply(opening, "So. ", 0.1, *words[:100], GOOD, *words[100:], finish="length")
    got = ask(proxy, True, tools=TOOLS)
    assert (got.text, got.reason) == ("".join(["So. ", *words[:100], GOOD, *words[100:]]), "length")
    assert not proxy.run().usable


def test_so_does_a_whole_reply(proxy, server, monkeypatch):
    monkeypatch.setattr(upstream, "MAX_REPLY_CHARS", 1000)
    body = json.dumps({"choices": [{"message": {"content": "word " * 50_000}, "finish_reason": "length"}]}).encode()
    server.send(body[:5000], 0.05, body[5000:])
    assert proxy.http.post("/chat/completions", json={"model": "m", "messages": QUESTION}).content == body
