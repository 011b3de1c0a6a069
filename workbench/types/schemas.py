"""JSON Schemas and tool definitions: reading and checking them."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators

Json = dict[str, Any]

_MESSAGE_CHARS = 200


def read_json(text: str) -> Any:
    """Parse JSON that a user typed. Raises ValueError with the place of the fault."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def editable(value: object) -> str:
    """JSON as a preset holds it: indented, and empty for none."""
    return json.dumps(value, indent=2, ensure_ascii=False) if value else ""


def terminal_safe(json_text: str) -> str:
    """JSON leaves DEL, the C1 controls and two line separators as they are, which a terminal or a reader would obey."""
    return re.sub(r"[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", json_text)


def checked_schema(schema: Any) -> Json:
    """The schema itself, if it is one. Raises ValueError otherwise."""
    if not isinstance(schema, dict):
        raise ValueError("a schema must be a JSON object")
    try:
        dialect_of(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema at {error.json_path}: {shortened(error.message)}") from None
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


def dialect_of(schema: Json) -> Any:
    return validators.validator_for(schema, default=Draft202012Validator)


def shortened(message: str) -> str:
    half = _MESSAGE_CHARS // 2
    return message if len(message) <= _MESSAGE_CHARS else f"{message[:half]}…{message[-half:]}"
