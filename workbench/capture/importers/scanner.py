"""Walks pasted text once, and hands each command, status line, event and value in it to the gathering."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from workbench.backends.apis.values import table
from workbench.capture.importers import bodies, curl, printed
from workbench.capture.importers.pairing import Gathering

MOST_FAULTS = 100

_GLANCE = 1000
_STARTS_MID_EVENT = re.compile(r'(?!data:)[^\n{]*"[^\n]*\}\n+(?=data: ?\{)')
_ERROR_TITLE = re.compile(r"\s*<(?:!DOCTYPE|html)[^\0]{0,300}?<title>\s*([45]\d\d [^<]*)", re.IGNORECASE)
_HEAD = re.compile(r"(?:< )?HTTP/[\d.]+ (\d{3})[^\n]*((?:\n(?:< )?(?!data:|event:)[\w-]+: ?[^\n]*)*+)")
_ERROR_PAGE = re.compile(r"\s*+(?!data:|event:|[{\[*])((?:(?!```|.{0,40}curl |HTTP/)[^\n]*+\n?){1,200})")
_CURL_FAULT = re.compile(r"curl: \(\d+\) [^\n]+")
_EVENT = re.compile(r"(?:[^\n{]{0,120}?\W)??(?:(event: ?error\s*$)|(data|error): ?(\{[^\n]*|\[DONE\]))")
_NEXT_EVENT = re.compile(r"[^\n{]{0,120}(?:data|event):")
_NEXT_ENTRY = re.compile(r'(?:[^\s"{}\]][^\n"{]{0,120})?\{"')
_VALUE = re.compile(r"""(?:\[\s*)?\{\s*(["'])""")
_ABOUT_AN_EXCHANGE = re.compile(
    r"""["'](?:request|response|choices|messages|candidates|log|created_at)["']\s*:""", re.I
)
_FENCE = re.compile(r"^[ \t]*(?:```|~~~|\{code|\{noformat)", re.MULTILINE)
_LAST_NUMBER = re.compile(r'(?<=":) ?\d+$')
_DECODER = json.JSONDecoder(strict=False)


class Scanner:
    def __init__(self, text: str) -> None:
        self.found = Gathering()
        self.faults: list[str] = []
        """What looked like part of an exchange and could not be read, each with its place."""
        self._text, self._misses = text, 0

    def scan(self) -> None:
        """Each reader gives the place where it stopped, or None if nothing of its kind starts there."""
        text, at, end = self._text, 0, 0
        while at < len(text):
            if self._misses > MOST_FAULTS:
                stop = f"{self._place(at)}: reading stops here, after {MOST_FAULTS} faults"
                self.faults += [stop] * bool(self.faults)
                return
            end = end if at < end else text.find("\n", at) + 1 or len(text)
            if at == 0 or text[at - 1] == "\n":
                line, readers, onward = text[at:end], [self._head, self._event, self._curl, self._value], end
            else:
                # The rest of a long line is read a little at a time, or many values on it would take quadratic time.
                line, readers = text[at : min(end, at + _GLANCE)], [self._curl, self._value]
                onward = at + len(line)
            at = next(filter(None, (read(at, line) for read in readers)), onward)
        if _STARTS_MID_EVENT.match(text):
            self.found.lacks_start("The log begins inside a stream, so the reply's start is missing.")

    def _curl(self, at: int, line: str) -> int | None:
        if (fault := _CURL_FAULT.search(line, 0, 300)) and (last := self.found.last):
            last.broke, last.response = f"The connection failed ({fault[0]}).", last.response or []
            return at + len(line)
        if not (start := curl.START.match(line)):
            return None
        try:
            exchange, end = curl.read_curl(self._text, at + start.start("command"))
        except ValueError as error:
            self._fault(at, f"the curl command's body is {error}")
            return at + len(line)
        self.found.add(exchange)
        return end

    def _head(self, at: int, _line: str) -> int | None:
        if self.found.awaits_response and (title := _ERROR_TITLE.match(self._text, at)):
            self.found.head(int(title[1][:3]), {})
            self.found.more(title[1].encode(), closes=True)
            return title.end()
        if not (head := _HEAD.match(self._text, at)):
            return None
        if (status := int(head[1])) < 200 or "established" in head[0][:60].lower():
            return head.end()
        fields = (field.removeprefix("< ").partition(":") for field in head[2].split("\n"))
        self.found.head(status, {name.lower(): value.strip() for name, _, value in fields if name})
        if status >= 300 and (page := _ERROR_PAGE.match(self._text, head.end())):
            self.found.more(page[1].encode(), closes=True)
            return page.end()
        return head.end()

    def _event(self, at: int, line: str) -> int | None:
        if not (event := _EVENT.match(line)):
            return None
        if event[1]:
            self.found.more(b"event: error\n")
            return at + len(line)
        payload, _, fault = event[3].partition("curl: (")
        data = f"{event[2]}: {payload}\n\n".encode()
        try:
            body = {} if payload == "[DONE]" else table(_DECODER.raw_decode(payload)[0])
        except (ValueError, RecursionError):
            if not line.lstrip().startswith("data") and not self.found.is_streaming:
                return None
            return self._broken_event(at, line, data, event.end(3) - len(fault) - len("curl: (") if fault else None)
        if not body:
            self.found.more(data, closes=payload == "[DONE]")
        elif bodies.is_response(body) or body.keys() & {"choices", "usage", "error"} or event[2] == "error":
            self.found.event(data, body, "SSE log")
        elif line.startswith("data:") and self.found.last:
            self.found.more(data)
        else:
            return None
        return at + len(line)

    def _broken_event(self, at: int, line: str, data: bytes, curl_fault: int | None) -> int:
        end = at + (curl_fault or len(line))
        after = self._text[end : end + 200].lstrip()
        if _NEXT_EVENT.match(after):
            self._fault(at, "an event is not whole")
        elif self.found.last and self.found.last.response:
            self.found.more(data.rstrip())
            if not after.startswith("curl"):
                self.found.cut_off(None, self._ends_at(at))
                self.found.last.cut_off = not re.search(rb'"finish_?[rR]eason": ?"', _tail(self.found.last.response))
        else:
            self._fault(at, "the stream's first event is cut off")
        return end

    def _value(self, at: int, line: str) -> int | None:
        text = self._text
        starts = _VALUE.search(text, at, at + len(line) + 200), printed.START.search(text, at, at + len(line) + 40)
        start = min((one for one in starts if one and one.start() < at + len(line)), key=re.Match.start, default=None)
        if not start:
            return None
        is_json = start.re is _VALUE and start[1] == '"'
        try:
            value, end, whole = self._json(start.start()) if is_json else printed.read_printed(text, start.start())
        except RecursionError:
            self._fault(start.start(), "nested too deeply")
            return at + len(line)
        except ValueError as error:
            return self._unreadable(start.start(), error) or at + len(line)
        self._misses += not whole
        if not whole and self.found.is_streaming and text[end : end + 2].strip():
            self._fault(end - 1, "an object is not whole")
            return end
        form = "printed Python object" if not is_json else "JSON" if not self.found.last or at == 0 else "JSON log"
        if self.found.value(value, form):
            if not whole:
                self.found.cut_off(value, self._ends_at(end - 1))
        elif not whole and _ABOUT_AN_EXCHANGE.search(text, start.start(), start.start() + 400):
            self._fault(end - 1, "it is cut off before any message or reply")
        return end

    def _json(self, start: int) -> tuple[Any, int, bool]:
        """A value that is cut off ends with the text, with its fence, or in a log with its line."""
        text = self._text
        try:
            return *_DECODER.raw_decode(text, start), True
        except json.JSONDecodeError:
            fence, line_end = _FENCE.search(text, start), text.find("\n", start)
            ends = [line_end] if line_end > 0 and _NEXT_ENTRY.match(text, line_end + 1) else []
            for end in [*ends, fence.start() if fence else len(text)]:
                with suppress(ValueError):
                    # Half a number would pass for a smaller one.
                    part = text[start:end].rstrip()
                    part = part[:-24] + _LAST_NUMBER.sub("", part[-24:])
                    if _stops_at_its_end(part):
                        return from_json(part, allow_partial="trailing-strings"), end, False
            raise

    def _unreadable(self, start: int, error: ValueError) -> int | None:
        """Gives a place after which it is safe to go on: a part of a broken value must not pass for the whole."""
        if not self.found.is_streaming and not _ABOUT_AN_EXCHANGE.search(self._text, start, start + 400):
            self._misses += 1
            return None
        if isinstance(error, json.JSONDecodeError):
            self._fault(error.pos, f"not valid JSON: {error.msg.removesuffix(' at')}")
        else:
            self._fault(start, str(error))
        following = re.compile(r"^(?![ \t}\]\"'])", re.MULTILINE).search(self._text, start + 1)
        return following.start() if following else len(self._text)

    def _fault(self, at: int, what: str) -> None:
        self._misses += 1
        self.faults.append(f"{self._place(at)}: {what}")
        self.found.hole()

    def _ends_at(self, at: int) -> str:
        return f"The log is cut off at {self._place(at).partition(',')[0]}; this is what it holds."

    def _place(self, at: int) -> str:
        line, column = self._text.count("\n", 0, at) + 1, at - self._text.rfind("\n", 0, at)
        return f"line {line}, column {column}"


def _stops_at_its_end(part: str) -> bool:
    """Whether nothing is wrong with this JSON but that it ends too soon."""
    try:
        from_json(part)
    except ValueError as error:
        return str(error).startswith("EOF")
    return False


def _tail(pieces: list[tuple[float, bytes]]) -> bytes:
    return b"".join(data for _, data in pieces[-4:-1])
