"""This module writes the Lark rules for one tool's arguments, in any format's notation. `grammar` joins them."""

import json
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

from workbench.formats.arguments import JSON, Bracketed, Tagged, json_type
from workbench.types.schemas import Json

ANYTHING = "/(?s:.*)/"

# Spaced as models write JSON, and in no other way, so that most of it is forced.
_JSON_OPTIONS = {"whitespace_flexible": False, "lenient": True, "json_allow_general_unicode_escapes": True}
_SLOT_FILLERS = {"{id}": "/[A-Za-z0-9_-]{1,40}/", "{index}": "/[0-9]{1,3}/"}
"""A call format's markers may have a slot for the call's id or index. These patterns say what may fill it."""
_ALL_TYPES = ["string", "number", "boolean", "null", "array", "object"]
_JSON_ONLY = {"pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "allOf", "prefixItems"}
"""Only llguidance's own JSON rules enforce these keywords. In other notations they are noted as `unenforced`."""
_CONSTANTS: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
_DEEPEST = 8
"""Beyond this depth a schema allows any value, so that one which refers to itself comes to an end."""
# A string in either of Python's quotation marks, on one line, with simple escapes: 'it\'s' or "it's".
_PYTHON_STRING = r"""/'([^'\\\n]|\\['"\\nt])*'|"([^"\\\n]|\\['"\\nt])*"/"""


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
        """Adds a rule, and returns its name."""
        name = f"{kind}_{len(self.rules)}"
        self.rules[name + attributes] = body
        return name

    def parts(self, text: str) -> list[str]:
        """Returns the text, split at special tokens."""
        tokens = sorted((token for token in self.marker_ids if token in text), key=len, reverse=True)
        if not tokens:
            return [text] if text else []
        any_token = "|".join(map(re.escape, tokens))
        return [part for part in re.split(f"({any_token})", text) if part]

    def symbol(self, part: str) -> str:
        """Returns the Lark symbol for a special token, a slot or a piece of text."""
        if part in self.marker_ids:
            return f"<[{self.marker_ids[part]}]>"
        return _SLOT_FILLERS.get(part) or quoted(part)

    def literal(self, text: str) -> str:
        """Returns the symbols that match just this text.

        White space is matched apart: the lexer never goes back, and a separator may start as a closer does.
        """
        words = []
        for part in self.parts(text):
            words += self._words(part)
        return " ".join(map(self.symbol, words))

    def _words(self, part: str) -> list[str]:
        if part in self.marker_ids:
            return [part]
        return [word for word in re.split(r"(\s|\{id\}|\{index\})", part) if word]

    def until(self, closer: str) -> str:
        """Returns a rule that matches any text, up to and with the closer."""
        parts = self.parts(closer)
        first_token = next((at for at, part in enumerate(parts) if part in self.marker_ids), None)
        # A `lazy` rule ends at the first closer. Text never matches a special token, so a closer with one needs no such
        # rule.
        if first_token is None:
            return self.add(f"{ANYTHING} {quoted(closer)}", "text", "[lazy]")
        return f"{ANYTHING} {self.literal(''.join(parts[first_token:]))}"

    def json(self, schema: Json, notation: Bracketed = JSON) -> str:
        options = _JSON_OPTIONS | {"item_separator": notation.comma, "key_separator": notation.assign}
        return self.add(f"%json {json.dumps(schema | {'x-guidance': options}, ensure_ascii=False)}", "json")


class ArgumentRules:
    """This adds the rules for the arguments that one tool's schema allows."""

    def __init__(self, rules: LarkRules, parameters: Json) -> None:
        self._rules = rules
        self._root = parameters
        self._free: dict[Bracketed, str] = {}
        """For each notation, the name of the rule that matches any value, once that rule is written."""

    def written_as(self, notation: Bracketed | Tagged) -> str:
        """Returns the rule for all the arguments in this notation."""
        if isinstance(notation, Bracketed) and notation.syntax == "JSON":
            return self._rules.json(self._root, notation)
        properties = self._root.get("properties", {})
        if isinstance(notation, Bracketed):
            return self._object(self._root, notation, 0)
        tags = {key: self._tagged(key, schema, notation) for key, schema in properties.items()}
        return self._members(tags, self._root.get("required", []), notation.separator)

    def _members(self, members: dict[str, str], required: list[str], separator: str) -> str:
        """Returns a rule for the members in the schema's order, with the separator only between those present.

        It is built from the last member back. `first` matches the remaining members where none came before, and
        `later` where one did.
        """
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
        """Returns the schema as alternatives, each with one type or one constant, or none where anything goes."""
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return []
        if reference := re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema.get("$ref"))):
            return self._choices(self._root.get(reference[1], {}).get(reference[2]), depth + 1)
        constants = [schema["const"]] if "const" in schema else schema.get("enum")
        if constants:
            return [{"const": constant, "type": json_type(constant)} for constant in constants]
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            by_branch = [self._choices(branch, depth + 1) for branch in branches]
            if not all(by_branch):
                return []
            return list(chain.from_iterable(by_branch))
        kinds = schema.get("type", [])
        if not isinstance(kinds, list):
            kinds = [kinds]
        return [schema | {"type": kind} for kind in kinds]

    def _tagged(self, key: str, schema: Any, tagged: Tagged) -> str:
        """Returns the alternatives for one argument between its own tags."""
        choices = self._choices(schema, 0) or [{"type": "string"}]
        ways = []
        free_text = [choice for choice in choices if choice["type"] == "string" and "const" not in choice]
        bare = tagged.strings != "quoted"
        if free_text and bare and not tagged.type_words:
            # Bare text can spell any other value too.
            choices = free_text[:1]
        for choice in choices:
            opener, closer = tagged.tags(key, choice["type"])
            if bare and choice in free_text:
                self._rules.unenforced |= choice.keys() & _JSON_ONLY
                value = self._rules.until(closer.rstrip())
                # `until` has matched the closer, so only its trailing white space is left.
                closer = closer[len(closer.rstrip()) :]
            elif "const" in choice:
                value = self._rules.literal(tagged.value(choice["const"]))
            elif choice["type"] not in ("array", "object"):
                value = self._one_type(choice, tagged.scalars, 1)
            elif tagged.lists == JSON:
                definitions = {name: part for name, part in self._root.items() if name in ("$defs", "definitions")}
                value = self._rules.json(definitions | choice)
            else:
                value = self._one_type(choice, tagged.lists, 1)
            ways.append(f"{self._rules.literal(opener)} {value} {self._rules.literal(closer)}")
        return " | ".join(ways)

    def _value(self, schema: Any, notation: Bracketed, depth: int) -> str:
        """Returns the rule for a value that fits the schema."""
        if choices := self._choices(schema, depth):
            return self._rules.add(" | ".join(self._one_type(choice, notation, depth) for choice in choices))
        if notation not in self._free:
            # The rule for any value is named before it is written, since lists and objects refer back to it.
            name = self._rules.add("", "any")
            self._free[notation] = name
            ways = [self._one_type({"type": kind}, notation, depth) for kind in _ALL_TYPES]
            self._rules.rules[name] = " | ".join(ways)
        return self._free[notation]

    def _one_type(self, schema: Json, notation: Bracketed, depth: int) -> str:
        """Returns the Lark expression for one of the alternatives that `_choices` gives."""
        rules = self._rules
        kind = schema["type"]
        constants = [schema["const"]] if "const" in schema else _CONSTANTS.get(kind)
        if constants:
            spellings = [rules.literal(notation.value(constant)) for constant in constants]
            return f"({' | '.join(spellings)})"
        if kind in ("integer", "number") or (kind == "string" and notation.quote == '"'):
            return rules.json(schema)
        rules.unenforced |= schema.keys() & _JSON_ONLY
        if kind == "array":
            item = self._value(schema.get("items"), notation, depth + 1)
            return f'"[" ({item} ({rules.literal(notation.comma)} {item})*)? "]"'
        if kind == "object":
            return self._object(schema, notation, depth)
        if notation.quote == "'":
            return _PYTHON_STRING
        return f"{rules.literal(notation.quote)} {rules.until(notation.quote)}"

    def _object(self, schema: Json, notation: Bracketed, depth: int) -> str:
        """Returns the Lark expression for an object. At depth 0, that is the call's own list of arguments."""
        rules = self._rules
        nested = depth > 0
        brackets = "{}" if nested else notation.brackets
        opener, closer = map(quoted, brackets)
        if nested and not schema.get("properties"):
            # Any key is allowed here. Labelling a dummy key shows what the notation writes before and after one.
            before, _, after = notation.label("KEY", nested=True).partition("KEY")
            value = self._value(schema.get("additionalProperties"), notation, depth + 1)
            member = rules.add(f"{rules.literal(before)} /\\w{{1,64}}/ {rules.literal(after)} {value}")
            return f"{opener} ({member} ({rules.literal(notation.comma)} {member})*)? {closer}"
        members = {
            key: f"{rules.literal(notation.label(key, nested=nested))} {self._value(inner, notation, depth + 1)}"
            for key, inner in schema.get("properties", {}).items()
        }
        return f"{opener} {self._members(members, schema.get('required', []), notation.comma)} {closer}"
