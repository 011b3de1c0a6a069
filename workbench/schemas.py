"""JSON Schemas and tool definitions: reading them, and checking values against them."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

Json = dict[str, Any]

_PATTERN_SECONDS = 0.5
_MESSAGE_CHARS = 200


def read_json(text: str) -> Any:
    """Parse JSON that a user typed. Raises ValueError with the place of the fault."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def checked_schema(schema: Any) -> Json:
    """The schema itself, if it is one. Raises ValueError otherwise."""
    if not isinstance(schema, dict):
        raise ValueError("a schema must be a JSON object")
    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema at {error.json_path}: {_short(error.message)}") from None
    except RecursionError:
        raise ValueError("the schema is nested too deeply") from None
    return schema


def checked_tools(tools: Any) -> list[Json]:
    """Tools in OpenAI's form. A bare function definition is wrapped, and a lone tool becomes a list."""
    if not isinstance(tools, list | dict):
        raise ValueError("tools must be a JSON list of tool definitions")
    checked: dict[str, Json] = {}
    for number, tool in enumerate(tools if isinstance(tools, list) else [tools], 1):
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if not isinstance(function, dict) or not isinstance(name := function.get("name"), str) or not name:
            raise ValueError(f"tool {number} has no name")
        if name in checked:
            raise ValueError(f"two tools are named {name!r}")
        try:
            checked_schema(function.get("parameters") or {})
        except ValueError as error:
            raise ValueError(f"parameters of {name!r}: {error}") from None
        checked[name] = {"type": "function", "function": {k: v for k, v in function.items() if k != "type"}}
    return list(checked.values())


def parameters_by_name(tools: list[Json]) -> dict[str, Json]:
    """Each checked tool's schema for its arguments."""
    return {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in tools}


def violations(value: Any, schema: Json) -> Iterator[str]:
    """How the value breaks the schema, one line each. A check that cannot be made counts as broken."""
    # An empty registry keeps `$ref` off the network.
    validator = _with_timed_patterns(_dialect(schema))(schema, registry=Registry())
    try:
        for error in validator.iter_errors(value):
            yield f"{error.json_path}: {_short(error.message)}"
    except Unresolvable as error:
        yield f"the schema's $ref {error.ref!r} does not point inside the schema"
    except RecursionError:
        yield "the value or its schema is nested too deeply to check"
    except TimeoutError:
        yield "a pattern in the schema took too long to match"


def _dialect(schema: Json) -> Any:
    return validators.validator_for(schema, default=Draft202012Validator)


@cache
def _with_timed_patterns(dialect: Any) -> Any:
    return validators.extend(dialect, {"pattern": _timed_pattern})  # type: ignore[no-untyped-call]


def _timed_pattern(_validator: object, pattern: str, value: Any, _schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _short(message: str) -> str:
    half = _MESSAGE_CHARS // 2
    return message if len(message) <= _MESSAGE_CHARS else f"{message[:half]}…{message[-half:]}"
