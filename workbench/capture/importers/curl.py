"""This module reads the request out of a curl command, as bash, cmd or PowerShell quote it. It is never run."""

import json
import re
from contextlib import suppress

from workbench.capture.exchange import Exchange
from workbench.messages import say
from workbench.types.schemas import read_json

START = re.compile(
    r"""
    (?: [^\n]{0,120}? [$>#%❯➜:`] [ ]? )? [ \t]*     # a shell's prompt: me@host:~$
    (?P<command>curl(?:\.exe)?) [ \t]+
    (?= [-\\^`'\"$] | \S*[:/.]\S )                  # an option or an address follows, unlike in "curl works"
    """,
    re.VERBOSE,
)

_WITH_CARETS = re.compile(r"(?: [^\n^]++ | \^\n\n? | \^. )*+", re.VERBOSE)  # cmd: curl ^"http://host^" ^ ...
_CARET = re.compile(r"\^\n\n | \^\n | \^(.)", re.VERBOSE)  # one of cmd's escapes: ^"
_GAP = re.compile(
    r"""
    (?:
        [ \t\xa0]++                     # spaces between two words
        | [\\^`] [ \t]* \n (?:>+[ ])?   # a mark that continues the line, and the next line's prompt
    )*+
    """,
    re.VERBOSE,
)
_PIECE = re.compile(
    r"""
    \$' (?P<ansi>(?:[^'\\]++|\\.)*+) '      # $'one\ntwo'
    | ' (?P<single>[^']*+) '                # 'one two'
    | " (?P<double>(?:[^"\\]++|\\.)*+) "    # "one \"two\""
    | \\ (?P<escaped>[^\n])                 # \'
    | (?P<plain>                            # --data, up to a quote or a mark that continues the line
        (?: [^\s'"\\$|;^`]++ | \$(?!') | [\^`](?![ \t]*\n) )++
    )
    """,
    re.DOTALL | re.VERBOSE,
)
_ANSI_ESCAPE = re.compile(
    r"""
    \\ ( u[0-9a-fA-F]{4} | x[0-9a-fA-F]{2} | [0-7]{3} | . )     # \u00e9, \xe9, \351 or \n
    """,
    re.DOTALL | re.VERBOSE,
)
_ONE_LETTER_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_QUOTE_OF_KIND = {"double": '"', "single": "'"}
_HERE_DOCUMENT = re.compile(
    r"""
    <<-? [ \t]* ['"]? (?P<mark>\w+) ['"]? [^\n]* \n     # <<'END'
    (?P<body>.*?) \n                                    # {"model": "a"}
    [ \t]* (?P=mark) \b                                 # END
    """,
    re.DOTALL | re.VERBOSE,
)
_OPTION = re.compile(
    r"""
    (?P<long>--[\w-]+) (?: = (?P<long_value>.*) )?                  # --request=POST
    | - [sSiLkNvf]* (?P<short>[A-Za-z]) (?P<short_value>.+)?        # -sXPOST, where s takes no value
    """,
    re.DOTALL | re.VERBOSE,
)
_BODY = ("d", "--data", "--data-raw", "--data-binary", "--data-ascii", "--json")
_HEADERS = {"b": "cookie", "--cookie": "cookie", "u": "authorization", "--user": "authorization"}
"""These options stand for a header. A name of one letter is a short option, such as `-b`."""
_HEADERS |= {"--oauth2-bearer": "authorization"}
_OTHERS_WITH_A_VALUE = {*"XoAemxw", "--request", "--output", "--user-agent", "--referer", "--max-time", "--proxy"}
"""These options are ignored, but their value must be skipped. Each of the letters is a short option."""


def read_curl(text: str, start: int) -> tuple[Exchange, int]:
    """Returns the request of the command at `start`, and where the command ends. Raises ValueError."""
    words, end = _command_at(text, start)
    exchange = Exchange(say("capture.form.curl"), is_command=True)
    body = ""
    arguments = iter(words[1:])
    for word in arguments:
        option = _OPTION.fullmatch(word)
        if not option:
            if "://" not in exchange.url:
                exchange.url = word
            continue
        name = option["long"] or option["short"]
        if name not in (*_BODY, *_HEADERS, *_OTHERS_WITH_A_VALUE, "H", "--header"):
            continue
        value = option["long_value"] or option["short_value"] or next(arguments, "")
        if name in _BODY:
            body = words[-1] if value == "@-" else value  # A here-document is the last word.
        elif name in _HEADERS:
            exchange.request_headers[_HEADERS[name]] = value.replace(":", ";").strip()
        elif name in ("H", "--header"):
            field, _, content = value.partition(":")
            exchange.request_headers[field.strip().lower()] = content.strip()
    _add_body(exchange, body)
    return exchange, end


def _command_at(text: str, start: int) -> tuple[list[str], int]:
    """Returns the command's words and its end. A browser's "Copy as cURL (cmd)" escapes every quote with a caret."""
    command = _WITH_CARETS.match(text, start)
    if command and ' ^"' in command[0]:
        words, _ = _words(_CARET.sub(_after_caret, command[0]), 0)
        return words, command.end()
    return _words(text, start)


def _after_caret(escape: re.Match[str]) -> str:
    """In cmd, a caret before one line end joins the lines, and before two it stands for one."""
    if escape[0] == "^\n\n":
        return "\n"
    return escape[1] or ""


def _add_body(exchange: Exchange, body: str) -> None:
    if body.startswith("@"):
        exchange.notes.append(say("capture.note.body_in_file", name=body[1:]))
    elif body:
        # PowerShell keeps the backslashes of a JSON body inside single quotes.
        has_escaped_quotes = re.match(r'\{\s*\\"', body)
        source = body.replace('\\"', '"') if has_escaped_quotes else body
        with suppress(ValueError, RecursionError):
            exchange.request = json.loads(source, strict=False)
        if not isinstance(exchange.request, dict):
            read_json(body)  # Where the body is no JSON at all, this raises an error that says why.
            raise ValueError(say("capture.fault.no_object"))


def _words(text: str, at: int) -> tuple[list[str], int]:
    """Returns the words from `at` on as a shell would split them, and where the command ends."""
    words: list[str] = []
    while at < len(text) and not text.startswith(("\n", "|", ";", "&&"), at):
        if document := _HERE_DOCUMENT.match(text, at):
            return [*words, document["body"]], document.end()
        in_powershell = words[:1] == ["curl.exe"]
        body = None if in_powershell else _quoted_json(text, at)
        word, end = body or _word(text, at)
        if end == at or text.startswith(("'", '"'), end):
            raise ValueError(say("capture.fault.open_quote"))
        words.append(word)
        gap = _GAP.match(text, end)
        at = gap.end() if gap else end
    return words, at


def _quoted_json(text: str, at: int) -> tuple[str, int] | None:
    """Returns the JSON that stands in single quotes at `at`, and its end.

    People leave an apostrophe unescaped in a body, where the JSON's own end still shows what they meant.
    """
    if not text.startswith("'{", at):
        return None
    with suppress(ValueError, RecursionError):
        _, end = json.JSONDecoder().raw_decode(text, at + 1)
        if text.startswith("'", end):
            return text[at + 1 : end], end + 1
    return None


def _word(text: str, at: int) -> tuple[str, int]:
    """Returns one word without its quotes and escapes, and its end. It may be made of pieces quoted in several ways."""
    parts = []
    previous_kind = None
    while piece := _PIECE.match(text, at):
        kind = piece.lastgroup
        assert kind
        at = piece.end()
        part = piece[kind]
        if kind == "ansi":
            part = _ANSI_ESCAPE.sub(_unescaped, part)
        elif kind == "double":
            part = re.sub(r'\\(["\\$`])', r"\1", part.replace("\\\n", ""))
        if kind == previous_kind:  # On Windows, a doubled quote inside quotes stands for one.
            parts.append(_QUOTE_OF_KIND.get(kind, ""))
        parts.append(part)
        previous_kind = kind
    return "".join(parts), at


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ONE_LETTER_ESCAPES.get(code, escape[0])
    if code.isdecimal():
        return chr(int(code, 8))
    return chr(int(code[1:], 16))
