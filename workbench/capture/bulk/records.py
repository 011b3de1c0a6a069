"""This module splits JSON of any size into records, and holds only one of them at a time.

A place is a path of keys such as `data.item`, where `item` stands for each item of an array. The empty place is the
value itself.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import ijson

from workbench.capture.bulk.source import MEGABYTE
from workbench.messages import Message, say

MAX_RECORD_CHARS = 64 * MEGABYTE

_MAX_DEPTH = 200
_PIECES_OF_A_SHORT_LINE = 16
_NOT_A_NUMBER = re.compile(
    r"""
    (?<=[^\\]":) [ ]? (?: NaN | -?Infinity ) (?=[,}\s])     # Python writes "cost": NaN, which is no JSON
    """,
    re.VERBOSE,
)
_LONGEST_NOT_A_NUMBER = 16
_PUNCTUATION = "[], \t\n"


class Record(NamedTuple):
    line: int
    value: Any


class Unread(NamedTuple):
    """This is a line that is no JSON, or the line at which a larger value breaks."""

    line: int
    problem: Message
    text: str = ""


Pieces = Iterable[tuple[int, str]]
"""Each piece of text comes with the number of its line."""


def values_at(value: Any, place: str) -> Iterator[Any]:
    if not place:
        yield value
        return
    key, _, rest = place.partition(".")
    if key == "item" and isinstance(value, list):
        for item in value:
            yield from values_at(item, rest)
    elif isinstance(value, dict) and key in value:
        yield from values_at(value[key], rest)


def value_of_line(line: str) -> Any:
    """Returns the JSON on a line, which may be one item of an array. Raises ValueError or RecursionError."""
    return json.loads(line.rstrip().removesuffix(","), strict=False)


def records_by_line(pieces: Pieces, places: Collection[str]) -> Iterator[Record | Unread]:
    """Reads each line by itself, so that a bad one loses no other."""
    for number, of_the_line in groupby(pieces, itemgetter(0)):
        if "" in places:
            yield from _whole_line(number, (piece for _, piece in of_the_line))
        else:
            yield from _records_within(number, of_the_line, places)


def records_across_lines(
    pieces: Pieces, places: Collection[str], *, rest_is_lost: bool = True
) -> Iterator[Record | Unread]:
    """Reads one value, or several in a row. Past a break nothing tells where a record starts, so reading ends there."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    builder = _Builder(places)
    line = 0
    problem = None
    for line, text in chain(_without_nan(pieces), [(0, "")]):
        builder.line = line or builder.line
        try:
            if text:
                parser.send(text.encode(errors="replace"))
            elif builder.is_inside:
                parser.close()
        except (ijson.JSONError, ValueError):
            problem = say("bulk.fault.broken" if text else "bulk.fault.cut_off")
        yield from builder.take(events, len(text))
        events.clear()
        problem = builder.problem or problem
        if problem:
            is_more_lost = rest_is_lost and bool(text)
            yield Unread(builder.line, say("bulk.fault.rest_lost", problem=problem) if is_more_lost else problem)
            return


def _records_within(
    number: int, pieces: Iterator[tuple[int, str]], places: Collection[str]
) -> Iterator[Record | Unread]:
    """A short line is parsed at once, which is quicker. If it has none of the places, it may be a record itself."""
    start = list(islice(pieces, _PIECES_OF_A_SHORT_LINE))
    line = "".join(piece for _, piece in start)
    if len(start) < _PIECES_OF_A_SHORT_LINE:
        if not line.strip(_PUNCTUATION):
            return
        with suppress(ValueError, RecursionError):
            value = value_of_line(line)
            inner = [record for place in places for record in values_at(value, place)]
            yield from (Record(number, record) for record in inner or [value])
            return
    yield from records_across_lines(chain(start, pieces), places, rest_is_lost=False)


def _whole_line(number: int, pieces: Iterable[str]) -> Iterator[Record | Unread]:
    kept = []
    length = 0
    for piece in pieces:
        length += len(piece)
        if length > MAX_RECORD_CHARS:
            yield Unread(number, _too_long())
            return
        kept.append(piece)
    line = "".join(kept)
    if not line.strip(_PUNCTUATION):
        return
    try:
        record = Record(number, value_of_line(line))
    except ValueError:
        yield Unread(number, say("bulk.fault.broken"), line)
    except RecursionError:
        yield Unread(number, say("capture.fault.too_deep"))
    else:
        yield record


def _without_nan(pieces: Pieces) -> Iterator[tuple[int, str]]:
    """The end of a piece waits for the next, since a number may be split between the two."""
    held = ""
    number = 0
    for number, piece in pieces:
        text = held + piece
        if "NaN" in text or "Infinity" in text:
            text = _NOT_A_NUMBER.sub("null", text)
        ready = len(text) if text.endswith("\n") else max(0, len(text) - _LONGEST_NOT_A_NUMBER)
        held = text[ready:]
        if ready:
            yield number, text[:ready]
    if held:
        yield number, held


def _too_long() -> Message:
    return say("bulk.fault.too_long", megabytes=MAX_RECORD_CHARS // MEGABYTE)


class _Builder:
    """A builder follows a parser's events, and builds only the values at its places.

    The library's own `items` follows one place, and takes quadratic memory for deep nesting.
    """

    def __init__(self, places: Collection[str]) -> None:
        self.line = 0
        self.problem: Message | None = None
        self._places = places
        self._path: list[str] = []
        """This leads to the record, or else to the current value."""
        self._record: ijson.ObjectBuilder | None = None
        self._depth = 0
        """So many of the record's brackets are open."""
        self._chars = 0
        """So many characters have come since the last event outside a record."""

    @property
    def is_inside(self) -> bool:
        return bool(self._path or self._record)

    def take(self, events: Iterable[tuple[str, Any]], chars: int) -> Iterator[Record]:
        self._chars += chars
        for event, value in events:
            if not self._record:
                self._follow(event, value)
            if self._record:
                self._record.event(event, float(value) if isinstance(value, Decimal) else value)
                self._depth += (event in ("start_map", "start_array")) - (event in ("end_map", "end_array"))
                if not self._depth:
                    yield Record(self.line, self._record.value)
                    self._record = None
            if len(self._path) + self._depth > _MAX_DEPTH:
                self.problem = say("capture.fault.too_deep")
                return
        if self._chars > MAX_RECORD_CHARS:
            self.problem = _too_long()

    def _follow(self, event: str, value: Any) -> None:
        self._chars = 0
        if event == "start_map" and ".".join(self._path) in self._places:
            self._record = ijson.ObjectBuilder()
        elif event in ("start_map", "start_array"):
            self._path.append("item")
        elif event in ("end_map", "end_array"):
            self._path.pop()
        elif event == "map_key":
            self._path[-1] = value
