"""Walks a text once, and hands each command, status line, event and value in it to the pairing."""

import json
import re
from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

from workbench.backends.apis.registry import place_in_stream
from workbench.backends.apis.values import table
from workbench.capture.facts.reading import LEFT_OUT_LINE
from workbench.capture.importers import bodies, curl
from workbench.capture.importers.pairing import Pairing
from workbench.capture.importers.values import DECODER, json_at, printed_at
from workbench.messages import Message, say

_GLANCE = 1000
_STARTS_MID_EVENT = re.compile(r'(?!data:)[^\n{"]*+"[^\n]*\}\n++(?=data: ?\{)')
_ERROR_TITLE = re.compile(r"\s*<(?:!DOCTYPE|html)[^\0]{0,300}?<title>\s*([45]\d\d [^<]*)", re.IGNORECASE)
_HEAD = re.compile(r"(?:< )?HTTP/[\d.]+ (\d{3})[^\n]*((?:\n(?:< )?(?!data:|event:)[\w-]+: ?[^\n]*)*+)")
_ERROR_PAGE = re.compile(r"\s*+(?!data:|event:|[{\[*])((?:(?!```|.{0,40}curl |HTTP/)[^\n]*+\n?){1,200})")
_CURL_FAULT = re.compile(r"curl: \(\d+\) [^\n]+")
_EVENT = re.compile(r"(?:[^\n{]{0,120}?\W)??(?:(event: ?error\s*$)|(data|error): ?(\{[^\n]*|\[DONE\]))")
_NEXT_EVENT = re.compile(r"[^\n{]{0,120}(?:data|event):")
_BRACKET = re.compile(r"[(\[{]")
_JSON = re.compile(r'(?:\[\s*)?\{\s*"')
_PRINTED = re.compile(r"(?:\[\s*)?\{\s*'|\b[A-Z]\w{0,60}+(?:\[\w{1,60}\])?\((?=\s{0,40}\w{1,60}=)")
_ABOUT_AN_EXCHANGE = re.compile(
    r"""["'](?:request|response|choices|messages|candidates|log|created_at)["']\s*:|\bchoices=""", re.IGNORECASE
)
_UNINDENTED_LINE = re.compile(r"^(?![ \t}\]\"'])", re.MULTILINE)
_HAS_A_REASON = re.compile(rb'"finish_?[rR]eason": ?"')


class BadLine(NamedTuple):
    number: int
    problem: Message
    """It starts with the line and the column."""


class Scanner:
    def __init__(self, text: str) -> None:
        self.found = Pairing()
        self.bad_lines: list[BadLine] = []
        """What looked like part of an exchange, and could not be read."""
        self.request_span: tuple[int, int] | None = None
        """Of the last request."""
        self._text = text
        self._loose_until = 0
        self._unread: list[int] = []

    def scan(self) -> None:
        """Each reader gives the place where it stopped, or None if nothing of its kind starts there."""
        text = self._text
        at = 0
        end = 0
        while at < len(text):
            end = end if at < end else text.find("\n", at) + 1 or len(text)
            if starts_a_line := at == 0 or text[at - 1] == "\n":
                line = text[at:end]
                readers = [self._head, self._gap, self._event, self._curl, self._value]
            else:
                # The rest of a long line is read a little at a time, or many values on it would take quadratic time.
                line = text[at : min(end, at + _GLANCE)]
                readers = [self._curl, self._value]
            stopped = next(filter(None, (read(at, line) for read in readers)), None)
            if not stopped and starts_a_line and line.strip():
                self._unread.append(at)
            at = stopped or at + len(line)
        if _STARTS_MID_EVENT.match(text):
            self.found.lacks_start()
        self._name_stray_lines()

    def _name_stray_lines(self) -> None:
        """In a log with an exchange on each line, any other line is a bad one. In a ticket it is only a remark."""
        exchanges = self.found.exchanges()
        if len(exchanges) > 1 and all(one.form == say("capture.form.json") for one in exchanges):
            is_a_log = len(re.findall(r"(?m)^\{.*\}$", self._text)) >= len(exchanges) and "```" not in self._text[:400]
            stray = [self._bad_line(at, say("capture.fault.no_exchange")) for at in self._unread if is_a_log]
            self.bad_lines = sorted({line.number: line for line in [*stray, *self.bad_lines]}.values())

    def _curl(self, at: int, line: str) -> int | None:
        if (fault := _CURL_FAULT.search(line, 0, 300)) and (last := self.found.last):
            last.broke = say("capture.note.curl_failed", fault=fault[0])
            last.response = last.response or []
            return at + len(line)
        if not (start := curl.START.match(line)):
            return None
        try:
            exchange, end = curl.read_curl(self._text, at + start.start("command"))
        except ValueError as error:
            self._fault(at, say("capture.fault.curl_body", problem=str(error)))
            return at + len(line)
        self.found.add(exchange)
        self.request_span = at, end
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

    def _gap(self, at: int, line: str) -> int | None:
        if not LEFT_OUT_LINE.match(line):
            return None
        self.found.gap()
        return at + len(line)

    def _event(self, at: int, line: str) -> int | None:
        if not (event := _EVENT.match(line)):
            return None
        if event[1]:
            self.found.more(b"event: error\n")
            return at + len(line)
        payload, _, fault = event[3].partition("curl: (")
        data = f"{event[2]}: {payload}\n\n".encode()
        try:
            body = {} if payload == "[DONE]" else table(DECODER.raw_decode(payload)[0])
        except (ValueError, RecursionError):
            if body := _shortened_event(payload):
                data = b"data: " + bodies.encoded(body) + b"\n"
            elif not line.lstrip().startswith("data") and not self.found.is_streaming:
                return None
            else:
                curl_fault = event.end(3) - len(fault) - len("curl: (") if fault else None
                return self._broken_event(at, line, data, curl_fault)
        if not body:
            self.found.more(data, closes=payload == "[DONE]")
        elif bodies.is_response(body) or body.keys() & {"choices", "usage", "error"} or event[2] == "error":
            self.found.event(data, body, say("capture.form.stream"))
        elif line.startswith("data:") and self.found.last:
            self.found.more(data)
        else:
            return None
        return at + len(line)

    def _broken_event(self, at: int, line: str, data: bytes, curl_fault: int | None) -> int:
        end = at + (curl_fault or len(line))
        after = self._text[end : end + 200].lstrip()
        if _NEXT_EVENT.match(after):
            self._fault(at, say("capture.fault.broken_event"))
        elif (last := self.found.last) and last.response:
            self.found.more(data.rstrip())
            if not after.startswith("curl"):
                self.found.cut_off(None, self._ends_at(at))
                last.cut_off = not any(_HAS_A_REASON.search(piece) for _, piece in last.response[-4:-1])
        else:
            self._fault(at, say("capture.fault.first_event"))
        return end

    def _value(self, at: int, line: str) -> int | None:
        text = self._text
        end = at + len(line)
        if not _BRACKET.search(line):
            return None
        as_json = _JSON.search(text, at, end + 200)
        printed = _PRINTED.search(text, max(at, self._loose_until), as_json.start() if as_json else end + 120)
        if not (opening := printed or as_json) or opening.start() >= end:
            return None
        try:
            return self._printed(opening) if printed else self._json(opening.start(), end)
        except RecursionError:
            self._fault(opening.start(), say("capture.fault.too_deep"))
            return end

    def _printed(self, opening: re.Match[str]) -> int:
        node, end = printed_at(self._text, opening.start()) or (None, opening.end())
        if node and (node.is_intact() or (node.closed and _is_a_piece(node.value()))):
            self._add(node.value(), say("capture.form.printed"), opening.start(), end)
            return end
        # The fact reader takes it. A part of it must not pass for the whole, but it may quote JSON.
        self._loose_until = end
        if self._is_about_an_exchange(opening.start()):
            self._fault(opening.start(), say("capture.fault.broken_object"))
        return opening.end()

    def _json(self, start: int, line_end: int) -> int | None:
        try:
            value, end, is_whole = json_at(self._text, start)
        except json.JSONDecodeError as error:
            return self._unreadable(start, line_end, error)
        if not is_whole and self.found.is_streaming and self._text[end : end + 2].strip():
            self._fault(end - 1, say("capture.fault.broken_object"))
        elif self._add(value, say("capture.form.json"), start, end):
            if not is_whole:
                self.found.cut_off(value, self._ends_at(end - 1))
                self.bad_lines.append(self._bad_line(end - 1, say("capture.fault.broken_object")))
        elif not is_whole and self._is_about_an_exchange(start):
            self._fault(end - 1, say("capture.fault.cut_early"))
        else:
            self._unread.append(start)
        return end

    def _unreadable(self, start: int, line_end: int, error: json.JSONDecodeError) -> int | None:
        """Gives a place after which it is safe to go on: a part of a broken value must not pass for the whole."""
        if piece := _shortened_event(self._text[start:line_end]):
            self.found.value(piece, say("capture.form.json"))
            return line_end
        has_spare_comma = self._text[start : start + error.pos].rstrip().endswith(",") and error.doc.startswith(
            ("]", "}"), error.pos
        )
        if has_spare_comma and (read := printed_at(self._text, start)) and read[0].is_intact():
            self._add(read[0].value(), say("capture.form.json"), start, read[1])
            return read[1]
        if not self._is_about_an_exchange(start):
            return None
        # A line that breaks off inside a string seems to go wrong only on the next line.
        at = start + error.pos if self._text[line_end : line_end + 1] != "{" else min(start + error.pos, line_end - 1)
        self._fault(at, say("capture.fault.bad_json", problem=error.msg.removesuffix(" at")))
        following = _UNINDENTED_LINE.search(self._text, start + 1)
        return following.start() if following else len(self._text)

    def _add(self, value: Any, form: str, start: int, end: int) -> bool:
        before = self.found.last.request if self.found.last else None
        is_known = self.found.value(value, form)
        if self.found.last and self.found.last.request and self.found.last.request is not before:
            self.request_span = start, end
        return is_known

    def _is_about_an_exchange(self, start: int) -> bool:
        return self.found.is_streaming or bool(_ABOUT_AN_EXCHANGE.search(self._text, start, start + 400))

    def _fault(self, at: int, problem: Message) -> None:
        self.bad_lines.append(self._bad_line(at, problem))
        self.found.hole()

    def _bad_line(self, at: int, problem: Message) -> BadLine:
        number = bisect_right(self._line_starts, at)
        column = at - self._line_starts[number - 1] + 1
        return BadLine(number, say("capture.fault.at", line=number, column=column, problem=problem))

    def _ends_at(self, at: int) -> Message:
        return say("capture.note.log_ends", line=bisect_right(self._line_starts, at))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(line_end.end() for line_end in re.finditer("\n", self._text))]


def _shortened_event(line: str) -> Any:
    """A piece of a stream in which the reporter wrote `...` for the fields that do not matter."""
    node, _ = (printed_at(line, 0) if "..." in line or "…" in line else None) or (None, 0)
    is_shortened = node and node.closed and any(part.kind == "elision" for part in node.walk())
    return node.value() if node and is_shortened and _is_a_piece(node.value()) else None


def _is_a_piece(value: Any) -> bool:
    return place_in_stream(table(value)) == "within" and "delta" in json.dumps(value)
