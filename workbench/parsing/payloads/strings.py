"""This module reads quoted strings for `values`, in every kind of quote that models use.

What is between the quotes is never normalised.
"""

import codecs
import json
import re
from functools import lru_cache

from workbench.messages import say

WIDE_QUOTES = {"“": "”", "”": "”", "‘": "’", "＂": "＂", "＇": "＇", "「": "」", "『": "』"}
QUOTE = "[\"'" + "".join(WIDE_QUOTES) + "]"

_BODY = {
    '"': re.compile(r'(?:[^"\\]++|\\.)*+(?=")', re.DOTALL),
    "'": re.compile(r"(?:[^'\\]++|\\.)*+(?=')", re.DOTALL),
    '"""': re.compile(r'(?:[^"\\]++|\\.|"(?!""))*+(?=""")', re.DOTALL),
    "'''": re.compile(r"(?:[^'\\]++|\\.|'(?!''))*+(?=''')", re.DOTALL),
}
"""The inside of a string, by its quote: plain characters and escapes, up to the closing quote."""
_WIDE_STOPS = {left: re.compile(rf"\\.|[{left}{right}]", re.DOTALL) for left, right in WIDE_QUOTES.items()}
"""An escape, or either quote of a wide pair. Such pairs may nest."""
_ESCAPE = re.compile(
    r"""
      (?P<json> (?: \\u[0-9a-fA-F]{4} )+                              # A run, since two may be one character.
              | \\ ["\\/bfnrt]
      )
    | (?P<python> \\ (?: x[0-9a-fA-F]{2}
                       | U00 (?: 0[0-9a-fA-F] | 10 ) [0-9a-fA-F]{4}   # Up to the last code point.
                       | [0-3][0-7]{2} | [0-7]{1,2}                   # Octal.
                       | [av\n]
                     )
      )
    | \\.                                                             # An escape that neither knows.
    """,
    re.DOTALL | re.VERBOSE,
)
_QUOTES = "\"'’" + "".join(WIDE_QUOTES) + "".join(WIDE_QUOTES.values())


@lru_cache(maxsize=32)
def opening(tokens: tuple[str, ...]) -> re.Pattern[str]:
    """Returns a pattern for a quote that opens a string. `tokens` are those that some models use as quotes."""
    # Before a comma or a bracket, three double quotes are a badly quoted short string, and open no long one.
    triple_quotes = ['"""(?![,}\\])])', "'''"]
    return re.compile("|".join([*map(re.escape, tokens), *triple_quotes, QUOTE]))


def is_token(quote: str) -> bool:
    """Returns whether a quote is a model's token, such as Gemma's "<escape>", between which nothing is escaped."""
    return quote not in _BODY and quote not in WIDE_QUOTES


def closing(text: str, start: int, quote: str) -> int | None:
    """Returns where the quote that ends a string begins, or None. `start` is just past the opening quote."""
    if quote in _BODY:
        body = _BODY[quote].match(text, start)
        return body.end() if body else None
    if is_token(quote):
        end = text.find(quote, start)
        return end if end >= 0 else None
    depth = 1
    for stop in _WIDE_STOPS[quote].finditer(text, start):
        if stop[0] == WIDE_QUOTES[quote]:
            depth -= 1
        elif stop[0] == quote:
            depth += 1
        if depth == 0:
            return stop.start()
    return None


def unescape(body: str, *, python: bool) -> tuple[str, bool]:
    """Returns a string's value, and whether JSON knows all its escapes.

    Raises ValueError where it could mean two things.
    """
    # Each escape is of one kind. "control" and "json" are JSON's own, "foreign" is one that JSON lacks but whose
    # meaning is clear, and "literal" is an unknown one, whose backslash is kept.
    kinds: set[str] = set()

    def replace(escape: re.Match[str]) -> str:
        written = escape[0]
        if escape["json"] and not (python and written == "\\/"):
            kinds.add("control" if written[1] in "bfnrt" else "json")
            return str(json.loads(f'"{written}"'))
        if escape["python"] and python:
            kinds.add("foreign")
            return codecs.decode(written, "unicode_escape")
        if written[1] in _QUOTES:
            kinds.add("foreign")
            return written[1]
        kinds.add("literal")
        return written

    value = _ESCAPE.sub(replace, body)
    if {"control", "literal"} <= kinds:
        # In "C:\new\docs", nothing says whether \n is a line break.
        raise ValueError(say("parser.json.mixed_escapes"))
    is_standard = kinds.isdisjoint({"foreign", "literal"})
    return value, is_standard
