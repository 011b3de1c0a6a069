"""Facts that only their place in a printed object shows: the reply, its reasoning and calls, the stop strings."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from workbench.capture.facts.notation import Node, read_quoted
from workbench.capture.facts.vocabulary import CUES, FIELDS, REPLY_LABELS, plain
from workbench.types.record import Fact

_Tags = frozenset[str]
_KNOWN = frozenset().union(*FIELDS.values())
_ROLES = ("role", "type", "messagetype")
_CODE = "(code)"
_QUOTED = "(quoted)"
_CHUNK = "delta"
_AN_EXPRESSION = re.compile(r"\w*+\.[a-z_]{3,}[.\[(]")
_SHORTENED_JSON = re.compile(rf"\s*[{{\[].*(?:{CUES['elision'].pattern})\s*", re.DOTALL)


@dataclass
class ObjectFacts:
    """`endings` are the places of the reasons and counts, in order: an object that holds one came from the server."""

    endings: Sequence[int]
    facts: list[Fact] = field(default_factory=list)
    sent: list[tuple[int, int]] = field(default_factory=list)
    """The spans of prompts and tool definitions."""
    _replies: list[tuple[str, Fact]] = field(default_factory=list)

    def read(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            is_assignment = node.separator == " =" and not self.endings
            tags = {_CODE} if is_assignment else {"usage"} if self._holds_an_ending(node) else set()
            self._visit(node, frozenset(tags))
        # Libraries repeat the reply under several labels, and use the vaguer ones for other things too.
        labels = {label for label, fact in self._replies if fact.value} or {label for label, _ in self._replies}
        best = min(labels, key=REPLY_LABELS.index, default="")
        self.facts += [fact for label, fact in self._replies if label == best]

    def _visit(self, node: Node, around: _Tags) -> None:
        own = _tags(node)
        if own & FIELDS["sent"] and not node.text.isdecimal() and not self._holds_an_ending(node):
            self.sent.append((node.start, node.end))
        elif node.text.startswith("{") and node.key not in FIELDS["verbatim"] and self._holds_an_ending(node):
            for inner in read_quoted(node) if _QUOTED not in around else ():
                self._visit(inner, around | {_QUOTED, "usage"})
        elif node.kind != "group":
            self._take(node, around)
        elif (around | own) & FIELDS["calls"] and (call := list(_call_in(node))):
            self.facts += call
        elif not own & FIELDS["aside"]:
            if node.key in FIELDS["choices"] and node.label and node.closed and not node.children:
                self.facts.append(_fact("nothing_came", node, f"{node.label}: []"))
            for child in node.children:
                self._visit(child, around | own)

    def _take(self, node: Node, around: _Tags) -> None:
        key = node.key
        text = "" if node.is_null else node.text
        if node.kind == "quoted" and key in FIELDS["stop"] and text:
            self.facts.append(_fact("stop", node))
        elif node.kind == "quoted" and key in FIELDS["matched_stop"] and text and not self._holds_a_reason(node):
            self.facts.append(_fact("matched_stop", node))
        elif not _is_from_the_server(node, around):
            return
        elif node.kind == "elision" or (CUES["elision"].fullmatch(text) and not around & FIELDS["chunk"]):
            self.facts += [_fact("elision", node)] if key in FIELDS["calls"] else []
        elif key in FIELDS["refusal"] and text:
            self.facts.append(_fact("refusal", node))
        elif key in FIELDS["reasoning"] or (key in FIELDS["reply"] and around & FIELDS["reasoning"]):
            self.facts += [_fact("reasoning", node)] if text and isinstance(node.value(), str) else []
        elif key in FIELDS["reply"] and isinstance(node.value(), str | None):
            is_piece = around & FIELDS["chunk"] or key == _CHUNK
            self._replies.append((key, _fact("piece" if is_piece else "reply", node, text)))
            if not node.closed or _SHORTENED_JSON.fullmatch(text[:1] + text[-60:]):
                self.facts.append(
                    Fact(kind="elision" if node.closed else "cut_off", value="", start=node.end, end=node.end)
                )

    def _holds_an_ending(self, node: Node) -> bool:
        at = bisect_left(self.endings, node.start)
        return (
            (node.kind == "group" or node.text.startswith("{"))
            and at < len(self.endings)
            and self.endings[at] < node.end
        )

    def _holds_a_reason(self, node: Node) -> bool:
        """`stop_reason` is Anthropic's reason, and vLLM's stop string."""
        at = bisect_left(self.endings, node.start) - 1
        return at >= 0 and node.start - self.endings[at] <= len(node.label + node.separator) + 2


def _tags(node: Node) -> _Tags:
    """What a value's label, class, role and type say that it is."""
    words = [node.label]
    if node.kind == "group":
        name = node.text.rpartition(".")[2]
        roles = (child for child in node.children if plain(child.label) in _ROLES and child.kind != "group")
        words += [name, *(str(role.value()).rpartition(".")[2].replace("model", "assistant") for role in roles)]
    tags = {plain(word) for word in words} & _KNOWN
    if node.bracket == "(" and node.text.rpartition(".")[2][:1].islower() and not node.label:
        tags.add(_CODE)
    if (done := node.child("done")) and done.value() is False:
        tags.add(_CHUNK)
    if not ((thought := node.child("thought")) and thought.value() is True):
        return frozenset(tags)
    return frozenset({*tags, "thought"})


def _is_from_the_server(node: Node, around: _Tags) -> bool:
    """A model's own JSON may have a key "text" too, and so may a program."""
    if node.kind == "bare" and not node.is_null and (not node.parent or _AN_EXPRESSION.match(node.text)):
        return False
    if around & FIELDS["envelope"]:
        return True
    return _CODE not in around and bool(node.label) and not (node.parent and node.label.startswith('"'))


def _call_in(node: Node) -> Iterator[Fact]:
    """As the name, a space and the arguments. A streamed piece has no name."""
    name = node.child("name", "toolname")
    arguments = node.child(*FIELDS["arguments"])
    if not arguments or (not name and arguments.kind == "group"):
        return
    called = "" if not name or name.is_null else name.text
    if arguments.kind == "group":
        yield _fact("parsed_call", node, f"{called} {json.dumps(arguments.value(), ensure_ascii=False)}")
    else:
        yield _fact("call", node, f"{called} {'' if arguments.is_null else arguments.text}")
    is_protobuf = arguments.child("fields") is not None
    if arguments.kind == "elision" or (arguments.kind == "group" and (is_protobuf or not arguments.is_intact())):
        yield _fact("elision", arguments, "")


def _fact(kind: str, node: Node, value: str | None = None) -> Fact:
    return Fact(kind=kind, value=node.text if value is None else value, start=node.start, end=node.end)
