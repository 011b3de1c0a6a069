"""Puts the requests, responses and stream events of a log together as exchanges."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from workbench.backends.wire.values import string, table, tables
from workbench.capture.exchange import Exchange
from workbench.capture.forms import bodies, har
from workbench.schemas import Json

_OPENS = ("message_start", "response.created")
_CLOSES = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_REPLY_KEYS = {"choices", "message", "content", "output", "candidates", "text", "delta"}
_MAX_DEPTH = 4


@dataclass
class _Stream:
    exchange: Exchange
    ids: list[str] = field(default_factory=list)
    began: datetime | None = None
    has_reason: bool = False
    closed: bool = False


class Gathering:
    def __init__(self) -> None:
        self.records: list[Json] = []
        """Runs that the workbench exported."""
        self.saw_har = False
        self._exchanges: list[Exchange] = []
        self._stream: _Stream | None = None
        self._by_id: dict[str, _Stream] = {}

    @property
    def last(self) -> Exchange | None:
        return self._exchanges[-1] if self._exchanges else None

    def exchanges(self) -> list[Exchange]:
        found = [one for one in self._exchanges if one.request or one.response is not None or one.notes]
        # A ticket may tell what came back before what was sent.
        if len(found) == 2 and not found[0].request and found[1].response is None and found[1].text is None:
            found[0].request, found[0].url = found[1].request, found[1].url
            found[0].request_headers = found.pop().request_headers
        return found

    def add(self, exchange: Exchange) -> None:
        last, self._stream = self.last, None
        if exchange.request and last and last.form == "curl command" and not last.request and last.response is None:
            last.request, last.notes = exchange.request, []
        elif (
            not exchange.request and exchange.response is not None and last and last.response is None and not last.text
        ):
            exchange.request, exchange.url, exchange.form = last.request, last.url or exchange.url, last.form
            exchange.request_headers, exchange.notes = last.request_headers, last.notes + exchange.notes
            self._exchanges[-1] = exchange
        else:
            self._exchanges.append(exchange)

    def head(self, status: int, headers: dict[str, str]) -> None:
        """A status line: what follows is its body."""
        exchange = Exchange("HTTP response", status=status, response_headers=headers, response=[])
        self.add(exchange)
        self._stream = _Stream(exchange)

    def value(self, value: Any, form: str, depth: int = 0) -> bool:
        """False if it holds nothing of an exchange."""
        if depth > _MAX_DEPTH or not isinstance(value, list | dict):
            return False
        if isinstance(value, list):
            return sum(self.value(item, form, depth + 1) for item in value) > 0
        if {"format", "rounds"} <= value.keys():
            self.records.append(value)
        elif har.is_har(value):
            self.saw_har = True
            self._exchanges += har.exchanges_in(value)
        elif bodies.is_response(value) and not bodies.is_request(value):
            self.event(bodies.encoded(value), value, form)
        elif exchange := bodies.entry_of(value, form):
            self.add(exchange)
        else:
            return self.value([*value.values()], form, depth)
        return True

    def event(self, data: bytes, body: Json, form: str) -> None:
        """A whole response, or the next piece of a stream."""
        choices, name = tables(body.get("choices")), string(body.get("id"))
        whole = any("message" in choice for choice in choices) or body.get("type") == "message" or "output" in body
        stream = self._stream = self._stream_for(body, name, whole) or self._begin(form)
        stream.ids = [*stream.ids[:1], name] if name else stream.ids
        self._by_id[name] = stream
        at = bodies.moment(body.get("created_at")) if "done" in body else None
        stream.began = stream.began or at
        assert stream.exchange.response is not None
        stream.exchange.response.append(
            (max(0, (at - stream.began).total_seconds()) if at and stream.began else 0, data)
        )
        stream.has_reason |= any(choice.get("finish_reason") for choice in choices)
        ends = body.get("done") is True or any(one.get("finishReason") for one in tables(body.get("candidates")))
        stream.closed = whole or ends or body.get("type") in _CLOSES or bodies.is_error(body)

    def more(self, data: bytes, *, closes: bool = False) -> None:
        """Bytes that are no object, such as an end mark or an error page."""
        if (stream := self._stream) and stream.exchange.response is not None:
            stream.exchange.response.append((stream.exchange.response[-1][0] if stream.exchange.response else 0, data))
            stream.closed |= closes

    def cut_off(self, value: Any, note: str) -> None:
        """The log ends inside this value, which was the last to be added."""
        path = []
        while value and isinstance(value, list | dict):
            path += [next(reversed(value))] if isinstance(value, dict) else []
            value = value[path[-1]] if isinstance(value, dict) else value[-1]
        if last := self.last:
            last.notes.append(note)
            in_text = isinstance(value, str) and bool({*path[-1:]} & {"response", "body", "stream", "sse"})
            last.cut_off = last.response is not None and (not path or in_text or bool(_REPLY_KEYS & {*path}))

    def _stream_for(self, body: Json, name: str, whole: bool) -> _Stream | None:
        """Streams may interleave in a log, and some servers give each chunk an id of its own."""
        if name and not whole and (known := self._by_id.get(name)) and not known.closed:
            return known
        if not (stream := self._stream) or stream.closed:
            return None
        if not stream.exchange.response:
            return stream
        has_role = any(table(choice.get("delta")).get("role") for choice in tables(body.get("choices")))
        other = name and stream.ids and (stream.has_reason or (has_role and stream.ids[0] == stream.ids[-1]))
        return None if whole or body.get("type") in _OPENS or (other and body.get("choices")) else stream

    def _begin(self, form: str) -> _Stream:
        exchange = Exchange(form, response=[])
        self.add(exchange)
        return _Stream(exchange)
