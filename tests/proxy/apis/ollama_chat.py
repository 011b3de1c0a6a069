"""Ollama's /api/chat, played from a script and read with the `ollama` SDK."""

import json
from functools import cache

import ollama

from tests.proxy.replies import Received
from tests.support.servers import Response

NAME = "ollama-chat"
PATH = "/api/chat"
NDJSON = {"Content-Type": "application/x-ndjson"}


def request(messages, *, stream, tools=(), cap=None):
    body = {"model": "m", "messages": messages, "stream": stream}
    if tools:
        body["tools"] = tools
    if cap:
        body["options"] = {"num_predict": cap}
    return body


def play(script, request):
    prompt_tokens, reply_tokens = script.usage
    ending = {"done": True, "done_reason": script.ending, "total_duration": 900, "load_duration": 100}
    ending |= {"prompt_eval_count": prompt_tokens, "eval_count": reply_tokens, "eval_duration": 500}
    calls = [
        {"id": f"call_{number}", "function": {"index": number, "name": name, "arguments": arguments}}
        for number, (name, arguments) in enumerate(script.calls)
    ]
    thinking = {"thinking": script.reasoning} if script.reasoning else {}
    called = {"tool_calls": calls} if calls else {}
    if request.get("stream") is False:
        whole = piece(content=script.text, **thinking, **called)
        return Response([whole | ending | _probabilities(request, script.pieces)])
    objects = [piece(**thinking)] if thinking else []
    objects += [piece(content=text) | _probabilities(request, [text]) for text in script.pieces]
    objects += [piece(**called)] if calls else []
    if not script.ending:
        return lines(*objects, then="sever")
    return lines(*objects, piece() | ending)


def read(root, body):
    reply = sdk(root).chat(**body)
    parts = list(reply) if body["stream"] else [reply]
    *earlier, last = parts
    assert last.done
    assert not any(part.done for part in earlier)
    calls = [call.function for part in parts for call in part.message.tool_calls or []]
    return Received(
        text="".join(part.message.content or "" for part in parts),
        reason="tool_calls" if calls and last.done_reason == "stop" else last.done_reason,
        calls=[(call.name, call.arguments) for call in calls],
        reasoning="".join(part.message.thinking or "" for part in parts),
        usage=(last.prompt_eval_count, last.eval_count),
    )


def piece(**message):
    """One object of a stream, with these fields in its message."""
    message = {"role": "assistant", "content": ""} | message
    return {"model": "big", "created_at": "2026-01-02T03:04:05.123456789Z", "message": message, "done": False}


def lines(*parts, then="end"):
    """A stream of these objects. A number is a pause."""
    written = [f"{json.dumps(part)}\n".encode() if isinstance(part, dict) else part for part in parts]
    return Response(written, headers=NDJSON, then=then)


@cache
def sdk(root):
    return ollama.Client(root, trust_env=False, verify=False)


def _probabilities(request, pieces):
    return {"logprobs": [{"token": text, "logprob": -0.25} for text in pieces]} if request.get("logprobs") else {}
