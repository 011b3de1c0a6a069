"""Plays one request: the bytes go to the reader, while this watches Stop and the clock."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from threading import Event
from time import monotonic

from workbench.backends.protocol import Delta, Report
from workbench.backends.server.http import End, Exchange, Head
from workbench.backends.server.keys import is_distinctive, without_key
from workbench.backends.wire import Reader
from workbench.diagnosis.stop_words import UNREACHABLE
from workbench.record import Failure, Signals
from workbench.schemas import Json

_TRAILER_SECONDS = 5
"""How long to wait for counts or a filter's verdict after the reason, on a stream that stays open."""
_KEEP_ALIVE_TIMEOUTS = 10
"""A server that sends keep-alives and no text is given up after this many time-outs."""
_MESSAGE_CHARS = 4000


def stream_round(url: str, key: str | None, request: Json, timeout: float, stop: Event) -> Generator[Delta | Report]:
    with closing(_items(url, key, request, timeout, stop)) as items:
        for item in items:
            if isinstance(item, Report):
                yield replace(item, signals=_storable(item.signals, key), raw=without_key(item.raw, key))
            else:
                yield replace(item, text=without_key(item.text, key)) if key and is_distinctive(key) else item


def _items(url: str, key: str | None, request: Json, timeout: float, stop: Event) -> Generator[Delta | Report]:
    if stop.is_set():
        yield Report(Signals(cancelled_by="user"))
        return
    reader, fault, cancelled = None, "", False
    last_byte = last_text = monotonic()
    with closing(Exchange(url, key, request)) as exchange:
        for item in exchange:
            if isinstance(item, End):
                fault = item.fault and f"the connection failed ({item.fault})"
                break
            deltas = []
            if isinstance(item, Head):
                reader = Reader(item.status, item.headers)
            elif item and reader:
                deltas = reader.feed(item)
            yield from deltas or [Delta("text", "")]
            now = monotonic()
            last_byte, last_text = now if item else last_byte, now if deltas else last_text
            if reader and (
                reader.finished or (reader.has_reasons and now - last_text > min(timeout, _TRAILER_SECONDS))
            ):
                break
            fault, cancelled = _overdue(now - last_byte, now - last_text, timeout), stop.is_set()
            if fault or cancelled:
                break
    silence = round(monotonic() - last_byte, 2)
    if reader:
        broke = fault and f"{fault[0].upper()}{fault[1:]}."
        yield from reader.close(broke=broke, silence=silence, cancelled_by="user" if cancelled else None)
    elif cancelled:
        yield Report(Signals(cancelled_by="user", silence=silence))
    else:
        failure = Failure(message=f"No answer from {url}: {fault}", code=UNREACHABLE)
        yield Report(Signals(failure=failure, silence=silence))


def _overdue(silent: float, without_text: float, timeout: float) -> str:
    if silent > timeout:
        return f"nothing came within the time-out of {timeout:g} s"
    if without_text > timeout * _KEEP_ALIVE_TIMEOUTS:
        return f"only keep-alives came for {_KEEP_ALIVE_TIMEOUTS} times the time-out of {timeout:g} s"
    return ""


def _storable(signals: Signals, key: str | None) -> Signals:
    """Every string has the key blanked, and only then is a long one shortened."""

    def cleaned(fields: Json) -> Json:
        strings = {name: value for name, value in fields.items() if isinstance(value, str) and name != "cancelled_by"}
        return fields | {name: without_key(value, key)[:_MESSAGE_CHARS] for name, value in strings.items()}

    fields = cleaned(signals.model_dump())
    return Signals.model_validate(fields | {"failure": fields["failure"] and cleaned(fields["failure"])})
