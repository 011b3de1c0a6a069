"""Kinds of reply at any size, and a loopback server's handler that sends them as fast as they are read."""

import itertools
import json
import random
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from workbench.types.schemas import Json

ROOT = Path(__file__).parent.parent
TOKEN_BYTES = 4
EVENTS_IN_A_WRITE = 64
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}, "rows": {"type": "array"}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in ("search", "save")]

_WORDS = "the a of river town people walked early light and to in was stone bridge over that market slowly winter"
_HANZI = (
    "的一是在不了有和人这中大为上个国我以要他时来用们生到作地于出就分对成会可主发年动同工也能下过子说产种面而方后多定"
)
_REPEATED_CHARS = 80
"""A continuation begins with so much of the text before it, which proves the join."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    arguments: list[str] = field(default_factory=list)
    """Of the calls in the `tool_calls` field."""


def _sentence(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS.split(), k=chance.randint(6, 18))).capitalize() + "."


def _paragraph(chance: random.Random) -> str:
    return " ".join(_sentence(chance) for _ in range(5)) + "\n\n"


def _chinese(chance: random.Random) -> str:
    clauses = ["".join(chance.choices(_HANZI, k=12)) for _ in range(4)]
    return "{}，{}（{}）：“{}”。\n".format(*clauses)


def _row(chance: random.Random) -> Json:
    number = chance.randrange(10**5)
    return {"id": number, "name": _sentence(chance)[:20], "tags": ["a", "b"], "at": {"x": number / 8, "ok": True}}


def _call(chance: random.Random) -> str:
    return json.dumps({"name": "search", "arguments": {"query": _sentence(chance)}})


def _pieces(size: int, piece: Callable[[random.Random], str]) -> Iterator[str]:
    """Gives seeded pieces until they fill `size` bytes."""
    chance = random.Random(0)
    while size > 0:
        text = piece(chance)
        size -= len(text.encode())
        yield text


def _filled(size: int, piece: Callable[[random.Random], str]) -> str:
    return "".join(_pieces(size, piece))


def _rows(size: int) -> str:
    return '{"rows": [\n' + ",\n".join(_pieces(size, lambda chance: json.dumps(_row(chance)))) + "\n]}"


def _files(size: int, pattern: str) -> str:
    texts = itertools.cycle(path.read_text() for path in sorted(ROOT.glob(pattern)))
    return _filled(size, lambda _: next(texts)).encode()[:size].decode(errors="ignore").rpartition("\n")[0]


def _lines(piece: Callable[[random.Random], str]) -> Callable[[int], Reply]:
    return lambda size: Reply(_filled(size, piece))


def _small_calls(size: int) -> list[str]:
    """They are as many as the text form has, whose name and markers count toward the size."""
    return [json.dumps(json.loads(call)["arguments"]) for call in _pieces(size, _call)]


KINDS: dict[str, Callable[[int], Reply]] = {
    "prose": _lines(_paragraph),
    "chinese": _lines(_chinese),
    "thinking": lambda size: Reply(f"<think>\n{_filled(size, _paragraph)}</think>\n\nIt is the bridge."),
    "table": _lines(lambda chance: f"| {chance.random():.4f} | {_sentence(chance)[:24]} | yes |\n"),
    "citations": _lines(lambda chance: f"{_sentence(chance)} [{chance.randrange(99)}] (see [the map](map.md)) "),
    "backticks": _lines(lambda chance: f"Use `f{chance.randrange(999)}()` or `{_sentence(chance)[:9]}` here.\n"),
    "html": _lines(lambda chance: f'<li class="row"><a href="/{chance.randrange(999)}">{_sentence(chance)}</a></li>\n'),
    "source-code": lambda size: Reply(f"```python\n{_files(size, 'workbench/engine/*.py')}\n```"),
    "own-docs": lambda size: Reply(_files(size, "docs/*.md")),
    "loop": _lines(lambda _: "I will look that up for you. "),
    "white-space": lambda size: Reply("Here it is." + " \n" * (size // 2)),
    "fenced-json": lambda size: Reply(f"Here they are:\n\n```json\n{_rows(size)}\n```\n"),
    "bare-json": lambda size: Reply(_rows(size)),
    "asked-json": lambda size: Reply(_rows(size)),
    "json-lines": _lines(lambda chance: json.dumps(_row(chance)) + "\n"),
    "python-literal": lambda size: Reply(f"```python\nDATA = {json.loads(_rows(size))!r}\n```"),
    "huge-call-in-text": lambda size: Reply(f'<tool_call>{{"name": "save", "arguments": {_rows(size)}}}</tool_call>'),
    "huge-call-in-field": lambda size: Reply(arguments=[_rows(size)]),
    "many-calls-in-text": _lines(lambda chance: f"<tool_call>\n{_call(chance)}\n</tool_call>\n"),
    "many-calls-in-field": lambda size: Reply(arguments=_small_calls(size)),
}


def request_for(kind: str, size: int, *, stream: bool, is_dropped: bool = False) -> Json:
    """The model's name tells the server what to send."""
    request: Json = {
        "model": f"{kind},{size},{'dropped' if is_dropped else 'whole'}",
        "messages": [{"role": "user", "content": "Go on."}],
        "tools": TOOLS,
        "stream": stream,
    }
    if kind == "asked-json":
        request["response_format"] = {"type": "json_schema", "json_schema": {"name": "rows", "schema": PARAMETERS}}
    return request


async def canned(request: Request) -> Response:
    body = await request.json()
    is_continuation = len(body["messages"]) > 1
    writes = _written(body["model"], stream=body["stream"], is_continuation=is_continuation)
    if not body["stream"]:
        return Response(writes[0], media_type="application/json")

    async def events() -> AsyncIterator[str]:
        for write in writes:
            yield write

    return StreamingResponse(events(), media_type="text/event-stream")


@cache
def _written(model: str, *, stream: bool, is_continuation: bool) -> list[str]:
    kind, size, ending = model.split(",")
    reply = KINDS[kind](int(size))
    if ending == "dropped" and is_continuation:
        reply = Reply(reply.text[-_REPEATED_CHARS:] + "And that was the end of it.")
    reason = "tool_calls" if reply.arguments else "stop"
    if not stream:
        calls = [_field_call(number, arguments) for number, arguments in enumerate(reply.arguments)]
        message = {"role": "assistant", "content": reply.text, "tool_calls": calls or None}
        return [json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": reason}]})]
    events = [_event(delta) for delta in _deltas(reply)]
    if ending != "dropped" or is_continuation:
        events += [_event({}, reason), "data: [DONE]\n\n"]
    return ["".join(events[at : at + EVENTS_IN_A_WRITE]) for at in range(0, len(events), EVENTS_IN_A_WRITE)]


def _field_call(number: int, arguments: str) -> Json:
    function = {"name": "search", "arguments": arguments}
    return {"index": number, "id": f"call_{number}", "type": "function", "function": function}


def _deltas(reply: Reply) -> Iterator[Json]:
    for token in _tokens(reply.text):
        yield {"content": token}
    for number, arguments in enumerate(reply.arguments):
        yield {"tool_calls": [_field_call(number, "")]}
        for token in _tokens(arguments):
            yield {"tool_calls": [{"index": number, "function": {"arguments": token}}]}


def _tokens(text: str) -> Iterator[str]:
    token = ""
    for char in text:
        if len((token + char).encode()) > TOKEN_BYTES:
            yield token
            token = ""
        token += char
    if token:
        yield token


def _event(delta: Json, reason: str | None = None) -> str:
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': reason}]})}\n\n"
