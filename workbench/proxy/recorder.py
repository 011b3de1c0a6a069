"""The proxy's second process: it gathers the steps of each exchange from standard input, and stores the runs."""

import json
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Full, Queue
from threading import Thread
from typing import IO, Any

import httpx2

from workbench.backends.apis.reader import MAX_BODY_BYTES
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.proxy.tap import ExchangeStep
from workbench.storage.store import Store

_MAX_WAITING = 20_000
_LINE_CHARS = 500

Pieces = list[tuple[float, bytes]]


@dataclass
class _Copy:
    """An exchange as it went over the wire, perhaps compressed."""

    exchange: Exchange
    asked: Pieces = field(default_factory=list)
    answered: Pieces = field(default_factory=list)

    def add(self, step: ExchangeStep, seconds: float, value: Any) -> None:
        exchange = self.exchange
        exchange.seconds = seconds
        if step == "head":
            exchange.status, exchange.response_headers = value
        elif step == "end":
            exchange.broke, exchange.cancelled_by = value[0], "client" if value[1] else None
        else:
            (self.asked if step == "asked" else self.answered).append((seconds, value))

    def readable(self) -> Exchange:
        exchange = self.exchange
        with suppress(ValueError, RecursionError, httpx2.DecodingError):
            request = json.loads(b"".join(data for _, data in _decoded(self.asked, exchange.request_headers)))
            exchange.request = request if isinstance(request, dict) else None
        exchange.response = []
        try:
            exchange.response += _decoded(self.answered, exchange.response_headers)
        except httpx2.DecodingError as error:
            exchange.broke = exchange.broke or f"The response could not be decompressed ({error})."
        return exchange


def _decoded(pieces: Pieces, headers: dict[str, str]) -> Iterator[tuple[float, bytes]]:
    """Without the content encoding, and only a little past the size that is read."""
    now, size = 0.0, 0

    def arriving() -> Iterator[bytes]:
        nonlocal now
        for seconds, data in pieces:
            now = seconds
            yield data

    encoding = {"content-encoding": headers.get("content-encoding", "identity")}
    for data in httpx2.Response(200, headers=encoding, content=arriving()).iter_bytes():
        yield now, data
        if (size := size + len(data)) > MAX_BODY_BYTES:
            return


def _ended(pipe: IO[bytes]) -> Iterator[_Copy]:
    """Each exchange as it ends; and when the pipe closes, those that were under way."""
    under_way: dict[int, _Copy] = {}
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            number, step, seconds, value = pickle.load(pipe)
            if step == "begin":
                url, headers, started = value
                under_way[number] = _Copy(Exchange("proxied exchange", url, request_headers=headers, started=started))
            elif number in under_way:
                under_way[number].add(step, seconds, value)
                if step == "end":
                    yield under_way.pop(number)
    for copy in under_way.values():
        copy.exchange.broke = "The proxy was stopped."
        yield copy


def _gather(pipe: IO[bytes], waiting: Queue[_Copy | None]) -> None:
    try:
        for copy in _ended(pipe):
            try:
                waiting.put_nowait(copy)
            except Full:
                _say(f"An exchange was not stored: {_MAX_WAITING:,} are already waiting for the history.")
    finally:
        waiting.put(None)


def _store(copy: _Copy) -> None:
    try:
        exchange = copy.readable()
        for run in [] if _only_loads_a_model(exchange) else runs_of(exchange, "proxy"):
            Store().save(run)
            _say(f"{run.id}  {run.verdict}")
    except Exception as error:  # One exchange must not cost the ones that follow.
        _say(f"An exchange was not stored. {error}")


def _only_loads_a_model(exchange: Exchange) -> bool:
    """Ollama's clients load and unload a model with an empty chat."""
    request = exchange.request or {}
    is_native = exchange.url.endswith(("/api/chat", "/api/generate"))
    return is_native and exchange.status == 200 and not (request.get("messages") or request.get("prompt"))


def _say(line: str) -> None:
    """The proxy may be gone."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{' '.join(line.split())[:_LINE_CHARS]}\n".encode(errors="replace"))


def main() -> None:
    waiting: Queue[_Copy | None] = Queue(_MAX_WAITING)
    Thread(target=_gather, args=(sys.stdin.buffer, waiting)).start()
    _say("")  # Ready.
    while copy := waiting.get():
        _store(copy)


if __name__ == "__main__":
    main()
