"""Anthropic's Messages, played from a script or from blocks, and read with the `anthropic` SDK."""

import json
from functools import cache

import anthropic
import httpx2

from tests.proxy.replies import Received
from tests.support.servers import Response

NAME = "anthropic"
PATH = "/v1/messages"

_REASONS = {"end_turn": "stop", "max_tokens": "length", "tool_use": "tool_calls"}


def request(messages, *, stream, tools=(), cap=None):
    turns = [_turn(message) for message in messages if message["role"] != "system"]
    body = {"model": "m", "messages": turns, "stream": stream, "max_tokens": cap or 1000}
    if len(turns) < len(messages):
        body["system"] = messages[0]["content"]
    if tools:
        body["tools"] = [_tool(**tool["function"]) for tool in tools]
    return body


def _turn(message):
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": message["content"]}
        return {"role": "user", "content": [result]}
    if not message.get("tool_calls"):
        return message
    blocks = [text(message["content"])[0]] if message.get("content") else []
    for call in message["tool_calls"]:
        function = call["function"]
        blocks.append(tool_use(function["name"], json.loads(function["arguments"]), call["id"])[0])
    return {"role": "assistant", "content": blocks}


def _tool(parameters, **fields):
    return fields | {"input_schema": parameters}


def play(script, request):
    blocks = [thinking(script.reasoning, "signed")] if script.reasoning else []
    if script.pieces:
        blocks.append(text(*script.pieces))
    blocks += [tool_use(name, arguments, f"toolu_{number}") for number, (name, arguments) in enumerate(script.calls)]
    natural = "tool_use" if script.calls else "end_turn"
    reason = {"stop": natural, "length": "max_tokens", None: None}[script.ending]
    return answering(*blocks, reason=reason, usage=script.usage)(request)


def text(*pieces, citations=()):
    """This and the next two give a block as it is when whole, as a stream starts it, and its deltas."""
    whole = {"type": "text", "text": "".join(pieces)} | ({"citations": list(citations)} if citations else {})
    deltas = [{"type": "citations_delta", "citation": citation} for citation in citations]
    deltas += [{"type": "text_delta", "text": piece} for piece in pieces]
    return whole, {"type": "text", "text": ""}, deltas


def thinking(words, signature):
    whole = {"type": "thinking", "thinking": words, "signature": signature}
    deltas = [{"type": "thinking_delta", "thinking": words}, {"type": "signature_delta", "signature": signature}]
    return whole, whole | {"thinking": "", "signature": ""}, deltas


def tool_use(name, arguments, id="toolu_0"):
    whole = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    return whole, whole | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]


def answering(*blocks, reason="end_turn", usage=(11, 1), stops_last=False):
    """A server's way to answer with these blocks. With `stops_last` it stops them all at the end, as llama-server."""
    counts = {"input_tokens": usage[0], "output_tokens": usage[1], "service_tier": "standard"}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "big", "stop_sequence": None}

    def respond(request):
        if not request.get("stream"):
            content = [whole for whole, _, _ in blocks]
            return Response([message | {"content": content, "stop_reason": reason, "usage": counts}])
        opening = message | {"content": [], "stop_reason": None, "usage": counts | {"output_tokens": 0}}
        events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
        for index, (_, start, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        if stops_last:
            events.sort(key=lambda event: event["type"] == "content_block_stop")
        if not reason:
            return Response([named(event) for event in events[: -1 if blocks else None]], then="sever")
        ending = {"stop_reason": reason, "stop_sequence": None}
        events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage[1]}})
        return Response([named(event) for event in [*events, {"type": "message_stop"}]])

    return respond


def named(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def message_from(root, body):
    """Returns the SDK's message. A stream goes through its accumulator, and the order of its events is checked."""
    messages = sdk().with_options(base_url=root).messages
    core = {name: body[name] for name in ("model", "messages", "max_tokens")}
    others = {name: value for name, value in body.items() if name not in (*core, "stream")}
    if not body["stream"]:
        return messages.create(**core, extra_body=others)
    with messages.stream(**core, extra_body=others) as stream:
        assert_in_order([event for event in stream if event.type.startswith(("message_", "content_block_"))])
        return stream.get_final_message()


def assert_in_order(events):
    kinds = [event.type for event in events]
    assert (kinds[0], kinds[-2:]) == ("message_start", ["message_delta", "message_stop"])
    assert (kinds.count("message_start"), kinds.count("message_stop")) == (1, 1)
    started = 0
    open_blocks = set()
    for event in events:
        if event.type == "content_block_start":
            assert event.index == started
            started += 1
            open_blocks.add(event.index)
        elif event.type == "content_block_delta":
            assert event.index in open_blocks
        elif event.type == "content_block_stop":
            open_blocks.remove(event.index)
    assert not open_blocks


def read(root, body):
    message = message_from(root, body)
    received = Received(reason=_REASONS[message.stop_reason])
    received.usage = message.usage.input_tokens, message.usage.output_tokens
    for block in message.content:
        if block.type == "text":
            received.text += block.text
        elif block.type == "thinking":
            received.reasoning += block.thinking
        elif block.type == "tool_use":
            assert block.id
            received.calls.append((block.name, block.input))
    return received


@cache
def sdk():
    http = httpx2.Client(trust_env=False, verify=False)
    return anthropic.Anthropic(api_key="key", max_retries=0, timeout=120, http_client=http)
