"""This module splits a response into JSON values. It may be server-sent events, lines of JSON, or one plain body."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

MAX_LINE_CHARS = 16 * 2**20

# Not `splitlines`, which also splits at U+2028 and U+0085 inside a JSON string.
_LINE_END = re.compile(r"\r\n|\r|\n")
_UNREADABLE = object()
"""`_parsed` returns this for a text that is not JSON. None would not do, since it is JSON's `null`."""


class LineTooLong(Exception):
    pass


@dataclass(frozen=True)
class Frame:
    """A frame is one unit of a response: a JSON value, an error event, the `[DONE]` mark, or unreadable text."""

    kind: Literal["value", "error", "done", "garbled", "unfinished", "stray"]
    """`garbled` is an event of broken JSON, `unfinished` one that the end cut short, and `stray` any other text."""
    value: Any = None


class Framing:
    """A Framing takes text in pieces of any size. An event counts as soon as its data is whole, blank line or not."""

    def __init__(self) -> None:
        self._line: list[str] = []
        self._line_chars = 0
        self._after_cr = False
        self._event = ""
        self._data: list[str] = []
        self._stray: list[str] = []
        """The lines that are neither part of an event nor a whole object. `close` reads them together, as one body."""

    def feed(self, text: str) -> Iterator[Frame]:
        """Yields the frames that this piece completes. Raises LineTooLong."""
        if not text:
            return
        if self._after_cr:
            text = text.removeprefix("\n")  # The last piece ended in the middle of a CR LF.
        self._after_cr = text.endswith("\r")
        *ended, unended = _LINE_END.split(text)
        for piece in ended:
            self._extend(piece)
            yield from self._end_line()
        self._extend(unended)

    def close(self) -> Iterator[Frame]:
        if self._line_chars:
            yield from self._end_line()
        yield from self._end_event(last=True)
        text = "\n".join(self._stray)
        value = _parsed(text)
        if value is not _UNREADABLE:
            yield Frame("value", value)
        elif text:
            yield Frame("unfinished" if text.lstrip().startswith("{") else "stray", text)

    def _extend(self, piece: str) -> None:
        self._line.append(piece)
        self._line_chars += len(piece)
        if self._line_chars > MAX_LINE_CHARS:
            raise LineTooLong

    def _end_line(self) -> Iterator[Frame]:
        line = "".join(self._line)
        self._line = []
        self._line_chars = 0
        field, _, content = line.partition(":")
        if not line.strip():
            yield from self._end_event()
        elif field == "event":
            self._event = content.strip()
        elif field in ("data", "error"):
            if field == "error":
                self._event = "error"
            yield from self._add_data(content.strip())
        elif field not in ("", "id", "retry"):
            yield from self._add_bare_line(line)

    def _add_bare_line(self, line: str) -> Iterator[Frame]:
        """Reads a line that is no part of an event: a whole JSON object, or a line of a longer body."""
        inside_body = bool(self._stray) and self._stray[0].lstrip().startswith(("{", "["))
        may_be_whole = line.startswith("{") and not inside_body
        value = _parsed(line) if may_be_whole else _UNREADABLE
        if value is _UNREADABLE:
            self._stray.append(line)
        else:
            yield Frame("value", value)

    def _add_data(self, data: str) -> Iterator[Frame]:
        if data == "[DONE]":
            yield from self._end_event()
            yield Frame("done")
            return
        # Data that spans several lines is read only when its event ends.
        value = _UNREADABLE if self._data else _parsed(data)
        if value is _UNREADABLE:
            self._data.append(data)
        else:
            yield Frame("error" if self._event == "error" else "value", value)
            self._event = ""

    def _end_event(self, *, last: bool = False) -> Iterator[Frame]:
        text = "\n".join(self._data).strip()
        event = self._event
        self._data = []
        self._event = ""
        value = _parsed(text) if text else _UNREADABLE
        if event == "error":
            yield Frame("error", text if value is _UNREADABLE else value)
        elif value is not _UNREADABLE:
            yield Frame("value", value)
        elif text.startswith("{"):
            yield Frame("unfinished" if last else "garbled", text)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return _UNREADABLE
