"""The tools on offer: as the user defined them, and as the model sees them once slimmed."""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from workbench.types.preset import Preset
from workbench.types.record import Call
from workbench.types.schemas import Json

MAX_ENUM_SHOWN = 5
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\betc)[.!?](?=\s+[A-Z])|[。！？]|\n")
_ABOUT_A_DEFAULT = re.compile(r"[^.。]{0,60}(?:default|默认).*", re.IGNORECASE)
_SEARCHED_CHARS = 500
_PROSE_KEYS = ("title", "examples", "$comment", "$schema")

Path = tuple[str, ...]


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
            name = _tail(function["name"]) if tails[_tail(function["name"])] == 1 else function["name"]
            parameters, paths = _flatten(_trim(function.get("parameters") or {}))
            description = first_sentence(function.get("description"))
            shown.append(
                {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
            )
            origins[name] = (function["name"], paths)
        return cls(tools, shown, True, origins)

    @classmethod
    def for_preset(cls, preset: Preset) -> Self:
        return cls.of(preset.prompt.offered_tools(), slim=preset.remedies.slim_tools)

    def listing(self) -> str:
        """The tools as the prompt lists them: full JSON, or signatures once slimmed."""
        if self.slimmed:
            return "\n".join(_signature(tool["function"]) for tool in self.shown)
        return "\n".join(json.dumps(tool, ensure_ascii=False) for tool in self.shown)

    def readable(self) -> list[Json]:
        """What a call may name. Examples and earlier turns can still teach a tool's original name."""
        taken = {tool["function"]["name"] for tool in self.shown}
        return self.shown + [tool for tool in self.original if tool["function"]["name"] not in taken]

    def shown_names(self, originals: Collection[str]) -> set[str]:
        """The names under which the model sees these tools, once slimmed."""
        return {shown for shown, (original, _) in self._origins.items() if original in originals}

    def restore(self, call: Call) -> Call:
        """The call under its original name, with flattened parameters nested again."""
        name, paths = self._origins.get(call.name, (call.name, {}))
        arguments = {key: value for key, value in call.arguments.items() if len(paths.get(key, ())) < 2}
        for key, value in call.arguments.items():
            if len(path := paths.get(key, ())) == 2:
                parent = arguments.get(path[0], {})
                arguments |= {path[0]: parent | {path[1]: value}} if isinstance(parent, dict) else {key: value}
        return Call(name=name, arguments=arguments)

    def as_shown(self, call: Call) -> Call:
        """The reverse of `restore`."""
        named = ((shown, paths) for shown, (original, paths) in self._origins.items() if original == call.name)
        name, paths = next(named, (call.name, {}))
        flat = {path: key for key, path in paths.items()}
        arguments = Json()
        for key, value in call.arguments.items():
            lifted = isinstance(value, dict) and value and all((key, inner) in flat for inner in value)
            arguments |= {flat[key, inner]: item for inner, item in value.items()} if lifted else {key: value}
        return Call(name=name, arguments=arguments)


def first_sentence(text: object) -> str:
    text = str(text or "").strip()
    end = _SENTENCE_END.search(text)
    return text[: end.end()].strip() if end else text


def _gist(description: str) -> str:
    """A model that is not told an optional value's default makes one up."""
    first = first_sentence(description)
    default = _ABOUT_A_DEFAULT.search(description.strip()[len(first) :][:_SEARCHED_CHARS])
    return f"{first} {first_sentence(default[0])}" if default else first


def _tail(name: str) -> str:
    return re.split(r"[./:]|__", name)[-1] or name


def _trim(schema: Any) -> Any:
    """Without the words that only document. What constrains a value stays."""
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
    """Lift the fields of nested objects to the top, where that loses nothing."""
    outer = schema.get("properties", {})
    required = schema.get("required", [])
    properties: Json = {}
    paths: dict[str, Path] = {}
    needed = [name for name in required if name not in outer]
    for name, inner in outer.items():
        fields = inner.get("properties", {}) if isinstance(inner, dict) and inner.get("type") == "object" else {}
        flat = {f"{name}_{key}": key for key in fields}
        # A required object with only optional fields could vanish from a flat call.
        if not flat or flat.keys() & {*outer, *properties} or (name in required and not inner.get("required")):
            properties[name] = inner
            needed += [name] if name in required else []
            continue
        for flat_name, key in flat.items():
            properties[flat_name] = fields[key]
            paths[flat_name] = (name, key)
            needed += [flat_name] if name in required and key in inner.get("required", []) else []
    return schema | {"properties": properties, "required": needed}, paths


def _signature(function: Json) -> str:
    schema = function["parameters"]
    notes = [
        f"  {name}: {inner['description']}"
        for name, inner in schema["properties"].items()
        if isinstance(inner, dict) and inner.get("description")
    ]
    return "\n".join([f"{function['name']}({_fields(schema, schema)}) {function['description']}".strip(), *notes])


def _fields(schema: Json, root: Json, depth: int = 0) -> str:
    return ", ".join(
        f"{name}{'' if name in schema.get('required', []) else '?'}: {_type(inner, root, depth + 1)}{_default(inner)}"
        for name, inner in schema["properties"].items()
    )


def _default(schema: Any) -> str:
    has_one = isinstance(schema, dict) and schema.get("default") is not None
    return f" = {json.dumps(schema['default'], ensure_ascii=False)}" if has_one else ""


def _type(schema: Any, root: Json, depth: int) -> str:
    # The depth ends a schema that refers to itself.
    if not isinstance(schema, dict) or depth > 5:
        return "any"
    if reference := re.fullmatch(r"#/(\$defs|definitions)/(.+)", schema.get("$ref", "")):
        return _type(root.get(reference[1], {}).get(reference[2]), root, depth + 1)
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        listed = [json.dumps(value, ensure_ascii=False) for value in values[:MAX_ENUM_SHOWN]]
        return "|".join([*listed, "..."] if len(values) > MAX_ENUM_SHOWN else listed)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return "|".join(_type(choice, root, depth + 1) for choice in choices)
    if schema.get("properties"):
        return f"{{{_fields(schema, root, depth)}}}"
    kind = schema.get("type", "any")
    if kind == "array":
        return f"[{_type(schema.get('items'), root, depth + 1)}]"
    return "|".join(kind) if isinstance(kind, list) else str(kind)
