"""This module loads tools.toml: the servers, services, gateways and clients that a report can name."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

Knob = Literal["cap", "window", "timeout", "thinking", "repeats", "reasoning", "schema"]
"""A knob is something that a caller can set, under a name that differs from tool to tool."""


class Default(NamedTuple):
    """This is a limit that a tool applies, or once applied, without being asked."""

    knob: Knob
    value: int
    """It counts tokens, or seconds for a time-out."""
    source: str


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    title: str
    hop: Literal["server", "gateway", "client"]
    signs: re.Pattern[str]
    models: re.Pattern[str] | None
    """The names of a service's models. They give it away only where no server is named, as others serve them too."""
    setup: str
    """A server's table in `fixes/setup/settings.py`."""
    knobs: dict[Knob, str]
    """What to write for each knob. `{size}` stands for its value."""
    defaults: tuple[Default, ...]

    def setting(self, knob: Knob, size: int = 0) -> str:
        return self.knobs[knob].replace("{size}", str(size))


def _tool(name: str, table: dict[str, Any]) -> Tool:
    # The patterns are in lower case, as is the text that they search. That is several times faster than IGNORECASE.
    return Tool(
        name=name,
        title=table["title"],
        hop=table["hop"],
        signs=re.compile(table["signs"]),
        models=re.compile(table["models"]) if "models" in table else None,
        setup=table.get("setup", "generic"),
        knobs=table.get("set", {}),
        defaults=tuple(Default(*row) for row in table.get("defaults", [])),
    )


_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
TOOLS = {name: _tool(name, table) for name, table in _TABLES.items()}
