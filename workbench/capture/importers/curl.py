"""A curl command, as bash, cmd or PowerShell quote it."""

import json
import re
from contextlib import suppress

from workbench.capture.exchange import Exchange
from workbench.messages import say
from workbench.types.schemas import read_json

START = re.compile(r"(?:[^\n]{0,120}?[$>#%❯➜:`] ?)?[ \t]*(?P<command>curl(?:\.exe)?)[ \t]+(?=[-\\^`'\"$]|\S*[:/.]\S)")

_WITH_CARETS = re.compile(r"(?:[^\n^]++|\^\n\n?|\^.)*+")
_CARET = re.compile(r"\^\n\n|\^\n|\^(.)")
_GAP = re.compile(r"(?:[ \t\xa0]++|[\\^`][ \t]*\n(?:>+ )?)*+")
_PIECE = re.compile(
    r"""\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'|'(?P<single>[^']*+)'|"(?P<double>(?:[^"\\]++|\\.)*+)"|\\(?P<escaped>[^\n])"""
    r"""|(?P<plain>(?:[^\s'"\\$|;^`]++|\$(?!')|[\^`](?![ \t]*\n))++)""",
    re.DOTALL,
)
_ANSI = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[0-7]{3}|.)", re.DOTALL)
_NAMED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"]?(\w+)['\"]?[^\n]*\n(.*?)\n[ \t]*\1\b", re.DOTALL)
_OPTION = re.compile(r"(--[\w-]+)(?:=(.*))?|-[sSiLkNvf]*([A-Za-z])(.+)?", re.DOTALL)
_BODY = ("d", "--data", "--data-raw", "--data-binary", "--data-ascii", "--json")
_HEADERS = {"b": "cookie", "--cookie": "cookie", "u": "authorization", "--user": "authorization"}
_HEADERS |= {"--oauth2-bearer": "authorization"}
_OTHERS_WITH_A_VALUE = {*"XoAemxw", "--request", "--output", "--user-agent", "--referer", "--max-time", "--proxy"}


def read_curl(text: str, start: int) -> tuple[Exchange, int]:
    """The request of the command at `start`, and where the command ends. Raises ValueError."""
    joined = _WITH_CARETS.match(text, start)
    if joined and ' ^"' in joined[0]:
        words = _words(_CARET.sub(_after_caret, joined[0]), 0)[0]
        end = joined.end()
    else:
        words, end = _words(text, start)
    exchange = Exchange(say("capture.form.curl"), is_command=True)
    body = ""
    rest = iter(words[1:])
    for word in rest:
        if not (option := _OPTION.fullmatch(word)):
            exchange.url = exchange.url if "://" in exchange.url else word
            continue
        name = option[1] or option[3]
        if name in (*_BODY, *_HEADERS, *_OTHERS_WITH_A_VALUE, "H", "--header"):
            value = option[2] or option[4] or next(rest, "")
            if name in _BODY:
                body = value if value != "@-" else words[-1]
            elif name not in _OTHERS_WITH_A_VALUE:
                field, _, content = (
                    (_HEADERS[name], "", value.replace(":", ";")) if name in _HEADERS else value.partition(":")
                )
                exchange.request_headers[field.strip().lower()] = content.strip()
    _add_body(exchange, body)
    return exchange, end


def _after_caret(escape: re.Match[str]) -> str:
    """In cmd, a caret before one line end joins the lines, and before two it stands for one."""
    return escape[1] or ("\n" if escape[0] == "^\n\n" else "")


def _add_body(exchange: Exchange, body: str) -> None:
    if body.startswith("@"):
        exchange.notes.append(say("capture.note.body_in_file", name=body[1:]))
    elif body:
        with suppress(ValueError, RecursionError):
            # PowerShell keeps the backslashes of a JSON body inside single quotes.
            exchange.request = json.loads(
                body.replace('\\"', '"') if re.match(r'\{\s*\\"', body) else body, strict=False
            )
        if not isinstance(exchange.request, dict):
            read_json(body)
            raise ValueError(say("capture.fault.no_object"))


def _words(text: str, at: int) -> tuple[list[str], int]:
    words: list[str] = []
    while at < len(text) and text[at] not in "\n|;" and not text.startswith("&&", at):
        if here := _HERE_DOCUMENT.match(text, at):
            return [*words, here[2]], here.end()
        in_powershell = words[:1] == ["curl.exe"]
        word, end = (None if in_powershell else _quoted_json(text, at)) or _word(text, at)
        if end == at or text[end : end + 1] in ("'", '"'):
            raise ValueError(say("capture.fault.open_quote"))
        words.append(word)
        at = gap.end() if (gap := _GAP.match(text, end)) else end
    return words, at


def _quoted_json(text: str, at: int) -> tuple[str, int] | None:
    """People leave an apostrophe unescaped in a body, where the JSON's own end still shows what they meant."""
    with suppress(ValueError, RecursionError):
        if text.startswith("'{", at) and text.startswith("'", end := json.JSONDecoder().raw_decode(text, at + 1)[1]):
            return text[at + 1 : end], end + 1
    return None


def _word(text: str, at: int) -> tuple[str, int]:
    parts = []
    before = None
    while piece := _PIECE.match(text, at):
        kind = piece.lastgroup
        at = piece.end()
        part = piece[kind or 0]
        if kind == "ansi":
            part = _ANSI.sub(_unescaped, part)
        elif kind == "double":
            part = re.sub(r'\\(["\\$`])', r"\1", part.replace("\\\n", ""))
        # On Windows, a doubled quote inside quotes stands for one.
        doubled = {"double": '"', "single": "'"}.get(kind or "", "") if kind == before else ""
        parts.append(doubled + part)
        before = kind
    return "".join(parts), at


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _NAMED.get(code, escape[0])
    return chr(int(code, 8) if code.isdecimal() else int(code[1:], 16))
