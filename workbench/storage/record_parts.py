"""This module splits a record's JSON into what is the run's own, and what other runs may hold too.

The parts add up to the record, byte for byte. So a poor guess at what is shared costs only space.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from workbench.storage.text_trees import Tree, tree_of

Part = bytes | Tree
"""A part is the run's own text, or a text to share."""

_SENT = ("request", "preset", "prompt", "laid_over")
"""These tables hold what is sent again at each step. Their fields are shared whole, whatever an API calls them."""
_WRITTEN = ("text", "reasoning", "tool_calls", "calls", "data", "stages", "chunks", "tokens", "token_ids")
"""These fields of a run or a round repeat one reply, so they take least space when they are compressed together."""
_SHORTEST_SENT = 128
_SHORTEST_OTHER = 1024
_ECHO = re.compile(
    r"""
    # A reply may repeat its request: "tools": [...] in Responses, or the token ids of Ollama's "context": [...].
    " (?: tools | instructions | schema | context | prompt | prompt_token_ids ) "
    \s{0,8} : \s{0,8} (?= [\["{] )
    """,
    re.VERBOSE,
)


def parts_of(record: dict[str, Any]) -> list[Part]:
    return list(_table(record, is_sent=False))


def _table(table: dict[str, Any], *, is_sent: bool) -> Iterator[Part]:
    yield b"{"
    for at, (name, value) in enumerate(table.items()):
        yield (b"," if at else b"") + _json(name) + b":"
        yield from _sent_field(name, value) if is_sent else _field(name, value)
    yield b"}"


def _sent_field(name: str, value: Any) -> Iterator[Part]:
    if name in _SENT and isinstance(value, dict):
        return _table(value, is_sent=True)
    return _shared_if_long(_json(value), _SHORTEST_SENT)


def _field(name: str, value: Any) -> Iterator[Part]:
    match name, value:
        case _ if name in _WRITTEN:
            yield _json(value)
        case "raw", str():
            yield from _response_body(value)
        case "rounds", list():
            yield b"["
            for at, round_ in enumerate(value):
                yield b"," if at else b""
                yield from _field("round", round_)
            yield b"]"
        case _, dict():
            yield from _table(value, is_sent=name in _SENT)
        case _:
            yield from _shared_if_long(_json(value), _SHORTEST_OTHER)


def _response_body(body: str) -> Iterator[Part]:
    """Yields a body as a JSON string, in which the echoes of the request are shared."""
    yield b'"'
    done = 0
    while echo := _ECHO.search(body, done):
        try:
            _, end = json.JSONDecoder().raw_decode(body, echo.end())
        except (ValueError, RecursionError):
            # Trying each later echo in a broken body could take quadratic time.
            break
        yield _escaped(body[done : echo.end()])
        yield from _shared_if_long(_escaped(body[echo.end() : end]), _SHORTEST_SENT)
        done = end
    yield _escaped(body[done:]) + b'"'


def _shared_if_long(text: bytes, shortest: int) -> Iterator[Part]:
    if len(text) < shortest:
        yield text
        return
    # Without its closing brackets, a list of messages is the start of the next step's list.
    start = text.removesuffix(b"}]")
    yield tree_of(start)
    yield text[len(start) :]


def _json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _escaped(text: str) -> bytes:
    return _json(text)[1:-1]
