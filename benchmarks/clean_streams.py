"""One request and one clean stream in each of the four APIs, for measuring the time to the first token."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import StreamingResponse

from workbench.backends.apis.events import EVENT_STREAM, JSON_LINES, data_event, json_line, named_event
from workbench.types.schemas import Json

WORDS = ("Hello ", "there, ", "this ", "is ", "all.")
GAP_SECONDS = 0.005
MODEL = "clean"
ANTHROPIC_MODEL = "clean-anthropic"
"""LiteLLM picks the upstream's API by the model's name."""

_SYSTEM = "Answer in plain words. " * 80
_QUESTION = {"role": "user", "content": "Hi"}
_PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
_FUNCTIONS = [{"name": name, "parameters": _PARAMETERS} for name in "abcd"]
MESSAGES = [{"role": "system", "content": _SYSTEM}, _QUESTION]
TOOLS = [{"type": "function", "function": function} for function in _FUNCTIONS]


class CleanStream(NamedTuple):
    path: str
    request: Json
    pieces: list[bytes]
    """There is one piece for each word. The first also opens the stream, and the last also ends it."""
    end_sign: str
    """This text is only in a stream that ended well."""
    content_type: bytes = EVENT_STREAM


def _pieces(write: Callable[[Json], bytes], opening: list[Json], words: list[Json], ending: list[Json]) -> list[bytes]:
    pieces = [write(word) for word in words]
    pieces[0] = b"".join(map(write, opening)) + pieces[0]
    pieces[-1] += b"".join(map(write, ending))
    return pieces


def _chat() -> CleanStream:
    envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    words = [envelope | {"choices": [{"index": 0, "delta": {"content": word}}]} for word in WORDS]
    ending = envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    pieces = _pieces(data_event, [], words, [ending])
    pieces[-1] += b"data: [DONE]\n\n"
    request = {"model": MODEL, "messages": MESSAGES, "tools": TOOLS, "stream": True}
    return CleanStream("/v1/chat/completions", request, pieces, '"stop"')


def _responses() -> CleanStream:
    text = "".join(WORDS)
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    empty_part = {"type": "output_text", "text": "", "annotations": []}
    part = empty_part | {"text": text}
    empty_item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "in_progress", "content": []}
    item = empty_item | {"status": "completed", "content": [part]}
    begun = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": MODEL,
        "status": "in_progress",
        "output": [],
    }
    usage = {"input_tokens": 500, "output_tokens": 5, "total_tokens": 505}
    opening: list[Json] = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": empty_item},
        {"type": "response.content_part.added", "part": empty_part, **place},
    ]
    words = [{"type": "response.output_text.delta", "delta": word, **place} for word in WORDS]
    ending: list[Json] = [
        {"type": "response.output_text.done", "text": text, **place},
        {"type": "response.content_part.done", "part": part, **place},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": begun | {"status": "completed", "output": [item], "usage": usage}},
    ]
    for number, event in enumerate([*opening, *words, *ending]):
        event["sequence_number"] = number
    tools = [{"type": "function", **function} for function in _FUNCTIONS]
    request = {"model": MODEL, "instructions": _SYSTEM, "input": [_QUESTION], "tools": tools, "stream": True}
    return CleanStream("/v1/responses", request, _pieces(named_event, opening, words, ending), "response.completed")


def _messages() -> CleanStream:
    usage = {"input_tokens": 500, "output_tokens": 1}
    begun = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL, "content": [], "usage": usage}
    opening: list[Json] = [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    ]
    deltas = [{"type": "text_delta", "text": word} for word in WORDS]
    words = [{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas]
    ending: list[Json] = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    tools = [{"name": function["name"], "input_schema": _PARAMETERS} for function in _FUNCTIONS]
    request: Json = {"model": ANTHROPIC_MODEL, "system": _SYSTEM, "messages": [_QUESTION], "tools": tools}
    request |= {"max_tokens": 1024, "stream": True}
    return CleanStream("/v1/messages", request, _pieces(named_event, opening, words, ending), "message_stop")


def _ollama() -> CleanStream:
    envelope = {"model": MODEL, "created_at": "2026-01-01T00:00:00Z", "done": False}
    words = [envelope | {"message": {"role": "assistant", "content": word}} for word in WORDS]
    ending = envelope | {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "stop"}
    ending |= {"prompt_eval_count": 500, "eval_count": 5}
    request = {"model": MODEL, "messages": MESSAGES, "tools": TOOLS}
    return CleanStream("/api/chat", request, _pieces(json_line, [], words, [ending]), '"stop"', JSON_LINES)


STREAMS = {stream.path: stream for stream in (_chat(), _responses(), _messages(), _ollama())}


def played(request: Request) -> StreamingResponse:
    """Answers with the stream of the request's API. Its first word goes out at once."""
    stream = STREAMS[request.url.path]

    async def pieces() -> AsyncIterator[bytes]:
        for number, piece in enumerate(stream.pieces):
            if number:
                await asyncio.sleep(GAP_SECONDS)
            yield piece

    return StreamingResponse(pieces(), media_type=stream.content_type.decode())
