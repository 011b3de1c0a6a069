"""One forgiving reader for every way of printing an object: labels, values and brackets. Nothing is evaluated.

It takes Python, JavaScript, Java, Go, Rust, PHP, Ruby, protobuf text and JSON that was edited by hand, in one pass.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from textwrap import dedent
from typing import Any, Literal

from workbench.capture.facts.strings import OPENING, TYPE_NAME, Ends, unescaped, unquoted
from workbench.capture.facts.vocabulary import CUES, FIELDS, plain

MAX_NESTING = 60

_WORD = r"(?<![\w$.-])[A-Za-z_$][\w$.-]*+"
_LABEL = rf"""(?P<label>{_WORD}|"[^"\n]{{1,80}}"|'[^'\n]{{1,80}}'|\["?\w{{1,80}}"?\](?= ?=>)"""
_LABEL += r"|\*\*\w{1,80}\*\*|`\w{1,80}`|(?P<keyword>:\w{1,80})(?= [\"{\[]))"
_LABEL += r"(?P<separator>(?(keyword)|[ \t]{0,40}+(?:=>|：|:(?!:|//)|=(?!=))))"
_OPEN = rf"(?P<name>{_WORD}(?:\[\w+\](?=\()| (?=\{{)|\n[ \t]*+(?=[({{]))?)?(?P<open>[(\[{{])"
_OUTSIDE = re.compile(f"{_LABEL}|{_OPEN}", re.ASCII)
_ELISION = CUES["elision"].pattern
_ENUM = r"<[A-Za-z][^<>\n]{0,200}>"
_INSIDE = re.compile(
    rf"(?P<comment>(?<!\S)(?:#|//)(?![<\w])[^\n]*|/\*[^\n]{{0,200}}?\*/)|(?P<gives_up>```|\n[ \t]*+\n(?![\s)\]}}\"']))"
    rf"|{_LABEL}|(?P<elision>{_ELISION})|(?P<close>[)\]}}])|(?P<quoted>(?<!\w){OPENING.pattern})|{_OPEN}"
    rf"|(?P<bare>{_ENUM}|[\w$.+-]++)",
    re.ASCII,
)
_BEFORE_A_VALUE = re.compile(rf"""[ \t]*+(?:\n[ \t]*+(?=["'{{\[]|string\())?(?:{TYPE_NAME}|&|await |new )?""")
_OPENS = re.compile(_OPEN, re.ASCII)
_NO_TEXT = re.compile(
    r"""(?:[A-Za-z_][\w$.]*+(?: |\n[ \t]*+)?)?[(\[{]\s*+(?:[)\]}(\[{"'<]|\.\.\.|[\w$.]++ ?[=:(\[{])"""
    r"|(?:null|None|nil|undefined|[Tt]rue|[Ff]alse|\d++|[\w.]++(?=[ \t]*+[)}]\s*+[,\]]))"
    r"(?=[ \t]*+[,)\]}\n]| \w++ ?=)"
)
_OPTIONAL = "Optional["
_YAML_BLOCK = re.compile(r"[|>][-+]?\n(?P<lines>(?P<indent>[ ]++)[^\n]*+(?:\n++(?P=indent)[^\n]*+)*+)")
_JSON = re.compile(r'\[?\{\s*+"')
_ANOTHER_LABEL = re.compile(r" +[A-Za-z]\w*+[:=]")
_ELIDED = re.compile(rf"(?:{_ELISION})(?=[ \t]*(?:[,)\]}}\n]|\Z))")
_BARE = re.compile(rf"{_ENUM}|[^\s,;()\[\]{{}}]{{0,200}}+")
_JOINED = re.compile(
    r"""\s*+\+\s*+(?:(?P<variable>[A-Za-z_][\w.]*+)(?!["'`(]))?|\s++(?=f?["'](?![^"'\n]*+["']\s*+[:=]))"""
)
_SLOT = re.compile(r"\$?\{([A-Za-z_][\w.]*)\}|([{}])\2")
_NUMBER = re.compile(r"-?\d{1,18}(\.\d*)?([eE][-+]?\d{1,2})?")
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None, "nil": None, "<nil>": None, "undefined": None}
_OPENERS = {")": "(", "]": "[", "}": "{"}
_TEXTS = FIELDS["reply"] | FIELDS["reasoning"] | FIELDS["verbatim"] | FIELDS["refusal"]


@dataclass(eq=False, slots=True)
class Node:
    """A value with its label. `start` and `end` are the value's place, inside any quotes."""

    kind: Literal["group", "quoted", "bare", "elision"]
    start: int
    end: int
    text: str = ""
    """For a group, the name before its bracket."""
    label: str = ""
    key: str = ""
    """Its label in plain form. An item of a list, or of a wrapper such as `Some(...)`, has that one's."""
    separator: str = ""
    bracket: str = ""
    closed: bool = True
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)

    @property
    def is_null(self) -> bool:
        return self.kind == "bare" and _CONSTANTS.get(self.text.lower(), "") is None

    @property
    def is_name(self) -> bool:
        """An unquoted word that is no number, constant or member of an enum."""
        return self.kind == "bare" and self.value() == self.text and not self.text.startswith("<")

    def child(self, *keys: str) -> "Node | None":
        return next((child for child in self.children if child.label and plain(child.label) in keys), None)

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def is_intact(self) -> bool:
        """Nothing in it is left out, left open, or the name of a variable."""
        return all(node.closed and node.kind != "elision" and not node.is_name for node in self.walk())

    def value(self) -> Any:
        """As JSON would hold it, without what was left out."""
        if self.kind == "bare":
            if number := _NUMBER.fullmatch(self.text):
                return float(self.text) if number[1] or number[2] else int(self.text)
            return _CONSTANTS.get(self.text.lower(), _member(self.text))
        if self.kind != "group":
            return self.text
        kept = [child for child in self.children if child.kind != "elision"]
        if self.bracket == "{" or any(child.label for child in kept):
            return {child.label.strip("\"'"): child.value() for child in kept if child.label}
        return kept[0].value() if self.bracket == "(" and len(kept) == 1 else [child.value() for child in kept]


def _member(word: str) -> str:
    """An enum prints as `<Kind.STOP: 'stop'>` or `<Kind.STOP: 1>`."""
    found = re.fullmatch(r"<[\w.]+\.(\w+): (?:'(.*)'|.*)>", word)
    return (found[2] or found[1]) if found else word


def read_all(text: str) -> list[Node]:
    """Every outermost object and labelled value in a text."""
    reader = _Reader(text)
    while reader.step():
        pass
    return reader.found


def read_one(text: str) -> Node | None:
    """The object with which a text starts."""
    reader = _Reader(text)
    while reader.step() and reader.open:
        pass
    return reader.found[0] if reader.found else None


def read_quoted(outer: Node) -> list[Node]:
    """The objects in a text that a log has escaped, with their places in the log."""
    places = [*accumulate((2 if mark in '"\\\n' else 1 for mark in outer.text), initial=outer.start)]
    found = read_all(outer.text)
    for node in (node for root in found for node in root.walk()):
        node.start, node.end = (min(places[min(at, len(outer.text))], outer.end) for at in (node.start, node.end))
    return found


class _Reader:
    def __init__(self, text: str) -> None:
        self.found: list[Node] = []
        self.open: list[Node] = []
        self._text = text
        self._at = 0
        self._ends = Ends(text)

    def step(self) -> bool:
        """Reads one more piece. False at the text's end."""
        piece = (_INSIDE if self.open else _OUTSIDE).search(self._text, self._at)
        if not piece:
            self._abandon(0, len(self._text))
            return False
        self._at = piece.end()
        if piece["label"]:
            self._labelled(piece["label"], piece["separator"])
        elif piece["open"]:
            self._opened(piece)
        elif piece["close"]:
            self._closed(piece["close"])
        elif piece["gives_up"]:
            self._abandon(0, piece.start())
        elif piece["quoted"]:
            self._quoted(piece, is_text=self.open[-1].key in _TEXTS)
        elif not piece["comment"]:
            self._add(Node("elision" if piece["elision"] else "bare", *piece.span(), piece[0]))
        return True

    def _labelled(self, label: str, separator: str) -> None:
        text = self._text
        key = plain(label.rpartition(".")[2] if label[0] != '"' else label)
        after = self._at
        at = self._at = _end_of(_BEFORE_A_VALUE, text, after)
        if opening := OPENING.match(text, at):
            node = self._quoted(opening, is_text=key in _TEXTS)
        elif block := key in _TEXTS and _YAML_BLOCK.match(text, at):
            node = self._add(Node("quoted", block.start("indent"), block.end(), dedent(block["lines"]).rstrip("\n")))
        elif elision := _ELIDED.match(text, at):
            node = self._add(Node("elision", *elision.span(), elision[0]))
        elif separator in (":", "=") and label[0].isupper() and _ANOTHER_LABEL.match(text, after):
            node = self._add(Node("bare", after, after))  # Go prints nothing for an empty string.
        elif self.open and label[0] not in "\"'" and self._is_bare_text(key, at, is_tight=at == after):
            node = self._bare_text(at)
        elif opener := _OPENS.match(text, at):
            node = self._opened(opener)
        else:
            end = _end_of(_BARE, text, at)
            node = self._add(Node("bare", at, end, text[at:end]))
            self._at = end if self.open else at
        node.label = label
        node.key = key
        node.separator = separator

    def _is_bare_text(self, key: str, at: int, *, is_tight: bool) -> bool:
        """Java prints a reply that is JSON as `content={"a": 1}`, which is text, and no part of the object."""
        if is_tight and key in FIELDS["verbatim"] and _JSON.match(self._text, at):
            return True
        return key in _TEXTS and not _NO_TEXT.match(self._text, at)

    def _bare_text(self, at: int) -> Node:
        is_wrapped = self._text.startswith(_OPTIONAL, at)
        start = at + len(_OPTIONAL) if is_wrapped else at
        found = self._text[start : (end := self._ends.of_bare(start))].rstrip()
        found = found if self._text.startswith(",", end) else found.removesuffix(",")
        node = self._add(Node("bare", start, start + len(found), found))
        self._at += is_wrapped
        return node

    def _quoted(self, opening: re.Match[str], *, is_text: bool) -> Node:
        """Pieces joined by `+` or side by side are one text. A variable among them becomes `{{name}}`."""
        node = Node("quoted", opening.end(), opening.end())
        pieces = []
        following: re.Match[str] | None = opening
        while following:
            quote = following["quote"]
            prefix = following["prefix"].lower()
            node.end, node.closed = self._ends.of_quoted(following.end(), quote, is_text=is_text)
            piece = self._text[following.end() : node.end]
            piece = piece if node.closed else piece.rstrip("\n")
            if "f" in prefix or quote == "`":
                piece = _SLOT.sub(partial(_slot, quote=quote), piece)
            pieces.append(piece if "r" in prefix else unescaped(piece))
            at = node.end + len(quote) * node.closed
            following = None
            while node.closed and not following and (joint := _JOINED.match(self._text, at)):
                following = OPENING.match(self._text, joint.end())
                if joint["variable"]:
                    pieces.append("{{" + joint["variable"].replace(".", "_") + "}}")
                elif not following or not (self.open or "+" in joint[0]):
                    following = None
                    break
                at = joint.end()
        is_markdown = opening["quote"] == "`" and not self.open
        node.text = unquoted("".join(pieces)) if is_markdown else "".join(pieces)
        self._add(node)
        self._at = at
        return node

    def _opened(self, opener: re.Match[str]) -> Node:
        name = (opener["name"] or "").strip()
        node = self._add(Node("group", *opener.span(), name, bracket=opener["open"], closed=False))
        if len(self.open) < MAX_NESTING:
            self.open.append(node)
        return node

    def _closed(self, closer: str) -> None:
        for depth in reversed(range(len(self.open))):
            if self.open[depth].bracket == _OPENERS[closer]:
                self.open[depth].closed = True
                self._abandon(depth, self._at)
                return

    def _abandon(self, depth: int, end: int) -> None:
        for node in self.open[depth:]:
            node.end = end
        del self.open[depth:]

    def _add(self, node: Node) -> Node:
        node.parent = self.open[-1] if self.open else None
        self._at = node.end
        if node.parent and node.parent.bracket != "{":
            node.key = node.parent.key
        elif node.bracket == "{":
            node.key = plain(node.text)  # Protobuf writes `content { ... }`.
        (node.parent.children if node.parent else self.found).append(node)
        return node


def _slot(slot: re.Match[str], quote: str) -> str:
    """A slot of an f-string or a template literal."""
    if quote == "`" and not slot[0].startswith("$"):
        return slot[0]
    return "{{" + slot[1].replace(".", "_") + "}}" if slot[1] else slot[2]


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
