"""This module finds the descriptions in the JSON text of a preset's tools, and where each character is written."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workbench.types.schemas import read_json

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_CHARACTER = re.compile(
    r"""
      \\u[dD][89abAB]\w\w \\u[dD][c-fC-F]\w\w   # a pair that makes one character: \ud83d\ude00
    | \\u\w{4}
    | \\.
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_VALUES = ("default", "const", "enum", "examples")
"""These keys of a schema hold values, in which a `description` describes nothing."""


@dataclass(frozen=True)
class Description:
    text: str
    offsets: list[int]
    """Where each character of `text` starts in the JSON, and then where the last one ends."""
    tool: str
    parameter: str
    """The dotted name of the parameter that it describes. It is empty for the tool's own."""


class _Written(str):
    """This is a string of the JSON, which knows where it stands."""

    literal: re.Match[str]


def descriptions(tools: str) -> Iterator[Description]:
    """Yields the descriptions of the tools and of their parameters, in the order in which they are written."""
    if not tools.strip():
        return
    literals = list(_STRING.finditer(tools))
    numbers = iter(range(len(literals)))
    # Each string is replaced by its number, so that the ordinary parser tells where in the structure it stands.
    numbered = read_json(_STRING.sub(lambda _: f'"{next(numbers)}"', tools))
    yield from _inside(_located(numbered, literals), "", ())


def _located(value: Any, literals: list[re.Match[str]]) -> Any:
    if isinstance(value, list):
        return [_located(inner, literals) for inner in value]
    if isinstance(value, dict):
        return {_located(key, literals): _located(inner, literals) for key, inner in value.items()}
    if not isinstance(value, str):
        return value
    literal = literals[int(value)]
    written = _Written(json.loads(literal[0], strict=False))
    written.literal = literal
    return written


def _inside(value: Any, tool: str, parameter: tuple[str, ...]) -> Iterator[Description]:
    if isinstance(value, list):
        for inner in value:
            yield from _inside(inner, tool, parameter)
    if not isinstance(value, dict):
        return
    if not tool and isinstance(value.get("name"), str):
        tool = str(value["name"])
    for key, inner in value.items():
        if key == "description" and isinstance(inner, _Written) and tool:
            yield Description(str(inner), _offsets(inner.literal), tool, ".".join(parameter))
        elif key == "properties" and isinstance(inner, dict):
            for name, schema in inner.items():
                yield from _inside(schema, tool, (*parameter, name))
        elif key not in _VALUES:
            yield from _inside(inner, tool, parameter)


def _offsets(literal: re.Match[str]) -> list[int]:
    closing_quote = literal.end() - 1
    characters = _CHARACTER.finditer(literal.string, literal.start() + 1, closing_quote)
    return [*(character.start() for character in characters), closing_quote]
