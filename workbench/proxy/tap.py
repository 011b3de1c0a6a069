"""This module is the proxy's end of the pipe to the recorder.

The recorder is a process of its own, so that diagnosis and a slow disk never hold up a stream, and so that it can
finish storing after the proxy is killed. Only the pipe ever holds an exchange with its keys.
"""

import asyncio
import json
import pickle
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any, Literal, NamedTuple

from workbench.backends.apis.reader import MAX_BODY_BYTES
from workbench.messages import say
from workbench.proxy.metrics import Increment, Metrics, increments
from workbench.proxy.pipe import PIECE_SIZE, QueuedPipe, TooLargeError, packed
from workbench.types.passing import PassedThrough
from workbench.types.record import Run

ExchangeStep = Literal["begin", "asked", "head", "answered", "end", "piece", "run", "forget"]
"""These are the steps that the proxy sends down the pipe.

An exchange that passes through comes as `begin`, `asked` (bytes of the request), `head` (the response's status and
headers), `answered` (bytes of the response) and `end`. One that was repaired comes as each `piece` of its pickled run,
and then `run`. `forget` withdraws either, when the proxy has counted it as lost.
"""

STORING_SECONDS = 3
"""A proxy that is stopping waits this long for the recorder to store what it has."""

_MAX_BACKLOG_BYTES = 256 * 2**20
_RESTART_SECONDS = 1
_SHOWING_SECONDS = 0.5
"""A proxy that is stopping waits this long for its last lines to reach the terminal."""
_LINE_BYTES = 2**24
"""One report from the recorder may be this long."""
_MOST_VALUES_AT_ONCE = 2500
"""A run with more values than this is packed on a thread. Packing this many takes about two milliseconds."""


class Report(NamedTuple):
    """A report is what the recorder tells the proxy, as one line of JSON."""

    settled: str
    """This is the id of the run that the recorder has just stored or lost, if any."""
    lines: list[str]
    counts: list[Increment]


class Tap:
    """A tap copies one exchange, step by step. It does nothing without `post`, or after its first `end`."""

    def __init__(self, post: Callable[[ExchangeStep, float, Any], None] | None = None) -> None:
        self._post = post
        self._began = monotonic()
        self._size = 0

    def begin(self, url: str, headers: dict[str, str], passed_through: PassedThrough | None) -> None:
        self._copy("begin", (url, headers, datetime.now(UTC), passed_through))

    def asked(self, data: bytes) -> None:
        self._copy_bytes("asked", data)

    def head(self, status: int, headers: dict[str, str]) -> None:
        self._copy("head", (status, headers))

    def answered(self, data: bytes) -> None:
        self._copy_bytes("answered", data)

    def end(self, *, broke: str = "", cancelled: bool = False) -> None:
        """Ends the copy. `broke` says why the exchange broke off, and `cancelled` that the client hung up."""
        self._copy("end", (broke, cancelled))
        self._post = None

    def _copy_bytes(self, step: ExchangeStep, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_BODY_BYTES:
            self.end(broke=say("proxy.too_large", mib=MAX_BODY_BYTES >> 20))
        for start in range(0, len(data), PIECE_SIZE):
            self._copy(step, data[start : start + PIECE_SIZE])

    def _copy(self, step: ExchangeStep, value: Any) -> None:
        if self._post:
            self._post(step, monotonic() - self._began, value)


class Recorder:
    """Keeps the recorder's process running, counts what it reports, and passes its lines to `announce`."""

    def __init__(self, announce: Callable[[str], None], *, store: bool) -> None:
        self.stores = store
        self.metrics = Metrics()
        self._storing_seconds: float | None = STORING_SECONDS
        self._show = announce
        # Lines go out on a thread, because a terminal that is not being read blocks.
        self._showing = ThreadPoolExecutor(1)
        # Large runs are packed on a single thread, because each further one would slow the event loop.
        self._packing = ThreadPoolExecutor(1)
        self._being_packed: set[asyncio.Task[None]] = set()
        self._pipe: QueuedPipe | None = None
        self._waiting: set[str] = set()
        """The runs that are neither stored nor lost yet. A run is counted as it leaves this set, and so only once."""
        self._ready = asyncio.Event()
        self._closing = False

    def announce(self, line: str) -> None:
        self._showing.submit(self._show, line)

    def tap(self, run_id: str, url: str, headers: dict[str, str], passed_through: PassedThrough | None = None) -> Tap:
        """Starts the copy of an exchange that is only forwarded. A repairing proxy says why, in `passed_through`."""
        if passed_through:
            self.metrics.add([Increment("passed_through", passed_through.reason)])
        self._waiting.add(run_id)
        tap = Tap(partial(self._post, run_id))
        tap.begin(url, headers, passed_through)
        return tap

    def keep(self, run: Run, headers: dict[str, str]) -> None:
        """Takes a finished run, which must not change afterwards. The request's `headers` tell which keys to blank."""
        self.metrics.add(increments(run))
        if run.passed_through:
            self.metrics.add([Increment("passed_through", run.passed_through.reason)])
        self._waiting.add(run.id)
        try:
            # A small run is in the pipe before this returns, where it survives a kill.
            pieces = packed((run, headers), _MOST_VALUES_AT_ONCE)
        except (TooLargeError, RecursionError):
            task = asyncio.create_task(self._keep_large(run, headers))
            self._being_packed.add(task)
            task.add_done_callback(self._being_packed.discard)
            return
        for piece in pieces:
            self._post(run.id, "piece", 0, piece)
        self._post(run.id, "run", 0, None)

    async def _keep_large(self, run: Run, headers: dict[str, str]) -> None:
        try:
            pieces = await asyncio.get_running_loop().run_in_executor(self._packing, packed, (run, headers))
        except (RecursionError, ValueError) as error:  # A request can be nested more deeply than pickle allows.
            self._lose(run.id, str(error))
            return
        for piece in pieces:
            self._post(run.id, "piece", 0, piece)
            await asyncio.sleep(0)
        self._post(run.id, "run", 0, None)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, waits a short time for the runs to be stored. After that the recorder finishes by itself."""
        keeper = asyncio.create_task(self._keep_running())
        await self._ready.wait()
        try:
            yield
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._storing_seconds):
                    await self._close(keeper)
            keeper.cancel()
            if self._waiting:
                # The pipe closes once all is written to it, and then the recorder can finish alone.
                has_them_all = self._pipe is not None and self._pipe.is_closed
                key = "proxy.still_storing" if has_them_all else "proxy.left_waiting"
                self.announce(say(key, runs=len(self._waiting)))
            all_shown = asyncio.wrap_future(self._showing.submit(lambda: None))
            await asyncio.wait([all_shown], timeout=_SHOWING_SECONDS)

    async def _close(self, keeper: asyncio.Task[None]) -> None:
        await asyncio.gather(*self._being_packed)
        self._closing = True
        if self._pipe:
            self._pipe.close()
        await keeper

    async def _keep_running(self) -> None:
        while not self._closing:
            try:
                await self._run_once()
            except OSError as error:
                self.announce(say("proxy.recorder_cannot_start", why=str(error)))
            self._ready.set()
            self._pipe = None
            for run_id in list(self._waiting):
                self._lose(run_id, say("proxy.recorder_died"))
            if not self._closing:
                self.announce(say("proxy.recorder_stopped"))
                await asyncio.sleep(_RESTART_SECONDS)

    async def _run_once(self) -> None:
        """Starts the recorder's process, and takes its reports until it exits."""
        loop = asyncio.get_running_loop()
        command = (sys.executable, "-P", "-m", "workbench.proxy.recorder", "store" if self.stores else "count")
        # It must outlive the proxy. Asyncio would kill a child of its own, and so would a signal to a shared session.
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        reports = asyncio.StreamReader(_LINE_BYTES)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reports), child.stdout)
        _, self._pipe = await loop.connect_write_pipe(QueuedPipe, child.stdin)
        if self._closing:
            self._pipe.close()
        async for line in reports:
            self._ready.set()
            if line.endswith(b"\n"):  # A recorder that is killed can leave half a line.
                self._take(Report(*json.loads(line)))
        await asyncio.to_thread(child.wait)

    def _take(self, report: Report) -> None:
        self._waiting.discard(report.settled)
        self.metrics.add(report.counts)
        for line in report.lines:
            self.announce(line)

    def _post(self, run_id: str, step: ExchangeStep, seconds: float, value: Any) -> None:
        """Sends one step to the recorder. If that is gone or too far behind, the whole run is counted as lost."""
        # After a step is lost, later ones would make a reply with a hole in it look whole.
        if run_id not in self._waiting:
            return
        if self._pipe and not self._pipe.is_closed and self._pipe.backlog_bytes <= _MAX_BACKLOG_BYTES:
            self._pipe.write(pickle.dumps((run_id, step, seconds, value)))
        else:
            self._lose(run_id, say("proxy.recorder_behind"))
            if self._pipe and not self._pipe.is_closed and step != "begin":
                self._pipe.write(pickle.dumps((run_id, "forget", 0, None)))

    def _lose(self, run_id: str, why: str) -> None:
        if run_id in self._waiting:
            self._take(Report(run_id, [say("proxy.not_stored", why=why)], [Increment("history", "lost")]))


class ListingRecorder(Recorder):
    """This recorder is for a proxy with a short life. It lists its runs in silence, and waits until all are stored."""

    def __init__(self) -> None:
        super().__init__(lambda _line: None, store=True)
        self._storing_seconds = None
        self.run_ids: list[str] = []
        """An exchange that was no chat, such as one that only loads a model, has an id here but no run."""
        self.troubles: list[str] = []
        """Each line says why a run was not stored, or not examined in full."""

    def _take(self, report: Report) -> None:
        super()._take(report)
        is_lost = any(Increment(*count) == Increment("history", "lost") for count in report.counts)
        if report.settled and not is_lost:
            self.run_ids.append(report.settled)
        else:
            self.troubles += report.lines
