"""These functions say what a request really carried, whoever built it and for whichever API."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import values_at
from workbench.types.schemas import Json, readable_schema, readable_tools


def cap_sent(request: Json) -> int | None:
    return _count_sent(request, "max_tokens")


def window_sent(request: Json) -> int | None:
    """Returns the window in any API's field. `APIS[api].setting(request, "window")` says whether that API heeds it."""
    return _count_sent(request, "window")


def stops_sent(request: Json) -> list[str]:
    stop = next(_sent(request, "stop"), None)
    stops = stop if isinstance(stop, list) else [stop]
    return [text for text in stops if isinstance(text, str) and text]


def tools_sent(request: Json) -> list[Json] | None:
    """Returns the tools that were offered, or None where the request does not show them."""
    functions = _first_read(request, ApiShape.functions)
    return None if functions is None else readable_tools(functions)


def schema_sent(request: Json) -> Json | None:
    """Returns the schema that the reply had to fit. JSON mode counts as the schema that allows any JSON."""
    schema = _first_read(request, ApiShape.schema)
    return None if schema is None else readable_schema(schema)


def _first_read(request: Json, read: Callable[[ApiShape, Json], Any]) -> Any:
    """Returns what `read` finds in the request, by the first API with which it finds anything."""
    for api in APIS.values():
        value = read(api, request)
        if value is not None:
            return value
    return None


def _sent(request: Json, name: str) -> Iterator[Any]:
    return values_at(request, _paths(name))


@cache
def _paths(name: str) -> tuple[str, ...]:
    """Returns every API's paths for a setting, each once."""
    paths: list[str] = []
    # Chat completions go first: Anthropic's `max_tokens` must not go ahead of the names that outrank it there.
    for api in reversed(APIS.values()):
        paths += api.paths(name)
    return tuple(dict.fromkeys(paths))


def _count_sent(request: Json, name: str) -> int | None:
    """Returns the setting's first value that is a number from 1 up, within the range that JSON holds exactly."""
    for value in _sent(request, name):
        if type(value) in (int, float) and 1 <= value < 2**53:
            return int(value)
    return None
