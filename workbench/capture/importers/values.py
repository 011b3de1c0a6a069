"""This module reads the JSON value or printed object at one place of a long text, for the scanner.

It looks at ever larger parts of the text, so that its time grows only with the value.
"""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from workbench.capture.facts.notation import Node, read_one

DECODER = json.JSONDecoder(strict=False)

_FIRST_LOOK = 2048
_FENCE = re.compile(r"^[ \t]* (?: ``` | ~~~ | \{code | \{noformat )", re.MULTILINE | re.VERBOSE)  # Markdown or Jira
_NEXT_ENTRY = re.compile(
    r"""
    \n (?=
        (?: [^\s"{}\]] [^\n"{]{0,120} )?    # a log's prefix: 12:00:01 INFO
        \{"                                 # and a new object
    )
    """,
    re.VERBOSE,
)
_LAST_NUMBER = re.compile(r'(?<=":) ?\d+$')  # the 25 of "max_tokens": 25
_UNINDENTED_LINE = re.compile(r"\n(?![ \t)}\]])")


class JsonRead(NamedTuple):
    value: Any
    end: int
    is_whole: bool


def json_at(text: str, start: int) -> JsonRead:
    """Returns the JSON value at `start`. One that is cut off ends with the text, its fence, or its line in a log.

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
            # An error near the end of the part, or in an open string, may only mean that the value goes on beyond it.
            may_need_more = error.pos >= len(part) - 200 or error.msg.startswith("Unterminated")
            if is_all or not may_need_more:
                if cut_off := _cut_off(part, start, is_all=is_all):
                    return cut_off
                raise
        size *= 4


def printed_at(text: str, start: int) -> tuple[Node, int] | None:
    """Returns the object at `start`, in any notation, and its end. It may go on over indented lines."""
    size = _FIRST_LOOK
    while True:
        part = text[start : start + size]
        following = _UNINDENTED_LINE.search(part)
        if following:
            part = part[: following.start()]
        node = read_one(part)
        if not node:
            return None
        if node.closed or following or start + size >= len(text):
            return node, start + node.end
        size *= 4


def _cut_off(part: str, start: int, *, is_all: bool) -> JsonRead | None:
    """Returns what there is of a value whose only fault is that it ends too soon, or else None."""
    entry = _NEXT_ENTRY.match(part, max(part.find("\n"), 0))
    fence = _FENCE.search(part)
    ends = [boundary.start() for boundary in (entry, fence) if boundary]
    if is_all and not fence:
        ends.append(len(part))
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
