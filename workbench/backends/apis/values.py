"""Servers send any type in any field. These accessors give an empty value in place of a wrong one."""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from typing import Any

from pydantic import alias_generators

from workbench.types.schemas import Json

_camel = cache(alias_generators.to_camel)


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def string(value: Any) -> str:
    """Storable as UTF-8: JSON can spell half a surrogate pair, which becomes U+FFFD."""
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if isinstance(value, str) else ""


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts. Images and audio are left out."""
    return string(content) or "\n".join(filter(None, (string(part.get("text")) for part in tables(content))))


def member(fields: Any, name: str) -> Any:
    """By its name in snake case or in camel case."""
    return table(fields).get(name, table(fields).get(_camel(name)))


def values_at(fields: Json, paths: Iterable[str]) -> Iterator[Any]:
    """The value at each dotted path that has one."""
    values = (reduce(member, path.split("."), fields) for path in paths)
    return (value for value in values if value is not None)


def first_at(fields: Json, paths: Iterable[str]) -> Any:
    """Returns the value at the first dotted path that has one, or None."""
    return next(values_at(fields, paths), None)


def with_value(fields: Json, path: str, value: Any) -> Json:
    """A copy with the value at a dotted path, in the spelling that is already there. None takes the field out."""
    name, _, rest = path.partition(".")
    name = _camel(name) if _camel(name) in fields else name
    if rest:
        value = with_value(table(fields.get(name)), rest, value) or None
    return without(fields, name) if value is None else fields | {name: value}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
