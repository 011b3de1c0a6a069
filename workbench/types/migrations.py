"""Bringing stored JSON or TOML up to date, one format after another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.schemas import Json

Migration = Callable[[Json], Json]
"""Takes the values of one format, and gives those of the next."""


def migrated(values: Mapping[str, Any], migrations: Sequence[Migration]) -> Json:
    """The first migration leads from format 1 to 2, and so on. Raises InputError for a format beyond the last."""
    current = dict(values)
    latest = len(migrations) + 1
    found = current.get("format", 1)
    if type(found) not in (int, float) or found < 1 or found % 1:
        raise InputError(about("format", say("storage.no_format")))
    if found > latest:
        raise InputError(about("format", say("storage.newer_format", found=found, latest=latest)))
    for version, migration in enumerate(migrations[int(found) - 1 :], int(found) + 1):
        current = migration(current) | {"format": version}
    return current


def taken_out(values: Json, path: Sequence[str | int]) -> Json:
    """Removes the last key on the path that exists, and gives its value under its dotted path."""
    holder: Any = values
    keys = []
    for depth, step in enumerate(path, 1):
        if isinstance(holder, dict) and step in holder:
            keys.append((holder, step, depth))
        elif not (isinstance(holder, list) and isinstance(step, int)):
            break
        holder = holder[step]
    holder, step, depth = keys[-1]
    return {".".join(map(str, path[:depth])): holder.pop(step)}
