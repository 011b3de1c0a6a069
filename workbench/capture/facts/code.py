"""This module reads a request that is written as Python, JavaScript or JSON edited by hand. The code is never run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic.alias_generators import to_snake

from workbench.backends.apis.registry import is_request
from workbench.backends.apis.values import table
from workbench.capture.facts.notation import Node
from workbench.types.schemas import Json
from workbench.types.variables import names_in

_TURNS = ("messages", "prompt", "input", "contents")
"""A request holds its conversation or its prompt under one of these fields."""
_TEXTS = ("content", "text", "system", "instructions", "prompt", "input", "contents")
_FOR_THE_CLIENT = ("timeout", "extra_headers", "extra_query", "headers", "api_key", "api_base", "base_url", "signal")
_ADDRESS = re.compile(
    r"""
    (?:base_?url|api_base|host) \W{1,6} (?P<base>https?://[^\s"'`,)]+)      # base_url="http://localhost:8080/v1"
    | ["'`] (?P<endpoint>                                                   # "http://localhost:11434/api/chat"
        https?://[^\s"'`]+ / (?:completions|chat|generate|messages|responses)
    ) ["'`]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MOST_VALUES = 100_000
"""Only so many values are resolved, since variables that each hold the next one twice grow exponentially."""


@dataclass
class WrittenRequest:
    """A written request is one that a paste spells out in code. `span` is its place in the paste."""

    request: Json
    span: tuple[int, int]
    url: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """These fill the request's `{{name}}` slots. A value is empty where the code does not show it."""
    missing: list[str] = field(default_factory=list)
    """Fields that were left out, since the paste does not show their values."""


def request_in(text: str, outermost: Sequence[Node]) -> WrittenRequest | None:
    """Returns the last request that is written out in a text.

    `outermost` holds the top-level nodes that `notation` read from that text. All others are nested in them.
    """
    nodes = [node for root in outermost for node in root.walk()]
    assigned = {node.label: node for node in nodes if _is_assignment(node)}
    resolver = _Resolver(assigned)
    for node in reversed(nodes):
        if not _has_turns(node):
            continue
        resolver.missing = []
        request = _as_sent(table(resolver.value(node, "")))
        if is_request(request):
            variables = {name: _quoted_text(assigned.get(name)) for name in names_in(repr(request))}
            return WrittenRequest(request, (node.start, node.end), _address_in(text), variables, resolver.missing)
    return None


def _has_turns(node: Node) -> bool:
    return any(_name_of(child) in _TURNS and not _is_assignment(child) for child in node.children)


def _quoted_text(node: Node | None) -> str:
    return node.text if node and node.kind == "quoted" else ""


def _address_in(text: str) -> str:
    address = _ADDRESS.search(text)
    if not address:
        return ""
    return address["base"] or address["endpoint"]


class _Resolver:
    """Gives a node's value, with the variables that the paste assigns put in."""

    def __init__(self, assigned: dict[str, Node]) -> None:
        self.missing: list[str] = []
        self._assigned = assigned
        self._values_left = _MOST_VALUES

    def value(self, node: Node, name: str, through: tuple[str, ...] = ()) -> Any:
        """Returns the node's value, or None where the paste does not show it.

        `name` is the node's field, and `through` holds the variables that led to it.
        """
        self._values_left -= 1
        if self._values_left < 0:
            return None
        if node.is_name and node.text not in through:
            definition = self._assigned.get(node.text)
            if definition and not definition.is_name and not _is_computed(definition):
                return self.value(definition, name, (*through, node.text))
        if node.is_name or node.kind == "elision" or _is_computed(node):
            return self._stand_in(node, name)
        if node.kind != "group":
            return node.value()
        if node.bracket == "{" or any(child.label for child in node.children):
            return self._fields(node, through)
        values = [self.value(child, name, through) for child in node.children]
        items = [value for value in values if value is not None]
        # Round brackets around one value, as in `("Hi")`, make no list.
        is_a_wrapper = node.bracket == "(" and len(items) == 1
        return items[0] if is_a_wrapper else items

    def _stand_in(self, node: Node, name: str) -> str | None:
        """Returns a slot in place of a text that is not shown. Any other field is noted as missing."""
        if name in _TEXTS:
            variable = re.sub(r"\W", "_", node.text) if node.is_name else name
            return "{{" + variable + "}}"
        if name and name not in self.missing:
            self.missing.append(name)
        return None

    def _fields(self, node: Node, through: tuple[str, ...]) -> Json:
        fields: Json = {}
        for child in node.children:
            if not child.label and not child.is_name:
                continue
            name = _name_of(child)
            value = self.value(child, name, through)
            if value is not None or child.is_null:
                fields[name] = value
        return fields


def _as_sent(fields: Json) -> Json:
    """Returns the fields under the names that go over the wire, without those that only steer the client."""
    is_for_gemini = "contents" in fields  # Its names are in camel case on the wire too.
    request = {name if is_for_gemini else to_snake(name): value for name, value in fields.items()}
    extra = table(request.pop("extra_body", None))
    return {name: value for name, value in request.items() if name not in _FOR_THE_CLIENT} | extra


def _name_of(node: Node) -> str:
    """Returns the name of a node's field. JavaScript writes `{ messages }` for `{ messages: messages }`."""
    if label := node.label.strip("\"'"):
        return label
    return node.text if node.kind == "bare" else ""


def _is_assignment(node: Node) -> bool:
    """Returns whether a node gives a variable its value, as `model = "m"` does.

    A statement stands at the top level, or between the braces of a block such as a JavaScript function's body.
    Between round brackets, the same words are a keyword argument.
    """
    is_a_statement = not node.parent or node.parent.bracket == "{"
    return node.separator.strip() == "=" and is_a_statement


def _is_computed(node: Node) -> bool:
    """Returns whether a node's value is known only when the program runs, as with `load(path)` or `prompts[0]`.

    A call with named arguments, such as `dict(role="user")`, does not count, because it is read as an object.
    """
    has_name_before_bracket = node.kind == "group" and bool(node.text)
    return has_name_before_bracket and not any(child.label for child in node.children)
