"""Servers send any type in any field. These accessors give an empty value in place of a wrong one."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from pydantic import alias_generators

from workbench.types.schemas import Json

_camel = cache(alias_generators.to_camel)


def table(value: Any) -> Json:
    """Returns the value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    """Returns the JSON objects in a list. Any other value has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(value: Any) -> int | None:
    """Returns the value if it is a whole number from zero up that JSON holds exactly. True and False are not."""
    return value if type(value) is int and 0 <= value < 2**53 else None


def string(value: Any) -> str:
    """Returns the value if it is a string, fit to store as UTF-8: half a surrogate pair becomes U+FFFD."""
    if not isinstance(value, str):
        return ""
    if value.isascii():
        return value
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(content: Any) -> str:
    """Returns the text of a message's content, which is a string or a list of parts. Images and audio are left out."""
    if isinstance(content, str):
        return string(content)
    texts = [string(part.get("text")) for part in tables(content)]
    return "\n".join(text for text in texts if text)


def member(fields: Any, name: str) -> Any:
    """Returns an object's field, whether the object spells the name in snake case or in camel case."""
    if not isinstance(fields, dict):
        return None
    return fields[name] if name in fields else fields.get(_camel(name))


def values_at(fields: Json, paths: Iterable[str]) -> Iterator[Any]:
    """Yields the value at each dotted path that has one."""
    for path in paths:
        value: Any = fields
        for name in path.split("."):
            value = member(value, name)
        if value is not None:
            yield value


def first_at(fields: Json, paths: Iterable[str]) -> Any:
    """Returns the value at the first dotted path that has one, or None."""
    return next(values_at(fields, paths), None)


def with_value(fields: Json, path: str, value: Any) -> Json:
    """Returns a copy with the value at a dotted path, in the spelling that is there. None takes the field out."""
    name, _, inner_path = path.partition(".")
    if _camel(name) in fields:
        name = _camel(name)
    if inner_path:
        inner = with_value(table(fields.get(name)), inner_path, value)
        value = inner or None  # An object that is left empty goes too.
    return without(fields, name) if value is None else fields | {name: value}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
