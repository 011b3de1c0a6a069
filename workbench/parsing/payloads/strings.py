"""Quoted strings, in every kind of quote that models use. What is between the quotes is never normalised."""

import codecs
import json
import re
from functools import lru_cache

from workbench.messages import say

WIDE_QUOTES = {"“": "”", "”": "”", "‘": "’", "＂": "＂", "＇": "＇", "「": "」", "『": "』"}
QUOTE = "[\"'" + "".join(WIDE_QUOTES) + "]"

_BODY = {quote: re.compile(rf"(?:[^{quote}\\]++|\\.)*+(?={quote})", re.DOTALL) for quote in "\"'"} | {
    quote * 3: re.compile(rf"(?:[^{quote}\\]++|\\.|{quote}(?!{quote}{quote}))*+(?={quote * 3})", re.DOTALL)
    for quote in "\"'"
}
_WIDE_STOPS = {left: re.compile(rf"\\.|[{left}{right}]", re.DOTALL) for left, right in WIDE_QUOTES.items()}
_JSON_ESCAPE = r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]'
_PYTHON_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[0-3][0-7]{2}|[0-7]{1,2}|[av\n])"
_ESCAPE = re.compile(rf"(?P<json>{_JSON_ESCAPE})|(?P<python>{_PYTHON_ESCAPE})|\\.", re.DOTALL)
_QUOTES = "\"'’" + "".join(WIDE_QUOTES) + "".join(WIDE_QUOTES.values())


@lru_cache(maxsize=32)
def opening(tokens: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a quote that opens a string. `tokens` are those that some models use as quotes."""
    return re.compile("|".join([*map(re.escape, tokens), '"""(?![,}\\])])', "'''", QUOTE]))


def is_token(quote: str) -> bool:
    return quote not in _BODY and quote not in WIDE_QUOTES


def closing(text: str, start: int, quote: str) -> int | None:
    """Where the quote that ends a string begins. `start` is just past the opening quote."""
    if quote in _BODY:
        body = _BODY[quote].match(text, start)
        return body.end() if body else None
    if is_token(quote):
        end = text.find(quote, start)
        return end if end >= 0 else None
    depth = 1
    for stop in _WIDE_STOPS[quote].finditer(text, start):
        depth += -1 if stop[0] == WIDE_QUOTES[quote] else stop[0] == quote
        if depth == 0:
            return stop.start()
    return None


def unescape(body: str, *, python: bool) -> tuple[str, bool]:
    """The string's value, and whether JSON knows all its escapes. Raises ValueError where it could mean two things."""
    kinds: set[str] = set()

    def replace(escape: re.Match[str]) -> str:
        written = escape[0]
        if escape["json"] and not (python and written == "\\/"):
            kinds.add("control" if written[1] in "bfnrt" else "json")
            return str(json.loads(f'"{written}"'))
        if escape["python"] and python:
            kinds.add("foreign")
            return codecs.decode(written, "unicode_escape")
        kinds.add("foreign" if written[1] in _QUOTES else "literal")
        return written[1] if written[1] in _QUOTES else written

    value = _ESCAPE.sub(replace, body)
    if {"control", "literal"} <= kinds:
        # In "C:\new\docs", nothing says whether \n is a line break.
        raise ValueError(say("parser.json.mixed_escapes"))
    return value, not kinds & {"foreign", "literal"}
