"""The repairing proxy on Anthropic's Messages API, through the `anthropic` SDK."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy.apis.messages import answering, message_from, request, text, thinking, tool_use
from tests.proxy.replies import QUESTION, TOOLS
from tests.support.servers import Response
from workbench import Preset
from workbench.proxy.repair import exchange

both_ways = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])

PARCEL = {"code": "PX-4471"}
LEAKED = ("<tool_call>", json.dumps({"name": "track", "arguments": PARCEL}), "</tool_call>")
REDACTED = {"type": "redacted_thinking", "data": "sealed"}
THINKS = {"thinking": {"type": "enabled", "budget_tokens": 2000}, "max_tokens": 3000}
MARK = {"cache_control": {"type": "ephemeral"}}
MIXED_TOOLS = [
    *request([], stream=False, tools=TOOLS)["tools"],
    {"type": "bash_20250124", "name": "bash"},
    {"type": "web_search_20250305", "name": "web_search"},
]


def ask(proxy, stream, messages=QUESTION, **fields):
    body = request(messages, stream=stream, tools=TOOLS) | fields
    return message_from(proxy.url.removesuffix("/v1"), body).to_dict(warnings=False)


def blocks(message):
    """The content, as a client sends it back."""
    return [{name: value for name, value in block.items() if value is not None} for block in message["content"]]


def kinds(message):
    return [block["type"] for block in message["content"]]


def with_result(message, messages=QUESTION):
    result = {"type": "tool_result", "tool_use_id": message["content"][-1]["id"], "content": "It is in Leeds."}
    return [*messages, {"role": "assistant", "content": blocks(message)}, {"role": "user", "content": [result]}]


def refusal(message):
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return lambda _: Response([error], 400)


@pytest.mark.parametrize("stops_last", [False, True])
def test_a_clean_stream_passes_with_every_event(repairing, server, stops_last):
    content = thinking("Hm.", "s1"), (REDACTED, REDACTED, []), text("Let me ", "look."), tool_use("track", PARCEL)
    reply = answering(*content, reason="tool_use", stops_last=stops_last)
    server.respond(reply)
    body = request(QUESTION, stream=True, tools=TOOLS) | THINKS
    response = repairing(server.url).http.post("/messages?beta=true", json=body)
    assert response.content == b"".join(reply(body).parts)
    assert [(seen.path, seen.body) for seen in server.seen if seen.is_scripted] == [("/v1/messages?beta=true", body)]


@both_ways
@pytest.mark.parametrize("stops_last", [False, True])
def test_a_tool_loop_runs_on_a_call_that_was_left_in_the_text(repairing, server, stream, stops_last):
    leaked = text("\n", *LEAKED)
    server.respond(answering(thinking("Hm.", "s1"), (REDACTED, REDACTED, []), leaked, stops_last=stops_last))
    server.respond(answering(text("In Leeds.")))
    proxy = repairing(server.url)
    called = ask(proxy, stream)
    assert blocks(called)[:2] == [thinking("Hm.", "s1")[0], REDACTED]
    assert (kinds(called)[2:], called["content"][2]["input"]) == (["tool_use"], PARCEL)
    assert (called["id"], called["stop_reason"], called["usage"]["input_tokens"]) == ("msg_1", "tool_use", 11)
    assert ask(proxy, stream, with_result(called))["content"][0]["text"] == "In Leeds."
    assert server.requests[1]["messages"] == with_result(called)


@both_ways
def test_after_a_retry_each_thinking_block_has_its_own_signature(repairing, server, stream):
    server.respond(answering(thinking("First.", "s1"), tool_use("track", {}), reason="tool_use", usage=(11, 5)))
    retried = thinking("Second.", "s2"), tool_use("track", PARCEL, "toolu_2")
    server.respond(answering(*retried, reason="tool_use", usage=(30, 7)))
    proxy = repairing(server.url)
    called = ask(proxy, stream, **THINKS)
    shown_already = [thinking("First.", "s1")[0]] if stream else []
    assert blocks(called) == shown_already + [whole for whole, _, _ in retried]
    assert (called["usage"]["input_tokens"], called["usage"]["output_tokens"]) == (41, 12)
    assert [turn["role"] for turn in server.requests[1]["messages"]] == ["user", "assistant", "user"]
    assert "seed" not in server.requests[1]


def test_thinking_of_a_replaced_attempt_is_dropped_if_it_was_not_shown(repairing, server):
    server.respond(answering(thinking("", "s1"), (REDACTED, REDACTED, []), tool_use("track", {}), reason="tool_use"))
    server.respond(answering(thinking("", "s2"), tool_use("track", PARCEL), reason="tool_use"))
    assert blocks(ask(repairing(server.url), True)) == [thinking("", "s2")[0], tool_use("track", PARCEL)[0]]


@both_ways
def test_a_server_that_refuses_the_proxys_thinking_block_gets_the_turn_without_it(repairing, server, stream):
    server.respond(answering(text("<think>", "Hm.", "</think>", *LEAKED)))
    server.respond(refusal("messages.1.content.0: Invalid `signature` in `thinking` block"))
    server.respond(answering(text("In Leeds.")))
    proxy = repairing(server.url)
    called = ask(proxy, stream)
    assert blocks(called)[0] == {"type": "thinking", "thinking": "Hm.", "signature": ""}
    assert ask(proxy, stream, with_result(called))["content"][0]["text"] == "In Leeds."
    assert server.requests[2]["messages"][1]["content"] == blocks(called)[1:]


@both_ways
def test_citations_stay_with_their_words(repairing, server, stream):
    cited = text("Parcels take a day.", citations=[{"type": "char_location", "cited_text": "One day."}])
    server.respond(answering(text("The guide says: "), cited, text("\n", *LEAKED)))
    called = ask(repairing(server.url), stream)
    cited_words = [block["text"].rstrip() for block in called["content"] if block.get("citations")]
    assert cited_words == ["Parcels take a day."]
    assert (kinds(called), called["stop_reason"]) == (["text", "text", "tool_use"], "tool_use")


@both_ways
def test_with_thinking_on_a_cut_text_is_continued_without_a_prefill(repairing, server, stream):
    start = "The parcel left the depot on Monday and it"
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "llamacpp"}]})
    server.respond(answering(thinking("Hm.", "s1"), text(start), reason="max_tokens", usage=(11, 3000)))
    server.respond(answering(text(start, " is in Leeds.")))
    message = ask(repairing(server.url), stream, **THINKS)
    assert blocks(message) == [thinking("Hm.", "s1")[0], text(start, " is in Leeds.")[0]]
    assert (server.requests[1]["messages"][-1]["role"], message["stop_reason"]) == ("user", "end_turn")


@both_ways
def test_after_a_refused_prefill_the_model_is_asked_to_go_on(repairing, server, stream):
    start = "The parcel left the depot on Monday and it "
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "llamacpp"}]})
    server.respond(answering(text(start), reason="max_tokens", usage=(11, 1000)))
    server.respond(refusal("messages: final assistant content cannot end with trailing whitespace"))
    server.respond(answering(text(start, "is in Leeds.")))
    assert blocks(ask(repairing(server.url), stream)) == [text(start, "is in Leeds.")[0]]
    assert [sent["messages"][-1]["role"] for sent in server.requests] == ["user", "assistant", "user"]


@both_ways
def test_a_call_that_stays_cut_is_withheld(repairing, server, stream):
    server.respond(answering(text("Looking."), tool_use("track", {}), reason="max_tokens"), repeat=True)
    message = ask(repairing(server.url, retries=0, on_cut="fail"), stream)
    assert (kinds(message), message["stop_reason"]) == (["text"], "max_tokens")


@both_ways
def test_a_refusal_is_not_tried_again(repairing, server, stream):
    server.respond(answering(text("I cannot"), reason="refusal"), repeat=True)
    assert (ask(repairing(server.url), stream)["stop_reason"], len(server.requests)) == ("refusal", 1)


@both_ways
@pytest.mark.parametrize("kind", ["web_search_20250305", "bash_20250124", "code_execution_20250825"])
@pytest.mark.parametrize("reason", ["end_turn", "pause_turn"])
def test_a_call_in_the_text_to_a_typed_tool_is_left_alone(repairing, server, stream, kind, reason):
    server.respond(answering(text(*LEAKED), reason=reason))
    message = ask(repairing(server.url), stream, tools=[{"type": kind, "name": "track"}])
    assert (blocks(message), message["stop_reason"], len(server.requests)) == ([text(*LEAKED)[0]], reason, 1)


@both_ways
@pytest.mark.parametrize("preset", [None, {"prompt": {"contract": "Be brief."}}], ids=["plain", "preset"])
def test_a_function_is_repaired_beside_typed_tools(repairing, server, stream, preset):
    server.respond(answering(tool_use("track", {}), reason="tool_use")).respond(answering(text(*LEAKED)))
    called = ask(repairing(server.url, preset and Preset.checked(preset)), stream, tools=MIXED_TOOLS)
    assert [(block["name"], block["input"]) for block in called["content"]] == [("track", PARCEL)]
    assert [sent["tools"] for sent in server.requests] == [MIXED_TOOLS, MIXED_TOOLS]


@pytest.mark.parametrize(
    "tool", [{"type": "code_execution_20250825", "name": "code_execution"}, {"type": "computer_toolset_20260801"}]
)
def test_beside_a_tool_that_acts_or_has_no_name_nothing_is_repaired(repairing, server, tool):
    server.respond(answering(text(*LEAKED)))
    assert kinds(ask(repairing(server.url), False, tools=[*MIXED_TOOLS, tool])) == ["text"]


@both_ways
@pytest.mark.parametrize("name", ["bash", "web_search"])
def test_a_reply_that_calls_a_typed_tool_gets_no_further_round(repairing, server, stream, name):
    whole, start, deltas = tool_use(name, {"query": "Leeds"}, "toolu_1")
    kind = {"type": "tool_use" if name == "bash" else "server_tool_use"}
    content = text("Looking."), (whole | kind, start | kind, deltas), tool_use("track", {})
    server.respond(answering(*content, reason="tool_use"), repeat=True)
    message = ask(repairing(server.url), stream, tools=MIXED_TOOLS)
    assert (blocks(message), len(server.requests)) == ([block for block, _, _ in content], 1)


@both_ways
def test_a_search_and_its_result_survive_reasoning_in_the_text(repairing, server, stream):
    whole, start, deltas = tool_use("web_search", {"query": "Leeds"}, "srvtoolu_1")
    kind = {"type": "server_tool_use"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    search = (whole | kind, start | kind, deltas), (found, found, [])
    server.respond(answering(text("<think>", "Hm.", "</think>", "Looking."), *search, text("In Leeds.")))
    content = blocks(ask(repairing(server.url), stream, tools=MIXED_TOOLS))
    assert content[-3:] == [whole | kind, found, text("In Leeds.")[0]]


@both_ways
def test_a_coding_agents_turns_are_repaired_side_by_side(repairing, server, stream):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "additionalProperties": False}
    others = [{"name": f"mcp__files__read_{number}", "input_schema": schema} for number in range(60)]
    fields = {
        "tools": [*others, MIXED_TOOLS[0] | MARK],
        "system": [{"type": "text", "text": "You are an agent."}, {"type": "text", "text": "Be exact."} | MARK],
        "thinking": {"type": "adaptive"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }
    server.respond(answering(thinking("Hm.", "s1"), text(*LEAKED)), repeat=True)
    proxy = repairing(server.url)
    turns = with_result(ask(proxy, stream, **fields))
    turns[-1]["content"][0] |= MARK
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda one: ask(one, stream, turns, **fields), [proxy, proxy])
    assert kinds(first) == kinds(second) == ["thinking", "tool_use"]
    assert len({first["content"][1]["id"], second["content"][1]["id"], turns[1]["content"][1]["id"]}) == 3
    assert server.requests[1] == server.requests[2] == server.requests[0] | {"messages": turns}


def test_counting_tokens_passes_through(repairing, server):
    server.route("/v1/messages/count_tokens?beta=true", {"input_tokens": 9})
    response = repairing(server.url).http.post("/messages/count_tokens?beta=true", json={"messages": QUESTION})
    assert response.json() == {"input_tokens": 9}


@pytest.mark.parametrize(("before", "sign"), [([], "ping"), ([text("Looking.")], "content_block_delta")])
def test_while_a_call_is_held_valid_events_go_out_that_add_nothing(repairing, server, monkeypatch, before, sign):
    monkeypatch.setattr(exchange, "KEEP_ALIVE_SECONDS", 0.02)
    body = request(QUESTION, stream=True, tools=TOOLS)
    parts = answering(*before, tool_use("track", PARCEL), reason="tool_use")(body).parts
    server.send(*parts[:-3], 0.3, *parts[-3:], repeat=True)
    proxy = repairing(server.url)
    received = proxy.http.post("/messages", json=body).content
    line = f"event: {sign}\n".encode()
    assert received.count(line) > b"".join(parts).count(line)
    assert received.count(b"event: message_delta\n") == 1
    assert blocks(ask(proxy, True)) == [whole for whole, _, _ in [*before, tool_use("track", PARCEL)]]


@both_ways
def test_a_preset_keeps_the_clients_turns_and_cache_marks(repairing, server, stream):
    preset = {
        "prompt": {"contract": "Be brief.", "tools_in": "field"},
        "decode": {"tool": {"seed": 3, "max_tokens": 1500}},
    }
    earlier = {"content": [thinking("Hm.", "s1")[0], tool_use("track", PARCEL)[0]]}
    turns = [*with_result(earlier), {"role": "assistant", "content": "Leeds."}, *QUESTION]
    system = [{"type": "text", "text": "You track parcels."} | MARK]
    tools = [tool | MARK for tool in request([], stream=stream, tools=TOOLS)["tools"]]
    server.respond(answering(text(*LEAKED)))
    proxy = repairing(server.url, Preset.checked(preset))
    called = ask(proxy, stream, turns, system=system, tools=tools, metadata={"user_id": "u"}, **THINKS)
    (sent,) = server.requests
    assert kinds(called) == ["tool_use"]
    assert (sent["messages"], sent["tools"], sent["metadata"]) == (turns, tools, {"user_id": "u"})
    assert system[0] in sent["system"]
    assert "Be brief." in str(sent["system"])
    assert sent["thinking"]["budget_tokens"] < sent["max_tokens"] == 1500
    assert not sent.keys() & {"seed", "stream_options", "stop"}
