"""This module sends a drawing of the page as its changes from the drawing that the browser holds.

A drawing is the HTML of the whole page at one moment. It is split into parts: at each panel's start and end, and around
each long text, such as a paste. Only the parts that differ are sent. `assets/js/drawing.js` puts them together again.
"""

import re
import secrets
import threading
from typing import Any, NamedTuple

from workbench.types.prefix import shared_length

_PAGES_KEPT = 4
"""Each reload and each duplicated tab is a page of its own. One that was forgotten gets a whole drawing."""
_BLOCK_CHARS = 4096
_CUTS = re.compile(
    r"""
    (
        <div[ ]data-panel="[^"]*"[ ]data-key=   # A panel's start: <div data-panel="bench" data-key=
      | <!--/[^>]*-->                           # A panel's end: <!--/bench-->
      | (?<=[>"]) [^<>"]{1000,}                 # A long text or attribute. Escaping leaves none of <>" in it.
    )
    """,
    re.VERBOSE,
)
_PANEL_EDGES = ("<div data-panel=", "<!--/")


class Splice(NamedTuple):
    """This makes a new part from an old one. Its lengths are in UTF-16 units, which JavaScript counts."""

    old_index: int
    kept_at_start: int
    kept_at_end: int
    between: str


Change = int | str | Splice
"""This stands for one part: the index of an old part that stays, the text of a new one, or an old one edited."""


class _Part(NamedTuple):
    place: tuple[str, int]
    """The last edge of a panel before it, and the number of parts since. An edited part keeps its place."""
    text: str


class _Drawing(NamedTuple):
    id: str
    parts: list[_Part]


class SentDrawings:
    """These are the last drawings that were sent to a desk's pages. They need none of the desk's lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_page: dict[str, _Drawing] = {}

    def changes(self, page: str, held_drawing: str, html: str) -> dict[str, Any]:
        """Returns the id of the drawing of `html`, and how to make it from the drawing that the page holds."""
        drawing = _Drawing(secrets.token_hex(8), _parts_of(html))
        with self._lock:
            last_sent = self._by_page.pop(page, None)
            self._by_page[page] = drawing
            for old_page in list(self._by_page)[:-_PAGES_KEPT]:
                del self._by_page[old_page]
        # After a lost answer or a restart, the page holds another drawing than the one that was sent last.
        old_parts = last_sent.parts if last_sent and last_sent.id == held_drawing else []
        return {"drawing": drawing.id, "changes": _changes(old_parts, drawing.parts)}


def _parts_of(html: str) -> list[_Part]:
    parts = []
    last_edge = ""
    since_edge = 0
    for text in _CUTS.split(html):
        if text.startswith(_PANEL_EDGES):
            last_edge = text
            since_edge = 0
        if text:
            parts.append(_Part((last_edge, since_edge), text))
        since_edge += 1
    return parts


def _changes(old_parts: list[_Part], new_parts: list[_Part]) -> list[Change]:
    index_by_text = {part.text: index for index, part in enumerate(old_parts)}
    index_by_place = {part.place: index for index, part in enumerate(old_parts)}
    changes: list[Change] = []
    for part in new_parts:
        if part.text in index_by_text:
            changes.append(index_by_text[part.text])
        elif part.place in index_by_place:
            old_index = index_by_place[part.place]
            changes.append(_splice(old_index, old_parts[old_index].text, part.text))
        else:
            changes.append(part.text)
    return changes


def _splice(old_index: int, old: str, new: str) -> Splice:
    start_length = _shared_start(old, new)
    old_rest = old[start_length:]
    new_rest = new[start_length:]
    end_length = _shared_start(old_rest[::-1], new_rest[::-1])
    end_at = len(new) - end_length
    return Splice(old_index, utf16_length(new[:start_length]), utf16_length(new[end_at:]), new[start_length:end_at])


def _shared_start(old: str, new: str) -> int:
    """Returns the length of the start that both share. It skips equal blocks, since a paste may have a megabyte."""
    start = 0
    while True:
        old_block = old[start : start + _BLOCK_CHARS]
        new_block = new[start : start + _BLOCK_CHARS]
        if old_block != new_block or len(old_block) < _BLOCK_CHARS:
            return start + shared_length(old_block, new_block)
        start += _BLOCK_CHARS


def utf16_length(text: str) -> int:
    """Returns the length that JavaScript gives the text, which may hold half a surrogate pair."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
