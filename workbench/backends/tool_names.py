"""This module looks after tools' names: some servers refuse `math.factorial`, and some templates drop every tool."""

import re
from collections.abc import Iterable

from workbench.backends.apis.values import string, table
from workbench.types.schemas import Json

_MAX_CHARS = 64
_REFUSED = re.compile(r"[^a-zA-Z0-9_-]")


def names_of(tools: Iterable[Json]) -> list[str]:
    """Returns the names of the tools that are functions."""
    functions = [table(tool.get("function")) for tool in tools]
    names = [string(function.get("name")) for function in functions]
    return [name for name in names if name]


def drops_tools(prompt: str | None, tools: Iterable[Json]) -> bool:
    """Whether the rendered prompt, where it is known, names none of the tools."""
    names = names_of(tools)
    return bool(prompt and names and not any(name in prompt for name in names))


def plain_names(names: Iterable[str]) -> dict[str, str]:
    """Maps each name that a strict server refuses to a substitute that it takes, and that no other tool has."""
    taken = set(names)
    refused = [name for name in taken if len(name) > _MAX_CHARS or _REFUSED.search(name)]
    renamed = {}
    for name in sorted(refused):
        renamed[name] = _free_name(_REFUSED.sub("_", name), taken)
        taken.add(renamed[name])
    return renamed


def _free_name(wanted: str, taken: set[str]) -> str:
    """Returns the wanted name cut to length, ending in `_2`, `_3` and so on if it is taken."""
    name = wanted[:_MAX_CHARS]
    number = 1
    while name in taken:
        number += 1
        ending = f"_{number}"
        name = wanted[: _MAX_CHARS - len(ending)] + ending
    return name


def offered_name(name: str, offered: Iterable[str]) -> str:
    """Returns the name of the offered tool that was sent under this name. Any other name stays as it is."""
    for original, sent_name in plain_names(offered).items():
        if sent_name == name:
            return original
    return name
