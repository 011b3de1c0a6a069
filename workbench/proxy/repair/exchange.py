"""An exchange serves one client of the repairing proxy: it drives the loop, keeps the line alive, and answers."""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TypeVar

import anyio
import httpx2

from workbench.engine.finishing import deliver
from workbench.messages import say
from workbench.proxy.client import Client
from workbench.proxy.repair.conclusion import repairs_by_rounds
from workbench.proxy.repair.driver import Driver
from workbench.proxy.repair.planners import ClientPlanner, VerbatimPlanner
from workbench.proxy.repair.relay import Relay
from workbench.proxy.repair.responding import Responder, stream_fields
from workbench.types.passing import PassedThrough
from workbench.types.record import Capture, Delivery, Run

_T = TypeVar("_T")

KEEP_ALIVE_SECONDS = 10.0
"""A stream that has been silent for this long gets a keep-alive.

While a reply is held the client hears nothing, and it or a gateway in between would give up.
"""
_MOST_CHARS_IN_PLACE = 8192
"""Work on more text than this takes milliseconds, so it is done on a thread and holds up no other stream."""


async def without_stalling(work: Callable[[], _T], chars: int) -> _T:
    """Returns the result of `work`, which runs on a thread if its text, of about `chars` characters, is long."""
    if chars <= _MOST_CHARS_IN_PLACE:
        return work()
    return await anyio.to_thread.run_sync(work)


class RepairedExchange:
    def __init__(self, client: Client, planner: ClientPlanner, run: Run, request_bytes: int) -> None:
        self._client = client
        self._planner = planner
        self._upstream = planner.upstream
        self._upstream.chars_ahead = request_bytes
        self._run = run
        request = planner.request
        self._writer = request.writer(reply_id=run.id, created=int(run.created.timestamp()))
        self._relay = Relay(run, planner, self._writer) if request.api.is_streamed(request.body) else None
        self._driver = Driver(run, planner, self._relay)
        self._unsent: list[bytes] = []
        """These bytes of the stream are written and have not gone out.

        They wait because, until the response has begun, an error on a later round can still have its own status.
        """
        self._last_write = monotonic()
        run.capture = Capture(form=say("proxy.form"), api=request.api.name, url=str(self._upstream.route.url))
        run.preset = None if isinstance(planner, VerbatimPlanner) else planner.preset

    async def serve(self, record: Callable[[], None]) -> None:
        """Answers the client, and calls `record` once the run is finished, however it ends."""
        stayed = False
        try:
            stayed = await self._client.stays_for(self._drive)
        finally:
            with anyio.CancelScope(shield=True):
                await self._upstream.close(drain=stayed)
                if not self._run.delivery:
                    await without_stalling(self._abandon, self._size())
            record()

    async def _drive(self) -> None:
        async with anyio.create_task_group() as tasks:
            if self._relay:
                tasks.start_soon(self._keep_alive)
            while await without_stalling(self._advance, self._upstream.chars_ahead):
                if self._has_something_to_send():
                    await self._flush()
                await self._upstream.wait()
            tasks.cancel_scope.cancel()
        await self._answer()

    def _has_something_to_send(self) -> bool:
        """Tells whether to flush. A response that has not begun waits for its first text or reasoning."""
        if not self._unsent or not self._relay:
            return False
        return self._relay.has_news or self._client.answering

    def _advance(self) -> bool:
        goes_on = self._driver.advance()
        data = self._relay.ready() if self._relay else b""
        if data:
            self._unsent.append(data)
        return goes_on

    async def _keep_alive(self) -> None:
        while True:
            await anyio.sleep(max(0, self._last_write + KEEP_ALIVE_SECONDS - monotonic()))
            if not any(reply.is_accepted for reply in self._upstream.replies):
                self._last_write = monotonic()  # The server may yet refuse, with a status that the client must get.
            elif monotonic() >= self._last_write + KEEP_ALIVE_SECONDS:
                self._unsent.append(self._writer.keep_alive())
                await self._flush()

    async def _flush(self) -> None:
        self._last_write = monotonic()
        if not self._client.answering:
            await self._client.start(200, stream_fields(self._upstream.replies, self._writer))
        unsent = self._unsent
        self._unsent = []
        await self._client.write(b"".join(unsent))

    async def _answer(self) -> None:
        responder = Responder(self._run, self._planner, self._driver, self._writer, self._relay)
        respond = partial(responder.response, b"".join(self._unsent), has_begun=self._client.answering)
        response = await without_stalling(respond, self._size())
        self._deliver(response.delivery, response.passed_through)
        if not self._client.answering:
            await self._client.start(response.status, response.fields)
        if not response.goes_on:
            await self._client.write(response.body, last=True)
            return
        await self._client.write(response.body)
        try:
            async for data in self._upstream.rest():
                await self._client.write(data)
        except httpx2.HTTPError:
            return  # Leaving the response unfinished passes the break on.
        await self._client.write(b"", last=True)

    def _abandon(self) -> None:
        """Finishes a run whose response was broken off, and records what the client had got by then."""
        self._driver.abandon()
        tried = repairs_by_rounds(self._run.rounds)
        self._deliver(Delivery(repairs=tried, failed=bool(tried), text="".join(self._planner.sent)))

    def _deliver(self, delivery: Delivery, passed_through: PassedThrough | None = None) -> None:
        self._run.passed_through = passed_through
        self._run.without_preset = self._planner.without_preset
        deliver(self._run, delivery)

    def _size(self) -> int:
        """Returns a rough size of the replies, by which `without_stalling` decides whether to use a thread."""
        return sum(max(reply.chars, len(reply.events)) for reply in self._upstream.replies)
