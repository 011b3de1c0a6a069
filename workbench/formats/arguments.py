"""A call's arguments are written in one of two ways: as one bracketed value, or each between its own markers."""

import json
import re
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

from workbench.formats.patterns import Markers
from workbench.types.schemas import Json

Syntax = Literal["JSON", "Python", "Gemma"]

CDATA = Markers("<![CDATA[", "]]>")
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def json_type(value: object) -> str:
    return _JSON_TYPES.get(type(value), "null")


@dataclass(frozen=True)
class Bracketed:
    """This notation writes `{"a": 1}` in JSON, `(a=1)` in Python, or `{a:1}` as Gemma does."""

    syntax: Syntax = "JSON"
    assign: str = ": "
    comma: str = ", "
    quote: str = '"'
    """A quotation mark, or a token between which nothing is escaped."""
    python_words: bool = False
    """Whether the constants are spelt True, False and None."""

    @property
    def brackets(self) -> Markers:
        return Markers("(", ")") if self.syntax == "Python" else Markers("{", "}")

    def write(self, arguments: Json) -> str:
        members = (self.label(key) + self.value(value) for key, value in arguments.items())
        return self.brackets.around(self.comma.join(members))

    def label(self, key: str, *, nested: bool = False) -> str:
        """Returns what stands before the key's value. A `nested` key is one inside another argument's value."""
        if self.syntax == "Python" and nested:
            return f"{self.value(key)}: "
        if self.syntax == "JSON":
            return self.value(key) + self.assign
        return key + self.assign

    def value(self, value: Any) -> str:
        if isinstance(value, dict):
            members = (self.label(key, nested=True) + self.value(item) for key, item in value.items())
            return f"{{{self.comma.join(members)}}}"
        if isinstance(value, list):
            return f"[{self.comma.join(map(self.value, value))}]"
        if isinstance(value, str) and self.quote not in "\"'":
            return self.quote + value + self.quote
        python_quotes = self.quote == "'"
        as_python = python_quotes if isinstance(value, str) else self.python_words
        return repr(value) if as_python else json.dumps(value, ensure_ascii=False, default=str)


JSON = Bracketed()


@dataclass(frozen=True)
class Tagged:
    """This notation puts each argument between markers, as in `<parameter=a>1</parameter>`."""

    around: Markers
    """With the slot `{key}`, and `{type}` if the format states each value's type."""
    separator: str = ""
    type_words: tuple[tuple[str, str], ...] = ()
    """For each JSON type, what fills `{type}`."""
    strings: Literal["bare", "quoted", "cdata", "entities"] = "bare"
    scalars: Bracketed = JSON
    lists: Bracketed = JSON
    """How lists and objects are written."""

    def write(self, arguments: Json) -> str:
        tagged = (self.tags(key, json_type(value)).around(self.value(value)) for key, value in arguments.items())
        return self.separator.join(tagged)

    def tags(self, key: str, kind: str) -> Markers:
        """Returns the markers around one argument, whose value has the JSON type `kind`."""
        type_word = dict(self.type_words).get(kind, kind)
        return self.around.filled(key=key, type=type_word)

    def value(self, value: Any) -> str:
        if not isinstance(value, str) or self.strings == "quoted":
            notation = self.lists if isinstance(value, list | dict) else self.scalars
            return notation.value(value)
        if self.strings == "cdata" and re.search("[<&\n]", value):
            return CDATA.around(value)
        return escape(value, quote=False) if self.strings == "entities" else value
