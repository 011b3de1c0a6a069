"""Takes off what a terminal, a log driver, a web form or a mail program put around a capture."""

import ast
import html
import json
import re
import warnings
from contextlib import suppress

_FROM_CURL = re.compile(r"^(?:\* +(?:Trying|Connected to) | +% Total +% Received)", re.MULTILINE)
# curl writes these to standard error, so they can land anywhere in the body.
_CURL_NOISE = re.compile(
    r"[\r\n] {0,2}\d{1,3}(?: +[\d.]+[kMG]?){7}(?: +[-\d:]{7,8}){3} +[\d.]+[kMG]?(?:\n(?! {0,2}\d{1,3} +\d))?"
    r"|\* (?:Connection #\d+ to host \S+ left intact|Closing connection[ #\d]*|Leftovers after chunking[^\n]*)\n"
    r"|[{}] \[\d+ bytes data\]\n"
)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_DOCKER_LINE = re.compile(r'^\{"log": ?"[^\n]*\n?', re.MULTILINE)
_PRINTED_BYTES = re.compile(r"""^b(['"])(?:data:|event:|\{")[^\n]*\1$""", re.MULTILINE)
_QUOTED_JSON = re.compile(r'^>[> ]*(?:\{[ >\n]*"|data: ?\{)', re.MULTILINE)
# A model may write curly quotes too, but not around these names.
_RETYPED = re.compile(r"(?:(?P<entity>&quot;)|“)(?:choices|messages|finish_reason|role)(?:&quot;|”) ?:")
_QUOTING = re.compile(r"^(?:> ?)+", re.MULTILINE)


def unwrapped(text: str) -> str:
    text = _COLOUR.sub("", text)
    if _FROM_CURL.search(text):
        return _CURL_NOISE.sub("", text)
    if retyped := _RETYPED.search(text):
        text = html.unescape(text) if retyped["entity"] else re.sub("[“”]", '"', text)
    text = _PRINTED_BYTES.sub(_decoded, _DOCKER_LINE.sub(_logged, text))
    return _QUOTING.sub("", text) if _QUOTED_JSON.search(text) else text


def _logged(line: re.Match[str]) -> str:
    with suppress(ValueError, RecursionError):
        return str(json.loads(line[0])["log"])
    return line[0]


def _decoded(line: re.Match[str]) -> str:
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        if isinstance(value := ast.literal_eval(line[0]), bytes):
            return value.decode()
    return line[0]
