"""The names of tools on their way to a model: some servers refuse `math.factorial`, and some templates drop all."""

import re
from collections.abc import Iterable
from itertools import count

from workbench.backends.apis.values import string, table
from workbench.types.schemas import Json

_MAX_CHARS = 64
_REFUSED = re.compile(r"[^a-zA-Z0-9_-]")


def names_of(tools: Iterable[Json]) -> list[str]:
    """Of those that are functions."""
    return [name for tool in tools if (name := string(table(tool.get("function")).get("name")))]


def drops_tools(prompt: str | None, tools: Iterable[Json]) -> bool:
    """Whether the rendered prompt, where it is known, names none of the tools."""
    names = names_of(tools)
    return bool(prompt and names and not any(name in prompt for name in names))


def plain_names(names: Iterable[str]) -> dict[str, str]:
    """Each name that such a server refuses, and a plain one for it that no other tool has."""
    taken = set(names)
    renamed = {}
    for name in sorted(name for name in taken if len(name) > _MAX_CHARS or _REFUSED.search(name)):
        plain = _REFUSED.sub("_", name)
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        candidates = (plain[: _MAX_CHARS - len(ending)] + ending for ending in endings)
        renamed[name] = next(candidate for candidate in candidates if candidate not in taken)
        taken.add(renamed[name])
    return renamed


def offered_name(name: str, offered: Iterable[str]) -> str:
    """The offered tool that was sent under this name. Any other name stays as it is."""
    return next((original for original, plain in plain_names(offered).items() if plain == name), name)
