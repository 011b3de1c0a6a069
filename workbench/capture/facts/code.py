"""A request that is written as code, in Python or JavaScript, or as JSON edited by hand. It is never run."""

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
_TEXTS = ("content", "text", "system", "instructions", "prompt", "input", "contents")
_FOR_THE_CLIENT = ("timeout", "extra_headers", "extra_query", "headers", "api_key", "api_base", "base_url", "signal")
_ADDRESS = re.compile(
    r"""(?:base_?url|api_base|host)\W{1,6}(https?://[^\s"'`,)]+)|["'`](https?://[^\s"'`]+/(?:completions|chat|generate|messages|responses))["'`]""",
    re.I,
)
_MOST_VALUES = 100_000
"""Variables that hold each other twice over would grow without end."""


@dataclass
class WrittenRequest:
    request: Json
    span: tuple[int, int]
    url: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """What the request's `{{name}}` slots stand for. Empty where the code does not show it."""
    missing: list[str] = field(default_factory=list)
    """Fields that were left out, since the paste does not show their values."""


def request_in(text: str, outermost: Sequence[Node]) -> WrittenRequest | None:
    """The last one that is written out."""
    nodes = [node for root in outermost for node in root.walk()]
    assigned = {node.label: node for node in nodes if _is_assignment(node)}
    resolver = _Resolver(assigned)
    for node in reversed(nodes):
        if any(_name_of(child) in _TURNS and not _is_assignment(child) for child in node.children):
            resolver.missing = []
            request = _as_sent(table(resolver.value(node, "")))
            if is_request(request):
                address = _ADDRESS.search(text)
                slots = {name: assigned.get(name) for name in names_in(repr(request))}
                variables = {name: one.text if one and one.kind == "quoted" else "" for name, one in slots.items()}
                url = address[1] or address[2] if address else ""
                return WrittenRequest(request, (node.start, node.end), url, variables, resolver.missing)
    return None


class _Resolver:
    """Gives a node's value, with the variables that the paste assigns put in."""

    def __init__(self, assigned: dict[str, Node]) -> None:
        self.missing: list[str] = []
        self._assigned = assigned
        self._left = _MOST_VALUES

    def value(self, node: Node, name: str, through: tuple[str, ...] = ()) -> Any:
        """`name` is its field, and `through` the variables that led to it. None where the paste does not show it."""
        self._left -= 1
        if self._left < 0:
            return None
        known = self._assigned.get(node.text) if node.is_name and node.text not in through else None
        if known and not known.is_name and not _is_call(known):
            return self.value(known, name, (*through, node.text))
        if node.is_name or node.kind == "elision" or _is_call(node):
            if name in _TEXTS:
                return "{{" + (re.sub(r"\W", "_", node.text) if node.is_name else name) + "}}"
            self.missing += [name] if name and name not in self.missing else []
            return None
        if node.kind != "group":
            return node.value()
        if node.bracket == "{" or any(child.label for child in node.children):
            fields = ((_name_of(child), child) for child in node.children if child.label or child.is_name)
            values = ((key, child, self.value(child, key, through)) for key, child in fields)
            return {key: value for key, child, value in values if value is not None or child.is_null}
        items = [item for child in node.children if (item := self.value(child, name, through)) is not None]
        return items[0] if node.bracket == "(" and len(items) == 1 else items


def _as_sent(fields: Json) -> Json:
    """Without what only steers the client, and with the names that go over the wire."""
    named = {name if "contents" in fields else to_snake(name): value for name, value in fields.items()}
    extra = table(named.pop("extra_body", None))
    return {name: value for name, value in named.items() if name not in _FOR_THE_CLIENT} | extra


def _name_of(node: Node) -> str:
    """JavaScript writes `{ messages }` for `{ messages: messages }`."""
    return node.label.strip("\"'") or (node.text if node.kind == "bare" else "")


def _is_assignment(node: Node) -> bool:
    return node.separator.strip() == "=" and (not node.parent or node.parent.bracket == "{")


def _is_call(node: Node) -> bool:
    """Or a subscript: its value is known only when the program runs."""
    return node.kind == "group" and bool(node.text) and not any(child.label for child in node.children)
