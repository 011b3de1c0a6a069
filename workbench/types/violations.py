"""This module checks a value against a JSON Schema, with no network and no pattern that can hang."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, Self

from jsonschema import ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from workbench.messages import Message, say
from workbench.types.errors import about
from workbench.types.patterns import compiled
from workbench.types.schemas import LEFT_OUT, TABLES, Json, dialect_of, shortened

_PATTERN_SECONDS = 0.5
_HOLDING_VALUES = ("const", "enum", "default", "examples")
"""What these keywords hold is no schema, however it looks."""
_WORDED = (
    *("type", "enum", "const", "pattern", "minimum", "maximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)


def violations(value: Any, schema: Json) -> Iterator[Message]:
    """Yields how the value breaks the schema, apart from what is `unchecked`. A check that cannot end is a breach."""
    try:
        text = json.dumps(schema, default=str)
        depends_on_the_value = '"patternProperties"' in text
        validator = _validator(schema, value) if depends_on_the_value else _kept_validator(text)
        for error in validator.iter_errors(value):
            yield about(error.json_path, _worded(error))
    except Unresolvable as error:
        yield say("schemas.outside_reference", reference=error.ref)
    except RecursionError:
        yield say("schemas.too_deep_to_check")
    except TimeoutError:
        yield say("schemas.slow_pattern")


def unchecked(schema: Json) -> tuple[Message, ...]:
    """Returns a sentence for each part of the schema that `violations` has to pass over."""
    return _unchecked(json.dumps(schema, default=str))


@lru_cache(maxsize=1024)
def _unchecked(schema_text: str) -> tuple[Message, ...]:
    schema = json.loads(schema_text)
    patterns: list[str] = []

    def collected(inner: Json) -> Json:
        patterns.extend([inner.get("pattern", ""), *inner.get("patternProperties", ())])
        return inner

    _rewritten(schema, collected)
    unreadable = [pattern for pattern in dict.fromkeys(patterns) if not compiled(pattern)]
    left_out = schema[LEFT_OUT] if isinstance(schema.get(LEFT_OUT), list) else []
    return (
        *(say("schemas.unchecked_part", place=str(place)) for place in left_out),
        *(say("schemas.unchecked_pattern", pattern=shortened(pattern)) for pattern in unreadable),
    )


def _worded(error: Any) -> str:
    """Words a fault. The usual ones have an entry in the catalogue, and the others keep jsonschema's words."""
    keyword = error.validator
    rule = error.validator_value
    schema = error.schema
    if keyword == "required" and isinstance(rule, list):
        missing = next(name for name in rule if error.message.startswith(repr(name)))
        return say("schemas.broken.required", name=missing)
    if keyword == "additionalProperties" and "patternProperties" not in schema:
        names = [name for name in error.instance if name not in schema.get("properties", {})]
        listed = ", ".join(map(repr, names))
        return say("schemas.broken.additionalProperties", names=shortened(listed))
    if keyword in _WORDED:
        return say(f"schemas.broken.{keyword}", value=shortened(repr(error.instance)), rule=shortened(repr(rule)))
    return shortened(error.message)


@lru_cache(maxsize=1024)
def _kept_validator(schema_text: str) -> Any:
    return _validator(json.loads(schema_text), None)


def _validator(schema: Json, value: Any) -> Any:
    """Returns a validator for the value, all of whose patterns have a time limit.

    jsonschema matches with `re`, which cannot be stopped, for `patternProperties` and under a `$schema`. So the first
    are matched beforehand, and the second is taken out.
    """

    def timed(inner: Json) -> Json:
        inner.pop("$schema", None)
        if patterns := inner.get("patternProperties"):
            inner["patternProperties"] = {
                _Matched(pattern, value): rule if compiled(pattern) else {} for pattern, rule in patterns.items()
            }
        return inner

    validator_class = _with_timed_patterns(dialect_of(schema))
    # An empty registry keeps `$ref` off the network.
    return validator_class(_rewritten(schema, timed), registry=Registry())


@cache
def _with_timed_patterns(dialect: Any) -> Any:
    return validators.extend(dialect, {"pattern": _timed_pattern})  # type: ignore[no-untyped-call]


def _timed_pattern(_validator: object, pattern: str, value: Any, _schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("")


def _matches(pattern: str, text: str) -> bool:
    """A pattern that cannot be read lets everything pass, which `unchecked` says."""
    readable = compiled(pattern)
    return not readable or bool(readable.search(text, timeout=_PATTERN_SECONDS))


def _rewritten(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Returns a copy in which the schema, and each one inside it, has been through `change`."""
    if isinstance(schema, list):
        return [_rewritten(inner, change) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {}
    for key, inner in schema.items():
        if key in TABLES and isinstance(inner, dict):
            copy[key] = {name: _rewritten(named_schema, change) for name, named_schema in inner.items()}
        elif key in _HOLDING_VALUES:
            copy[key] = inner
        else:
            copy[key] = _rewritten(inner, change)
    is_a_schema = isinstance(copy.get("pattern", ""), str) and isinstance(copy.get("patternProperties", {}), dict)
    return change(copy) if is_a_schema else copy


class _Matched(str):
    """This replaces a pattern of `patternProperties` with one that is safe for jsonschema to match.

    The real pattern is matched against the keys of the value here, under a time limit. The replacement only lists the
    keys that matched. Its `repr` is the real pattern, which error messages then show.
    """

    pattern: str

    def __new__(cls, pattern: str, value: Any) -> Self:
        names = (name for name in set(_names(value)) if _matches(pattern, name))
        # (?!) matches nothing, which is right where no name matched.
        listed = "|".join(["(?!)", *map(re.escape, names)])
        # The regex comment (?#...) keeps two patterns apart that match the same names.
        matched = super().__new__(cls, rf"(?#{hash(pattern)})\A(?:{listed})\Z")
        matched.pattern = pattern
        return matched

    def __repr__(self) -> str:
        return repr(self.pattern)


def _names(value: Any) -> Iterator[str]:
    """Yields the keys of a JSON value, at every depth."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield name
            yield from _names(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _names(inner)
