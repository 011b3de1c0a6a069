"""A JSON Schema's patterns, which are ECMA-262, as patterns of the `regex` package, whose matches can be timed."""

from functools import lru_cache

import regex

_WORD = "A-Za-z0-9_"
_SPACE = r"\t\n\v\f\r\p{Zs}\u2028\u2029\ufeff"
_EDGE = rf"(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}])"
_CLASSES = {"d": "0-9", "w": _WORD, "s": _SPACE}
_ELSEWHERE = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[]": "(?!)",
    "[^]": "(?s:.)",
    r"\b": f"(?:{_EDGE})",
    r"\B": f"(?!{_EDGE})",
}
_ESCAPE = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\{\w+\}|\\k<\w+>|\\c[A-Za-z]|\\."
_TOKEN = regex.compile(rf"\[\^?(?:\\.|[^\]\\])*+\]|{_ESCAPE}|[$.]", regex.DOTALL)
_TOKEN_IN_SET = regex.compile(rf"{_ESCAPE}|[\[&|~]|(?<=-)-", regex.DOTALL)
_HUGE_REPEAT = regex.compile(r"\{\s*\d{6,}")


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> regex.Pattern[str] | None:
    """None for a pattern that cannot be read, or that would take too much memory."""
    try:
        return None if _HUGE_REPEAT.search(pattern) else regex.compile(_TOKEN.sub(_translated, pattern), regex.V1)
    except (regex.error, ValueError, OverflowError, RecursionError):
        return None


def _translated(match: regex.Match[str]) -> str:
    token = match[0]
    if token in _ELSEWHERE:
        return _ELSEWHERE[token]
    return f"[{_TOKEN_IN_SET.sub(_in_set, token[1:-1])}]" if token[0] == "[" else _escape(token)


def _in_set(match: regex.Match[str]) -> str:
    """ECMA-262 has no nested sets or set operators, so their signs stand for themselves."""
    return _escape(match[0]) if match[0][0] == "\\" else "\\" + match[0]


def _escape(token: str) -> str:
    letter = token[1]
    rest = token[2:]
    if letter.lower() in _CLASSES:
        return f"[{'^' if letter.isupper() else ''}{_CLASSES[letter.lower()]}]"
    if letter == "k" and rest:
        return f"(?P={rest[1:-1]})"
    if letter == "c" and rest:
        return rf"\x{ord(rest) % 32:02x}"
    if letter == "u" and rest:
        point = int(rest[1:-1], 16) if rest[0] == "{" else ord(bytes.fromhex(rest[:4] + rest[6:]).decode("utf-16-be"))
        return rf"\U{point:08x}"
    return token
