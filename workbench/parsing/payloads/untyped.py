"""Gives a type to a value that its dialect writes as plain text. The tool's schema decides."""

import json
from typing import Any

from workbench.parsing.payloads.values import UnreadableError, read_alone
from workbench.types.schemas import Json

_TYPE_NAMES = {str: "string", type(None): "null"}


def allowed_types(parameters: Json, key: str) -> set[str]:
    """The JSON types that a parameter may have. Empty where the schema does not say."""
    types: set[str] = set()
    followed: set[str] = set()
    pending = [parameters.get("properties", {}).get(key, parameters.get("additionalProperties"))]
    while pending:
        schema = pending.pop()
        if not isinstance(schema, dict):
            continue
        declared = schema.get("type", [])
        types.update(map(str, declared) if isinstance(declared, list) else [str(declared)])
        choices = [schema["const"]] if "const" in schema else schema.get("enum", [])
        types.update(_TYPE_NAMES.get(type(choice), "other") for choice in choices)
        pending += [branch for keyword in ("anyOf", "oneOf", "allOf") for branch in schema.get(keyword, [])]
        if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
            followed.add(reference)
            pending.append(_resolve(parameters, reference))
    return types


def typed_argument(written: str, parameters: Json, key: str, *, is_text: bool | None = None) -> Any:
    """`is_text` is what the dialect itself says of the value, if it says anything."""
    if is_text:
        return written
    types = allowed_types(parameters, key)
    return typed(written, types if is_text is None else (types - {"string"} or {"any"}))


def typed(written: str, types: set[str]) -> Any:
    """The value that the text stands for. Text that fits none of the types is kept, for the check to refuse."""
    if "string" in types:
        return None if "null" in types and written in ("null", "None") else written
    try:
        value, notes = read_alone(written, "JSON")
    except UnreadableError:
        return written
    if types or (isinstance(value, list | dict) and not notes):
        return value
    # With no schema to ask, `3.10` and `"a"` stay as they are written.
    return value if not isinstance(value, str) and json.dumps(value) == written else written


def _resolve(root: Any, reference: str) -> Any:
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root
