"""Where a printed text ends, quoted or not, and what its escapes mean."""

import re

from workbench.backends.apis.values import string

TYPE_NAME = r"(?:string\(\d+\) |(?:\([\w.=*]{1,60}\) ){1,2}|(?:chr|int|num) )"
"""What PHP, Go and R print before a value."""
OPENING = re.compile(r"""(?P<prefix>[fFrRbBu]{0,2})(?P<quote>\"\"\"|'''|["']|`(?!``))""")

_NEXT_FIELD = r"""[ \t]+[A-Za-z_][\w.]*+[ ]?[=:{]"""
_AFTER_A_STRING = rf"""(?=[ \t]*(?:[,;:)\]}}+#\n"'`]|\.\w+\(|\.\.\.|//|=>|<-|←|%|\Z)|{_NEXT_FIELD})"""
# A quote ends a string only where something may follow one, since Java and Go do not escape those inside.
_ENDS = {quote: re.compile(rf"(?<!\\)(?:\\\\)*+({quote}){_AFTER_A_STRING}") for quote in ('"', "'", "`")}
_ENDS |= {quote: re.compile(f"({quote})") for quote in ('"""', "'''")}
_RAW_JSON = re.compile(r'\[?\s{0,20}\{\s{0,40}"\w')
_END_OF_RAW_JSON = re.compile(r'(")(?=,?\s{1,20}[A-Za-z_]\w*+ ?=|(?<=[}\]]")\s{0,20}[)}\n])')
_END_OF_BARE = re.compile(
    r"(,\s{1,20}(?:[a-z_]\w*+=|(?:[a-z]++[_A-Z]\w*+|role|name|type|refusal|index): )"  # Java, then Swift and Dart.
    r"| [A-Z]\w*+:(?! [a-z])| [a-z_]++:(?=[\w\[<])"  # Go's structs and maps.
    r"|\n[ \t]*+(?:\[\w+\] =>|[)}\]]|[\w-]++ ?[=:]))"  # A field on its own line.
)
_END_OF_BLOCK = re.compile(r"(^[ \t]*+```[ \t]*$|\Z)", re.MULTILINE)
_END_OF_LINE = re.compile(r"(\n|\Z)")
_BRACKET = re.compile(r"[()\[\]{}]")
_ESCAPE = re.compile(
    r"((?:\\[23][0-7]{2}){2,})|\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL
)
_WHOLLY_QUOTED = re.compile(r"""`([^`]*+)`|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|“[^”]*+”""")
_NAMED = {"n": "\n", "r": "\r", "t": "\t", "\n": "", **{mark: mark for mark in "\\'\"`/$"}}


class Ends:
    """Finds the ends of the texts in one paste. Asked from left to right, it reads the paste once for each kind."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._found: dict[re.Pattern[str], int] = {}

    def of_quoted(self, start: int, quote: str, *, is_text: bool) -> tuple[int, bool]:
        """The end of what is inside the quotes, and whether they close. Only a text may run over several lines."""
        if not is_text and quote in ('"', "'"):
            limit = self._next(_END_OF_LINE, start)
            end = self._next(_ENDS[quote], start)
            return min(end, limit), end < limit
        raw_json = quote == '"' and _RAW_JSON.match(self._text, start)
        end = self._next(_END_OF_RAW_JSON if raw_json else _ENDS[quote], start)
        return (end, True) if end < len(self._text) else (self._next(_END_OF_BLOCK, start), False)

    def of_bare(self, start: int) -> int:
        """At the next field, or at the bracket that closes the object."""
        end = min(self._next(_END_OF_BARE, start), self._next(_END_OF_BLOCK, start))
        depth = 0
        for bracket in _BRACKET.finditer(self._text, start, end):
            depth += 1 if bracket[0] in "([{" else -1
            if depth < 0 and not self._text[bracket.start() - 1].isdigit():  # "1)" opens a list item.
                return bracket.start()
            depth = max(depth, 0)
        return end

    def _next(self, pattern: re.Pattern[str], start: int) -> int:
        if self._found.get(pattern, -1) < start:
            found = pattern.search(self._text, start)
            self._found[pattern] = found.start(1) if found else len(self._text)
        return self._found[pattern]


def unescaped(source: str) -> str:
    return string(_ESCAPE.sub(_meaning, source)) if "\\" in source else source


def unquoted(text: str) -> str:
    """Without the quotes or backticks in which a reporter, or a program such as jq, put the whole of a text."""
    while quoted := _WHOLLY_QUOTED.fullmatch(text):
        text = quoted[1] if quoted[1] is not None else unescaped(quoted[0][1:-1])
    return text


def _meaning(escape: re.Match[str]) -> str:
    if escape[1]:  # Protobuf prints UTF-8 as octal bytes.
        return bytes(int(code, 8) for code in escape[1].split("\\")[1:]).decode(errors="replace")
    code = escape[2]
    return _NAMED.get(code, escape[0]) if len(code) == 1 else chr(int(code[1:], 16))
