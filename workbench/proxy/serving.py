"""This module keeps the proxy's event loop responsive, and decides how the proxy's process stops."""

import asyncio
import gc
import math
import socket
import sys
from collections.abc import Callable
from types import FrameType

import anyio
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.messages import say
from workbench.proxy.client import error

DRAIN_SECONDS = 25
"""Requests that are under way at a stop get this long to finish.

With the recorder's time after it, this stays within the 30 s that Kubernetes gives a process to stop.
"""

_SWITCH_SECONDS = 0.0005


def favour_the_event_loop() -> None:
    """Keeps busy threads and garbage collection from delaying streams. Call it once everything is loaded."""
    # The loop waits this long for a busy thread after each read or write, and one chunk takes several of those.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A full collection stops every thread. This keeps the modules and their schemas out of it.
    gc.collect()
    gc.freeze()


class Drain:
    """ASGI middleware that can give the requests under way a deadline."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._deadline = math.inf
        self.under_way: set[anyio.CancelScope] = set()
        """Each request under way has a scope here.

        The scopes come from anyio, because a request that anyio cancels still waits for its worker thread, and still
        runs the shielded code that ends an exchange. Cancelling the asyncio task would wait for neither.
        """

    def end_within(self, seconds: float) -> None:
        """Gives all requests this long to finish, unless they already have an earlier deadline."""
        self._deadline = min(self._deadline, asyncio.get_running_loop().time() + seconds)
        for limit in self.under_way:
            limit.deadline = self._deadline

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def watched_send(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        with anyio.CancelScope(deadline=self._deadline) as limit:
            self.under_way.add(limit)
            try:
                await self._app(scope, receive, watched_send)
            finally:
                self.under_way.discard(limit)
        # A response that has begun is left unfinished, so that the client sees it break.
        if limit.cancel_called and not has_answered:
            await error(503, say("proxy.stopped"))(scope, receive, send)


class DrainingServer(uvicorn.Server):
    """On a signal it stops listening, and lets the requests under way finish. A second signal ends them at once."""

    def __init__(self, config: uvicorn.Config, drain: Drain, announce: Callable[[str], object]) -> None:
        super().__init__(config)
        self._drain = drain
        self._announce = announce
        self._is_hurried = False
        # Uvicorn's own limit is for a client that does not read its last bytes.
        config.timeout_graceful_shutdown = DRAIN_SECONDS + 1

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Handles a signal to stop. Each further signal is more urgent than the last.

        1. The first goes to Uvicorn, which sets `should_exit` and begins the shutdown.
        2. The second ends the requests under way at once. It is kept from Uvicorn, so that they are still stored.
        3. A third goes to Uvicorn again. If it is Ctrl+C, Uvicorn leaves without storing anything.
        """
        is_second_signal = self.should_exit and not self._is_hurried
        if is_second_signal:
            self._is_hurried = True
            asyncio.get_running_loop().call_soon_threadsafe(self._drain.end_within, 0)
        else:
            super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._drain.under_way:
            self._announce(say("proxy.draining", requests=len(self._drain.under_way), seconds=DRAIN_SECONDS))
        self._drain.end_within(DRAIN_SECONDS)
        await super().shutdown(sockets)
