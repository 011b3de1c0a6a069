"""One description of how calls are written. The prompt, the grammar, the stops and the parser all follow it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

from workbench.formats.arguments import JSON, Bracketed, Tagged
from workbench.formats.patterns import NO_MARKERS, SLOT, Markers, atoms, filled, is_marker
from workbench.types.record import Call
from workbench.types.schemas import Json

ENVELOPE = Markers('{"name": "{name}", "arguments": ', "}")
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
    decline: str | None = None
    """The reply that says "no call". None where the model declines in words."""
    end: str = ""
    """The token that ends a turn of calls, if it is not the usual end of a turn. Servers strip it."""
    declared: Markers | None = None
    """The markers, where a user has named them. They may then be any text."""

    @classmethod
    def between(cls, opener: str, closer: str, *, as_list: bool = False, several: bool = True) -> Self:
        """JSON calls between two markers: one pair around each call, or one around a list of them."""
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
        edges = [
            (atoms(opener.strip())[:1], atoms(closer.strip())[-1:]) for opener, closer in (self.section, self.each)
        ]
        pairs = [Markers(*(side[0] if side and is_marker(side[0]) else "" for side in edge)) for edge in edges]
        return [pair for pair in pairs if pair.opener]

    @property
    def opener(self) -> str:
        """The outermost opening marker. Empty if calls stand bare."""
        return next(iter(self.wrappers), Markers()).opener

    @property
    def closer(self) -> str:
        return self.declared.closer.strip() if self.declared else next(iter(self.wrappers), Markers()).closer

    @property
    def as_list(self) -> bool:
        return self.section.opener.rstrip().endswith("[")

    @property
    def start(self) -> str:
        """The text that every reply with a call begins with, up to its first brace or the tool's name."""
        fixed = SLOT.split(self.section.opener + self.each.opener)[0]
        return "".join(fixed.partition("{")[:2])

    @property
    def sample(self) -> str:
        """A call with placeholder names, to show the format."""
        return self.write([SAMPLE])

    def write(self, calls: Iterable[Writable]) -> str:
        written = [self._write_one(call, number) for number, call in enumerate(calls)]
        return self.section.around(self.separator.join(written)) if written else self.decline or ""

    def _write_one(self, call: Writable, number: int) -> str:
        as_json = isinstance(self.arguments, Bracketed) and self.arguments.syntax == "JSON"
        name = json.dumps(call.name, ensure_ascii=False)[1:-1] if '"{name}"' in self.each.opener else call.name
        arguments = call.arguments
        if isinstance(arguments, str) and not as_json:
            with suppress(ValueError, RecursionError):
                arguments = dict(decoded) if isinstance(decoded := json.loads(arguments), dict) else arguments
        # Mistral's ids must be nine letters or digits.
        each = Markers(*(filled(side, name=name, id=f"call{number:05}", index=str(number)) for side in self.each))
        return each.around(arguments if isinstance(arguments, str) else self.arguments.write(arguments))
