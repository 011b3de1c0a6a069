"""This module walks a text once, and hands each command, status line, event and value in it to the pairing."""

import json
import re
from bisect import bisect_right
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple

from workbench.backends.apis.registry import place_in_stream
from workbench.backends.apis.values import table
from workbench.capture.facts.notation import Node
from workbench.capture.facts.reading import LEFT_OUT_LINE
from workbench.capture.importers import bodies, curl
from workbench.capture.importers.pairing import Pairing
from workbench.capture.importers.values import DECODER, json_at, printed_at
from workbench.messages import Message, say
from workbench.types.schemas import Json

_GLANCE = 1000
"""In the middle of a line, so many characters are looked at in one step."""
_LOOK_AHEAD = 200
"""So many characters are read past a line's end, for the next event or the first key of JSON that opens on the line."""
_LOOK_AHEAD_PRINTED = 120
"""So many characters are read past a line's end, for the first field of a printed object that opens on the line."""
_EVENTS_AFTER_A_REPLY = 3
"""A finish reason is looked for in so many of a stream's last whole events, since the usage may follow it."""
_STARTS_MID_EVENT = re.compile(
    r"""
    (?!data:) [^\n{"]*+ " [^\n]* \} \n++    # the end of an event: ent":"Hi"}}]}
    (?=data:[ ]?\{)                         # and then a whole one
    """,
    re.VERBOSE,
)
_ERROR_TITLE = re.compile(
    r"""
    \s* <(?:!DOCTYPE|html) [^\0]{0,300}?                        # a gateway's page: <html><head>
    <title> \s* (?P<title>[45]\d\d[ ][^<]*)                     # <title>502 Bad Gateway
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HEAD = re.compile(
    r"""
    (?:<[ ])? HTTP/[\d.]+ [ ] (?P<status>\d{3}) [^\n]*          # < HTTP/1.1 200 OK
    (?P<headers>
        (?: \n (?:<[ ])? (?!data:|event:) [\w-]+:[ ]?[^\n]* )*+ # < content-type: text/event-stream
    )
    """,
    re.VERBOSE,
)
_ERROR_PAGE = re.compile(
    r"""
    \s*+ (?!data:|event:|[{\[*])            # a body that is no stream, no JSON and no remark of curl's: Bad Gateway
    (?P<page>
        (?: (?!```|.{0,40}curl[ ]|HTTP/) [^\n]*+ \n? ){1,200}   # up to a fence, a command or another response
    )
    """,
    re.VERBOSE,
)
_CURL_FAULT = re.compile(r"curl: \(\d+\) [^\n]+")  # curl: (18) transfer closed
_EVENT = re.compile(
    r"""
    (?: [^\n{]{0,120}? \W )??                                           # a log's prefix: 12:00:01 DEBUG
    (?:
        (?P<announces_error>event:[ ]?error\s*$)                        # event: error
        | (?P<field>data|error) :[ ]? (?P<payload>\{[^\n]*|\[DONE\])    # data: {"id": "a"}
    )
    """,
    re.VERBOSE,
)
_NEXT_EVENT = re.compile(r"[^\n{]{0,120}(?:data|event):")  # 12:00:01 data:
_BRACKET = re.compile(r"[(\[{]")
_JSON = re.compile(r'(?:\[\s*)?\{\s*"')  # {" or [{"
_PRINTED = re.compile(
    r"""
    (?:\[\s*)? \{\s*'                                               # a Python dictionary: {'
    | \b[A-Z]\w{0,60}+ (?:\[\w{1,60}\])? \( (?=\s{0,40}\w{1,60}=)   # an object: ChatCompletion(id=
    """,
    re.VERBOSE,
)
_ABOUT_AN_EXCHANGE = re.compile(
    r"""
    ["'] (?:request|response|choices|messages|candidates|log|created_at) ["'] \s*:  # "choices":
    | \bchoices=
    """,
    re.IGNORECASE | re.VERBOSE,
)
_UNINDENTED_LINE = re.compile(r"^(?![ \t}\]\"'])", re.MULTILINE)
_HAS_A_REASON = re.compile(rb'"finish_?[rR]eason": ?"')
_OBJECT_LINE = re.compile(r"^\{.*\}$", re.MULTILINE)


class BadLine(NamedTuple):
    number: int
    problem: Message
    """It starts with the line and the column."""


class Scanner:
    """A scanner reads one text. After `scan`, the exchanges are in `pairing`.

    Each of its readers (`_head`, `_gap`, `_event`, `_curl` and `_value`) is given a place in the text.
    It returns the place where it stopped, or None if nothing of its kind starts there.
    """

    def __init__(self, text: str, pairing: Pairing | None = None, first_line: int = 1) -> None:
        """A text that is one line of a longer log comes with that log's pairing, and with its own number."""
        self.pairing = pairing or Pairing()
        self._is_whole_text = pairing is None
        self._lines_before = first_line - 1
        self.bad_lines: list[BadLine] = []
        """These looked like part of an exchange, and could not be read."""
        self.request_span: tuple[int, int] | None = None
        """This is where the last request stands."""
        self._text = text
        self._broken_object_end = 0
        """A printed object that was left to the fact reader ends here."""
        self._unread: list[int] = []

    @property
    def read_every_line(self) -> bool:
        unread = [at for at in self._unread if not self._text.startswith("event:", at)]
        return not unread and not self.bad_lines

    def scan(self) -> None:
        text = self._text
        at = 0
        line_end = 0
        while at < len(text):
            if at >= line_end:
                line_break = text.find("\n", at)
                line_end = line_break + 1 if line_break >= 0 else len(text)
            starts_a_line = at == 0 or text[at - 1] == "\n"
            if starts_a_line:
                line = text[at:line_end]
                stopped = self._head(at) or self._gap(at, line) or self._event(at, line)
            else:
                # The rest of a long line is read a little at a time, or many values on it would take quadratic time.
                line = text[at : min(line_end, at + _GLANCE)]
                stopped = None
            stopped = stopped or self._curl(at, line) or self._value(at, line)
            if not stopped and starts_a_line and line.strip():
                self._unread.append(at)
            at = stopped or at + len(line)
        if _STARTS_MID_EVENT.match(text):
            self.pairing.note_missing_start()
        if self._is_whole_text:
            self._name_stray_lines()

    def _name_stray_lines(self) -> None:
        """Adds the unread lines to `bad_lines`, if the text is a log with an exchange on each line.

        In a report that a person wrote, such lines are only remarks.
        """
        exchanges = self.pairing.exchanges()
        if len(exchanges) < 2 or not all(_is_json_form(exchange.form) for exchange in exchanges):
            return
        is_a_log = len(_OBJECT_LINE.findall(self._text)) >= len(exchanges) and "```" not in self._text[:400]
        stray = []
        if is_a_log:
            stray = [self._bad_line(at, say("capture.fault.no_exchange")) for at in self._unread]
        by_number = {line.number: line for line in [*stray, *self.bad_lines]}
        self.bad_lines = sorted(by_number.values())

    def _curl(self, at: int, line: str) -> int | None:
        """Reads a curl command, or curl's own message that a transfer failed."""
        fault = _CURL_FAULT.search(line, 0, 300)
        last = self.pairing.last
        if fault and last:
            last.broke = say("capture.note.curl_failed", fault=fault[0])
            last.response = last.response or []
            return at + len(line)
        start = curl.START.match(line)
        if not start:
            return None
        try:
            exchange, end = curl.read_curl(self._text, at + start.start("command"))
        except ValueError as error:
            self._fault(at, say("capture.fault.curl_body", problem=str(error)))
            return at + len(line)
        self.pairing.add(exchange)
        self.request_span = at, end
        return end

    def _head(self, at: int) -> int | None:
        """Reads a status line with its headers and any error page, or an error page that tells its own status."""
        html = _ERROR_TITLE.match(self._text, at) if self.pairing.awaits_response else None
        if html:
            self.pairing.add_status_line(int(html["title"][:3]), {})
            self.pairing.add_bytes(html["title"].encode(), closes=True)
            return html.end()
        head = _HEAD.match(self._text, at)
        if not head:
            return None
        status = int(head["status"])
        is_from_a_tunnel = "established" in head[0][:60].lower()  # HTTP/1.1 200 Connection established
        if status < HTTPStatus.OK or is_from_a_tunnel:
            return head.end()
        fields = (field.removeprefix("< ").partition(":") for field in head["headers"].split("\n"))
        self.pairing.add_status_line(status, {name.lower(): value.strip() for name, _, value in fields if name})
        page = _ERROR_PAGE.match(self._text, head.end()) if status >= HTTPStatus.MULTIPLE_CHOICES else None
        if page:
            self.pairing.add_bytes(page["page"].encode(), closes=True)
            return page.end()
        return head.end()

    def _gap(self, at: int, line: str) -> int | None:
        if not LEFT_OUT_LINE.match(line):
            return None
        self.pairing.note_left_out_lines()
        return at + len(line)

    def _event(self, at: int, line: str) -> int | None:
        """Reads one line of a stream of server-sent events."""
        event = _EVENT.match(line)
        if not event:
            return None
        if event["announces_error"]:
            self.pairing.add_bytes(b"event: error\n")
            return at + len(line)
        # Where a transfer breaks off, curl prints its message on the same line.
        payload, _, fault = event["payload"].partition("curl: (")
        data = f"{event['field']}: {payload}\n\n".encode()
        if payload == "[DONE]":
            self.pairing.add_bytes(data, closes=True)
            return at + len(line)
        try:
            body = table(DECODER.raw_decode(payload)[0])
        except (ValueError, RecursionError):
            body = _shortened_event(payload)
            if not body:
                belongs_to_a_stream = line.lstrip().startswith("data") or self.pairing.is_streaming
                if not belongs_to_a_stream:
                    return None
                curl_fault = event.start("payload") + len(payload) if fault else None
                return self._broken_event(at, line, data, curl_fault)
            data = b"data: " + bodies.encoded(body) + b"\n"
        if not body:  # The event is `data: {}`.
            self.pairing.add_bytes(data)
            return at + len(line)
        is_from_a_model = bodies.is_response(body) or bool(body.keys() & {"choices", "usage", "error"})
        if is_from_a_model or event["field"] == "error":
            self.pairing.event(data, body, say("capture.form.stream"))
        elif line.startswith("data:") and self.pairing.last:
            self.pairing.add_bytes(data)
        else:
            return None
        return at + len(line)

    def _broken_event(self, at: int, line: str, data: bytes, curl_fault: int | None) -> int:
        """Takes an event that is no valid JSON. It is a bad line if another follows, and else the end.

        `curl_fault` is where in the line curl's own message starts, if it does.
        """
        end = at + (curl_fault or len(line))
        after = self._text[end : end + _LOOK_AHEAD].lstrip()
        last = self.pairing.last
        if _NEXT_EVENT.match(after):
            self._fault(at, say("capture.fault.broken_event"))
        elif last and last.response:
            self.pairing.add_bytes(data.rstrip())
            if not after.startswith("curl"):
                self.pairing.note_end_of_log(None, self._ends_at(at))
                # The reply itself is whole if a finish reason came before the broken event, which was added last.
                whole_events = last.response[:-1]
                latest = whole_events[-_EVENTS_AFTER_A_REPLY:]
                last.cut_off = not any(_HAS_A_REASON.search(piece) for _, piece in latest)
        else:
            self._fault(at, say("capture.fault.first_event"))
        return end

    def _value(self, at: int, line: str) -> int | None:
        """Reads the first JSON value or printed object that starts on the line."""
        text = self._text
        end = at + len(line)
        if not _BRACKET.search(line):
            return None
        as_json = _JSON.search(text, at, end + _LOOK_AHEAD)
        search_end = as_json.start() if as_json else end + _LOOK_AHEAD_PRINTED
        printed = _PRINTED.search(text, max(at, self._broken_object_end), search_end)
        opening = printed or as_json
        if not opening or opening.start() >= end:
            return None
        try:
            return self._printed(opening) if printed else self._json(opening.start(), end)
        except RecursionError:
            self._fault(opening.start(), say("capture.fault.too_deep"))
            return end

    def _printed(self, opening: re.Match[str]) -> int:
        node, end = printed_at(self._text, opening.start()) or (None, opening.end())
        if node and _can_stand_for_json(node):
            self._add(node.value(), say("capture.form.printed"), opening.start(), end)
            return end
        # The fact reader takes it. A part of it must not pass for the whole, but it may quote JSON.
        self._broken_object_end = end
        if self._is_about_an_exchange(opening.start()):
            self._fault(opening.start(), say("capture.fault.broken_object"))
        return opening.end()

    def _json(self, start: int, line_end: int) -> int | None:
        """Reads a JSON value, which may break off before its end."""
        try:
            value, end, is_whole = json_at(self._text, start)
        except json.JSONDecodeError as error:
            return self._unreadable(start, line_end, error)
        text_goes_on = bool(self._text[end : end + 2].strip())
        if not is_whole and self.pairing.is_streaming and text_goes_on:
            # A piece in the middle of a stream is lost.
            self._fault(end - 1, say("capture.fault.broken_object"))
        elif self._add(value, say("capture.form.json"), start, end):
            if not is_whole:
                self.pairing.note_end_of_log(value, self._ends_at(end - 1))
                # The pairing took what there is of the value, so this does not go through `_fault` as a lost line.
                self.bad_lines.append(self._bad_line(end - 1, say("capture.fault.broken_object")))
        elif not is_whole and self._is_about_an_exchange(start):
            # It broke off before anything that the pairing could take.
            self._fault(end - 1, say("capture.fault.cut_early"))
        else:
            # It is JSON about something else.
            self._unread.append(start)
        return end

    def _unreadable(self, start: int, line_end: int, error: json.JSONDecodeError) -> int | None:
        """Takes JSON that does not parse, and returns a place from which it is safe to go on.

        A part of a broken value must not pass for the whole.
        """
        if piece := _shortened_event(self._text[start:line_end]):
            self.pairing.value(piece, say("capture.form.json"))
            return line_end
        at = start + error.pos
        is_at_a_closer = error.doc.startswith(("]", "}"), error.pos)
        has_spare_comma = is_at_a_closer and self._text[start:at].rstrip().endswith(",")
        if has_spare_comma:
            node, end = printed_at(self._text, start) or (None, start)
            if node and node.is_intact():
                self._add(node.value(), say("capture.form.json"), start, end)
                return end
        if not self._is_about_an_exchange(start):
            return None
        if self._text.startswith("{", line_end):
            # A line that breaks off inside a string seems to go wrong only on the next line.
            at = min(at, line_end - 1)
        self._fault(at, say("capture.fault.bad_json", problem=error.msg.removesuffix(" at")))
        following = _UNINDENTED_LINE.search(self._text, start + 1)
        return following.start() if following else len(self._text)

    def _add(self, value: Any, form: str, start: int, end: int) -> bool:
        """Hands a value to the pairing, and notes its span if it is a request. Returns whether it was taken."""
        earlier_request = self._last_request()
        is_taken = self.pairing.value(value, form)
        request = self._last_request()
        if request and request is not earlier_request:
            self.request_span = start, end
        return is_taken

    def _last_request(self) -> Json | None:
        return self.pairing.last.request if self.pairing.last else None

    def _is_about_an_exchange(self, start: int) -> bool:
        return self.pairing.is_streaming or bool(_ABOUT_AN_EXCHANGE.search(self._text, start, start + 400))

    def _fault(self, at: int, problem: Message) -> None:
        """Lists a bad line, and tells the pairing that its content is lost."""
        self.bad_lines.append(self._bad_line(at, problem))
        self.pairing.note_lost_line()

    def _bad_line(self, at: int, problem: Message) -> BadLine:
        number = bisect_right(self._line_starts, at)
        column = at - self._line_starts[number - 1] + 1
        return BadLine(number, say("capture.fault.at", line=number, column=column, problem=problem))

    def _ends_at(self, at: int) -> Message:
        return say("capture.note.log_ends", line=self._lines_before + bisect_right(self._line_starts, at))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(line_end.end() for line_end in re.finditer("\n", self._text))]


def _is_json_form(form: str) -> bool:
    return isinstance(form, Message) and form.code == "capture.form.json"


def _can_stand_for_json(node: Node) -> bool:
    """Whether a printed object shows all that matters. A piece of a stream may have some fields left out."""
    return node.is_intact() or (node.closed and _is_a_piece(node.value()))


def _shortened_event(line: str) -> Any:
    """Returns a piece of a stream in which the reporter wrote `...` for the fields that do not matter, or None."""
    if "..." not in line and "…" not in line:
        return None
    node, _ = printed_at(line, 0) or (None, 0)
    if not node or not node.closed or all(part.kind != "elision" for part in node.walk()):
        return None
    value = node.value()
    return value if _is_a_piece(value) else None


def _is_a_piece(value: Any) -> bool:
    return place_in_stream(table(value)) == "within" and "delta" in json.dumps(value)
