"""Finds where a text says the same thing over and over."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PROBE = 24
_LONGEST_UNIT = 2000
_LETTER = re.compile(r"[^\W\d_]")
_DATA = re.compile(r"[\s\d,.|\[\]-]*(?:(?:true|false|null|none|yes|no|n/a)[\s\d,.|\[\]-]*)*", re.IGNORECASE)


class Repetition(NamedTuple):
    start: int
    end: int
    unit: int

    @property
    def times(self) -> int:
        return (self.end - self.start) // self.unit


def loops(text: str) -> Iterator[Repetition]:
    """Probes the text at intervals: inside a loop, a probe comes again one unit later."""
    position = floor = 0
    while position + _PROBE < len(text):
        again = text.find(text[position : position + _PROBE], position + 1, position + _LONGEST_UNIT)
        unit = text[position:again] if again > 0 else ""
        end = position
        while unit and text.startswith(unit, end):
            end += len(unit)
        if unit and end - position >= 3 * len(unit):
            loop = _widened(text, Repetition(position, end, len(unit)), floor)
            if _is_stuck(text, loop):
                yield loop
            position = floor = loop.end
        else:
            position += _PROBE


def _widened(text: str, loop: Repetition, floor: int) -> Repetition:
    start, end, unit = loop
    while start > floor and text[start - 1] == text[start - 1 + unit]:
        start -= 1
    while end < len(text) and text[end] == text[end - unit]:
        end += 1
    return Repetition(start, end, unit)


def _is_stuck(text: str, loop: Repetition) -> bool:
    """Rules, leaders and rows of zeros repeat by right, so they count only when long and never ending."""
    unit = text[loop.start : loop.start + loop.unit]
    size = len(unit.encode(errors="replace"))  # In bytes, so that Chinese weighs about what it does in tokens.
    if not _LETTER.search(unit) or _DATA.fullmatch(
        text, loop.start + _offset(unit), loop.start + _offset(unit) + loop.unit
    ):
        return loop.end == len(text) and size * loop.times >= 300
    return loop.times >= (4 if size >= 60 else 6) and size * loop.times >= 150


def _offset(unit: str) -> int:
    """To a point between words, since a unit may begin inside one."""
    gap = re.search(r"\W", unit)
    return gap.start() if gap else 0
