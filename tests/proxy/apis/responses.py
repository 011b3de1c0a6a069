"""Responses, played from a script and read with the `openai` SDK. `checked` holds a stream to the API's order."""

import json
from functools import cache
from itertools import count

import httpx2
import openai
from openai.lib.streaming.responses import ResponseStreamState

from tests.proxy.replies import Received
from tests.support.servers import Response

NAME = "responses"
PATH = "/v1/responses"


def request(messages, *, stream, tools=(), cap=None):
    body = {"model": "m", "input": [item for message in messages for item in _input(message)], "stream": stream}
    if tools:
        body["tools"] = [{"type": "function"} | tool["function"] for tool in tools]
    if cap:
        body["max_output_tokens"] = cap
    return body


def _input(message):
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": message["content"]}
    elif message.get("content") or not message.get("tool_calls"):
        yield {"role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls", []):
        yield {"type": "function_call", "call_id": call["id"]} | call["function"]


def play(script, request, tag="1", more_items=(), **fields):
    """`tag` ends each id, `more_items` end the output, and `fields` go into the response."""
    opened = {"id": f"resp_{tag}", "object": "response", "created_at": 7, "model": "big", "store": False} | fields
    opened |= {"status": "in_progress", "output": []}
    if opened["store"] is None:  # vLLM and llama-server do not say.
        del opened["store"]
    output = [*_items(script, tag), *more_items]
    prompt_tokens, reply_tokens = script.usage
    usage = {"input_tokens": prompt_tokens, "output_tokens": reply_tokens, "total_tokens": sum(script.usage)}
    finished = opened | {"status": "completed", "output": output, "usage": usage}
    if script.ending == "length":
        finished |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if not request.get("stream"):
        return Response([finished])
    events = [("created", {"response": opened}), ("in_progress", {"response": opened})]
    for index, item in enumerate(output):
        events += [(kind, {"output_index": index} | more) for kind, more in _events(item, script)]
    events.append((finished["status"], {"response": finished}))
    while not script.ending and not events[-1][0].endswith(("delta", "in_progress")):
        events.pop()
    bodies = [{"type": f"response.{kind}", "sequence_number": n} | more for n, (kind, more) in zip(count(), events)]
    parts = [f"event: {body['type']}\ndata: {json.dumps(body)}\n\n".encode() for body in bodies]
    return Response(parts, then="end" if script.ending else "sever")


def read(root, body):
    response = final_response(root, body)
    output = response["output"]
    parts = [part for item in output for part in (item.get("summary") or []) + (item.get("content") or [])]
    calls = [(item["name"], json.loads(item["arguments"])) for item in output if item["type"] == "function_call"]
    reason = "tool_calls" if calls else "stop"
    usage = response.get("usage")
    return Received(
        text="".join(part["text"] for part in parts if part["type"] == "output_text"),
        reason="length" if response["status"] == "incomplete" else reason,
        calls=calls,
        reasoning="".join(part["text"] for part in parts if part["type"] != "output_text"),
        usage=usage and (usage["input_tokens"], usage["output_tokens"]),
    )


def final_response(root, body):
    reply = _sdk().with_options(base_url=f"{root}/v1").responses.create(**body)
    if not body.get("stream"):
        return reply.to_dict(warnings=False)
    state = ResponseStreamState(input_tools=openai.omit, text_format=openai.omit)
    events = []
    for event in reply:
        events.append(event.to_dict(warnings=False))
        state.handle_event(event)
    return checked(events)


def checked(events):
    """Returns the last event's response, once it is seen to equal what the events add up to."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"] for event in events].count("response.created") == 1
    added = [event for event in events if event["type"] == "response.output_item.added"]
    assert [event["output_index"] for event in added] == list(range(len(added)))
    response = events[-1]["response"]
    assert len(response["output"]) == len(added)
    for index, item in enumerate(response["output"]):
        own = [event for event in events if event.get("output_index") == index]
        kinds = [event["type"] for event in own]
        assert (kinds[-1], own[-1]["item"]) == ("response.output_item.done", item)
        assert sum(kind.endswith("added") for kind in kinds) == sum(kind.endswith(_CLOSERS) for kind in kinds)
        assert {event.get("item_id") or event["item"]["id"] for event in own} == {item["id"]}
        parts = (item.get("summary") or []) + (item.get("content") or [])
        written = item.get("arguments", "") + "".join(part["text"] for part in parts)
        assert "".join(event.get("delta", "") for event in own) == written
    return response


_CLOSERS = ("item.done", "part.done")


def _items(script, tag):
    if script.reasoning:
        summary = [{"type": "summary_text", "text": script.reasoning}]
        yield {"id": f"rs_{tag}", "type": "reasoning", "summary": summary, "encrypted_content": f"sealed-{tag}"}
    if script.pieces:
        content = [{"type": "output_text", "text": script.text, "annotations": []}]
        yield {"id": f"msg_{tag}", "type": "message", "role": "assistant", "status": "completed", "content": content}
    for number, (name, arguments) in enumerate(script.calls):
        ids = {"id": f"fc_{tag}_{number}", "call_id": f"call_{tag}_{number}"}
        yield ids | {"type": "function_call", "name": name, "arguments": json.dumps(arguments), "status": "completed"}


def _events(item, script):
    about = {"item_id": item["id"]}
    if item["type"] == "reasoning":
        about["summary_index"] = 0
        yield "output_item.added", {"item": {"id": item["id"], "type": "reasoning", "summary": []}}
        yield "reasoning_summary_part.added", about | {"part": item["summary"][0] | {"text": ""}}
        yield "reasoning_summary_text.delta", about | {"delta": script.reasoning}
        yield "reasoning_summary_text.done", about | {"text": script.reasoning}
        yield "reasoning_summary_part.done", about | {"part": item["summary"][0]}
    elif item["type"] == "message":
        about["content_index"] = 0
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", about | {"part": item["content"][0] | {"text": ""}}
        for piece in script.pieces:
            yield "output_text.delta", about | {"delta": piece, "logprobs": []}
        yield "output_text.done", about | {"text": script.text, "logprobs": []}
        yield "content_part.done", about | {"part": item["content"][0]}
    elif item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield "function_call_arguments.delta", about | {"delta": item["arguments"]}
        yield "function_call_arguments.done", about | {"arguments": item["arguments"]}
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


@cache
def _sdk():
    return openai.OpenAI(api_key="key", max_retries=0, http_client=httpx2.Client(trust_env=False, verify=False))
