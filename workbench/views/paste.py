"""This module lays a paste out for the page: part by part, with its facts marked, and a long one partly folded."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.messages import say
from workbench.types.record import Capture, Fact
from workbench.types.ticket import TicketPart

Span = tuple[int, int]

_MOST_MARKS = 400
_SHOWN_WHOLE = 20_000
"""A longer paste shows only the text around its ends, its replies and its facts."""
_MOST_PLACES = 30
_CHARS_AROUND = 600
_VISIBLE = str.maketrans("\r\0", "␍␀")
"""A browser would drop these characters, and a selection after them would then be off by one."""
_FENCE = re.compile(r"\s*(?:```|~~~)[`~\w+-]*\s*")  # ```python
_TONES = {
    "good": ("reply", "piece", "reasoning", "call", "parsed_call"),
    "seam": (
        "cap",
        "window",
        "stop",
        "matched_stop",
        "model",
        "server",
        "json_wanted",
        "tool",
        "clue",
        "size",
        "family",
    ),
    "syntax": ("prompt_tokens", "output_tokens", "reasoning_tokens", "total_tokens"),
    "leak": ("reason", "elision", "excerpt"),
}
"""These give each kind of fact a colour. The names are borrowed for their colours, and say nothing of the fact."""


class Stretch(NamedTuple):
    text: str
    start: int
    """Code points into the paste."""
    kind: str = ""
    """This is the kind of the fact that it states, if any."""

    @property
    def label(self) -> str:
        return say(f"reproduce.fact.{self.kind}")

    @property
    def tone(self) -> str:
        return next((tone for tone, kinds in _TONES.items() if self.kind in kinds), "cut")


class Row(NamedTuple):
    """A row shows a part, or text that is in no part. With no stretches, it stands for folded text."""

    start: int
    end: int
    part: TicketPart | None = None
    stretches: Sequence[Stretch] = ()


class _Mark(NamedTuple):
    start: int
    end: int
    kind: str


def rows_of(paste: str, capture: Capture, unfolded: Sequence[Span] = ()) -> list[Row]:
    """Returns the paste as rows. Those spans that are `unfolded` are shown however long it is."""
    marks = _marks(capture.facts)
    rows = []
    at = 0
    for start, end in _shown_spans(len(paste), capture.parts, marks, unfolded):
        if at < start:
            rows.append(Row(at, start))
        for row in _divided(start, end, capture.parts):
            if stretches := list(_stretches(paste, row, marks)):
                rows.append(row._replace(stretches=stretches))
        at = end
    return rows


def _marks(facts: Sequence[Fact]) -> list[_Mark]:
    """Returns the facts that have a place, in order. Of facts that overlap, the first is marked."""
    placed = sorted(_Mark(fact.start, fact.end, fact.kind) for fact in facts if fact.start is not None and fact.end)
    marks = []
    at = 0
    for mark in placed:
        if at <= mark.start < mark.end:
            marks.append(mark)
            at = mark.end
    if len(marks) <= _MOST_MARKS:
        return marks
    # A stream's log tells how it ended only after all its pieces.
    return marks[: _MOST_MARKS // 2] + marks[-_MOST_MARKS // 2 :]


def _shown_spans(length: int, parts: Sequence[TicketPart], marks: list[_Mark], unfolded: Sequence[Span]) -> list[Span]:
    """Returns the spans that are not folded, in order and apart. The last one reaches the paste's end."""
    if length <= _SHOWN_WHOLE:
        return [(0, length)]
    corrected = [part for part in parts if part.by_user]
    replies = [part for part in parts if part.role == "reply"]
    last_of_each_kind = {mark.kind: mark for mark in marks}.values()
    telling: list[TicketPart | _Mark] = [*corrected, *last_of_each_kind, *replies, *marks]
    places = [0, length]
    for each in telling[:_MOST_PLACES]:
        places += [each.start, each.end]
    around = [(max(place - _CHARS_AROUND, 0), place + _CHARS_AROUND) for place in places]
    spans: list[Span] = []
    for start, end in sorted([*around, *unfolded]):
        if spans and start <= spans[-1][1] + _CHARS_AROUND:
            last_start, last_end = spans.pop()
            spans.append((last_start, max(last_end, end)))
        else:
            spans.append((start, end))
    return [(start, min(end, length)) for start, end in spans if start < length]


def _divided(start: int, end: int, parts: Sequence[TicketPart]) -> Iterator[Row]:
    """Yields a span as rows with no text yet: one for each part in it, and one for what lies between two."""
    at = start
    for part in parts:
        if part.start < end and part.end > start:
            yield Row(at, max(at, part.start))
            at = min(part.end, end)
            yield Row(max(part.start, start), at, part)
    yield Row(at, end)


def _stretches(paste: str, row: Row, marks: list[_Mark]) -> Iterator[Stretch]:
    """Yields a row's text, divided at its facts. Blank lines around it are left out, as are fences between parts."""
    text = paste[row.start : row.end]
    lines = [line for line in text.split("\n") if line.strip()]
    if not lines or (row.part is None and all(map(_FENCE.fullmatch, lines))):
        return
    at = row.end - len(text.lstrip("\n"))
    end = row.start + len(text.rstrip("\n"))
    inside = [mark for mark in marks if mark.start < end and mark.end > at]
    for mark in [*inside, _Mark(end, end, "")]:
        for until, kind in ((mark.start, ""), (min(mark.end, end), mark.kind)):
            if at < until:
                yield Stretch(paste[at:until].translate(_VISIBLE), at, kind)
                at = until
