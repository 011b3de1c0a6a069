"""Chat completions, played from a script and read with the `openai` SDK."""

import json
from functools import cache

import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.proxy.replies import Received
from tests.support.servers import DONE, Response, event

NAME = "chat"
PATH = "/v1/chat/completions"

_ENVELOPE = {"id": "r1", "created": 7, "model": "big", "provider": "p"}


def request(messages, *, stream, tools=(), cap=None):
    body = {"model": "m", "messages": messages, "stream": stream}
    if tools:
        body["tools"] = tools
    if cap:
        body["max_tokens"] = cap
    return body


def play(script, request):
    prompt_tokens, reply_tokens = script.usage
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": reply_tokens, "cost": 0.5}
    calls = [
        {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(script.calls)
    ]
    reason = "tool_calls" if calls and script.ending == "stop" else script.ending
    opening = {"role": "assistant"} | ({"reasoning_content": script.reasoning} if script.reasoning else {})
    tokens = [{"token": piece, "logprob": -0.25} for piece in script.pieces] if request.get("logprobs") else []
    if not request.get("stream"):
        message = opening | {"content": script.text, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "logprobs": {"content": tokens}, "finish_reason": reason}
        return Response([_ENVELOPE | {"choices": [choice], "usage": usage}])
    choices = [{"delta": opening}]
    for number, piece in enumerate(script.pieces):
        choices.append({"delta": {"content": piece}, "logprobs": {"content": tokens[number : number + 1]}})
    choices += [{"delta": {"tool_calls": [call | {"index": number}]}} for number, call in enumerate(calls)]
    events = [_chunk([{"index": 0} | choice]) for choice in choices]
    if not reason:
        return Response(events, then="sever")
    ending = _chunk([{"index": 0, "delta": {}, "finish_reason": reason}])
    return Response([*events, ending, _chunk([], usage=usage), DONE])


def read(root, body):
    reply = _sdk().with_options(base_url=f"{root}/v1").chat.completions.create(**body)
    if body["stream"]:
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    received = Received()
    received.add(reply.model_dump(warnings=False))
    return received


def _chunk(choices, **fields):
    return event(_ENVELOPE | {"object": "chat.completion.chunk", "choices": choices} | fields)


@cache
def _sdk():
    return openai.OpenAI(api_key="key", max_retries=0, http_client=httpx2.Client(trust_env=False, verify=False))
