"""Puts the requests, responses and stream events of a log together as exchanges."""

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
    exchange: Exchange
    ids: list[str] = field(default_factory=list)
    began: datetime | None = None
    has_reason: bool = False
    closed: bool = False
    model: str = ""
    had_role: bool = True
    """Its latest chunk named a role."""
    has_hole: bool = False


class Pairing:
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
        found = [one for one in self._exchanges if one.request or one.response is not None or one.notes]
        # A ticket may tell what came back before what was sent.
        if len(found) == 2 and not found[0].request and found[1].response is None and found[1].text is None:
            answered, asked = found
            answered.request = asked.request
            answered.url = asked.url
            answered.request_headers = asked.request_headers
            self._exchanges = found = [answered]
        return found

    def add(self, exchange: Exchange) -> None:
        last = self.last
        self._stream = None
        if exchange.request and last and last.is_command and not last.request and last.response is None:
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
                # That was a retry, or another program's line in the same log.
                exchange.request = last.request
                exchange.url = last.url
                exchange.request_headers = last.request_headers
            self._exchanges.append(exchange)

    def _is_in_doubt(self) -> bool:
        """A command's output follows it, but a log's responses may come in any order."""
        *_, earlier, last = None, *self._exchanges[-2:]
        waiting = earlier and earlier.request and earlier.response is None and not earlier.text
        return bool(waiting and earlier and last and not last.is_command and earlier.request != last.request)

    def hole(self) -> None:
        """A line was lost. What follows it in a stream would join up into a reply that the model never wrote."""
        if self._stream and self.is_streaming and not self._stream.has_reason:
            self._stream.has_hole = self._stream.exchange.cut_off = True

    def gap(self) -> None:
        """The reporter wrote `...` in place of some lines."""
        self._after_gap = not self.is_streaming
        if (stream := self._stream) and self.is_streaming and not stream.has_reason:
            stream.exchange.gaps.append(len(stream.exchange.response or ()))

    def lacks_start(self) -> None:
        if self._exchanges and not (first := self._exchanges[0]).request:
            first.cut_off = True
            first.notes.append(say("capture.note.starts_inside"))

    def head(self, status: int, headers: dict[str, str]) -> None:
        """A status line: what follows is its body."""
        exchange = Exchange(say("capture.form.http"), status=status, response_headers=headers, response=[])
        self.add(exchange)
        self._stream = _Stream(exchange)

    def value(self, value: Any, form: str, depth: int = 0) -> bool:
        """False if it holds nothing of an exchange."""
        if depth > _MAX_DEPTH or not isinstance(value, list | dict):
            return False
        if isinstance(value, list):
            return sum(self.value(item, form, depth + 1) for item in value) > 0
        if "name" in value and value.keys() & {"arguments", "parameters"}:
            return False  # A model's call, whose arguments may look like anything.
        if {"format", "rounds"} <= value.keys():
            self.records.append(value)
        elif har.is_har(value):
            self.saw_har = True
            self._exchanges += har.exchanges_in(value)
        elif bodies.is_response(value) and not bodies.is_request(value):
            self.event(bodies.encoded(value), value, form)
        elif value.keys() == {"detail"} and self.awaits_response:
            self.event(bodies.encoded({"error": {"message": str(value["detail"])}}), {"error": ""}, form)
        elif "finish_reason" in value and isinstance(value.get("message"), dict):
            self.value({"choices": [value]}, form, depth)
        elif exchange := bodies.entry_of(value, form):
            self.add(exchange)
        else:
            return self.value([*value.values()], form, depth)
        return True

    def event(self, data: bytes, body: Json, form: str) -> None:
        """A whole response, or the next piece of a stream."""
        choices = tables(body.get("choices"))
        name = string(body.get("id"))
        api = api_of_reply(body)
        place = place_in_stream(body)
        stream = self._stream = self._stream_for(body, name, place == "whole") or self._begin(form)
        if not stream.exchange.response and place == "within" and not _names_a_role(body):
            stream.exchange.has_opening = False
            stream.exchange.gaps += [0] if self._after_gap else []
        self._after_gap = False
        stream.exchange.is_one_object = place == "whole"
        stream.ids = [*stream.ids[:1], name] if name else stream.ids
        self._by_id[name] = stream
        at = bodies.moment(body.get(APIS[api].time_field)) if api else None
        stream.began = stream.began or at
        seconds = max(0, (at - stream.began).total_seconds()) if at and stream.began else 0
        if stream.exchange.response is not None and not stream.has_hole:
            stream.exchange.response.append((seconds, data))
        stream.model = string(body.get("model")) or stream.model
        stream.had_role = _names_a_role(body)
        stream.has_reason |= any(choice.get("finish_reason") for choice in choices)
        stream.closed = place in ("whole", "last") or bodies.is_bare_error(body)

    def more(self, data: bytes, *, closes: bool = False) -> None:
        """Bytes that are no object, such as an end mark or an error page."""
        if (stream := self._stream) and stream.exchange.response is not None:
            data = b"" if stream.has_hole else data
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
            return None if _names_a_role(body) and not known.had_role else known
        if not (stream := self._stream) or stream.closed:
            return None
        if not stream.exchange.response:
            return stream
        if stream.model and string(body.get("model")) not in ("", stream.model):
            return None
        has_role = _names_a_role(body)
        other = name and stream.ids and (stream.has_reason or (has_role and stream.ids[0] == stream.ids[-1]))
        return None if whole or place_in_stream(body) == "first" or (other and body.get("choices")) else stream

    def _begin(self, form: str) -> _Stream:
        exchange = Exchange(form, response=[])
        self.add(exchange)
        return _Stream(exchange)


def _names_a_role(body: Json) -> bool:
    """In its first choice, as a stream's first chunk does."""
    return any(table(one.get("delta")).get("role") and not one.get("index") for one in tables(body.get("choices")))
