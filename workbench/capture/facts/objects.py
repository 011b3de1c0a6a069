"""This module finds the facts that only their place in a printed object shows, such as the reply and its calls."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from workbench.capture.facts.keyed import read_keys
from workbench.capture.facts.notation import Node, read_all, read_quoted
from workbench.capture.facts.vocabulary import CUES, FIELDS, KEYS, REPLY_LABELS, bare_label
from workbench.types.record import Fact

_Tags = frozenset[str]
"""Tags are the words of the vocabulary that say what a value is, such as `choices` or `assistant`."""

_KNOWN_TAGS = frozenset().union(*FIELDS.values())
_ROLE_LABELS = ("role", "type", "messagetype")
_IN_CODE = "(code)"
"""This tag marks a program's source. The brackets keep it, and the next one, apart from the vocabulary's tags."""
_IN_A_STRING = "(quoted)"
_IN_A_CHUNK = "delta"
"""This is the vocabulary's tag for a chunk of a stream. It is also the label of a chunk's text in some APIs."""
_FROM_THE_SERVER = "usage"
"""This is one of the vocabulary's `envelope` tags, borrowed to mark any object that is known to be a response."""
_AN_EXPRESSION = re.compile(r"\w*+\.[a-z_]{3,}[.\[(]")  # response.choices[0]
_SHORTENED_JSON = re.compile(rf"\s*[{{\[].*(?:{CUES['elision'].pattern})\s*", re.DOTALL)  # {"city": "Por...


@dataclass
class ObjectFacts:
    """This walks the objects of a paste, and collects their facts."""

    endings: Sequence[int]
    """These are the places of the reasons and counts, in order. An object that holds one came from the server."""
    facts: list[Fact] = field(default_factory=list)
    sent: list[tuple[int, int]] = field(default_factory=list)
    """No other reader finds evidence in these spans: prompts, tool definitions, and a record that was read by key."""
    _replies: list[tuple[str, Fact]] = field(default_factory=list)
    """These are the candidates for the reply, each as its label and its fact."""

    def read(self, nodes: Sequence[Node]) -> None:
        with_text = [node for node in nodes if _is_a_record(node)]
        for node in nodes:
            # Several objects with a text may be the chunks of one stream.
            is_the_only_record = len(with_text) == 1 and node is with_text[0]
            if is_the_only_record and _says_how_it_went(node):
                self.read_record(node)
            else:
                self._visit(node, self._outermost_tags(node))
        self._choose_reply()

    def read_record(self, record: Node) -> None:
        """Reads a reply's text and the keys beside it, as `diagnose` reads one of its lines."""
        self.facts += _keyed_facts(record)
        self.sent.append((record.start, record.end))
        for child in record.children:
            if child.key == "text":
                self.facts += [_fact("reply", child), *_marks_of_shortening(child)]
            elif child.key in KEYS["calls"] or child.key in FIELDS["reasoning"] | FIELDS["refusal"]:
                self._visit(child, frozenset({_FROM_THE_SERVER}))

    def _outermost_tags(self, node: Node) -> _Tags:
        # An assignment such as `content = "Hi"` is taken for code, unless the paste shows a reason or a count.
        if node.separator == " =" and not self.endings:
            return frozenset({_IN_CODE})
        if self._holds_an_ending(node):
            return frozenset({_FROM_THE_SERVER})
        return frozenset()

    def _choose_reply(self) -> None:
        """Adds to the facts only those candidates for the reply that have the likeliest label.

        Libraries repeat the reply under several labels, and use the vaguer ones for other things too.
        """
        labels = {label for label, fact in self._replies if fact.value}
        if not labels:
            labels = {label for label, _ in self._replies}
        best = min(labels, key=REPLY_LABELS.index, default="")
        self.facts += [fact for label, fact in self._replies if label == best]

    def _visit(self, node: Node, around: _Tags) -> None:
        """Reads a node and all within it. `around` are the tags of the groups that hold it."""
        tags = _tags(node)
        if tags & FIELDS["sent"] and not node.text.isdecimal() and not self._holds_an_ending(node):
            self.sent.append((node.start, node.end))
        elif self._is_a_quoted_response(node):
            if _IN_A_STRING not in around:
                for inner in read_quoted(node):
                    self._visit(inner, around | {_IN_A_STRING, _FROM_THE_SERVER})
        elif node.kind == "group":
            self._visit_group(node, around, tags)
        else:
            self._take_value(node, around)

    def _is_a_quoted_response(self, node: Node) -> bool:
        """Says whether this is a string that holds a whole response, as a log's `body` may."""
        return node.text.startswith("{") and node.key not in FIELDS["verbatim"] and self._holds_an_ending(node)

    def _visit_group(self, node: Node, around: _Tags, tags: _Tags) -> None:
        if (around | tags) & FIELDS["calls"]:
            call = list(_call_in(node))
            if call:
                self.facts += call
                return
        if tags & FIELDS["aside"]:
            return
        if node.key in FIELDS["choices"] and node.label and node.closed and not node.children:
            self.facts.append(_fact("nothing_came", node, f"{node.label}: []"))
        for child in node.children:
            self._visit(child, around | tags)

    def _take_value(self, node: Node, around: _Tags) -> None:
        is_a_string = node.kind == "quoted" and bool(node.text)
        if is_a_string and node.key in FIELDS["stop"]:
            self.facts.append(_fact("stop", node))
        elif is_a_string and node.key in FIELDS["matched_stop"] and not self._holds_a_reason(node):
            self.facts.append(_fact("matched_stop", node))
        elif _is_from_the_server(node, around):
            self._take_part_of_reply(node, around)

    def _take_part_of_reply(self, node: Node, around: _Tags) -> None:
        key = node.key
        text = _text_of(node)
        is_in_a_chunk = bool(around & FIELDS["chunk"])
        # In a stream, "..." is a piece that the model wrote.
        is_left_out = node.kind == "elision" or (CUES["elision"].fullmatch(text) and not is_in_a_chunk)
        is_reasoning = key in FIELDS["reasoning"] or (key in FIELDS["reply"] and around & FIELDS["reasoning"])
        if is_left_out:
            if key in FIELDS["calls"]:
                self.facts.append(_fact("elision", node))
        elif key in FIELDS["refusal"] and text:
            self.facts.append(_fact("refusal", node))
        elif is_reasoning:
            if text and isinstance(node.value(), str):
                self.facts.append(_fact("reasoning", node))
        elif key in FIELDS["reply"] and isinstance(node.value(), str | None):
            kind = "piece" if is_in_a_chunk or key == _IN_A_CHUNK else "reply"
            self._replies.append((key, _fact(kind, node, text)))
            self.facts += _marks_of_shortening(node)

    def _holds_an_ending(self, node: Node) -> bool:
        """Says whether a finish reason or a token count stands inside this object, or this string of JSON."""
        if node.kind != "group" and not node.text.startswith("{"):
            return False
        following = bisect_left(self.endings, node.start)
        return following < len(self.endings) and self.endings[following] < node.end

    def _holds_a_reason(self, node: Node) -> bool:
        """Says whether the value was read as a reason. `stop_reason` is Anthropic's reason, and vLLM's stop string."""
        preceding = bisect_left(self.endings, node.start) - 1
        # A reason's fact starts at its label. The 2 allows for the space and the quote before the value.
        label_length = len(node.label + node.separator) + 2
        return preceding >= 0 and node.start - self.endings[preceding] <= label_length


def facts_of_each_record(text: str) -> list[list[Fact]]:
    """Returns the facts of each line in a file of the kind that `diagnose` reads, and nothing for any other text."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) < 2 or not all(line.lstrip().startswith("{") and "text" in line for line in lines):
        return []
    records = read_all(text)
    if len(records) != len(lines) or not all(map(_is_a_record, records)):
        return []
    # The chunks of one stream look the same, but only the last of them has ended.
    if not any(map(_has_ended, records[:-1])):
        return []
    groups = []
    for record in records:
        objects = ObjectFacts(endings=[])
        objects.read_record(record)
        groups.append(sorted(objects.facts, key=lambda fact: fact.start or 0))
    return groups


def _is_a_record(node: Node) -> bool:
    """Says whether this is a whole dictionary with a string under `text`."""
    if node.bracket != "{" or not node.closed:
        return False
    text = node.child("text")
    return text is not None and text.kind == "quoted"


def _says_how_it_went(record: Node) -> bool:
    """Says whether a key tells of a model's reply. Without one, the whole object may be JSON that a model wrote."""
    return any(fact.kind != "model" for fact in _keyed_facts(record))


def _has_ended(record: Node) -> bool:
    endings = [fact.value for fact in _keyed_facts(record) if fact.kind in ("reason", "error")]
    return any(ending != "in_progress" for ending in endings)


def _keyed_facts(record: Node) -> list[Fact]:
    values = {}
    spans = {}
    for child in record.children:
        if child.label and child.key != "text" and child.kind != "elision":
            values[child.label] = child.value()
            spans[child.label] = (child.start, child.end)
    return read_keys(values, spans).facts


def _marks_of_shortening(reply: Node) -> list[Fact]:
    """Returns a mark at the end of a reply that the paste cuts off, or that the reporter shortened."""
    if not reply.closed:
        return [Fact(kind="cut_off", value="", start=reply.end, end=reply.end)]
    text = _text_of(reply)
    # Only the opening bracket and a mark at the very end matter, so the middle of the text is skipped.
    if _SHORTENED_JSON.fullmatch(text[:1] + text[-60:]):
        return [Fact(kind="elision", value="", start=reply.end, end=reply.end)]
    return []


def _tags(node: Node) -> _Tags:
    """Returns what a value's label, class, role and type say that it is."""
    class_name = _last_part(node.text) if node.kind == "group" else ""
    words = [node.label, class_name, *_roles(node)]
    tags = {bare_label(word) for word in words} & _KNOWN_TAGS
    is_a_function_call = node.bracket == "(" and class_name[:1].islower() and not node.label
    if is_a_function_call:
        tags.add(_IN_CODE)
    if _flag(node, "done") is False:
        tags.add(_IN_A_CHUNK)
    if _flag(node, "thought") is True:
        tags.add("thought")
    return frozenset(tags)


def _roles(node: Node) -> Iterator[str]:
    for child in node.children:
        if bare_label(child.label) in _ROLE_LABELS and child.kind != "group":
            # Gemini calls the assistant "model".
            yield _last_part(str(child.value())).replace("model", "assistant")


def _flag(node: Node, key: str) -> object:
    child = node.child(key)
    return child.value() if child else None


def _last_part(dotted_name: str) -> str:
    return dotted_name.rpartition(".")[2]


def _text_of(node: Node) -> str:
    return "" if node.is_null else node.text


def _is_from_the_server(node: Node, around: _Tags) -> bool:
    """Says whether a value is part of a response. A model's own JSON may have a key "text" too, as may a program."""
    is_unquoted = node.kind == "bare" and not node.is_null
    if is_unquoted and (not node.parent or _AN_EXPRESSION.match(node.text)):
        return False
    if around & FIELDS["envelope"]:
        return True
    is_in_json = bool(node.parent) and node.label.startswith('"')
    return bool(node.label) and _IN_CODE not in around and not is_in_json


def _call_in(node: Node) -> Iterator[Fact]:
    """Yields the call as its name, a space and its arguments. A streamed piece has no name."""
    name_node = node.child("name", "toolname")
    arguments = node.child(*FIELDS["arguments"])
    if not arguments or (not name_node and arguments.kind == "group"):
        return
    name = _text_of(name_node) if name_node else ""
    if arguments.kind == "group":
        yield _fact("parsed_call", node, f"{name} {json.dumps(arguments.value(), ensure_ascii=False)}")
        is_protobuf = arguments.child("fields") is not None
        is_incomplete = is_protobuf or not arguments.is_intact()
    else:
        yield _fact("call", node, f"{name} {_text_of(arguments)}")
        is_incomplete = arguments.kind == "elision"
    if is_incomplete:
        yield _fact("elision", arguments, "")


def _fact(kind: str, node: Node, value: str | None = None) -> Fact:
    return Fact(kind=kind, value=node.text if value is None else value, start=node.start, end=node.end)
