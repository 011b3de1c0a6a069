"""This module takes off what a terminal, a log driver, a web form or a mail program put around a capture."""

import ast
import html
import json
import re
import warnings
from contextlib import suppress

_FROM_CURL = re.compile(
    r"""
    ^(?:
        \*[ ]+ (?:Trying|Connected[ ]to) [ ]    # curl -v: * Trying 127.0.0.1
        | [ ]+%[ ]Total [ ]+%[ ]Received        # the heading of the progress meter
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
# curl writes these to standard error, so they can land anywhere in the body.
_CURL_NOISE = re.compile(
    r"""
    [\r\n] [ ]{0,2} \d{1,3} (?:[ ]+[\d.]+[kMG]?){7}     # a row of the progress meter: 100 512 0 400 100 112 80 22
    (?:[ ]+[-\d:]{7,8}){3} [ ]+[\d.]+[kMG]?             # its times and speed: --:--:-- 0:00:05 --:--:-- 102
    (?: \n (?![ ]{0,2}\d{1,3}[ ]+\d) )?                 # and the line break after the last row
    | \*[ ] (?:
        Connection[ ]\#\d+[ ]to[ ]host[ ]\S+[ ]left[ ]intact
        | Closing[ ]connection[ #\d]*
        | Leftovers[ ]after[ ]chunking[^\n]*
    ) \n
    | [{}] [ ] \[\d+[ ]bytes[ ]data\] \n                # { [512 bytes data]
    """,
    re.VERBOSE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")  # a terminal's escape for a colour
_DOCKER_LINE = re.compile(r'^\{"log": ?"[^\n]*\n?', re.MULTILINE)  # {"log":"data: ...","stream":"stdout"}
_PRINTED_BYTES = re.compile(
    r"""
    ^b(['"]) (?:data:|event:|\{") [^\n]* \1$    # b'data: {"id": "a"}'
    """,
    re.MULTILINE | re.VERBOSE,
)
_QUOTED_JSON = re.compile(
    r"""
    ^>[> ]* (?: \{[ >\n]*" | data:[ ]?\{ )      # > {"id" or > data: {
    """,
    re.MULTILINE | re.VERBOSE,
)
# A model may write curly quotes too, but not around these names.
_RETYPED = re.compile(
    r"""
    (?: (?P<entity>&quot;) | “ )                # &quot;choices&quot;: or “choices”:
    (?: choices | messages | finish_reason | role )
    (?: &quot; | ” ) [ ]? :
    """,
    re.VERBOSE,
)
_QUOTING = re.compile(r"^(?:> ?)+", re.MULTILINE)


def unwrapped(text: str) -> str:
    """Returns a capture as it was before it was coloured, logged, escaped or quoted."""
    text = _COLOUR.sub("", text)
    if _FROM_CURL.search(text):
        return _CURL_NOISE.sub("", text)
    if retyped := _RETYPED.search(text):
        text = html.unescape(text) if retyped["entity"] else re.sub("[“”]", '"', text)
    text = _DOCKER_LINE.sub(_logged, text)
    text = _PRINTED_BYTES.sub(_decoded, text)
    return _QUOTING.sub("", text) if _QUOTED_JSON.search(text) else text


def _logged(line: re.Match[str]) -> str:
    with suppress(ValueError, RecursionError):
        return str(json.loads(line[0])["log"])
    return line[0]


def _decoded(line: re.Match[str]) -> str:
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        value = ast.literal_eval(line[0])
        if isinstance(value, bytes):
            return value.decode()
    return line[0]
