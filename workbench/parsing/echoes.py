"""This module tells whether a call already stands in a message that the model was given, so that `proof` can doubt it.

Both are compared as skeletons: in lower case, and without escapes, quotes or white space.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from workbench.formats.builtin import ARGUMENT_KEYS, BOOKKEEPING_KEYS
from workbench.parsing.pieces import WrittenCall

_ESCAPE_LEVELS = 3
"""HTML and URL escapes are undone this many times, since an escaped text may have been escaped again."""
_UNICODE_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4}))?")
_SPELLING = re.compile(
    r"""
      \\++ [nrt]?                                  # An escape, however deeply nested.
    | <\|"\|> | <escape>                           # Gemma's string tokens.
    | [\s"'`“”‘’+\u200b-\u200f\u2060\ufeff]        # Space, quotes, a URL's plus, and invisible characters.
    """,
    re.VERBOSE,
)
"""What differs between two spellings of one call: escapes, quotes and space."""

# The patterns below are matched against a skeleton, which has no quotes or space.
_AFTER_A_NAME = re.compile(
    rf"""
      [({{}}\[<>] | :\d | json\{{                        # "track(", "track<arg_key>", "track:0", or the name comes last
    | , (?: (?:{"|".join(BOOKKEEPING_KEYS)}) : [\w-]*+ , )*+
        (?:{"|".join(ARGUMENT_KEYS)}) :                  # "track,id:7,arguments:"
    """,
    re.VERBOSE,
)
_KEY_TO_VALUE = r"(?:[:=>]|</\w+><\w+>|string=\w+>)"
"""What joins a key to its value: a sign, GLM's "</arg_key><arg_value>", or DSML's "string=true>"."""
_VALUE_END = tuple(",})]<")
_ROOM_FOR_SYNTAX = 60
"""The most characters that a format spends around one value."""


class _Leaf(NamedTuple):
    """A leaf is one plain value of a call's arguments, as a skeleton."""

    lead: re.Pattern[str]
    """What stands right before the value: its key, or the syntax of a list."""
    value: str

    @property
    def room_before(self) -> int:
        """Returns the most characters that the key and the syntax before the value can take up.

        The pattern spells the key out, so its length is a safe bound on the key's.
        """
        return len(self.lead.pattern) + _ROOM_FOR_SYNTAX


class GivenMessages:
    """These are the user and tool messages of a request, ready to be searched for a call."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def contains_call(self, call: WrittenCall) -> bool:
        """Returns whether a message holds this call, in any known format and with its arguments in any order."""
        name = _skeleton(call.name)
        naming_it = [skeleton for skeleton in self._skeletons if name in skeleton]
        if not naming_it:
            return False
        leaves = list(_leaves(call.arguments, ""))
        return any(_holds(skeleton, name, leaves) for skeleton in naming_it)

    def contains_text(self, text: str) -> bool:
        """Returns whether a message holds this text. It serves a call that cannot be read."""
        wanted = _skeleton(text)
        return any(wanted in skeleton for skeleton in self._skeletons)

    @cached_property
    def _skeletons(self) -> list[str]:
        return [_skeleton(text) for text in self._texts]


def _skeleton(text: str) -> str:
    for _ in range(_ESCAPE_LEVELS):
        text = unquote(html.unescape(text))
    text = _UNICODE_ESCAPE.sub(_unescaped, text)
    # Two escapes may be the halves of one character.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _SPELLING.sub("", unicodedata.normalize("NFKC", text)).lower()


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else escape[0]


def _leaves(value: Any, lead: str) -> Iterator[_Leaf]:
    """Yields each plain value inside `value`. `lead` is the pattern for what stands right before `value`."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(member, re.escape(_skeleton(key)) + _KEY_TO_VALUE)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, r"[\[(,]")
    elif value is not None:
        written = _skeleton(str(value))
        if isinstance(value, float):
            written = written.removesuffix(".0")
        yield _Leaf(re.compile(rf"{lead}\Z"), written)


def _holds(skeleton: str, name: str, leaves: list[_Leaf]) -> bool:
    """Returns whether the name stands where a call has it, and each value stands near it under its key."""
    reach = sum(leaf.room_before + len(leaf.value) for leaf in leaves)
    searched_to = -1
    for at in _places(skeleton, name):
        if at <= searched_to or not _AFTER_A_NAME.match(skeleton, at + len(name)):
            continue
        # The values may stand up to one reach before or after a name. This search also serves the names up to one
        # reach further on, which keeps the time linear, so it looks one reach back and two ahead.
        nearby = skeleton[max(0, at - reach) : at + len(name) + 2 * reach]
        searched_to = at + reach
        if all(_has_leaf(nearby, leaf) for leaf in leaves):
            return True
    return False


def _has_leaf(skeleton: str, leaf: _Leaf) -> bool:
    """Returns whether the leaf's value stands in the skeleton, with its lead before it and a value's end after it."""
    for at in _places(skeleton, leaf.value):
        end = at + len(leaf.value)
        # Three characters hold an optional ".0", as in 5.0 for 5, and the sign that ends the value.
        after_value = skeleton[end : end + 3].removeprefix(".0")
        earliest = max(0, at - leaf.room_before)
        if after_value.startswith(_VALUE_END) and leaf.lead.search(skeleton, earliest, at):
            return True
    return False


def _places(text: str, wanted: str) -> Iterator[int]:
    at = text.find(wanted)
    while at >= 0:
        yield at
        at = text.find(wanted, at + max(1, len(wanted)))
