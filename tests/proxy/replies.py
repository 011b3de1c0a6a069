"""Asking the proxy through the `openai` SDK, streamed or not, and reading both replies in one way."""

import json
from dataclasses import dataclass, field

from tests.support.servers import DONE, Response, chunk

PARCEL = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
TOOLS = [{"type": "function", "function": {"name": "track", "description": "Track a parcel.", "parameters": PARCEL}}]
QUESTION = [{"role": "user", "content": "Where is PX-4471?"}]


@dataclass
class Received:
    text: str = ""
    reason: str | None = None
    calls: list = field(default_factory=list)
    reasoning: str = ""
    usage: tuple | None = None

    def add(self, body):
        for choice in body["choices"]:
            message = choice.get("delta") or choice.get("message") or {}
            self.text += message.get("content") or ""
            self.reasoning += message.get("reasoning_content") or ""
            self.reason = choice["finish_reason"] or self.reason
            for call in message.get("tool_calls") or []:
                assert call["id"]
                self.calls.append((call["function"]["name"], json.loads(call["function"]["arguments"])))
        if usage := body.get("usage"):
            self.usage = usage["prompt_tokens"], usage["completion_tokens"]


def ask(proxy, stream, **request):
    request = {"model": "m", "messages": QUESTION} | request
    if stream:
        request |= {"stream": True, "stream_options": {"include_usage": True}}
    reply, received = proxy.sdk.chat.completions.create(**request), Received()
    for body in reply if stream else [reply]:
        received.add(body.model_dump(warnings=False))
    return received


def answering(text, finish="stop"):
    """A server's way to answer with this text, streamed or whole."""

    def respond(request):
        if request.get("stream"):
            return Response([*map(chunk, text), chunk(finish=finish), DONE])
        return Response([{"choices": [{"message": {"content": text}, "finish_reason": finish}]}])

    return respond
