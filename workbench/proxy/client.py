"""This module is the application's side of one request: it reads the body, answers, and notices a hang-up."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from workbench.backends.apis.chat.writing import error_body

Fields = list[tuple[bytes, bytes]]
"""HTTP header fields, as they go over the wire."""

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade".split()
)


class Client:
    """A client is the application that made one request to the proxy, and is waiting for the response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request = Request(scope, receive)
        self.has_body = any(name in self.request.headers for name in ("content-length", "transfer-encoding"))
        self.own_fields: Fields = []
        """The proxy adds these fields to the response's head."""
        self.success_fields: Fields = []
        """It adds these too, unless the response is an error."""
        self.answering = False
        """This is true once the response's head has gone out, after which its status cannot change."""
        self._send = send
        self._unread = self.request.stream()
        self._read_ahead = bytearray()
        self._body_read = anyio.Event()
        if not self.has_body:
            self._body_read.set()

    async def peek(self, most_bytes: int) -> bytes | None:
        """Returns the whole body, or None if it has more than `most_bytes`. Raises ClientDisconnect.

        Either way nothing is used up: `body` still gives all of it.
        """
        if len(self._read_ahead) > most_bytes:
            return None
        async for data in self._unread:
            self._read_ahead += data
            if len(self._read_ahead) > most_bytes:
                return None
        self._body_read.set()
        return bytes(self._read_ahead)

    async def body(self) -> AsyncIterator[bytes]:
        if self._read_ahead:
            yield bytes(self._read_ahead)
        async for data in self._unread:
            if data:
                yield data
        self._body_read.set()

    async def start(self, status: int, fields: Fields) -> None:
        self.answering = True
        added = self.own_fields + self.success_fields if status < 400 else self.own_fields
        head = {"status": status, "headers": end_to_end(fields) + added}
        await self._send({"type": "http.response.start", **head})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def answer(self, response: Response) -> None:
        await self.start(response.status_code, response.raw_headers)
        await self.write(bytes(response.body), last=True)

    async def stays_for(self, work: Callable[[], Awaitable[None]]) -> bool:
        """Does the work, and cancels it if the client hangs up first. Returns whether the work was finished."""
        done = False
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch, tasks.cancel_scope)
            try:
                await work()
                done = True
            except ClientDisconnect:
                pass
            tasks.cancel_scope.cancel()
        return done

    async def _watch(self, work: anyio.CancelScope) -> None:
        """Cancels the work when the client hangs up. It waits for the body first, so as to take no part of that."""
        await self._body_read.wait()
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
        work.cancel()


def end_to_end(fields: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> Fields:
    """Returns the fields, without `also_dropped` and those that concern one connection only."""
    dropped = _HOP_BY_HOP.union(also_dropped)
    return [(name, value) for name, value in fields if name.lower() not in dropped]


def error(status: int, message: str) -> Response:
    return JSONResponse(error_body(message), status)
