"""A `Toolset` holds the tools on offer: as the user defined them, and as the model sees them once slimmed.

Slimming makes tools easier for a small model. It drops namespaces from names, shortens descriptions, and lifts the
fields of a nested object to the top, so that `address.city` becomes `address_city`.
"""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from workbench.types.diagnosis import Call
from workbench.types.preset import Preset
from workbench.types.schemas import Json

MAX_ENUM_SHOWN = 5
_SENTENCE_END = re.compile(
    r"""
      (?<!\be\.g) (?<!\bi\.e) (?<!\betc) [.!?] (?=\s+[A-Z])   # a stop before a capital, but not in "e.g. Paris"
    | [。！？]
    | \n
    """,
    re.VERBOSE,
)
# It matches from the start of a sentence such as "The default is 10."
_ABOUT_A_DEFAULT = re.compile(r"[^.。]{0,60}(?:default|默认).*", re.IGNORECASE)
_SEARCHED_CHARS = 500
"""A sentence about a default is looked for this far past a description's first sentence."""
_PROSE_KEYS = ("title", "examples", "$comment", "$schema")

Path = tuple[str, ...]
"""Where a lifted parameter belongs: the name of its object, and its own name in there."""


@dataclass(frozen=True)
class Toolset:
    original: list[Json]
    shown: list[Json]
    slimmed: bool = False
    _origins: dict[str, tuple[str, dict[str, Path]]] = field(default_factory=dict)
    """For each shown name: the original name, and where each shown parameter belongs."""

    @classmethod
    def of(cls, tools: list[Json], *, slim: bool = False) -> Self:
        if not slim:
            return cls(tools, tools)
        functions = [tool["function"] for tool in tools]
        tails = Counter(_tail(function["name"]) for function in functions)
        shown = []
        origins = {}
        for function in functions:
            tail = _tail(function["name"])
            name = tail if tails[tail] == 1 else function["name"]
            parameters, paths = _flatten(_trim(function.get("parameters") or {}))
            description = first_sentence(function.get("description"))
            shown.append(
                {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
            )
            origins[name] = (function["name"], paths)
        return cls(tools, shown, slimmed=True, _origins=origins)

    @classmethod
    def for_preset(cls, preset: Preset) -> Self:
        return cls.of(preset.prompt.offered_tools(), slim=preset.remedies.slim_tools)

    def listing(self) -> str:
        """Returns the tools as the prompt lists them: full JSON, or signatures once slimmed."""
        if self.slimmed:
            return "\n".join(_signature(tool["function"]) for tool in self.shown)
        return "\n".join(json.dumps(tool, ensure_ascii=False) for tool in self.shown)

    def readable(self) -> list[Json]:
        """Returns the tools that a call may name. Examples and earlier turns can still teach a tool's original name."""
        taken = {tool["function"]["name"] for tool in self.shown}
        return self.shown + [tool for tool in self.original if tool["function"]["name"] not in taken]

    def shown_names(self, originals: Collection[str]) -> set[str]:
        """Returns the names under which the model sees these tools, once slimmed."""
        return {shown for shown, (original, _) in self._origins.items() if original in originals}

    def restore(self, call: Call) -> Call:
        """Returns the call under its original name, with flattened parameters nested again."""
        name, paths = self._origins.get(call.name, (call.name, {}))
        arguments = {key: value for key, value in call.arguments.items() if key not in paths}
        for key, value in call.arguments.items():
            if key not in paths:
                continue
            parent_name, inner_name = paths[key]
            parent = arguments.get(parent_name, {})
            if isinstance(parent, dict):
                arguments[parent_name] = parent | {inner_name: value}
            else:
                arguments[key] = value  # The model gave the parent a value that cannot hold fields.
        return Call(name=name, arguments=arguments)

    def _shown_as(self, original_name: str) -> tuple[str, dict[str, Path]]:
        """Returns the name under which the model sees a tool, and where each of its lifted parameters belongs."""
        for shown, (original, paths) in self._origins.items():
            if original == original_name:
                return shown, paths
        return original_name, {}

    def as_shown(self, call: Call) -> Call:
        """Returns the call as the model would write it, which is the reverse of `restore`."""
        name, paths = self._shown_as(call.name)
        flat_names = {path: flat_name for flat_name, path in paths.items()}
        arguments = Json()
        for key, value in call.arguments.items():
            has_fields = isinstance(value, dict) and bool(value)
            if has_fields and all((key, inner_name) in flat_names for inner_name in value):
                for inner_name, inner_value in value.items():
                    arguments[flat_names[key, inner_name]] = inner_value
            else:
                arguments[key] = value
        return Call(name=name, arguments=arguments)


def first_sentence(text: object) -> str:
    text = str(text or "").strip()
    end = _SENTENCE_END.search(text)
    return text[: end.end()].strip() if end else text


def _gist(description: str) -> str:
    """Returns the first sentence, and any about a default: a model that is not told the default makes one up."""
    first = first_sentence(description)
    after_first = description.strip()[len(first) :]
    default = _ABOUT_A_DEFAULT.search(after_first[:_SEARCHED_CHARS])
    return f"{first} {first_sentence(default[0])}" if default else first


def _tail(name: str) -> str:
    """Returns a name without its namespace: `factorial` for `math.factorial` or `math__factorial`."""
    return re.split(r"[./:]|__", name)[-1] or name


def _trim(schema: Any) -> Any:
    """Returns the schema without the words that only document. What constrains a value stays."""
    if not isinstance(schema, dict):
        return schema
    trimmed = {key: value for key, value in schema.items() if key not in _PROSE_KEYS}
    if "description" in trimmed:
        trimmed["description"] = _gist(str(trimmed["description"] or ""))
    if "items" in trimmed:
        trimmed["items"] = _trim(trimmed["items"])
    if "properties" in trimmed:
        trimmed["properties"] = {name: _trim(inner) for name, inner in trimmed["properties"].items()}
    return trimmed


def _flatten(schema: Json) -> tuple[Json, dict[str, Path]]:
    """Lifts the fields of nested objects to the top, where that loses nothing. It also returns where each came from."""
    outer = schema.get("properties", {})
    required = schema.get("required", [])
    properties: Json = {}
    paths: dict[str, Path] = {}
    needed = [name for name in required if name not in outer]
    for name, inner in outer.items():
        is_object = isinstance(inner, dict) and inner.get("type") == "object"
        fields = inner.get("properties", {}) if is_object else {}
        flat = {f"{name}_{key}": key for key in fields}
        names_clash = any(flat_name in outer or flat_name in properties for flat_name in flat)
        # A required object with only optional fields could vanish from a flat call.
        could_vanish = is_object and name in required and not inner.get("required")
        if not flat or names_clash or could_vanish:
            properties[name] = inner
            if name in required:
                needed.append(name)
            continue
        for flat_name, key in flat.items():
            properties[flat_name] = fields[key]
            paths[flat_name] = (name, key)
            if name in required and key in inner.get("required", []):
                needed.append(flat_name)
    return schema | {"properties": properties, "required": needed}, paths


def _signature(function: Json) -> str:
    """Returns a line such as `search(query: string, limit?: integer = 10) Finds pages.`, and one for each note."""
    schema = function["parameters"]
    heading = f"{function['name']}({_fields(schema, schema)}) {function['description']}"
    lines = [heading.strip()]
    for name, inner in schema["properties"].items():
        if isinstance(inner, dict) and inner.get("description"):
            lines.append(f"  {name}: {inner['description']}")
    return "\n".join(lines)


def _fields(schema: Json, root: Json, depth: int = 0) -> str:
    fields = []
    for name, inner in schema["properties"].items():
        mark = "" if name in schema.get("required", []) else "?"
        fields.append(f"{name}{mark}: {_type(inner, root, depth + 1)}{_default(inner)}")
    return ", ".join(fields)


def _default(schema: Any) -> str:
    if not isinstance(schema, dict) or schema.get("default") is None:
        return ""
    return " = " + json.dumps(schema["default"], ensure_ascii=False)


def _type(schema: Any, root: Json, depth: int) -> str:
    """Returns a schema as a short type for a signature, such as `[string]` or `"asc"|"desc"`."""
    # The depth ends a schema that refers to itself.
    if not isinstance(schema, dict) or depth > 5:
        return "any"
    if reference := re.fullmatch(r"#/(\$defs|definitions)/(.+)", schema.get("$ref", "")):
        section, name = reference.groups()
        return _type(root.get(section, {}).get(name), root, depth + 1)
    values = schema.get("enum")
    if not values and "const" in schema:
        values = [schema["const"]]
    if values:
        listed = [json.dumps(value, ensure_ascii=False) for value in values[:MAX_ENUM_SHOWN]]
        if len(values) > MAX_ENUM_SHOWN:
            listed.append("...")
        return "|".join(listed)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return "|".join(_type(choice, root, depth + 1) for choice in choices)
    if schema.get("properties"):
        return f"{{{_fields(schema, root, depth)}}}"
    kind = schema.get("type", "any")
    if kind == "array":
        return f"[{_type(schema.get('items'), root, depth + 1)}]"
    return "|".join(kind) if isinstance(kind, list) else str(kind)
