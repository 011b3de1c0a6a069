"""The Lark rules for one tool's arguments, in any format's way of writing them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from workbench.formats.arguments import JSON, Bracketed, Tagged, json_type
from workbench.types.schemas import Json

ANYTHING = "/(?s:.*)/"

# Spaced as models write JSON, and in no other way, so that most of it is forced.
_JSON_OPTIONS = {"whitespace_flexible": False, "lenient": True, "json_allow_general_unicode_escapes": True}
_SLOT_FILLERS = {"{id}": "/[A-Za-z0-9_-]{1,40}/", "{index}": "/[0-9]{1,3}/"}
_ALL_TYPES = ["string", "number", "boolean", "null", "array", "object"]
_JSON_ONLY = {"pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "allOf", "prefixItems"}
_CONSTANTS: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
_DEEPEST = 8


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class LarkRules:
    """A grammar being built. `marker_ids` are the vocabulary's special tokens, which never match as text."""

    def __init__(self, marker_ids: Mapping[str, int]) -> None:
        self.marker_ids = marker_ids
        self.rules: dict[str, str] = {}
        self.unenforced: set[str] = set()
        """Schema keywords that only a JSON grammar can hold a value to."""

    def add(self, body: str, kind: str = "part", attributes: str = "") -> str:
        name = f"{kind}_{len(self.rules)}"
        self.rules[name + attributes] = body
        return name

    def parts(self, text: str) -> list[str]:
        """The text, split at special tokens."""
        inside = sorted((token for token in self.marker_ids if token in text), key=len, reverse=True)
        return [*filter(None, re.split(f"({'|'.join(map(re.escape, inside))})", text) if inside else [text])]

    def symbol(self, part: str) -> str:
        return f"<[{self.marker_ids[part]}]>" if part in self.marker_ids else _SLOT_FILLERS.get(part) or quoted(part)

    def literal(self, text: str) -> str:
        """White space is matched apart: the lexer never goes back, and a separator may start as a closer does."""
        words = (word for part in self.parts(text) for word in self._words(part))
        return " ".join(map(self.symbol, words))

    def _words(self, part: str) -> list[str]:
        return [part] if part in self.marker_ids else [*filter(None, re.split(r"(\s|\{id\}|\{index\})", part))]

    def until(self, closer: str) -> str:
        """Any text, up to and with the closer."""
        parts = self.parts(closer)
        first_token = next((at for at, part in enumerate(parts) if part in self.marker_ids), None)
        if first_token is None:
            return self.add(f"{ANYTHING} {quoted(closer)}", "text", "[lazy]")
        return f"{ANYTHING} {self.literal(''.join(parts[first_token:]))}"

    def json(self, schema: Json, notation: Bracketed = JSON) -> str:
        options = _JSON_OPTIONS | {"item_separator": notation.comma, "key_separator": notation.assign}
        return self.add(f"%json {json.dumps(schema | {'x-guidance': options}, ensure_ascii=False)}", "json")


class ArgumentRules:
    def __init__(self, rules: LarkRules, parameters: Json) -> None:
        self._rules = rules
        self._root = parameters
        self._free: dict[Bracketed, str] = {}

    def written_as(self, notation: Bracketed | Tagged) -> str:
        if isinstance(notation, Bracketed) and notation.syntax == "JSON":
            return self._rules.json(self._root, notation)
        properties = self._root.get("properties", {})
        if isinstance(notation, Bracketed):
            return self._object(self._root, notation, 0)
        tags = {key: self._tagged(key, schema, notation) for key, schema in properties.items()}
        return self._members(tags, self._root.get("required", []), notation.separator)

    def _members(self, members: dict[str, str], required: list[str], separator: str) -> str:
        """In the schema's order, with the separator only between those that are there."""
        first = later = ""
        for key, member in reversed(members.items()):
            member = self._rules.add(member)
            separated = self._rules.literal(separator)
            if key in required:
                first = f"{member} {later}"
                later = f"{separated} {member} {later}"
            else:
                first = f"{member} {later} | {first}" if first else f"({member} {later})?"
                later = f"({separated} {member})? {later}"
            first = self._rules.add(first)
            later = self._rules.add(later)
        return first

    def _choices(self, schema: Any, depth: int) -> list[Json]:
        """The schema as alternatives, each with one type or one constant. None are left where anything goes."""
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return []
        if reference := re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema.get("$ref"))):
            return self._choices(self._root.get(reference[1], {}).get(reference[2]), depth + 1)
        if constants := [schema["const"]] if "const" in schema else schema.get("enum"):
            return [{"const": constant, "type": json_type(constant)} for constant in constants]
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            choices = [self._choices(branch, depth + 1) for branch in branches]
            return [choice for listed in choices for choice in listed] if all(choices) else []
        kinds = schema.get("type", [])
        return [schema | {"type": kind} for kind in (kinds if isinstance(kinds, list) else [kinds])]

    def _tagged(self, key: str, schema: Any, tagged: Tagged) -> str:
        choices = self._choices(schema, 0) or [{"type": "string"}]
        ways = []
        free_text = [choice for choice in choices if choice["type"] == "string" and "const" not in choice]
        bare = tagged.strings != "quoted"
        # Bare text can spell any other value too.
        for choice in free_text[:1] if free_text and bare and not tagged.type_words else choices:
            opener, closer = tagged.tags(key, choice["type"])
            if bare and choice in free_text:
                self._rules.unenforced |= choice.keys() & _JSON_ONLY
                value = self._rules.until(closer.rstrip())
                closer = closer[len(closer.rstrip()) :]
            elif "const" in choice:
                value = self._rules.literal(tagged.value(choice["const"]))
            elif choice["type"] in ("array", "object") and tagged.lists == JSON:
                value = self._rules.json(
                    {k: v for k, v in self._root.items() if k in ("$defs", "definitions")} | choice
                )
            else:
                value = self._one_type(
                    choice, tagged.lists if choice["type"] in ("array", "object") else tagged.scalars, 1
                )
            ways.append(f"{self._rules.literal(opener)} {value} {self._rules.literal(closer)}")
        return " | ".join(ways)

    def _value(self, schema: Any, notation: Bracketed, depth: int) -> str:
        if choices := self._choices(schema, depth):
            return self._rules.add(" | ".join(self._one_type(choice, notation, depth) for choice in choices))
        if notation not in self._free:
            name = self._free[notation] = self._rules.add("", "any")
            self._rules.rules[name] = " | ".join(self._one_type({"type": k}, notation, depth) for k in _ALL_TYPES)
        return self._free[notation]

    def _one_type(self, schema: Json, notation: Bracketed, depth: int) -> str:
        rules = self._rules
        kind = schema["type"]
        if constants := [schema["const"]] if "const" in schema else _CONSTANTS.get(kind):
            return f"({' | '.join(rules.literal(notation.value(constant)) for constant in constants)})"
        if kind in ("integer", "number") or (kind == "string" and notation.quote == '"'):
            return rules.json(schema)
        rules.unenforced |= schema.keys() & _JSON_ONLY
        if kind == "array":
            item = self._value(schema.get("items"), notation, depth + 1)
            return f'"[" ({item} ({rules.literal(notation.comma)} {item})*)? "]"'
        if kind == "object":
            return self._object(schema, notation, depth)
        if notation.quote == "'":
            return r"""/'([^'\\\n]|\\['"\\nt])*'|"([^"\\\n]|\\['"\\nt])*"/"""
        return f"{rules.literal(notation.quote)} {rules.until(notation.quote)}"

    def _object(self, schema: Json, notation: Bracketed, depth: int) -> str:
        rules = self._rules
        nested = depth > 0
        opener, closer = map(quoted, "{}" if nested else notation.brackets)
        if nested and not schema.get("properties"):
            before, _, after = notation.label("KEY", nested=True).partition("KEY")
            value = self._value(schema.get("additionalProperties"), notation, depth + 1)
            member = rules.add(f"{rules.literal(before)} /\\w{{1,64}}/ {rules.literal(after)} {value}")
            return f"{opener} ({member} ({rules.literal(notation.comma)} {member})*)? {closer}"
        members = {
            key: f"{rules.literal(notation.label(key, nested=nested))} {self._value(inner, notation, depth + 1)}"
            for key, inner in schema.get("properties", {}).items()
        }
        return f"{opener} {self._members(members, schema.get('required', []), notation.comma)} {closer}"
