"""This module brings stored JSON or TOML up to date, one format after another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.schemas import Json

Migration = Callable[[Json], Json]
"""A migration takes the values of one format, and gives those of the next."""


def migrated(values: Mapping[str, Any], migrations: Sequence[Migration]) -> Json:
    """Returns the values in the latest format. Raises InputError for a format beyond that.

    The first migration leads from format 1 to 2, and so on.
    """
    current = dict(values)
    latest = len(migrations) + 1
    stated = current.get("format", 1)
    is_a_whole_number = type(stated) in (int, float) and stated % 1 == 0
    if not is_a_whole_number or stated < 1:
        raise InputError(about("format", say("storage.no_format")))
    if stated > latest:
        raise InputError(about("format", say("storage.newer_format", found=stated, latest=latest)))
    for version in range(int(stated), latest):
        migration = migrations[version - 1]
        current = migration(current) | {"format": version + 1}
    return current


def taken_out(values: Json, path: Sequence[str | int]) -> Json:
    """Removes the value that a validation error's path points to, and returns it as {dotted path: value}.

    Where the path ends in a list's item, or goes on to a key that is not there, the last key that exists is removed.
    """
    holder: Any = values
    keys = []
    for depth, step in enumerate(path, 1):
        if isinstance(holder, dict) and step in holder:
            keys.append((holder, step, depth))
        elif not (isinstance(holder, list) and isinstance(step, int)):
            break
        holder = holder[step]
    holder, step, depth = keys[-1]
    dotted_path = ".".join(map(str, path[:depth]))
    return {dotted_path: holder.pop(step)}
