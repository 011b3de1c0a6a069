"""This module puts the requests, responses and stream events that the scanner finds together as exchanges."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from workbench.backends.apis.registry import APIS, api_of_reply, place_in_stream
from workbench.backends.apis.values import string, table, tables
from workbench.capture.exchange import Exchange
from workbench.capture.importers import bodies, har
from workbench.messages import say
from workbench.types.schemas import Json

_REPLY_KEYS = {"choices", "message", "content", "output", "candidates", "text", "delta"}
_MAX_DEPTH = 4


@dataclass
class _Stream:
    """A stream is the response that an exchange is receiving, with what tells its chunks from another's."""

    exchange: Exchange
    ids: list[str] = field(default_factory=list)
    """These are the ids of its first chunk and of its latest."""
    began: datetime | None = None
    has_reason: bool = False
    """A chunk has given a finish reason, so the reply's text is complete."""
    closed: bool = False
    """The response has ended, so no further chunk belongs to it."""
    model: str = ""
    had_role: bool = True
    """Its latest chunk named a role."""
    has_hole: bool = False
    """One of its lines could not be read, so the text of later chunks is not kept."""


class Pairing:
    """A pairing is told each thing in a log in order, and decides which exchange it belongs to."""

    def __init__(self) -> None:
        self.records: list[Json] = []
        """Runs that the workbench exported."""
        self.saw_har = False
        self._exchanges: list[Exchange] = []
        self._stream: _Stream | None = None
        self._by_id: dict[str, _Stream] = {}
        self._after_gap = False

    @property
    def last(self) -> Exchange | None:
        return self._exchanges[-1] if self._exchanges else None

    @property
    def is_streaming(self) -> bool:
        return bool(self._stream and self._stream.exchange.response and not self._stream.closed)

    @property
    def awaits_response(self) -> bool:
        return bool(self.last and self.last.response is None and not self.last.text)

    def exchanges(self) -> list[Exchange]:
        """Returns the exchanges that hold anything."""
        exchanges = list(filter(_holds_anything, self._exchanges))
        if len(exchanges) != 2:
            return exchanges
        first, second = exchanges
        # A ticket may tell what came back before what was sent.
        if not first.request and second.response is None and second.text is None:
            _copy_request(second, to=first)
            self._exchanges = [first]
            return self._exchanges
        return exchanges

    def take_all_but(self, latest: int) -> list[Exchange | Json]:
        """Hands over the exported runs and all but the latest exchanges, and forgets them."""
        # Taking many at a time spares a walk through the streams at each call.
        settled = len(self._exchanges) - latest if len(self._exchanges) >= 2 * latest else 0
        taken: list[Exchange | Json] = [*self.records, *filter(_holds_anything, self._exchanges[:settled])]
        self.records = []
        if settled:
            del self._exchanges[:settled]
            kept = set(map(id, self._exchanges))
            self._by_id = {name: stream for name, stream in self._by_id.items() if id(stream.exchange) in kept}
        return taken

    def add(self, exchange: Exchange) -> None:
        """Adds a request, a response or both. A response joins the request before it, unless that is in doubt."""
        last = self.last
        self._stream = None
        if exchange.request and last and _is_a_command_without_body(last):
            last.request = exchange.request
            last.notes = []
        elif exchange.request or exchange.response is None or not last:
            self._exchanges.append(exchange)
        elif self.awaits_response and not self._is_in_doubt():
            exchange.request = last.request
            exchange.url = last.url or exchange.url
            exchange.form = last.form
            exchange.request_headers = last.request_headers
            exchange.notes = last.notes + exchange.notes
            self._exchanges[-1] = exchange
        else:
            if self.awaits_response:
                exchange.notes.append(say("capture.note.unpaired"))
            elif last.response and last.response[0][1].startswith(b'{"error"'):
                # The last request got only an error. This response answers its retry, or else that error was another
                # program's line in the same log. Either way, the request is this response's too.
                _copy_request(last, to=exchange)
            self._exchanges.append(exchange)

    def _is_in_doubt(self) -> bool:
        """Whether two requests wait. A command's output follows it, but a log's responses may come in any order."""
        if len(self._exchanges) < 2:
            return False
        earlier, last = self._exchanges[-2:]
        earlier_waits = bool(earlier.request) and earlier.response is None and not earlier.text
        return earlier_waits and not last.is_command and earlier.request != last.request

    def note_lost_line(self) -> None:
        """Notes that a line was lost. What follows in a stream would join up into a reply that was never written."""
        if self._stream and self.is_streaming and not self._stream.has_reason:
            self._stream.has_hole = True
            self._stream.exchange.cut_off = True

    def note_left_out_lines(self) -> None:
        """Notes that the reporter wrote `...` in place of some lines."""
        self._after_gap = not self.is_streaming
        stream = self._stream
        if stream and self.is_streaming and not stream.has_reason:
            stream.exchange.gaps.append(len(stream.exchange.response or ()))

    def note_missing_start(self) -> None:
        """Notes that the log starts in the middle of an event."""
        if not self._exchanges:
            return
        first = self._exchanges[0]
        if not first.request:
            first.cut_off = True
            first.notes.append(say("capture.note.starts_inside"))

    def add_status_line(self, status: int, headers: dict[str, str]) -> None:
        """Adds a status line with its headers. What follows is its body."""
        exchange = Exchange(say("capture.form.http"), status=status, response_headers=headers, response=[])
        self.add(exchange)
        self._stream = _Stream(exchange)

    def value(self, value: Any, form: str, depth: int = 0) -> bool:
        """Adds whatever a JSON value holds of an exchange. Returns False if it holds nothing."""
        if depth > _MAX_DEPTH or not isinstance(value, list | dict):
            return False
        if isinstance(value, list):
            added = [self.value(item, form, depth + 1) for item in value]
            return any(added)
        if "name" in value and value.keys() & {"arguments", "parameters"}:
            return False  # A model's call, whose arguments may look like anything.
        if is_exported_run(value):
            self.records.append(value)
        elif har.is_har(value):
            self.saw_har = True
            self._exchanges += har.exchanges_in(value)
        elif bodies.is_response(value) and not bodies.is_request(value):
            self.event(bodies.encoded(value), value, form)
        # FastAPI gives an error as {"detail": ...}.
        elif value.keys() == {"detail"} and self.awaits_response:
            self.event(bodies.encoded({"error": {"message": str(value["detail"])}}), {"error": ""}, form)
        # This is one choice, logged without the response around it.
        elif "finish_reason" in value and isinstance(value.get("message"), dict):
            self.value({"choices": [value]}, form, depth)
        elif exchange := bodies.entry_of(value, form):
            self.add(exchange)
        else:
            return self.value([*value.values()], form, depth)
        return True

    def event(self, data: bytes, body: Json, form: str) -> None:
        """Adds a whole response, or the next piece of a stream."""
        chunk_id = string(body.get("id"))
        place = place_in_stream(body)
        stream = self._stream_for(body, chunk_id, is_whole=place == "whole") or self._begin(form)
        self._stream = stream
        self._by_id[chunk_id] = stream
        exchange = stream.exchange
        starts_in_the_middle = not exchange.response and place == "within" and not _names_a_role(body)
        if starts_in_the_middle:
            exchange.has_opening = False
            if self._after_gap:
                exchange.gaps.append(0)
        self._after_gap = False
        exchange.is_one_object = place == "whole"
        if chunk_id:
            # The first id stays, and the latest is replaced.
            stream.ids = [*stream.ids[:1], chunk_id]
        seconds = _seconds_into(stream, body)
        if exchange.response is not None and not stream.has_hole:
            exchange.response.append((seconds, data))
        stream.model = string(body.get("model")) or stream.model
        stream.had_role = _names_a_role(body)
        stream.has_reason |= any(choice.get("finish_reason") for choice in tables(body.get("choices")))
        stream.closed = place in ("whole", "last") or bodies.is_bare_error(body)

    def add_bytes(self, data: bytes, *, closes: bool = False) -> None:
        """Adds bytes that are no object, such as an end mark or an error page."""
        stream = self._stream
        if not stream or stream.exchange.response is None:
            return
        response = stream.exchange.response
        latest_seconds = response[-1][0] if response else 0
        response.append((latest_seconds, b"" if stream.has_hole else data))
        stream.closed |= closes

    def note_end_of_log(self, value: Any, note: str) -> None:
        """Notes that the log ends inside this value, which was the last to be added."""
        if last := self.last:
            last.notes.append(note)
            last.cut_off = last.response is not None and _ends_in_the_reply(value)

    def _stream_for(self, body: Json, chunk_id: str, *, is_whole: bool) -> _Stream | None:
        """Returns the stream that a body continues, or None if it begins another.

        Streams may interleave in a log, and some servers give each chunk an id of its own.
        """
        same_id = self._by_id.get(chunk_id) if chunk_id and not is_whole else None
        if same_id and not same_id.closed:
            starts_again = _names_a_role(body) and not same_id.had_role
            return None if starts_again else same_id
        stream = self._stream
        if not stream or stream.closed:
            return None
        if not stream.exchange.response:
            return stream
        if stream.model and string(body.get("model")) not in ("", stream.model):
            return None
        if is_whole or place_in_stream(body) == "first":
            return None
        if chunk_id and stream.ids and body.get("choices"):
            has_kept_one_id = stream.ids[0] == stream.ids[-1]
            if stream.has_reason or (has_kept_one_id and _names_a_role(body)):
                return None
        return stream

    def _begin(self, form: str) -> _Stream:
        exchange = Exchange(form, response=[])
        self.add(exchange)
        return _Stream(exchange)


def is_exported_run(value: Any) -> bool:
    return {"format", "rounds"} <= table(value).keys()


def _holds_anything(exchange: Exchange) -> bool:
    return bool(exchange.request or exchange.response is not None or exchange.notes)


def _is_a_command_without_body(exchange: Exchange) -> bool:
    """Whether a curl command took its body from a file, which the paste may show next."""
    return exchange.is_command and not exchange.request and exchange.response is None


def _copy_request(source: Exchange, *, to: Exchange) -> None:
    to.request = source.request
    to.url = source.url
    to.request_headers = source.request_headers


def _seconds_into(stream: _Stream, body: Json) -> float:
    """Returns how long after the stream's start a chunk was made. The first chunk with a time sets that start."""
    api = api_of_reply(body)
    created = bodies.moment(body.get(APIS[api].time_field)) if api else None
    if not created:
        return 0
    stream.began = stream.began or created
    return max(0, (created - stream.began).total_seconds())


def _ends_in_the_reply(value: Any) -> bool:
    """Whether the last thing in a value is part of the reply, and not of the usage or other fields after it."""
    keys = []
    while value and isinstance(value, list | dict):
        if isinstance(value, dict):
            last_key = next(reversed(value))
            keys.append(last_key)
            value = value[last_key]
        else:
            value = value[-1]
    if not keys or _REPLY_KEYS.intersection(keys):
        return True
    return isinstance(value, str) and keys[-1] in ("response", "body", "stream", "sse")


def _names_a_role(body: Json) -> bool:
    """Whether a body names a role in its first choice, as a stream's first chunk does."""
    first_choices = (choice for choice in tables(body.get("choices")) if not choice.get("index"))
    return any(table(choice.get("delta")).get("role") for choice in first_choices)
