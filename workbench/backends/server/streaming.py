"""This module sends one request. It hands the response's bytes to the reader, and watches Stop and the clock."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from threading import Event
from time import monotonic
from typing import Literal

from workbench.backends.apis.reader import ResponseReader
from workbench.backends.apis.shape import ApiShape
from workbench.backends.protocol import Delta, Report
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import End, Head
from workbench.backends.server.openai_call import OpenAiCall
from workbench.host.key_shapes import is_distinctive
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.types.rounds import Failure, Signals
from workbench.types.schemas import Json
from workbench.types.vocabulary import UNREACHABLE

MAX_PIECES = 400_000
MAX_CHARS = 4_000_000
"""A stream is given up as endless beyond this many characters, or MAX_PIECES deltas.

Both limits lie above the longest reply that a model is offered with.
"""

_TRAILER_SECONDS = 5
"""How long to wait for counts or a filter's verdict after the reason, on a stream that stays open."""
_KEEP_ALIVE_TIMEOUTS = 10
"""A server that sends keep-alives and no text is given up after this many time-outs."""
_MESSAGE_CHARS = 4000


def stream_round(
    endpoint: Endpoint, api: ApiShape, model: str, request: Json, timeout: float, stop: Event
) -> Generator[Delta | Report]:
    """Yields the round's Deltas and Reports, with the API key blanked in them.

    `model` is for an API that has the model's name in its address.
    """
    url = endpoint.url_for(api, {"model": model} | request)
    with closing(_items(url, endpoint.headers(api), request, timeout, stop)) as items:
        for item in items:
            if endpoint.key:
                item = _without_key(item, endpoint.key)
            yield _shortened(item)


def _items(url: str, headers: dict[str, str], request: Json, timeout: float, stop: Event) -> Generator[Delta | Report]:
    if stop.is_set():
        yield Report(Signals(cancelled_by="user"))
        return
    reader = None
    fault = ""
    overdue = ""
    watch = _Watch(timeout)
    cancelled_by: Literal["user", "client"] | None = None
    with closing(OpenAiCall(url, headers, request)) as exchange:
        for item in exchange:
            if isinstance(item, End):
                if item.fault:
                    fault = say("backends.stream.connection_failed", fault=item.fault)
                break
            if isinstance(item, Head):
                reader = ResponseReader(item.status, item.headers)
            deltas = reader.feed(item) if reader and isinstance(item, bytes) else []
            yield from deltas or [Delta("text", "")]
            watch.note(deltas, heard=bool(item))
            if reader and _has_all(reader, watch):
                break
            endless = watch.endless()
            overdue = watch.overdue()
            fault = endless or overdue
            if stop.is_set():
                cancelled_by = "user"
            elif endless:
                cancelled_by = "client"
            if fault or cancelled_by:
                break
    silence = round(watch.silence(), 2)
    if reader:
        yield from reader.close(broke=fault, timed_out=bool(overdue), silence=silence, cancelled_by=cancelled_by)
    elif cancelled_by:
        yield Report(Signals(cancelled_by=cancelled_by, silence=silence))
    else:
        message = say("backends.stream.unreachable", url=url, fault=fault)
        failure = Failure(message=message, code=UNREACHABLE)
        yield Report(Signals(failure=failure, timed_out=bool(overdue), silence=silence))


def _has_all(reader: ResponseReader, watch: "_Watch") -> bool:
    """Whether the reply is over, even if the server keeps the connection open."""
    return reader.finished or (reader.has_reasons and watch.trailer_is_over())


class _Watch:
    """A watch tells when to give a stream up. `overdue` and `endless` return the reason as a sentence, or nothing."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._last_byte = monotonic()
        self._last_text = self._last_byte
        self._pieces = 0
        self._chars = 0

    def note(self, deltas: list[Delta], *, heard: bool) -> None:
        if heard:
            self._last_byte = monotonic()
        if deltas:
            self._last_text = self._last_byte
        self._pieces += len(deltas)
        self._chars += sum(len(delta.text) for delta in deltas)

    def silence(self) -> float:
        return monotonic() - self._last_byte

    def trailer_is_over(self) -> bool:
        return monotonic() - self._last_text > min(self._timeout, _TRAILER_SECONDS)

    def overdue(self) -> str:
        if self.silence() > self._timeout:
            return say("backends.stream.silent", seconds=self._timeout)
        if monotonic() - self._last_text > self._timeout * _KEEP_ALIVE_TIMEOUTS:
            return say("backends.stream.only_keep_alives", times=_KEEP_ALIVE_TIMEOUTS, seconds=self._timeout)
        return ""

    def endless(self) -> str:
        if self._pieces > MAX_PIECES:
            return say("backends.stream.too_many_pieces", limit=MAX_PIECES)
        if self._chars > MAX_CHARS:
            return say("backends.stream.too_many_characters", limit=MAX_CHARS)
        return ""


def _without_key(item: Delta | Report, key: str) -> Delta | Report:
    """Blanks the key, which a server's error may quote. A stand-in such as "ollama" is left in the model's words."""
    if isinstance(item, Delta):
        if key in item.text and is_distinctive(key):
            return replace(item, text=Scrubber(key).text(item.text))
        return item
    if not item.signals.failure:
        return item
    scrubber = Scrubber(key)
    return replace(item, signals=scrubber.scrubbed(item.signals), raw=scrubber.text(item.raw))


def _shortened(item: Delta | Report) -> Delta | Report:
    """Cuts a long error message. The key must be blanked first, or half of it could stay."""
    failure = item.signals.failure if isinstance(item, Report) else None
    if failure and len(failure.message) > _MESSAGE_CHARS:
        failure.message = failure.message[:_MESSAGE_CHARS]
    return item
