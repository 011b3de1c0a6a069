"""This module reads a printed object of any language into a tree of labels and values. Nothing is evaluated.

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
from workbench.capture.facts.vocabulary import CUES, FIELDS, bare_label

MAX_NESTING = 60

# These five are parts of the verbose patterns below.
_WORD = r"(?<![\w$.-]) [A-Za-z_$][\w$.-]*+"  # finish_reason, choice.message or $reply
_LABEL = rf"""
    (?P<label>
        {_WORD}
        | "[^"\n]{{1,80}}" | '[^'\n]{{1,80}}'       # "content" or 'content'
        | \["?\w{{1,80}}"?\] (?=[ ]?=>)             # PHP: [content] =>
        | \*\*\w{{1,80}}\*\* | `\w{{1,80}}`         # Markdown: **content** or `content`
        | (?P<keyword>:\w{{1,80}}) (?=[ ][\"{{\[])  # Clojure: :content "Hi"
    )
    (?P<separator>
        (?(keyword)                                 # A keyword needs none. Any other label needs one of these.
            | [ \t]{{0,40}}+ (?: => | ： | :(?!:|//) | =(?!=) )
        )
    )
"""
_OPEN = rf"""
    (?P<name>
        {_WORD}                         # Choice(
        (?:
            \[\w+\] (?=\()              # Parsed[Menu](
            | [ ] (?=\{{)               # Choice {{
            | \n[ \t]*+ (?=[({{])       # Array, with its bracket on the next line
        )?
    )?
    (?P<open>[(\[{{])
"""
_ELISION = f"(?-x:{CUES['elision'].pattern})"  # ..., where a part was left out
_ENUM = r"<[A-Za-z][^<>\n]{0,200}>"  # <Kind.STOP: 1>

_PIECE_OUTSIDE_BRACKETS = re.compile(f"{_LABEL} | {_OPEN}", re.ASCII | re.VERBOSE)
_PIECE_INSIDE_BRACKETS = re.compile(
    rf"""
    (?P<comment>
        (?<!\S) (?:\#|//) (?![<\w]) [^\n]*      # // a remark, but not Ruby's #<Object
        | /\* [^\n]{{0,200}}? \*/               # /* a remark */
    )
    | (?P<gives_up>
        ```                                     # a fence
        | \n[ \t]*+\n (?![\s)\]}}"'])           # an empty line, after which the object does not go on
    )
    | {_LABEL}
    | (?P<elision>{_ELISION})
    | (?P<close>[)\]}}])
    | (?P<quoted>(?<!\w){OPENING.pattern})
    | {_OPEN}
    | (?P<bare>{_ENUM} | [\w$.+-]++)            # None, 0.7 or my_prompt
    """,
    re.ASCII | re.VERBOSE,
)
_BEFORE_A_VALUE = re.compile(
    rf"""
    [ \t]*+
    (?: \n[ \t]*+ (?=["'{{\[]|string\() )?          # a line break, if a value starts the next line
    (?: {TYPE_NAME} | & | await[ ] | new[ ] )?      # the new of new Message(
    """,
    re.VERBOSE,
)
_OPENS = re.compile(_OPEN, re.ASCII | re.VERBOSE)
_NO_TEXT = re.compile(
    r"""
    (?: [A-Za-z_][\w$.]*+ (?:[ ]|\n[ \t]*+)? )? [(\[{] \s*+     # an object or a list opens: Part(
    (?: [)\]}(\[{"'<] | \.\.\. | [\w$.]++[ ]?[=:(\[{] )         # and goes on as one: text=
    | (?:
        null | None | nil | undefined | [Tt]rue | [Ff]alse | \d++
        | [\w.]++ (?=[ \t]*+[)}]\s*+[,\]])                      # a variable that ends an item: prompt},
    )
    (?= [ \t]*+[,)\]}\n] | [ ]\w++[ ]?= )                       # and the value ends there
    """,
    re.VERBOSE,
)
"""This matches an unquoted value that is not prose, though it stands under a label such as `content`."""
_ONLY_BRACKETS = re.compile(rf"(?:[\[\](){{}}][ ,\n]?){{{4 * MAX_NESTING},}}+")
"""So many brackets in a row hold no value, and are passed over in one step."""
_OPTIONAL = "Optional["
"""Java prints an optional value as `Optional[Hello]`."""
_YAML_BLOCK = re.compile(
    r"""
    [|>][-+]?\n                             # |-
    (?P<lines>
        (?P<indent>[ ]++) [^\n]*+           # the first line sets the indent
        (?: \n++ (?P=indent) [^\n]*+ )*+    # and the others keep it
    )
    """,
    re.VERBOSE,
)
_JSON = re.compile(r'\[?\{\s*+"')  # {" or [{"
_ANOTHER_LABEL = re.compile(r" +[A-Za-z]\w*+[:=]")  # " Role:"
_ELIDED = re.compile(rf"{_ELISION} (?=[ \t]* (?:[,)\]}}\n]|\Z))", re.VERBOSE)  # ... in place of a whole value
_BARE = re.compile(rf"{_ENUM} | [^\s,;()\[\]{{}}]{{0,200}}+", re.VERBOSE)  # a value without quotes: length
_JOINED = re.compile(
    r"""
    \s*+ \+ \s*+ (?: (?P<variable>[A-Za-z_][\w.]*+) (?!["'`(]) )?   # "Hi " + name, or "Hi " + "you"
    | \s++ (?= f?["'] (?![^"'\n]*+["']\s*+[:=]) )                   # "Hi " "you", unless the second is a label
    """,
    re.VERBOSE,
)
_SLOT = re.compile(
    r"""
    \$? \{ (?P<variable>[A-Za-z_][\w.]*) \}     # {name} or ${user.name}
    | (?P<brace>[{}]) (?P=brace)                # a doubled brace, which stands for one
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?\d{1,18} (?P<fraction>\.\d*)? (?P<exponent>[eE][-+]?\d{1,2})?", re.VERBOSE)  # -1.5e3
_ENUM_MEMBER = re.compile(
    r"""
    < [\w.]+ \. (?P<name>\w+) :[ ]      # <Kind.STOP:
    (?: '(?P<text>.*)' | .* ) >         # 'stop'> or 1>
    """,
    re.VERBOSE,
)
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None, "nil": None, "<nil>": None, "undefined": None}
_OPENERS = {")": "(", "]": "[", "}": "{"}
_TEXTS = FIELDS["reply"] | FIELDS["reasoning"] | FIELDS["verbatim"] | FIELDS["refusal"]
"""The values under these labels are a model's words, so they may span lines or lack quotes."""


@dataclass(eq=False, slots=True)
class Node:
    """A node is a value with its label. `start` and `end` are the value's place, inside any quotes.

    A `group` is anything in brackets, and a `bare` value has no quotes. An `elision` is a mark such as `...` that the
    reporter wrote in place of something that they left out.
    """

    kind: Literal["group", "quoted", "bare", "elision"]
    start: int
    end: int
    text: str = ""
    """This is the value's text or, for a group, the name before its bracket."""
    label: str = ""
    key: str = ""
    """This is the label as `bare_label` gives it. An item of a list or of `Some(...)` takes its parent's key."""
    separator: str = ""
    bracket: str = ""
    closed: bool = True
    """It is false where the closing bracket or quote never came."""
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)

    @property
    def is_null(self) -> bool:
        return self.kind == "bare" and _CONSTANTS.get(self.text.lower(), "") is None

    @property
    def is_name(self) -> bool:
        """Whether this is an unquoted word that is no number, constant or member of an enum."""
        return self.kind == "bare" and self.value() == self.text and not self.text.startswith("<")

    def child(self, *keys: str) -> "Node | None":
        """Returns the first child whose label, in bare form, is one of `keys`."""
        for child in self.children:
            if child.label and bare_label(child.label) in keys:
                return child
        return None

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all within it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    def is_intact(self) -> bool:
        """Whether nothing in this node is left out, left open, or the name of a variable."""
        return all(node.closed and node.kind != "elision" and not node.is_name for node in self.walk())

    def value(self) -> Any:
        """Returns the value as JSON would hold it, without what was left out."""
        if self.kind == "bare":
            return _bare_value(self.text)
        if self.kind != "group":
            return self.text
        kept = [child for child in self.children if child.kind != "elision"]
        if self.bracket == "{" or any(child.label for child in kept):
            return {child.label.strip("\"'"): child.value() for child in kept if child.label}
        if self.bracket == "(" and len(kept) == 1:  # A wrapper, such as Some("stop").
            return kept[0].value()
        return [child.value() for child in kept]


def _bare_value(word: str) -> Any:
    """Returns the number, constant or member of an enum that an unquoted word spells, or else the word."""
    if number := _NUMBER.fullmatch(word):
        is_float = number["fraction"] or number["exponent"]
        return float(word) if is_float else int(word)
    if member := _ENUM_MEMBER.fullmatch(word):
        return member["text"] or member["name"]
    return _CONSTANTS.get(word.lower(), word)


def read_all(text: str) -> list[Node]:
    """Returns every outermost object and labelled value in a text."""
    reader = _Reader(text)
    while reader.step():
        pass
    return reader.outermost


def read_one(text: str) -> Node | None:
    """Returns the object with which a text starts."""
    reader = _Reader(text)
    while reader.step() and reader.open:
        pass
    return reader.outermost[0] if reader.outermost else None


def read_quoted(outer: Node) -> list[Node]:
    """Returns the objects in a text that a log has escaped, with their places in the log."""
    # In the log, a quote, a backslash and a line break each took two characters.
    widths_in_log = (2 if character in '"\\\n' else 1 for character in outer.text)
    places = list(accumulate(widths_in_log, initial=outer.start))

    def place_in_log(at: int) -> int:
        return min(places[min(at, len(outer.text))], outer.end)

    roots = read_all(outer.text)
    for root in roots:
        for node in root.walk():
            node.start = place_in_log(node.start)
            node.end = place_in_log(node.end)
    return roots


class _Reader:
    """The reader goes through a text once. `open` holds the groups that it is inside, the innermost last."""

    def __init__(self, text: str) -> None:
        self.outermost: list[Node] = []
        self.open: list[Node] = []
        self._text = text
        self._at = 0
        self._ends = Ends(text)

    def step(self) -> bool:
        """Reads one more piece. Returns False at the text's end."""
        pattern = _PIECE_INSIDE_BRACKETS if self.open else _PIECE_OUTSIDE_BRACKETS
        piece = pattern.search(self._text, self._at)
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
            kind: Literal["elision", "bare"] = "elision" if piece["elision"] else "bare"
            self._add(Node(kind, *piece.span(), piece[0]))
        return True

    def _labelled(self, label: str, separator: str) -> None:
        """Reads the value that follows a label. Of a path such as `choice.message.content`, the last name counts."""
        name = label if label.startswith('"') else label.rpartition(".")[2]
        key = bare_label(name)
        node = self._value_after(label, key, separator)
        node.label = label
        node.key = key
        node.separator = separator

    def _value_after(self, label: str, key: str, separator: str) -> Node:
        text = self._text
        separator_end = self._at
        at = _end_of(_BEFORE_A_VALUE, text, separator_end)
        self._at = at
        if opening := OPENING.match(text, at):
            return self._quoted(opening, is_text=key in _TEXTS)
        block = _YAML_BLOCK.match(text, at) if key in _TEXTS else None
        if block:
            lines = dedent(block["lines"]).rstrip("\n")
            return self._add(Node("quoted", block.start("indent"), block.end(), lines))
        if elision := _ELIDED.match(text, at):
            return self._add(Node("elision", *elision.span(), elision[0]))
        may_be_go = separator in (":", "=") and label[0].isupper()
        if may_be_go and _ANOTHER_LABEL.match(text, separator_end):  # Go prints nothing for an empty string.
            return self._add(Node("bare", separator_end, separator_end))
        is_an_unquoted_field = self.open and label[0] not in "\"'"
        if is_an_unquoted_field and self._is_bare_text(key, at, is_tight=at == separator_end):
            return self._bare_text(at)
        if opener := _OPENS.match(text, at):
            return self._opened(opener)
        end = _end_of(_BARE, text, at)
        node = self._add(Node("bare", at, end, text[at:end]))
        if not self.open:
            self._at = at  # In running text, the word may be the next label.
        return node

    def _is_bare_text(self, key: str, at: int, *, is_tight: bool) -> bool:
        """Whether a text without quotes starts here. `is_tight` means that no space follows the separator.

        Java prints a reply that is JSON as `content={"a": 1}`, which is text, and no part of the object.
        """
        if is_tight and key in FIELDS["verbatim"] and _JSON.match(self._text, at):
            return True
        return key in _TEXTS and not _NO_TEXT.match(self._text, at)

    def _bare_text(self, at: int) -> Node:
        is_wrapped = self._text.startswith(_OPTIONAL, at)
        start = at + len(_OPTIONAL) if is_wrapped else at
        end = self._ends.of_bare(start)
        words = self._text[start:end].rstrip()
        if not self._text.startswith(",", end):
            words = words.removesuffix(",")
        node = self._add(Node("bare", start, start + len(words), words))
        if is_wrapped:
            self._at += len("]")
        return node

    def _quoted(self, opening: re.Match[str], *, is_text: bool) -> Node:
        """Reads a string. Literals joined by `+` or side by side are one text, in which a variable is `{{name}}`."""
        node = Node("quoted", opening.end(), opening.end())
        pieces = []
        literal: re.Match[str] | None = opening
        while literal:
            node.end, node.closed = self._ends.of_quoted(literal.end(), literal["quote"], is_text=is_text)
            source = self._text[literal.end() : node.end]
            if not node.closed:
                pieces.append(_text_of(literal, source.rstrip("\n")))
                at = node.end
                break
            pieces.append(_text_of(literal, source))
            literal, slots, at = self._joined(node.end + len(literal["quote"]))
            pieces += slots
        node.text = "".join(pieces)
        is_markdown = opening["quote"] == "`" and not self.open
        if is_markdown:
            node.text = unquoted(node.text)
        self._add(node)
        self._at = at
        return node

    def _joined(self, at: int) -> tuple[re.Match[str] | None, list[str], int]:
        """Returns the opening of any literal joined on at `at`, the variables before it, and where reading goes on."""
        slots = []
        while joint := _JOINED.match(self._text, at):
            literal = OPENING.match(self._text, joint.end())
            is_code = self.open or "+" in joint[0]  # In running text, two quotations side by side stay two.
            if joint["variable"]:
                slots.append(_slot_for(joint["variable"]))
            elif not literal or not is_code:
                break
            at = joint.end()
            if literal:
                return literal, slots, at
        return None, slots, at

    def _opened(self, opener: re.Match[str]) -> Node:
        name = (opener["name"] or "").strip()
        if noise := _ONLY_BRACKETS.match(self._text, opener.start("open")):
            return self._add(Node("group", opener.start(), noise.end(), name, bracket=opener["open"], closed=False))
        node = self._add(Node("group", *opener.span(), name, bracket=opener["open"], closed=False))
        if len(self.open) < MAX_NESTING:
            self.open.append(node)
        return node

    def _closed(self, closer: str) -> None:
        """Closes the innermost bracket that `closer` fits. Any that are open within it stay unclosed."""
        for depth in reversed(range(len(self.open))):
            if self.open[depth].bracket == _OPENERS[closer]:
                self.open[depth].closed = True
                self._abandon(depth, self._at)
                return

    def _abandon(self, depth: int, end: int) -> None:
        """Ends the open groups from `depth` inwards at `end`."""
        for node in self.open[depth:]:
            node.end = end
        del self.open[depth:]

    def _add(self, node: Node) -> Node:
        node.parent = self.open[-1] if self.open else None
        self._at = node.end
        if node.parent and node.parent.bracket != "{":
            node.key = node.parent.key
        elif node.bracket == "{":
            node.key = bare_label(node.text)  # Protobuf writes `content { ... }`.
        siblings = node.parent.children if node.parent else self.outermost
        siblings.append(node)
        return node


def _text_of(opening: re.Match[str], source: str) -> str:
    """Returns what the content of one string literal stands for, given the prefix and quote that open it."""
    quote = opening["quote"]
    prefix = opening["prefix"].lower()
    if "f" in prefix or quote == "`":
        source = _SLOT.sub(partial(_rewritten_slot, quote=quote), source)
    return source if "r" in prefix else unescaped(source)


def _rewritten_slot(slot: re.Match[str], quote: str) -> str:
    """Returns a slot of an f-string or a template literal as a preset writes it."""
    if quote == "`" and not slot[0].startswith("$"):
        return slot[0]
    if slot["variable"]:
        return _slot_for(slot["variable"])
    return slot["brace"]


def _slot_for(variable: str) -> str:
    return "{{" + variable.replace(".", "_") + "}}"


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
