"""This module wraps a text that is being read, and answers the small questions that every reader asks about it."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from workbench.formats.arguments import Syntax
from workbench.messages import say
from workbench.parsing.markers import TAG_START, Tag
from workbench.parsing.payloads.values import UnreadableError, ValueReader
from workbench.parsing.pieces import Payload, quoted
from workbench.parsing.reply import Rules
from workbench.types.schemas import Json, parameters_by_name

WORD = re.compile(r"\w")
CLOSING_FENCE = re.compile(r"`{3,}+(?!\w)")
NEARBY = 400
"""How far a reader looks ahead or back. A bound keeps the time linear."""

_SPACE = re.compile(r"\s*+")
_WRECKAGE = re.compile(
    rf"""
      \\.                            # An escape and
    | " (?: [^"\\\n]++ | \\. )*+ "   # a string are skipped, with any brackets in them.
    | (?P<open> [{{\[(｛［（] )
    | (?P<close> [}}\])｝］）] )
    | ```
    | {TAG_START}
    """,
    re.VERBOSE,
)
"""Wreckage is what remains of a value that cannot be read. These parts of it tell where it ends."""
_INSIDE_A_MARKER = re.compile(
    r"""
      [▁_｜|]{1,2}                                       # The last sign of "<tool_".
    | [ ]? [ns][a-z]{0,5} (?: ="? [a-z]{0,5} "? )?       # A begun attribute: ' nam', ' string="tr'.
    """,
    re.VERBOSE,
)
_BOUNDARIES = ("open", "close", "function_end", "think_end", "header")


class Source:
    """A source is one text with the rules to read it by. `end` is where it ends, less any white space."""

    def __init__(self, text: str, rules: Rules) -> None:
        self.text = text
        self.rules = rules
        self.lexicon = rules.lexicon
        self.schemas = parameters_by_name(rules.tools or [])
        self.end = len(text.rstrip())
        self._tag_start = re.compile(f"{self.lexicon.non_tag_pattern}|{TAG_START}")

    def skip_space(self, position: int) -> int:
        return _SPACE.match(self.text, position).end()  # type: ignore[union-attr]

    def tag(self, position: int) -> Tag | None:
        """Returns the marker at a position, or after the space there."""
        return self.lexicon.at(self.text, self.skip_space(position))

    def tags(self, start: int, end: int) -> Iterator[Tag]:
        """Yields the markers that begin in a span."""
        for match in self._tag_start.finditer(self.text, start, end):
            if tag := self.lexicon.at(self.text, match.start()):
                yield tag

    def line_before(self, position: int) -> str:
        return self.text[max(0, position - NEARBY) : position].rpartition("\n")[2]

    def line_after(self, position: int) -> str:
        return self.text[position : position + NEARBY].partition("\n")[0]

    def starts_line(self, position: int) -> bool:
        return not self.line_before(position).strip()

    def tool_name(self, written: str) -> str:
        """Returns a tool's name without the namespace that some templates put in front."""
        return written if written in self.schemas else written.removeprefix("functions.")

    def properties(self, tool: str) -> Json:
        properties: Json = self.schemas.get(tool, {}).get("properties", {})
        return properties

    def finished(self, position: int) -> bool:
        """Returns whether a closing marker stands here. One that a quote follows is part of a badly quoted string."""
        if CLOSING_FENCE.match(self.text, position):
            return not self.line_after(position).lstrip("`").strip() or self._closer(position + 3)
        return self._closer(position)

    def _closer(self, position: int) -> bool:
        tag = self.tag(position)
        if not tag or tag.role not in ("close", "function_end") or self.is_half(tag):
            return False
        return not self.text.startswith(('"', "'"), tag.end)

    def is_half(self, tag: Tag) -> bool:
        """Returns whether the text ends inside this marker."""
        at_end = tag.end >= self.end or bool(_INSIDE_A_MARKER.fullmatch(self.text, tag.end, self.end))
        return tag.malformed and at_end and self.text[tag.end - 1] not in ">]＞】"

    def read(self, start: int, syntax: Syntax, read: Callable[[ValueReader], Any] = ValueReader.value) -> Payload:
        """Reads a value, and returns it as a payload that is whole, open or broken."""
        reader = ValueReader(self.text, start, syntax, self.finished, self.lexicon.string_tokens)
        payload = Payload(start, start, syntax, notes=reader.notes)
        try:
            payload.value = read(reader)
        except UnreadableError as error:
            end = self._end_of_wreckage(reader.position, len(reader.path))
            if end is None:
                payload.sound = reader.position >= self.end
                return payload.leave_open(len(self.text), _where_it_stops(reader))
            payload.end = end
            at = min(reader.position, end)
            message = say("parser.past_repair", syntax=syntax, cause=str(error))
            return payload.refuse("lenient_json", message, (at, min(at + 1, end)))
        payload.end = start + len(self.text[start : reader.position].rstrip())
        payload.ends_by_marker = reader.closed_by_marker
        return payload

    def _end_of_wreckage(self, position: int, depth: int) -> int | None:
        """Returns where an unreadable value stops, by its brackets or a marker, or None if the text ends first.

        `depth` is the number of brackets that are open at `position`.
        """
        if depth == 0:
            return position if position < self.end else None
        for match in _WRECKAGE.finditer(self.text, position):
            if match[0] == "```" or self._is_boundary(match):
                return match.start()
            if match["open"]:
                depth += 1
            elif match["close"]:
                depth -= 1
            if depth == 0:
                return match.end()
        return None

    def _is_boundary(self, wreckage: re.Match[str]) -> bool:
        """Returns whether a whole marker that no value can go past begins at this match."""
        if wreckage[0][0] in '"\\{}()':
            return False
        tag = self.lexicon.at(self.text, wreckage.start())
        return tag is not None and tag.role in _BOUNDARIES and not self.is_half(tag)


def _where_it_stops(reader: ValueReader) -> str:
    """Returns the words for the place where a value was left open: its innermost key, if it has one."""
    for key in reversed(reader.path):
        if key:
            return say("parser.inside_key", key=quoted(key))
    return say("parser.inside_value", syntax=reader.syntax)
