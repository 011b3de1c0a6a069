"""A passage forwards one request and its response unchanged. The tap sees every byte before the other side does."""

from collections.abc import AsyncIterator

import httpx2
from starlette.responses import Response

from workbench.messages import Message, say
from workbench.proxy.client import Client, Fields, error
from workbench.proxy.tap import Tap


class Passage:
    def __init__(self, client: Client, tap: Tap) -> None:
        self._client = client
        self._tap = tap

    async def run(self, http: httpx2.AsyncClient, url: httpx2.URL, fields: Fields) -> None:
        # Built apart from the HTTP client, which would add its own headers and the cookies of other callers.
        body = self._body() if self._client.has_body else None
        request = httpx2.Request(self._client.request.method, url, headers=fields, content=body)
        try:
            if not await self._client.stays_for(lambda: self._forward(http, request)):
                self._tap.end(cancelled=True)
        finally:
            self._tap.end(broke=say("proxy.stopped"))

    async def turn_back(self, answer: Response) -> None:
        """Answers in the server's place, and sends it nothing. The exchange is recorded like any other."""
        try:
            async for _ in self._body():
                pass
            await self._start(answer.status_code, answer.raw_headers)
            await self._write(bytes(answer.body))
            self._tap.end()
            await self._client.write(b"", last=True)
        finally:
            self._tap.end(broke=say("proxy.stopped"))

    async def _forward(self, http: httpx2.AsyncClient, request: httpx2.Request) -> None:
        try:
            response = await http.send(request, stream=True)
            try:
                await self._start(response.status_code, response.headers.raw)
                async for data in response.aiter_raw():
                    await self._write(data)
            finally:
                await response.aclose()
        except httpx2.HTTPError as fault:
            if self._client.answering:  # Leaving the response unfinished passes the break on.
                return self._tap.end(broke=connection_failed(fault))
            refusal = error(502, no_answer(request.url, fault))
            await self._start(refusal.status_code, refusal.raw_headers)
            await self._write(bytes(refusal.body))
        self._tap.end()
        return await self._client.write(b"", last=True)

    async def _body(self) -> AsyncIterator[bytes]:
        async for data in self._client.body():
            self._tap.asked(data)
            yield data

    async def _start(self, status: int, fields: Fields) -> None:
        self._tap.head(status, {name.decode().lower(): value.decode("latin-1") for name, value in fields})
        await self._client.start(status, fields)

    async def _write(self, data: bytes) -> None:
        self._tap.answered(data)
        await self._client.write(data)


def connection_failed(fault: Exception) -> Message:
    return say("proxy.connection_failed", fault=_in_words(fault))


def no_answer(url: httpx2.URL, fault: Exception) -> Message:
    return say("proxy.no_answer", server=f"{url.scheme}://{url.netloc.decode()}", fault=_in_words(fault))


def _in_words(fault: Exception) -> str:
    return str(fault).rstrip(".") or type(fault).__name__
