"""JSON Schemas and tool definitions: reading them, and checking that they are sound."""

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
"""The keywords that hold schemas under names of the user's choosing."""
LEFT_OUT = "x-unchecked"
"""Where `readable_schema` lists the parts that it took out."""

_MESSAGE_CHARS = 200


class _Unsound(NamedTuple):
    path: tuple[str | int, ...]
    place: str
    problem: str


def read_json(text: str) -> Any:
    """Parse JSON that a user typed. Raises ValueError with the place of the fault."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(say("schemas.not_json", problem=error.msg, line=error.lineno, column=error.colno)) from None
    except RecursionError:
        raise ValueError(say("schemas.json_too_deep")) from None


def editable(value: object) -> str:
    """JSON as a preset holds it: indented, and empty for none."""
    return json.dumps(value, indent=2, ensure_ascii=False) if value else ""


def terminal_safe(json_text: str) -> str:
    """JSON leaves DEL, the C1 controls and two line separators as they are, which a terminal or a reader would obey."""
    return re.sub(r"[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", json_text)


def checked_schema(schema: Any) -> Json:
    """The schema itself, if it is one. Raises ValueError otherwise. Patterns are judged when they are used."""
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
    """Somebody else's schema, which cannot be refused. Its unsound parts are taken out, and listed in it."""
    try:
        text = json.dumps(schema)
        readable = json.loads(text)
        left_out = []
        while isinstance(readable, dict) and (unsound := _unsound_parts(text)):
            left_out += [part.place for part in unsound]
            for part in unsound:
                _take_out(readable, part.path)
            text, before = json.dumps(readable), text
            readable = None if text == before else readable
    except RecursionError:
        readable = None
    if not isinstance(readable, dict):
        return {LEFT_OUT: ["$"]}
    return readable | {LEFT_OUT: list(dict.fromkeys(left_out))} if left_out else readable


def checked_tools(tools: Any) -> list[Json]:
    """Tools in OpenAI's form. A bare function definition is wrapped, and a lone tool becomes a list."""
    if not isinstance(tools, list | dict):
        raise ValueError(say("schemas.not_tools"))
    checked: dict[str, Json] = {}
    for number, function in enumerate(_functions(tools), 1):
        if not (name := function.get("name")):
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
    """Somebody else's tools, which cannot be refused: each name once, with a readable schema."""
    named = {function["name"]: function for function in _functions(tools) if function.get("name")}
    for function in named.values():
        if function.get("parameters"):
            function["parameters"] = readable_schema(function["parameters"])
    return checked_tools(list(named.values()))


def parameters_by_name(tools: list[Json]) -> dict[str, Json]:
    """Each checked tool's schema for its arguments."""
    return {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in tools}


def dialect_of(schema: Json) -> Any:
    named = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator


def shortened(message: str) -> str:
    half = _MESSAGE_CHARS // 2
    return message if len(message) <= _MESSAGE_CHARS else f"{message[:half]}…{message[-half:]}"


def _functions(tools: Any) -> Iterator[Json]:
    """A copy of each tool's function. It is empty where the tool has no name."""
    for tool in tools if isinstance(tools, list) else [tools]:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            yield {key: value for key, value in function.items() if key != "type"}
        else:
            yield {}


@lru_cache(maxsize=1024)
def _unsound_parts(schema_text: str) -> tuple[_Unsound, ...]:
    schema = json.loads(schema_text)
    dialect = dialect_of(schema)
    errors = (best_match([error]) for error in dialect(dialect.META_SCHEMA).iter_errors(schema))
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
    for holder, key, in_table in steps[-1:]:
        if in_table:
            holder[key] = {}
        else:
            del holder[key]
