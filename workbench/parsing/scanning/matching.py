"""Follows a format's pattern through a text. White space may differ, and a marker may be misspelt."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from workbench.formats.patterns import SLOT, atoms
from workbench.parsing.payloads.shapes import NAME
from workbench.parsing.pieces import Flaw, Span
from workbench.parsing.source import Source

_FILLERS = {
    "{name}": re.compile(NAME),
    "{key}": re.compile(r"[\w$.-]{1,128}+"),
    "{id}": re.compile(r"[\w.-]{1,128}+(?::\d{1,9})?"),
    "{index}": re.compile(r"\d{1,9}"),
    "{type}": re.compile(r"\w{1,20}"),
}


@dataclass(slots=True)
class Followed:
    state: Literal["matched", "ended", "differs"]
    """`ended` where the text stops before the pattern does."""
    end: int
    fixed: list[str] = field(default_factory=list)
    """The steps that matched, slots aside."""
    rest: tuple[str, ...] = ()
    slots: dict[str, str] = field(default_factory=dict)
    name_span: Span = (0, 0)
    flaws: list[Flaw] = field(default_factory=list)

    @property
    def matched(self) -> bool:
        return self.state == "matched"


@lru_cache(maxsize=256)
def steps(pattern: str) -> tuple[str, ...]:
    parts = SLOT.sub(lambda slot: f"\0{slot[0]}\0", pattern).split("\0")
    return tuple(atom for part in parts for atom in atoms(part) if not atom.isspace())


def follow(source: Source, pattern: str, position: int, names: Collection[str] = ()) -> Followed:
    """`names` are the tools or keys to expect, which may hold characters that others may not."""
    followed = Followed("matched", position)
    ahead = steps(pattern)
    for number, step in enumerate(ahead):
        start = source.skip_space(followed.end)
        end = _slot(source, step, start, names, followed) if step in _FILLERS else _fixed(source, step, start, followed)
        if end is None:
            cut_short = source.end - start < len(step) and step.startswith(source.text[start : source.end])
            followed.state = "ended" if start >= source.end or cut_short else "differs"
            followed.rest = ahead[number:]
            break
        followed.end = end
    return followed


def _fixed(source: Source, step: str, start: int, followed: Followed) -> int | None:
    if source.text.startswith(step, start):
        end = start + len(step)
    elif (tag := source.lexicon.at(source.text, start)) and tag.marker.text == step and not source.is_half(tag):
        followed.flaws += tag.flaws()
        end = tag.end
    else:
        return None
    followed.fixed.append(step)
    return end


def _slot(source: Source, step: str, start: int, names: Collection[str], followed: Followed) -> int | None:
    usual = _FILLERS[step].match(source.text, start)
    known = [name for name in names if source.text.startswith(name, start)] if step in ("{name}", "{key}") else []
    written = max([usual[0] if usual else "", *known], key=len)
    end = start + len(written)
    # A format may write the name twice.
    if not written or (followed.slots.setdefault(step[1:-1], written) != written and end < source.end):
        return None
    followed.name_span = (start, end) if step == "{name}" else followed.name_span
    return end
