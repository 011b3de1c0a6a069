"""This module follows a format's pattern through a text for `taught`.

White space may differ, and a marker may be misspelt.
"""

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
    """This result says how far a text follows a pattern, and what stood in the pattern's slots."""

    state: Literal["matched", "ended", "differs"]
    """`ended` where the text stops before the pattern does."""
    end: int
    fixed: list[str] = field(default_factory=list)
    """The steps that matched, slots aside."""
    rest: tuple[str, ...] = ()
    """The steps that did not match."""
    slots: dict[str, str] = field(default_factory=dict)
    name_span: Span = (0, 0)
    flaws: list[Flaw] = field(default_factory=list)

    @property
    def matched(self) -> bool:
        return self.state == "matched"


@lru_cache(maxsize=256)
def steps(pattern: str) -> tuple[str, ...]:
    """Returns a pattern's steps: its slots, markers, words and signs, in order and without its white space."""
    # Slots are split off first, so that a marker with a slot inside becomes several steps.
    parts = SLOT.sub(lambda slot: f"\0{slot[0]}\0", pattern).split("\0")
    return tuple(atom for part in parts for atom in atoms(part) if not atom.isspace())


def follow(source: Source, pattern: str, position: int, names: Collection[str] = ()) -> Followed:
    """Follows a pattern from a position on.

    `names` are the tools or keys to expect, which may hold characters that others may not.
    """
    followed = Followed("matched", position)
    ahead = steps(pattern)
    for number, step in enumerate(ahead):
        start = source.skip_space(followed.end)
        is_slot = step in _FILLERS
        end = _slot(source, step, start, names, followed) if is_slot else _fixed(source, step, start, followed)
        if end is None:
            cut_short = source.end - start < len(step) and step.startswith(source.text[start : source.end])
            has_ended = start >= source.end or cut_short
            followed.state = "ended" if has_ended else "differs"
            followed.rest = ahead[number:]
            break
        followed.end = end
    return followed


def _fixed(source: Source, step: str, start: int, followed: Followed) -> int | None:
    """Takes a step that is fixed text, and returns its end. None if it does not stand here."""
    if source.text.startswith(step, start):
        followed.fixed.append(step)
        return start + len(step)
    tag = source.lexicon.at(source.text, start)
    if not tag or tag.marker.text != step or source.is_half(tag):
        return None
    followed.flaws += tag.flaws()
    followed.fixed.append(step)
    return tag.end


def _slot(source: Source, step: str, start: int, names: Collection[str], followed: Followed) -> int | None:
    """Fills a slot such as `{name}`, and returns its end. None if nothing here can fill it."""
    usual = _FILLERS[step].match(source.text, start)
    candidates = [usual[0]] if usual else []
    if step in ("{name}", "{key}"):
        candidates += [name for name in names if source.text.startswith(name, start)]
    written = max(candidates, key=len, default="")
    if not written:
        return None
    end = start + len(written)
    # A format may write the name twice. Both must agree, unless the text stops inside the second.
    first_written = followed.slots.setdefault(step.strip("{}"), written)
    if first_written != written and end < source.end:
        return None
    if step == "{name}":
        followed.name_span = (start, end)
    return end
