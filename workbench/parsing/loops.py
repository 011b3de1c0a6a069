"""This module finds where a text says the same thing over and over. `checks` turns that into findings."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PROBE = 24
"""A probe is a piece of the text of this many characters, which is looked for again further on."""
_LONGEST_UNIT = 2000
_LETTER = re.compile(r"[^\W\d_]")
_DATA = re.compile(
    r"""
    [\s\d,.|\[\]-]*                                              # "0, 1.5 | "
    (?: (?:true|false|null|none|yes|no|n/a) [\s\d,.|\[\]-]* )*   # "true, null, "
    """,
    re.IGNORECASE | re.VERBOSE,
)
_TRAILING_OFF = " \t\n.…"
_DRAWING = re.compile(r"[\s\d,.|=_*#~`─━═ )\]}\[-]*")  # a line, a table's rule, zeros or closing brackets
_TAIL_CHARS = 3 * _LONGEST_UNIT


class Repetition(NamedTuple):
    """A repetition is a span that repeats a piece of `unit` characters."""

    start: int
    end: int
    unit: int

    @property
    def times(self) -> int:
        return (self.end - self.start) // self.unit


def loops(text: str) -> Iterator[Repetition]:
    """Yields each repetition that is a fault.

    It takes probes at intervals: inside a loop, the same probe comes again one unit later.
    """
    position = 0
    floor = 0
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
            position = loop.end
            floor = loop.end
        else:
            position += _PROBE


def loop_at_end(text: str) -> Repetition | None:
    """Returns the repetition that a text ends in, also one that is too short for `loops`.

    A person who reports a loop shows only enough of it to make the point, and then often writes "...".
    """
    end = len(text.rstrip())
    if text.endswith(("...", "…"), 0, end):
        end = len(text.rstrip(_TRAILING_OFF))
    backwards = text[max(0, end - _TAIL_CHARS) : end][::-1]
    for unit in range(1, len(backwards) // 2):
        if backwards[unit] != backwards[0] or not backwards.startswith(backwards[:unit], unit):
            continue
        loop = _widened(text[:end], Repetition(end - unit, end, unit), max(0, end - _TAIL_CHARS))
        length = end - loop.start + 1  # The last repeat lacks the space or comma that follows the others.
        fewest_times = 3 if unit >= 30 else 6
        if length >= max(fewest_times * unit, 20):
            return None if _DRAWING.fullmatch(text, end - unit, end) else loop
    return None


def _widened(text: str, loop: Repetition, floor: int) -> Repetition:
    """Returns the loop extended both ways, as far as it repeats, but not to before `floor`."""
    start, end, unit = loop
    while start > floor and text[start - 1] == text[start - 1 + unit]:
        start -= 1
    while end < len(text) and text[end] == text[end - unit]:
        end += 1
    return Repetition(start, end, unit)


def _is_stuck(text: str, loop: Repetition) -> bool:
    """Returns whether a repetition is a fault.

    Horizontal lines, rows of dots and rows of numbers rightly repeat, so they count only if they are long and run to
    the end of the text.
    """
    unit = text[loop.start : loop.start + loop.unit]
    size = len(unit.encode(errors="replace"))  # In bytes, so that Chinese weighs about what it does in tokens.
    total_size = size * loop.times
    word_start = loop.start + _offset(unit)
    repeats_by_right = not _LETTER.search(unit) or _DATA.fullmatch(text, word_start, word_start + loop.unit)
    if repeats_by_right:
        return loop.end == len(text) and total_size >= 300
    fewest_times = 4 if size >= 60 else 6
    return loop.times >= fewest_times and total_size >= 150


def _offset(unit: str) -> int:
    """Returns the distance to a point between words, since a unit may begin inside one."""
    gap = re.search(r"\W", unit)
    return gap.start() if gap else 0
