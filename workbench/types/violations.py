"""Checking a value against a JSON Schema, with no network and no pattern that can hang."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, Self

import regex
from jsonschema import ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from workbench.types.schemas import Json, dialect_of, shortened

_PATTERN_SECONDS = 0.5
_TABLES = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")


def violations(value: Any, schema: Json) -> Iterator[str]:
    """How the value breaks the schema, one line each. A check that cannot be made counts as broken."""
    try:
        # An empty registry keeps `$ref` off the network.
        validator = _with_timed_patterns(dialect_of(schema))(
            _without_untimed_patterns(schema, value), registry=Registry()
        )
        for error in validator.iter_errors(value):
            yield f"{error.json_path}: {shortened(error.message)}"
    except Unresolvable as error:
        yield f"the schema's $ref {error.ref!r} does not point inside the schema"
    except RecursionError:
        yield "the value or its schema is nested too deeply to check"
    except TimeoutError:
        yield "a pattern in the schema took too long to match"


@cache
def _with_timed_patterns(dialect: Any) -> Any:
    return validators.extend(dialect, {"pattern": _timed_pattern})  # type: ignore[no-untyped-call]


def _timed_pattern(_validator: object, pattern: str, value: Any, _schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _without_untimed_patterns(schema: Any, value: Any) -> Any:
    """jsonschema would match with `re`, which cannot be stopped: for `patternProperties`, and under a `$schema`."""
    if isinstance(schema, list):
        return [_without_untimed_patterns(inner, value) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {}
    for key, inner in schema.items():
        if key in _TABLES and isinstance(inner, dict):
            copy[key] = {
                _Matched(name, value) if key == "patternProperties" else name: _without_untimed_patterns(one, value)
                for name, one in inner.items()
            }
        elif key != "$schema":
            copy[key] = inner if key in ("const", "enum") else _without_untimed_patterns(inner, value)
    return copy


class _Matched(str):
    """A pattern, replaced by a plain list of those names in a value that it matches."""

    pattern: str

    def __new__(cls, pattern: str, value: Any) -> Self:
        names = (name for name in set(_names(value)) if regex.search(pattern, name, timeout=_PATTERN_SECONDS))
        listed = "|".join(["(?!)", *map(re.escape, names)])
        # The comment keeps two patterns apart that match the same names.
        matched = super().__new__(cls, rf"(?#{hash(pattern)})\A(?:{listed})\Z")
        matched.pattern = pattern
        return matched

    def __repr__(self) -> str:
        return repr(self.pattern)


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names(inner)
