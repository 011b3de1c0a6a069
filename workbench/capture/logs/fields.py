"""Logs spell one value in many ways, and a table spells every value as text. These functions read any of them."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from workbench.backends.apis.values import count, member, string, table, values_at
from workbench.types.schemas import Json

_NUMBER = re.compile(r"\d{1,19}(\.\d{1,12})?", re.ASCII)
_LATEST_SECOND = 1e11
"""This is past the year 5000, so a larger time is in a smaller unit."""


def decoded(value: Any) -> Any:
    """Returns the object or array that a string spells, even if it was encoded twice. Any other value stays."""
    inner = value
    while isinstance(inner, str) and inner.lstrip().startswith(("{", "[", '"')):
        try:
            inner = json.loads(inner)
        except (ValueError, RecursionError):
            return value
    return inner if isinstance(inner, dict | list) else value


def object_in(value: Any) -> Json:
    return table(decoded(value))


def given(fields: Json, *paths: str) -> Any:
    """Returns the first value at these dotted paths that is not empty, in snake case or in camel case."""
    return next((value for value in values_at(fields, paths) if value not in ("", [], {}, "null", "{}", "[]")), None)


def word(fields: Json, *paths: str) -> str:
    return string(given(fields, *paths))


def number(value: Any) -> Any:
    """Returns the number that a string spells. Any other value stays."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value) if "." in value else int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def tokens(fields: Json, *paths: str) -> int | None:
    """Returns the first count above zero. Logs write a zero where no count came."""
    counts = (count(number(value)) for value in values_at(fields, paths))
    return next(filter(None, counts), None)


def time_in(fields: Json, *names: str) -> datetime | None:
    """Returns the time in ISO form, or since 1970 in any unit from seconds to nanoseconds. With no zone it is UTC."""
    for name in names:
        value = number(member(fields, name))
        with suppress(ValueError, TypeError, OverflowError, OSError):
            if isinstance(value, str):
                moment = datetime.fromisoformat(value.strip('" '))
                return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            for per_second in (1, 10**3, 10**6, 10**9):
                if 0 < value / per_second < _LATEST_SECOND:
                    return datetime.fromtimestamp(value / per_second, UTC)
    return None
