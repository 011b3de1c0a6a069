"""This module reads JSON Schemas and tool definitions, and checks that they are sound.

The user's own are refused when they are not. Those in a captured request are made readable instead.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match

from workbench.messages import say

Json = dict[str, Any]

TABLES = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
"""These keywords hold schemas under names of the user's choosing."""
LEFT_OUT = "x-unchecked"
"""Under this key, `readable_schema` lists the parts that it took out."""

_MESSAGE_CHARS = 200


class _Unsound(NamedTuple):
    """This is a part of a schema that breaks the rules of JSON Schema. `place` is its `path` written as text."""

    path: tuple[str | int, ...]
    place: str
    problem: str


def read_json(text: str) -> Any:
    """Parses JSON that a user typed. Raises ValueError with the place of the fault."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(say("schemas.not_json", problem=error.msg, line=error.lineno, column=error.colno)) from None
    except RecursionError:
        raise ValueError(say("schemas.json_too_deep")) from None


def editable(value: object) -> str:
    """Returns JSON as a preset holds it: indented, and empty for none."""
    return json.dumps(value, indent=2, ensure_ascii=False) if value else ""


def terminal_safe(json_text: str) -> str:
    """Escapes what JSON leaves and a terminal or a reader would obey: DEL, the C1 controls and two line separators."""
    return re.sub(r"[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", json_text)


def checked_schema(schema: Any) -> Json:
    """Returns the schema if it is sound, and raises ValueError otherwise. Patterns are judged when they are used."""
    if not isinstance(schema, dict):
        raise ValueError(say("schemas.not_an_object"))
    try:
        unsound = _unsound_parts(json.dumps(schema, default=str))
    except RecursionError:
        raise ValueError(say("schemas.too_deep")) from None
    if unsound:
        raise ValueError(say("schemas.unsound", place=unsound[0].place, problem=unsound[0].problem))
    return schema


def readable_schema(schema: Any) -> Json:
    """Returns somebody else's schema, which cannot be refused. Its unsound parts are taken out, and listed in it."""
    try:
        readable = _without_unsound_parts(schema)
    except RecursionError:
        readable = None
    # "$" is the path of the whole schema, so this one allows anything and says that nothing is checked.
    return {LEFT_OUT: ["$"]} if readable is None else readable


def _without_unsound_parts(schema: Any) -> Json | None:
    """Returns a sound copy of the schema, or None if taking parts out cannot make one."""
    text = json.dumps(schema)
    copy = json.loads(text)
    if not isinstance(copy, dict):
        return None
    left_out = []
    while unsound := _unsound_parts(text):
        for part in unsound:
            left_out.append(part.place)
            _take_out(copy, part.path)
        text_before = text
        text = json.dumps(copy)
        if text == text_before:
            return None
    if left_out:
        copy[LEFT_OUT] = list(dict.fromkeys(left_out))
    return copy


def checked_tools(tools: Any) -> list[Json]:
    """Returns tools in OpenAI's form. A bare function definition is wrapped, and a lone tool becomes a list."""
    if not isinstance(tools, list | dict):
        raise ValueError(say("schemas.not_tools"))
    checked: dict[str, Json] = {}
    for number, function in enumerate(_functions(tools), 1):
        name = function.get("name")
        if not name:
            raise ValueError(say("schemas.nameless_tool", number=number))
        if name in checked:
            raise ValueError(say("schemas.same_name", name=name))
        try:
            checked_schema(function.get("parameters") or {})
        except ValueError as error:
            raise ValueError(say("schemas.parameters", name=name, problem=str(error))) from None
        checked[name] = {"type": "function", "function": function}
    return list(checked.values())


def readable_tools(tools: Any) -> list[Json]:
    """Returns somebody else's tools, which cannot be refused: each name once, with a readable schema."""
    named = {function["name"]: function for function in _functions(tools) if function.get("name")}
    for function in named.values():
        if function.get("parameters"):
            function["parameters"] = readable_schema(function["parameters"])
    return [{"type": "function", "function": function} for function in named.values()]


def parameters_by_name(tools: list[Json]) -> dict[str, Json]:
    """Returns each checked tool's schema for its arguments."""
    return {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in tools}


def dialect_of(schema: Json) -> Any:
    """Returns the class of validator for the version of JSON Schema that the schema names, or else for 2020-12."""
    if not isinstance(schema.get("$schema"), str):
        return Draft202012Validator
    return validators.validator_for(schema, default=Draft202012Validator)


def shortened(message: str) -> str:
    half = _MESSAGE_CHARS // 2
    return message if len(message) <= _MESSAGE_CHARS else f"{message[:half]}…{message[-half:]}"


def _functions(tools: Any) -> Iterator[Json]:
    """Yields a copy of each tool's function. It is empty where the tool has no name."""
    if not isinstance(tools, list):
        tools = [tools]
    for tool in tools:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            yield {key: value for key, value in function.items() if key != "type"}
        else:
            yield {}


@lru_cache(maxsize=1024)
def _unsound_parts(schema_text: str) -> tuple[_Unsound, ...]:
    schema = json.loads(schema_text)
    dialect = dialect_of(schema)
    validator = dialect(dialect.META_SCHEMA)
    errors = (best_match([error]) for error in validator.iter_errors(schema))
    return tuple(_Unsound(tuple(error.absolute_path), error.json_path, shortened(error.message)) for error in errors)


def _take_out(schema: Json, path: tuple[str | int, ...]) -> None:
    """Takes out the last keyword on the path. A named schema becomes one that allows anything."""
    steps: list[tuple[Json, str, bool]] = []
    holder: Any = schema
    in_table = False
    for step in path:
        if isinstance(step, str):
            if step not in holder:
                return
            steps.append((holder, step, in_table))
        holder = holder[step]
        in_table = step in TABLES and not in_table
    if not steps:
        return
    holder, key, in_table = steps[-1]
    if in_table:
        holder[key] = {}
    else:
        del holder[key]
