"""Drives the loop for one client, and answers it."""

import json
from collections.abc import Callable
from contextlib import closing
from threading import Event
from time import monotonic

from workbench.backends.apis.chat import CHAT
from workbench.engine.finishing import finish
from workbench.engine.loop import RunLoop
from workbench.engine.round_stream import Pause
from workbench.messages import say
from workbench.proxy.client import Client, Fields, end_to_end
from workbench.proxy.repair.conclusion import Conclusion, conclude, repairs_by_rounds
from workbench.proxy.repair.planners import ClientPlanner, VerbatimPlanner
from workbench.proxy.repair.writers import ChunkWriter, failure_body, whole_body
from workbench.types.record import Capture, Delivery, Run
from workbench.types.schemas import Json

_KEEP_ALIVE_SECONDS = 10
"""While a call is held the client hears nothing, and a gateway in between would give up."""


class RepairedExchange:
    def __init__(self, client: Client, planner: ClientPlanner, run: Run) -> None:
        self._client, self._planner, self._upstream, self._run = client, planner, planner.upstream, run
        self._chunks = ChunkWriter(run, planner) if CHAT.is_streamed(planner.request) else None
        self._last_write = monotonic()
        run.capture = Capture(form=say("proxy.form"), url=str(self._upstream.route.url))
        run.preset = None if isinstance(planner, VerbatimPlanner) else planner.preset

    async def serve(self, record: Callable[[], None]) -> None:
        """`record` is called once the run is finished, however it ends."""
        run, stayed = self._run, False
        try:
            stayed = await self._client.stays_for(self._drive)
        finally:
            if not run.delivery:
                finish(run, self._planner.reader())
                run.delivery = Delivery(repairs=repairs_by_rounds(run), text=self._planner.content.text)
            record()
            await self._upstream.close(drain=stayed)

    async def _drive(self) -> None:
        loop = RunLoop(self._run, self._planner, Event(), send_anyway=True, live=False)
        with closing(loop.events()) as events:
            for event in events:
                if isinstance(event, Pause):
                    await self._flush()
                    await self._upstream.wait()
                elif self._chunks:
                    self._chunks.take(event)
        await self._answer()

    async def _flush(self) -> None:
        replies = self._upstream.replies
        if not self._chunks or not (self._client.answering or (replies and replies[-1].accepted)):
            return
        if not self._client.answering:
            await self._client.start(200, _typed(replies[-1].fields, b"text/event-stream"))
        if (data := self._chunks.ready()) or monotonic() - self._last_write > _KEEP_ALIVE_SECONDS:
            self._last_write = monotonic()
            await self._client.write(data or b": keep-alive\n\n")

    async def _answer(self) -> None:
        run, replies = self._run, self._upstream.replies
        conclusion, last = conclude(run, self._planner), replies[-1]
        if self._chunks and self._client.answering:
            body = b"".join(self._chunks.end(conclusion))
        elif last.status and self._needs_no_change(conclusion):
            body = await self._start(last.status, last.fields, bytes(last.body))
        elif conclusion.is_error:
            # The rounds are spent, and an SDK would otherwise spend them twice more.
            fields = [(b"x-should-retry", b"false")] if len(replies) > 1 else []
            status = last.status if last.status and not last.accepted else 502
            body = await self._start_json(status, fields, failure_body(run, self._planner))
        else:
            fields = next(reply.fields for reply in replies if reply.accepted)
            body = await self._start_json(200, fields, whole_body(run, self._planner, conclusion))
        text = self._planner.content.text if self._chunks or conclusion.is_error else conclusion.content
        run.delivery = Delivery(repairs=conclusion.repairs, text=text, finish_reason=conclusion.finish_reason)
        await self._client.write(body, last=True)

    def _needs_no_change(self, conclusion: Conclusion) -> bool:
        """Whether the upstream's own bytes are the answer: a clean reply, or its error on the first request."""
        run, last = self._run, self._run.rounds[-1]
        is_clean = not conclusion.repairs and run.text == last.text and len(conclusion.calls) == len(last.tool_calls)
        is_first = not any(reply.accepted for reply in self._upstream.replies[:-1])
        return is_first and (bool(last.signals.failure) or (is_clean and not conclusion.is_error))

    async def _start_json(self, status: int, fields: Fields, body: Json) -> bytes:
        return await self._start(status, _typed(fields, b"application/json"), json.dumps(body).encode())

    async def _start(self, status: int, fields: Fields, body: bytes) -> bytes:
        await self._client.start(status, [*fields, (b"content-length", b"%d" % len(body))])
        return body


def _typed(fields: Fields, content_type: bytes) -> Fields:
    return [*end_to_end(fields, b"content-type"), (b"content-type", content_type)]
