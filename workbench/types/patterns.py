"""This module translates a JSON Schema's patterns, which are ECMA-262, for the `regex` package.

Unlike those of `re`, that package's matches can be given a time limit.
"""

from functools import lru_cache

import regex

_WORD = "A-Za-z0-9_"
_SPACE = r"\t\n\v\f\r\p{Zs}\u2028\u2029\ufeff"
_WORD_EDGE = rf"(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}])"
_CLASSES = {"d": "0-9", "w": _WORD, "s": _SPACE}
_EQUIVALENTS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[]": "(?!)",
    "[^]": "(?s:.)",
    r"\b": f"(?:{_WORD_EDGE})",
    r"\B": f"(?!{_WORD_EDGE})",
}
"""These tokens mean something else to `regex`, outside a set."""
_ESCAPE = r"""
      \\u [dD][89abAB]\w\w \\u [dD][c-fC-F]\w\w  # the two halves of one character, as in \ud83d\ude00
    | \\u \{ \w+ \}                              # a character by its number, as in \u{1F600}
    | \\k < \w+ >                                # a named group again, as in \k<year>
    | \\c [A-Za-z]                               # a control character, as in \cJ
    | \\ .
"""
_TOKEN = regex.compile(
    rf"""
      \[ \^? (?: \\. | [^\]\\] )*+ \]  # a set, as in [^a-z]
    | {_ESCAPE}
    | [$.]
    """,
    regex.DOTALL | regex.VERBOSE,
)
_TOKEN_IN_SET = regex.compile(
    rf"""
      {_ESCAPE}
    | [\[&|~] | (?<=-) -  # the signs of nested sets and set operators
    """,
    regex.DOTALL | regex.VERBOSE,
)
_HUGE_REPEAT = regex.compile(r"\{\s*\d{6,}")  # as in a{1000000}


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> regex.Pattern[str] | None:
    """Returns the translated pattern, or None for one that cannot be read or would take too much memory."""
    if _HUGE_REPEAT.search(pattern):
        return None
    try:
        return regex.compile(_TOKEN.sub(_translated, pattern), regex.V1)
    except (regex.error, ValueError, OverflowError, RecursionError):
        return None


def _translated(match: regex.Match[str]) -> str:
    token = match[0]
    if token in _EQUIVALENTS:
        return _EQUIVALENTS[token]
    if token.startswith("["):
        members = _TOKEN_IN_SET.sub(_translated_in_set, token[1:-1])
        return f"[{members}]"
    return _translated_escape(token)


def _translated_in_set(match: regex.Match[str]) -> str:
    token = match[0]
    if token.startswith("\\"):
        return _translated_escape(token)
    # ECMA-262 has no nested sets or set operators, so their signs stand for themselves.
    return "\\" + token


def _translated_escape(token: str) -> str:
    letter = token[1]
    argument = token[2:]
    if letter.lower() in _CLASSES:
        negation = "^" if letter.isupper() else ""
        return f"[{negation}{_CLASSES[letter.lower()]}]"
    if letter == "k" and argument:
        return f"(?P={argument[1:-1]})"
    if letter == "c" and argument:
        # A control character's number is its letter's place in the alphabet, so \cJ is 10, a line feed.
        return rf"\x{ord(argument) % 32:02x}"
    if letter == "u" and argument:
        return rf"\U{_code_point(argument):08x}"
    return token


def _code_point(argument: str) -> int:
    """Returns the number of a character that is written in braces, or as the two halves of UTF-16."""
    if argument.startswith("{"):
        return int(argument[1:-1], 16)
    halves = bytes.fromhex(argument.replace("\\u", ""))
    return ord(halves.decode("utf-16-be"))
