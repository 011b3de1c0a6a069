"""This is the proxy's second process. It gathers each exchange's steps from standard input, and stores the runs."""

import json
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Full, Queue
from threading import Lock, Thread
from typing import IO, Any

import httpx2

from workbench.backends.apis.reader import MAX_BODY_BYTES
from workbench.capture.exchange import Exchange
from workbench.capture.monitor import marked_verdict
from workbench.capture.recording import runs_of
from workbench.capture.windows import Upstream, learn_window
from workbench.diagnosis.faults import all_codes
from workbench.engine.finishing import pass_through
from workbench.engine.inventions import mark_invented_values
from workbench.host.scrubber import Scrubber
from workbench.messages import Message, say, shown
from workbench.proxy.metrics import Increment, increments
from workbench.proxy.pipe import unpacked
from workbench.proxy.tap import ExchangeStep, Report
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store, Summary
from workbench.types.errors import WorkbenchError
from workbench.types.passing import PassedThrough
from workbench.types.record import Run
from workbench.types.schemas import Json

_MAX_WAITING = 20_000
_MOST_WAITING_TO_ASK = 200
"""With more runs than this behind it, a run is judged by its counts alone, and the server is asked nothing."""
_LINE_CHARS = 500
_SWITCH_SECONDS = 0.0005
_REPORTING = Lock()

Pieces = list[tuple[float, bytes]]
"""These are a body's bytes as they arrived, each piece with its seconds since the exchange began."""


@dataclass
class _PackedRun:
    """A finished run, with the headers of its request."""

    run_id: str
    pieces: list[bytes]


@dataclass
class _Copy:
    """An exchange as it went over the wire, perhaps compressed."""

    run_id: str
    exchange: Exchange
    passed_through: PassedThrough | None
    asked: Pieces = field(default_factory=list)
    answered: Pieces = field(default_factory=list)
    is_recorded: bool = False

    def add(self, step: ExchangeStep, seconds: float, value: Any) -> None:
        exchange = self.exchange
        exchange.seconds = seconds
        if step == "head":
            exchange.status, exchange.response_headers = value
        elif step == "end":
            broke, cancelled = value
            exchange.broke = broke
            exchange.cancelled_by = "client" if cancelled else None
        elif step == "asked":
            self.asked.append((seconds, value))
        else:
            self.answered.append((seconds, value))

    def request(self) -> Json | None:
        """Returns the request, if all of it has come and it is a JSON object."""
        with suppress(ValueError, RecursionError, httpx2.DecodingError):
            pieces = _decoded(self.asked, self.exchange.request_headers)
            request = json.loads(b"".join(data for _, data in pieces))
            return request if isinstance(request, dict) else None
        return None

    def readable(self) -> Exchange:
        """Returns the exchange, with its request parsed and its response decompressed."""
        exchange = self.exchange
        exchange.request = self.request()
        exchange.response = []
        try:
            exchange.response += _decoded(self.answered, exchange.response_headers)
        except httpx2.DecodingError as error:
            exchange.broke = exchange.broke or say("proxy.not_decompressed", why=str(error))
        return exchange


@dataclass
class _Traffic:
    """This is what has come down the pipe, and is not recorded yet."""

    waiting: Queue[_Copy | _PackedRun | None] = field(default_factory=lambda: Queue(_MAX_WAITING))
    latest: _Copy | None = None
    """The exchange that began last."""

    def upstream_of(self, ended: _Copy | _PackedRun, url: str, headers: dict[str, str]) -> Upstream:
        latest = self.latest
        is_later = latest is not ended and latest is not None and not latest.is_recorded
        later_request = latest.request if latest and is_later else lambda: None
        return Upstream(url, headers, self.waiting.qsize() <= _MOST_WAITING_TO_ASK, later_request)


def _decoded(pieces: Pieces, headers: dict[str, str]) -> Iterator[tuple[float, bytes]]:
    """Yields the pieces decompressed, each with its time. It stops once it has passed `MAX_BODY_BYTES`."""
    now = 0.0
    size = 0

    def arriving() -> Iterator[bytes]:
        nonlocal now
        for seconds, data in pieces:
            now = seconds
            yield data

    encoding = {"content-encoding": headers.get("content-encoding", "identity")}
    for data in httpx2.Response(200, headers=encoding, content=arriving()).iter_bytes():
        yield now, data
        size += len(data)
        if size > MAX_BODY_BYTES:
            return


def _ended(pipe: IO[bytes], traffic: _Traffic) -> Iterator[_Copy | _PackedRun]:
    """Yields each exchange as it ends, and those that were still under way when the pipe closes."""
    under_way: dict[str, _Copy] = {}
    pieces: dict[str, list[bytes]] = {}
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            run_id, step, seconds, value = pickle.load(pipe)
            if step == "piece":
                pieces.setdefault(run_id, []).append(value)
            elif step == "run":
                yield _PackedRun(run_id, pieces.pop(run_id))
            elif step == "forget":
                pieces.pop(run_id, None)
                under_way.pop(run_id, None)
            elif step == "begin":
                url, headers, started, passed_through = value
                exchange = Exchange(say("proxy.form"), url, request_headers=headers, started=started)
                under_way[run_id] = _Copy(run_id, exchange, passed_through)
                traffic.latest = under_way[run_id]
            elif run_id in under_way:
                under_way[run_id].add(step, seconds, value)
                if step == "end":
                    yield under_way.pop(run_id)
    for copy in under_way.values():
        copy.exchange.broke = say("proxy.stopped")
        yield copy


def _gather(pipe: IO[bytes], traffic: _Traffic) -> None:
    """Queues each ended exchange for the main thread, and then None, which says that the pipe has closed."""
    try:
        for ended in _ended(pipe, traffic):
            try:
                traffic.waiting.put_nowait(ended)
            except Full:
                _report_lost(ended.run_id, say("proxy.recorder_behind"))
    finally:
        traffic.waiting.put(None)


def _record(ended: _Copy | _PackedRun, traffic: _Traffic, *, store: bool) -> None:
    """Diagnoses a copied exchange or unpacks a finished run, stores it if `store` is set, and reports."""
    scrubber = Scrubber()
    if isinstance(ended, _Copy):
        runs = _runs_in(ended)
        reasons = _reasons(ended.passed_through)
        ended.is_recorded = True
        upstream = traffic.upstream_of(ended, ended.exchange.url, ended.exchange.request_headers)
        for run in runs:
            _weigh_prompt(run, upstream, store=store)
        _report("", [], [count for run in runs for count in increments(run)])
    else:
        run, request_headers = unpacked(ended.pieces)
        runs = [run]
        reasons = _reasons(run.passed_through, run.without_preset)
        scrubber.learn_headers(request_headers)
        if run.capture:
            counted = all_codes(run)
            mark_invented_values(run)
            _weigh_prompt(run, traffic.upstream_of(ended, run.capture.url, request_headers), store=store)
            _report("", [], [Increment("findings", code) for code in all_codes(run) - counted])
            run.capture.url = scrubber.url(run.capture.url)
    stored = Store().save(*runs, scrubber=scrubber) if store and runs else []
    lines = [say("proxy.stored", run=run.id, verdict=marked_verdict(Summary.of(run))) for run in stored]
    if not stored:
        lines = [say("proxy.stored", run=ended.run_id, verdict=reason) for reason in reasons]
    _report(ended.run_id, lines, [Increment("history", "stored", len(stored))])


def _reasons(passed_through: PassedThrough | None, without_preset: str = "") -> list[Message]:
    """Returns why a repair or the preset was left out. The log says so even where it has no verdict to show."""
    reasons = [say("proxy.passed_through", why=passed_through.why)] if passed_through else []
    if without_preset:
        reasons.append(say("proxy.without_preset", why=without_preset))
    return reasons


def _weigh_prompt(run: Run, upstream: Upstream, *, store: bool) -> None:
    """Adds to the run how its prompt fitted the window. Whatever goes wrong with that, the run is still recorded."""
    try:
        learn_window(run, upstream, _step_before if store else lambda _: None)
    except Exception as error:
        _report("", [say("window.not_learnt", run=run.id, why=type(error).__name__)], [])


def _step_before(run: Run) -> Run | None:
    """A history that cannot be opened has no earlier step. Saving the run will report that fault."""
    with suppress(WorkbenchError):
        return Conversations().previous(run)
    return None


def _runs_in(copy: _Copy) -> list[Run]:
    exchange = copy.readable()
    runs = [] if _only_loads_a_model(exchange) else runs_of(exchange, "proxy")
    if runs:
        runs[0].id = copy.run_id  # The client may have been told this name.
    if copy.passed_through:
        for run in runs:
            pass_through(run, copy.passed_through)
    for other_choice in runs[1:]:
        other_choice.parent = copy.run_id
    return runs


def _only_loads_a_model(exchange: Exchange) -> bool:
    """Ollama's clients load and unload a model with an empty chat."""
    request = exchange.request or {}
    is_native = exchange.url.endswith(("/api/chat", "/api/generate"))
    is_empty = not (request.get("messages") or request.get("prompt"))
    return is_native and exchange.status == 200 and is_empty


def _report_lost(run_id: str, why: str) -> None:
    _report(run_id, [say("proxy.not_stored", why=why)], [Increment("history", "lost")])


def _report(settled: str, lines: Sequence[str], counts: list[Increment]) -> None:
    """Gives the proxy lines for the terminal, and what to count. The proxy may be gone.

    `settled` is the id of the run that is now stored or lost, and is empty if the report settles none.
    """
    short_lines = [" ".join(shown(line).split())[:_LINE_CHARS] for line in lines]
    report = json.dumps(Report(settled, short_lines, counts))
    with _REPORTING, suppress(OSError):
        os.write(sys.stdout.fileno(), f"{report}\n".encode())


def main() -> None:
    traffic = _Traffic()
    # Diagnosis must not keep the pipe from being read: a proxy that stops waits only a short time for that.
    sys.setswitchinterval(_SWITCH_SECONDS)
    Thread(target=_gather, args=(sys.stdin.buffer, traffic)).start()
    _report("", [], [])  # Ready.
    while ended := traffic.waiting.get():
        try:
            _record(ended, traffic, store=sys.argv[1] == "store")
        except Exception as error:  # One exchange must not cost the ones that follow.
            _report_lost(ended.run_id, str(error))


if __name__ == "__main__":
    main()
