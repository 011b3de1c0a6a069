"""A `CallFormat` describes how calls are written. The prompt, the grammar, the stops and the parser follow it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

from workbench.formats.arguments import JSON, Bracketed, Tagged
from workbench.formats.patterns import NO_MARKERS, SLOT, Markers, atoms, is_marker
from workbench.types.diagnosis import Call
from workbench.types.schemas import Json

ENVELOPE = Markers('{"name": "{name}", "arguments": ', "}")
"""This is the JSON that stands around a call's arguments in the usual format."""
SAMPLE = Call(name="tool_name", arguments={"parameter": "value"})


class Writable(Protocol):
    """A call whose arguments are an object, or the JSON text that a server sent."""

    @property
    def name(self) -> str: ...

    @property
    def arguments(self) -> Json | str: ...


@dataclass(frozen=True)
class CallFormat:
    """A reply is `section` around the calls, with `separator` between them. A call is `each` around its arguments."""

    name: str
    each: Markers
    """With the slot `{name}`, and perhaps `{id}` and `{index}`."""
    section: Markers = NO_MARKERS
    separator: str = ""
    arguments: Bracketed | Tagged = JSON
    several: bool = True
    """A reply may hold more than one call."""
    decline: str | None = None
    """The reply that says "no call". None where the model declines in words."""
    end: str = ""
    """The token that ends a turn of calls, if it is not the usual end of a turn. Servers strip it."""
    declared: Markers | None = None
    """The markers, where a user has named them. They may then be any text."""

    @classmethod
    def between(cls, opener: str, closer: str, *, as_list: bool = False, several: bool = True) -> Self:
        """Returns the format of JSON calls with the markers around each call, or around a list of them."""
        markers = Markers(opener, closer)
        if as_list:
            section = Markers(f"{opener}[", f"]{closer}")
            decline = markers.around("[]")
            return cls("declared", ENVELOPE, section, ", ", several=several, decline=decline, declared=markers)
        each = Markers(opener + ENVELOPE.opener, ENVELOPE.closer + closer)
        return cls("declared", each, separator="\n", several=several, declared=markers)

    @property
    def wrappers(self) -> list[Markers]:
        """The markers around all calls and around each, outermost first. A closer may be empty."""
        if self.declared:
            return [self.declared.stripped()] if self.declared.opener.strip() else []
        pairs = [_outermost_markers(self.section), _outermost_markers(self.each)]
        return [pair for pair in pairs if pair.opener]

    @property
    def _outer_wrapper(self) -> Markers:
        wrappers = self.wrappers
        return wrappers[0] if wrappers else NO_MARKERS

    @property
    def opener(self) -> str:
        """The outermost opening marker. Empty if calls stand bare."""
        return self._outer_wrapper.opener

    @property
    def closer(self) -> str:
        if self.declared:
            return self.declared.closer.strip()
        return self._outer_wrapper.closer

    @property
    def as_list(self) -> bool:
        return self.section.opener.rstrip().endswith("[")

    @property
    def start(self) -> str:
        """The text that every reply with a call begins with, up to its first brace or the tool's name."""
        fixed = SLOT.split(self.section.opener + self.each.opener)[0]
        before_brace, brace, _ = fixed.partition("{")
        return before_brace + brace

    @property
    def sample(self) -> str:
        """A call with placeholder names, to show the format."""
        return self.write([SAMPLE])

    def write(self, calls: Iterable[Writable]) -> str:
        written = [self._write_one(call, number) for number, call in enumerate(calls)]
        if not written:
            return self.decline or ""
        return self.section.around(self.separator.join(written))

    def _write_one(self, call: Writable, number: int) -> str:
        as_json = isinstance(self.arguments, Bracketed) and self.arguments.syntax == "JSON"
        name = call.name
        if '"{name}"' in self.each.opener:
            # The name is escaped for JSON. Its quotes are dropped, since the pattern has its own.
            name = json.dumps(name, ensure_ascii=False)[1:-1]
        arguments = call.arguments
        if isinstance(arguments, str) and not as_json:
            arguments = _decoded(arguments)
        if not isinstance(arguments, str):
            arguments = self.arguments.write(arguments)
        # Mistral's ids must be nine letters or digits.
        each = self.each.filled(name=name, id=f"call{number:05}", index=str(number))
        return each.around(arguments)


def _decoded(arguments: str) -> Json | str:
    """Returns the object that the JSON text holds, or the text itself if it holds none."""
    with suppress(ValueError, RecursionError):
        decoded = json.loads(arguments)
        if isinstance(decoded, dict):
            return decoded
    return arguments


def _outermost_markers(around: Markers) -> Markers:
    """Returns the marker that starts the opener and the one that ends the closer. Either may be empty."""
    first = "".join(atoms(around.opener.strip())[:1])
    last = "".join(atoms(around.closer.strip())[-1:])
    opener = first if is_marker(first) else ""
    closer = last if is_marker(last) else ""
    return Markers(opener, closer)
