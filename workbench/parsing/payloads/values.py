"""This module is a tolerant reader for JSON, Python literals and Gemma's values.

It mends syntax, and never guesses at a value.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from workbench.formats.arguments import Syntax
from workbench.formats.builtin import STRING_TOKENS
from workbench.messages import say
from workbench.parsing.payloads import strings
from workbench.parsing.payloads.strict import MAX_NUMBER_CHARS, decode_flawless
from workbench.parsing.pieces import Flaw, quoted
from workbench.types.schemas import Json

MAX_DEPTH = 100

_WIDE = dict(zip("｛｝［］【】（）：，、＝", "{}[][]():,,=", strict=True))
_NEEDS_SKIPPING = frozenset(" \t\r\n\u3000\xa0/#")
_SPACE = re.compile(r"[ \t\r\n]*+")
_ASIDE = re.compile(
    r"""
      [\u3000\xa0]++             # Wide or non-breaking space.
    | (?: // | \#[ ] ) [^\n]*+   # A comment to the end of the line.
    | /\* (?: .*?\*/ | .* )      # A block comment, which may be left open.
    """,
    re.DOTALL | re.VERBOSE,
)
_WORD = re.compile(r"[\w.+-]++")
_KEY = re.compile(r"[\w$][\w$.-]*+")
# In both, a group matches only if the number is a float.
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LOOSE_NUMBER = re.compile(
    r"""
    [+-]?                                    # "+1"
    (?: (?:0|[1-9][0-9]*) (\.[0-9]*)?        # "1."
      | (\.[0-9]+)                           # ".5"
    )
    ([eE][+-]?[0-9]+)?
    """,
    re.VERBOSE,
)
_JSON_WORDS = {"true": True, "false": False, "null": None}
_PYTHON_WORDS = {"True": True, "False": False, "None": None}
_BRACKETS = re.compile(r"[\s\])}］）｝]*+")
_SPARE_BRACE = re.compile(r"(?<=\})\}\s{0,8}\]")
"""One brace too many at the end of a list, as in "[{...}}]"."""
_CONTROL = re.compile(r"[\x00-\x1f]")
_NEXT_MEMBER = re.compile(r'(?<=\s)"[\w$.-]{1,64}"\s{0,8}:')
"""A quoted key with its colon, after white space where a comma was due."""
_SWALLOWED_SYNTAX = re.compile(
    r"""
    " \s{0,8} [,，] \s{0,8}                    # The end of a string,
    ["“] [\w$.-]{1,64} ["”] \s{0,8} [:：]      # and the next key: '", "city":'
    """,
    re.VERBOSE,
)
"""What stands inside a string that opened with a wide quote and was closed with a plain one."""

# A Python or JavaScript literal earns one of these for every key, so they are worded only once.
_OTHER_QUOTES = say("parser.json.other_quotes")
_BARE_NAME = say("parser.json.bare_name")


class UnreadableError(Exception):
    """The reader stopped at its `position`, for this reason."""


class ValueReader:
    """This reader moves through one value, and notes each repair.

    `finished` says whether a closing marker stands at a position, which proves that the model had finished.
    """

    def __init__(
        self, text: str, position: int, syntax: Syntax, finished: Callable[[int], bool], tokens: tuple[str, ...]
    ) -> None:
        self._opening = strings.opening(tokens)
        self.text = text
        self.position = position
        self.syntax = syntax
        self._finished = finished
        self.notes: list[Flaw] = []
        self.path: list[str] = []
        """The key being read in each open bracket."""
        self.closed_by_marker = False
        """A closing marker came while brackets were still open, and is taken to close them all."""

    def value(self) -> Any:
        """Reads the next value of any kind. Raises UnreadableError if it cannot."""
        char = self.peek()
        # JSON that has needed mending will mostly need it again.
        may_be_flawless = char in ("{", "[") and self.syntax == "JSON" and not self.notes
        if may_be_flawless:
            decoded = decode_flawless(self.text, self.position, MAX_DEPTH - len(self.path))
            if decoded:
                self.position = decoded.end
                return decoded.value
        if char == "{":
            return self.members("}", ":")
        if char == "[":
            return self.items("]", self.value)
        if char == "(" and self.syntax == "Python":
            return self.items(")", self.value)
        if quote := self._opening.match(self.text, self.position):
            return self._string(quote[0])
        return self._word()

    def items(self, closer: str, read: Callable[[], Any]) -> list[Any]:
        """Reads a list from its opening bracket to `closer`, with `read` for each item."""
        items = []
        more = self._enter(closer)
        while more:
            items.append(read())
            more = self._more(closer)
        self.path.pop()
        return items

    def members(self, closer: str, separator: str) -> Json:
        """Reads keys and values from their opening bracket to `closer`. `separator` is ":" or "="."""
        members: Json = {}
        more = self._enter(closer)
        while more:
            self.path[-1] = ""
            key = self._key()
            if self.peek() != separator:
                raise UnreadableError(say("parser.json.no_separator", separator=repr(separator), key=quoted(key)))
            self.take()
            self.path[-1] = key
            value = self.value()
            if members.setdefault(key, value) != value:
                raise UnreadableError(say("parser.json.two_values", key=quoted(key)))
            more = self._more(closer)
        self.path.pop()
        return members

    def peek(self) -> str:
        """Returns the next symbol in its narrow form, or an empty string at the end of the text."""
        char = self.text[self.position : self.position + 1]
        if char in _NEEDS_SKIPPING:
            self._skip()
            char = self.text[self.position : self.position + 1]
        return _WIDE.get(char, char)

    def take(self) -> None:
        """Steps over the symbol that `peek` returned."""
        if narrow := _WIDE.get(self.text[self.position]):
            self._wide(self.position, self.position + 1, narrow)
        self.position += 1

    def _skip(self) -> None:
        while True:
            self.position = _SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
            aside = _ASIDE.match(self.text, self.position)
            if not aside:
                return
            if aside[0].isspace():
                self._wide(*aside.span(), " ")
            else:
                self._mend(*aside.span(), say("parser.json.comment"))
            self.position = aside.end()

    def _enter(self, closer: str) -> bool:
        """Takes an opening bracket, and returns whether anything stands in it."""
        if len(self.path) >= MAX_DEPTH:
            raise UnreadableError(say("parser.json.too_deep", limit=MAX_DEPTH))
        self.take()
        self.path.append("")
        return not self._closes(closer)

    def _closes(self, closer: str) -> bool:
        """Takes the closing bracket if it comes next, and returns whether it did."""
        if self.peek() != closer:
            return False
        self.take()
        return True

    def _more(self, closer: str) -> bool:
        """Takes what follows an item or a member, and returns whether another one comes."""
        if self.closed_by_marker:
            return False
        end = self.position
        if self.peek() == ",":
            comma = self.position
            self.take()
            if not self._closes(closer):
                return True
            self._foreign(comma, comma + 1, say("parser.json.last_comma"))
            return False
        if self._closes(closer):
            return False
        return self._more_after_repair(closer, end)

    def _more_after_repair(self, closer: str, end: int) -> bool:
        """Does as `_more` where neither a comma nor the closer follows the value that stops at `end`."""
        is_outermost_list = closer == "]" and len(self.path) == 1
        if is_outermost_list and (spare := _SPARE_BRACE.match(self.text, self.position)):
            self._mend(self.position, self.position + 1, say("parser.json.spare_bracket"))
            self.position = spare.end()
            return False
        if closer == "}" and _NEXT_MEMBER.match(self.text, self.position):
            self._mend(end, end, say("parser.json.missing_comma"))
            return True
        marker = _BRACKETS.match(self.text, self.position).end()  # type: ignore[union-attr]
        if not self._finished(marker):
            raise UnreadableError(say("parser.json.no_comma", closer=repr(closer)))
        self._mend(end, end, say("parser.json.missing_bracket", closer=repr(closer)))
        self.position = marker
        self.closed_by_marker = True
        return False

    def _key(self) -> str:
        self.peek()
        if quote := self._opening.match(self.text, self.position):
            return self._string(quote[0])
        key = _KEY.match(self.text, self.position)
        if not key:
            raise UnreadableError(say("parser.json.no_name"))
        self._foreign(*key.span(), _BARE_NAME)
        self.position = key.end()
        return key[0]

    def _string(self, quote: str) -> str:
        start = self.position
        inside = self.position + len(quote)
        end = strings.closing(self.text, inside, quote)
        if end is None:
            self.position = len(self.text)
            raise UnreadableError(say("parser.json.open_string"))
        body = self.text[inside:end]
        self.position = end + len(quote)
        if quote in strings.WIDE_QUOTES:
            if _SWALLOWED_SYNTAX.search(body):
                raise UnreadableError(say("parser.json.mixed_quotes"))
            self._wide(start, inside, '"')
            self._wide(end, self.position, '"')
        elif quote != '"':
            self._foreign(start, self.position, _OTHER_QUOTES)
        if strings.is_token(quote):
            return body
        if control := _CONTROL.search(body):
            at = inside + control.start()
            self._foreign(at, at + 1, say("parser.json.raw_control"))
        if "\\" not in body:
            return body
        try:
            value, standard = strings.unescape(body, python=self.syntax == "Python" or quote == "'")
        except ValueError as error:
            raise UnreadableError(str(error)) from None
        if not standard:
            self._foreign(start, self.position, say("parser.json.odd_escape"))
        return value

    def _word(self) -> Any:
        """Reads a value that has no quotes or brackets: a number, or a literal such as `true`."""
        match = _WORD.match(self.text, self.position)
        if not match:
            raise UnreadableError(say("parser.json.no_value"))
        word = match[0]
        value = None
        if number := _JSON_NUMBER.fullmatch(word):
            value = _number(number)
        elif word in _JSON_WORDS:
            value = _JSON_WORDS[word]
        elif word in _PYTHON_WORDS:
            value = _PYTHON_WORDS[word]
            self._foreign(*match.span(), say("parser.json.python_word", word=word))
        elif number := _LOOSE_NUMBER.fullmatch(word):
            value = _number(number)
            if match.end() < len(self.text):  # Or else its digits may be yet to come.
                self._foreign(*match.span(), say("parser.json.odd_number"))
        else:
            if match.end() == len(self.text):
                self.position = match.end()
            raise UnreadableError(say("parser.json.not_a_value", word=quoted(word)))
        self.position = match.end()
        return value

    def _wide(self, start: int, end: int, narrow: str) -> None:
        """Notes a full-width symbol, which is read as the ASCII symbol `narrow`."""
        message = say("parser.json.wide_symbol", wide=repr(self.text[start]), narrow=repr(narrow))
        self.notes.append(Flaw("fullwidth_symbols", "symbols", start, end, message, narrow))

    def _mend(self, start: int, end: int, message: str) -> None:
        """Notes a repair of the syntax. The text itself is not changed."""
        self.notes.append(Flaw("lenient_json", "lenient_json", start, end, message))

    def _foreign(self, start: int, end: int, message: str) -> None:
        """Notes what is a fault in JSON, but at home in the other syntaxes."""
        if self.syntax == "JSON":
            self._mend(start, end, message)


def _number(match: re.Match[str]) -> int | float:
    if len(match[0]) > MAX_NUMBER_CHARS or math.isinf(float(match[0])):
        raise UnreadableError(say("parser.json.huge_number"))
    return float(match[0]) if match.lastindex else int(match[0])


def read_alone(text: str, syntax: Syntax) -> tuple[Any, list[Flaw]]:
    """Returns the value and the repairs of a text that is one value. Raises UnreadableError for any other text."""
    reader = ValueReader(text, 0, syntax, lambda _: False, STRING_TOKENS)
    value = reader.value()
    if reader.peek():
        raise UnreadableError(say("parser.json.more_follows"))
    return value, reader.notes
