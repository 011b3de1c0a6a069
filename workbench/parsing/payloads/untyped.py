"""This module gives a type to a value that its dialect writes as plain text. The tool's schema decides."""

import json
from typing import Any

from workbench.parsing.payloads.values import UnreadableError, read_alone
from workbench.types.schemas import Json

_TYPE_NAMES = {str: "string", type(None): "null"}


def allowed_types(parameters: Json, key: str) -> set[str]:
    """Returns the JSON types that a parameter may have. The set is empty where the schema does not say."""
    types: set[str] = set()
    followed: set[str] = set()
    pending = [parameters.get("properties", {}).get(key, parameters.get("additionalProperties"))]
    while pending:
        schema = pending.pop()
        if not isinstance(schema, dict):
            continue
        declared = schema.get("type", [])
        if not isinstance(declared, list):
            declared = [declared]
        types.update(map(str, declared))
        choices = [schema["const"]] if "const" in schema else schema.get("enum", [])
        types.update(_TYPE_NAMES.get(type(choice), "other") for choice in choices)
        for keyword in ("anyOf", "oneOf", "allOf"):
            pending += schema.get(keyword, [])
        reference = schema.get("$ref")
        if isinstance(reference, str) and reference not in followed:
            followed.add(reference)
            pending.append(_resolve(parameters, reference))
    return types


def typed_argument(written: str, parameters: Json, key: str, *, is_text: bool | None = None) -> Any:
    """Returns an argument's value. `is_text` is what the dialect itself says of it, if it says anything."""
    if is_text:
        return written
    types = allowed_types(parameters, key)
    if is_text is False:
        types.discard("string")
        if not types:
            # Any set that is not empty and lacks "string" makes `typed` read the text as JSON.
            types = {"any"}
    return typed(written, types)


def typed(written: str, types: set[str]) -> Any:
    """Returns the value that a text stands for. Text that fits none of the types is kept, for the check to refuse."""
    if "string" in types:
        is_null = "null" in types and written in ("null", "None")
        return None if is_null else written
    try:
        value, notes = read_alone(written, "JSON")
    except UnreadableError:
        return written
    if types or (isinstance(value, list | dict) and not notes):
        return value
    # With no schema to ask, `3.10` and `"a"` stay as they are written.
    if isinstance(value, str) or json.dumps(value) != written:
        return written
    return value


def _resolve(root: Any, reference: str) -> Any:
    """Returns what a reference such as "#/$defs/City" points to, or None."""
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root
