"""This module finds where a printed text ends, quoted or not, and what its escapes mean. `notation` relies on it."""

import re

from workbench.backends.apis.values import string

TYPE_NAME = r"""(?:
    string\(\d+\)[ ]                    # string(5), from PHP
    | (?:\([\w.=*]{1,60}\)[ ]){1,2}     # (string) (len=5), from Go
    | (?:chr|int|num)[ ]                # chr, from R
)"""
"""This part of a verbose pattern matches what a language prints before a value."""
OPENING = re.compile(
    r"""
    (?P<prefix>[fFrRbBu]{0,2})                  # the f of f"Hello"
    (?P<quote>\"\"\" | ''' | ["'] | `(?!``))    # any opening quote, but no Markdown fence
    """,
    re.VERBOSE,
)

# A quote ends a string only where something may follow one, since Java and Go do not escape those inside.
_AFTER_A_STRING = r"""(?=
    [ \t]* (?:
        [,;:)\]}+#\n"'`]                        # punctuation, a comment or another string
        | \.\w+\(                               # .strip(
        | \.\.\. | // | => | <- | ← | % | \Z    # an elision, a remark, an operator or the end
    )
    | [ \t]+ [A-Za-z_][\w.]*+ [ ]? [=:{]        # the next field: role=
)"""
_NOT_ESCAPED = r"(?<!\\) (?:\\\\)*+"

# In each pattern for an end, the first group starts where the text ends.
_CLOSING_QUOTES = {quote: re.compile(f"{_NOT_ESCAPED} ({quote}) {_AFTER_A_STRING}", re.VERBOSE) for quote in "\"'`"}
_CLOSING_QUOTES |= {quote: re.compile(f"({quote})") for quote in ('"""', "'''")}
_RAW_JSON = re.compile(r'\[? \s{0,20} \{ \s{0,40} "\w', re.VERBOSE)  # {"a, with its quote not escaped
_END_OF_RAW_JSON = re.compile(
    r"""
    (") (?=
        ,? \s{1,20} [A-Za-z_]\w*+ [ ]? =    # the next field follows: ", role=
        | (?<=[}\]]") \s{0,20} [)}\n]       # both the JSON and the object close: }")
    )
    """,
    re.VERBOSE,
)
_END_OF_BARE = re.compile(
    r"""(
    ,\s{1,20} (?:
        [a-z_]\w*+=                                                 # Java: , role=
        | (?:[a-z]++[_A-Z]\w*+|role|name|type|refusal|index):[ ]    # Swift and Dart: , finishReason:
    )
    | [ ][A-Z]\w*+: (?![ ][a-z])                                    # a struct in Go: Role:
    | [ ][a-z_]++: (?=[\w\[<])                                      # a map in Go: role:user
    | \n[ \t]*+ (?: \[\w+\][ ]=> | [)}\]] | [\w-]++[ ]?[=:] )       # on its own line: [role] =>, a bracket or role:
    )""",
    re.VERBOSE,
)
_END_OF_BLOCK = re.compile(r"(^[ \t]*+```[ \t]*$|\Z)", re.MULTILINE)  # a closing fence, or the end
_END_OF_LINE = re.compile(r"(\n|\Z)")
_BRACKET = re.compile(r"[()\[\]{}]")
_ESCAPE = re.compile(
    r"""
    (?P<octal_bytes> (?:\\[23][0-7]{2}){2,} )       # \303\251
    | \\ (?P<code>
        u[0-9a-fA-F]{4}                             # \u00e9
        | U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}      # \U0001f600
        | x[0-9a-fA-F]{2}                           # \xe9
        | .                                         # \n
    )
    """,
    re.DOTALL | re.VERBOSE,
)
_WHOLLY_QUOTED = re.compile(
    r"""
    `(?P<verbatim>[^`]*+)`      # `Hello`
    | "(?:[^"\\]|\\.)*+"        # "Say \"hi\""
    | '(?:[^'\\]|\\.)*+'        # 'Hello'
    | “[^”]*+”                  # “Hello”
    """,
    re.VERBOSE,
)
_ONE_LETTER_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\n": "", **{mark: mark for mark in "\\'\"`/$"}}


class Ends:
    """This class finds where the strings in one paste end.

    It remembers each pattern's next match, so callers must ask from left to right. The paste is then searched only once
    for each pattern.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._next_places: dict[re.Pattern[str], int] = {}

    def of_quoted(self, start: int, quote: str, *, is_text: bool) -> tuple[int, bool]:
        """Returns the end of what is inside the quotes, and whether they close.

        `is_text` means that the string holds a model's words. Any other string in plain quotes ends with its line.
        """
        closing_quote = _CLOSING_QUOTES[quote]
        if not is_text and quote in ('"', "'"):
            line_end = self._next(_END_OF_LINE, start)
            end = self._next(closing_quote, start)
            return min(end, line_end), end < line_end
        if quote == '"' and _RAW_JSON.match(self._text, start):
            closing_quote = _END_OF_RAW_JSON
        end = self._next(closing_quote, start)
        if end < len(self._text):
            return end, True
        return self._next(_END_OF_BLOCK, start), False

    def of_bare(self, start: int) -> int:
        """Returns where an unquoted text ends: at the next field, or at the bracket that closes the object."""
        end = min(self._next(_END_OF_BARE, start), self._next(_END_OF_BLOCK, start))
        depth = 0
        for bracket in _BRACKET.finditer(self._text, start, end):
            depth += 1 if bracket[0] in "([{" else -1
            if depth < 0 and not self._text[bracket.start() - 1].isdigit():  # "1)" opens a list item.
                return bracket.start()
            depth = max(depth, 0)
        return end

    def _next(self, pattern: re.Pattern[str], start: int) -> int:
        """Returns where the pattern next matches, or the text's end. An earlier answer serves until it is passed."""
        if self._next_places.get(pattern, -1) < start:
            found = pattern.search(self._text, start)
            self._next_places[pattern] = found.start(1) if found else len(self._text)
        return self._next_places[pattern]


def unescaped(source: str) -> str:
    """Returns a string literal's content with each escape replaced by what it stands for."""
    return string(_ESCAPE.sub(_meaning, source)) if "\\" in source else source


def unquoted(text: str) -> str:
    """Returns a text without the quotes or backticks that a reporter, or a program such as jq, put around it all."""
    while quoted := _WHOLLY_QUOTED.fullmatch(text):
        is_in_backticks = quoted["verbatim"] is not None
        text = quoted["verbatim"] if is_in_backticks else unescaped(text[1:-1])
    return text


def _meaning(escape: re.Match[str]) -> str:
    if escape["octal_bytes"]:  # Protobuf prints UTF-8 as octal bytes.
        numbers = escape["octal_bytes"].split("\\")[1:]
        return bytes(int(number, 8) for number in numbers).decode(errors="replace")
    code = escape["code"]
    if len(code) == 1:
        return _ONE_LETTER_ESCAPES.get(code, escape[0])
    return chr(int(code[1:], 16))
