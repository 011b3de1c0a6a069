"""The proxy's end of the pipe to the recorder.

The recorder is a process of its own, so that diagnosis and a slow disk never hold up a stream, and so that it can
finish storing after the proxy is killed. Only the pipe ever holds an exchange with its keys.
"""

import asyncio
import json
import pickle
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any, Literal

from workbench.backends.apis.reader import MAX_BODY_BYTES
from workbench.messages import say
from workbench.proxy.metrics import Increment, Metrics, increments
from workbench.types.record import Run

ExchangeStep = Literal["begin", "asked", "head", "answered", "end", "run"]
"""An exchange that passes through comes step by step. One that was repaired comes as its finished `run`."""

_MAX_BACKLOG_BYTES = 256 * 2**20
_RESTART_SECONDS = 1
_LINE_BYTES = 2**20


class Tap:
    """Copies one exchange, step by step. Without `post` it does nothing, and after its first `end` nothing more."""

    def __init__(self, post: Callable[[ExchangeStep, float, Any], bool] | None = None) -> None:
        self._post = post
        self._began = monotonic()
        self._size = 0

    def begin(self, url: str, headers: dict[str, str]) -> None:
        self._copy("begin", (url, headers, datetime.now(UTC)))

    def asked(self, data: bytes) -> None:
        self._copy_bytes("asked", data)

    def head(self, status: int, headers: dict[str, str]) -> None:
        self._copy("head", (status, headers))

    def answered(self, data: bytes) -> None:
        self._copy_bytes("answered", data)

    def end(self, *, broke: str = "", cancelled: bool = False) -> None:
        self._copy("end", (broke, cancelled))
        self._post = None

    def _copy_bytes(self, step: ExchangeStep, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_BODY_BYTES:
            self.end(broke=say("proxy.too_large", mib=MAX_BODY_BYTES >> 20))
        self._copy(step, data)

    def _copy(self, step: ExchangeStep, value: Any) -> None:
        # After a step is lost, later ones would make a reply with a hole in it look whole.
        if self._post and not self._post(step, monotonic() - self._began, value):
            self._post = None


class Recorder:
    """Keeps the recorder's process running, counts what it reports, and passes its lines to `announce`."""

    def __init__(self, announce: Callable[[str], None], *, store: bool) -> None:
        self.stores, self.metrics = store, Metrics()
        # On a thread, because a terminal that is not being read blocks.
        thread = ThreadPoolExecutor(1)
        self._announce: Callable[[str], object] = lambda line: thread.submit(announce, line)
        self._pipe: asyncio.StreamWriter | None = None
        self._ready = asyncio.Event()
        self._closing = False

    def tap(self, run_id: str, url: str, headers: dict[str, str]) -> Tap:
        tap = Tap(partial(self._post, run_id))
        tap.begin(url, headers)
        return tap

    def keep(self, run: Run, headers: dict[str, str]) -> None:
        """Takes a run that is already finished. The request's `headers` tell which keys to blank in it."""
        self.metrics.add(increments(run))
        if self.stores:
            self._post(run.id, "run", 0, (run, headers))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, waits until all that was copied is stored."""
        keeper = asyncio.create_task(self._keep_running())
        await self._ready.wait()
        try:
            yield
        finally:
            self._closing = True
            if self._pipe:
                self._pipe.close()
            await keeper

    async def _keep_running(self) -> None:
        while not self._closing:
            try:
                await self._run_once()
            except OSError as error:
                self._announce(say("proxy.recorder_cannot_start", why=str(error)))
            self._ready.set()
            if not self._closing:
                self._announce(say("proxy.recorder_stopped"))
                await asyncio.sleep(_RESTART_SECONDS)

    async def _run_once(self) -> None:
        pipe = asyncio.subprocess.PIPE
        command = (sys.executable, "-P", "-m", "workbench.proxy.recorder", "store" if self.stores else "count")
        # In a session of its own, it outlives a signal to the proxy's process group.
        child = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, limit=_LINE_BYTES, start_new_session=True
        )
        assert child.stdin and child.stdout
        self._pipe = child.stdin
        if self._closing:
            child.stdin.close()
        async for line in child.stdout:
            self._ready.set()
            text, counts = json.loads(line)
            self.metrics.add(counts)
            if text:
                self._announce(text)
        await child.wait()

    def _post(self, run_id: str, step: ExchangeStep, seconds: float, value: Any) -> bool:
        pipe = self._pipe
        if pipe and not pipe.is_closing() and pipe.transport.get_write_buffer_size() <= _MAX_BACKLOG_BYTES:
            # A value can be nested more deeply than pickle allows.
            with suppress(RecursionError):
                pipe.write(pickle.dumps((run_id, step, seconds, value)))
                return True
        self.metrics.add([Increment("history", "lost")])
        self._announce(say("proxy.not_stored", why=say("proxy.recorder_behind")))
        return False
