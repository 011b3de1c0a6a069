"""Reads the JSON value or printed object at one place of a long text, in time that grows only with the value."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from workbench.capture.facts.notation import Node, read_one

DECODER = json.JSONDecoder(strict=False)

_FIRST_LOOK = 2048
_FENCE = re.compile(r"^[ \t]*(?:```|~~~|\{code|\{noformat)", re.MULTILINE)
_NEXT_ENTRY = re.compile(r'\n(?=(?:[^\s"{}\]][^\n"{]{0,120})?\{")')
_LAST_NUMBER = re.compile(r'(?<=":) ?\d+$')
_UNINDENTED_LINE = re.compile(r"\n(?![ \t)}\]])")


class JsonRead(NamedTuple):
    value: Any
    end: int
    is_whole: bool


def json_at(text: str, start: int) -> JsonRead:
    """A value that is cut off ends with the text, its fence, or its line in a log.

    Raises JSONDecodeError, whose position counts from `start`.
    """
    size = _FIRST_LOOK
    while True:
        part = text[start : start + size]
        is_all = start + size >= len(text)
        try:
            value, length = DECODER.raw_decode(part)
            return JsonRead(value, start + length, True)
        except json.JSONDecodeError as error:
            if is_all or (error.pos < len(part) - 200 and not error.msg.startswith("Unterminated")):
                if cut_off := _cut_off(part, start, is_all=is_all):
                    return cut_off
                raise
        size *= 4


def printed_at(text: str, start: int) -> tuple[Node, int] | None:
    """An object in any notation, and its end. It may go on over the lines that are indented."""
    size = _FIRST_LOOK
    while True:
        part = text[start : start + size]
        following = _UNINDENTED_LINE.search(part)
        if not (node := read_one(part[: following.start()] if following else part)):
            return None
        if node.closed or following or start + size >= len(text):
            return node, start + node.end
        size *= 4


def _cut_off(part: str, start: int, *, is_all: bool) -> JsonRead | None:
    entry = _NEXT_ENTRY.match(part, max(part.find("\n"), 0))
    fence = _FENCE.search(part)
    ends = [found.start() for found in (entry, fence) if found] + ([len(part)] if is_all and not fence else [])
    for end in ends:
        source = part[:end].rstrip()
        source = source[:-24] + _LAST_NUMBER.sub("", source[-24:])  # Half a number would pass for a smaller one.
        with suppress(ValueError):
            if _only_ends_too_soon(source):
                return JsonRead(from_json(source, allow_partial="trailing-strings"), start + end, False)
    return None


def _only_ends_too_soon(source: str) -> bool:
    try:
        from_json(source)
    except ValueError as error:
        return str(error).startswith("EOF")
    return False
