"""The upstream as the loop's backend, for one request of one client.

It never blocks. Where it has to wait, it yields a `Pause` through the loop, and the driver awaits `wait`. So one
thread serves every stream, and no token is handed from thread to thread.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from threading import Event
from time import monotonic
from typing import Any, TypeVar

import anyio
import httpx2

from workbench.backends.apis.reader import MAX_BODY_BYTES, ResponseReader
from workbench.backends.apis.values import table, tables, text_of
from workbench.backends.capabilities import Capabilities
from workbench.backends.protocol import Delta, Progress, Rendered, Report
from workbench.backends.server.knowledge import Knowledge, assumed
from workbench.backends.server.requests import ServerRequest
from workbench.engine.round_stream import Pause
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts, Turn
from workbench.proxy.client import Fields, end_to_end
from workbench.proxy.passage import connection_failed, no_answer
from workbench.types.preset import BackendSettings
from workbench.types.record import Api, Failure, ModelInfo, Signals
from workbench.types.schemas import Json
from workbench.types.vocabulary import UNREACHABLE

_T = TypeVar("_T")
_PROBE_KEEPS_SECONDS = 300
_TRAILER_SECONDS = 5
"""How long to wait for counts after the reason, on a stream that stays open."""
_DRAIN_SECONDS = 0.2
_PAUSE = Pause("")


@dataclass(frozen=True)
class Route:
    """Where a client's request goes, and with which of the client's header fields."""

    http: httpx2.AsyncClient
    base_url: str
    url: httpx2.URL
    fields: Fields

    @property
    def key(self) -> str | None:
        headers = httpx2.Headers(self.fields)
        return headers.get("authorization", "").partition(" ")[2] or headers.get("api-key")


@dataclass
class UpstreamReply:
    """One round's response. Its status is None until the head has come."""

    status: int | None = None
    fields: Fields = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    objects: list[Json] = field(default_factory=list)

    @property
    def accepted(self) -> bool:
        return self.status is not None and self.status < 300


def choice_in(body: Json) -> Json:
    return next(iter(tables(body.get("choices"))), {})


def message_in(body: Json) -> Json:
    """Of a whole reply, or a chunk's delta."""
    choice = choice_in(body)
    return table(choice.get("delta") or choice.get("message"))


class Upstream:
    """With `probe_first` off, the server is asked what it offers only once a reply needs another round."""

    def __init__(self, route: Route, settings: BackendSettings, *, probe_first: bool) -> None:
        self.route, self.known = route, assumed(settings)
        self.replies: list[UpstreamReply] = []
        self.adds_counts = False
        """Whether `stream_options` is in the request by our wish alone, so that it may be left out if refused."""
        self._settings, self._probe_first = settings, probe_first
        self._open: list[tuple[httpx2.Response, Any]] = []
        self._awaited: Callable[[], Awaitable[Any]]
        self._result: Any = None

    @property
    def model(self) -> ModelInfo:
        return self.known.model(self._settings.model)

    @property
    def capabilities(self) -> Capabilities:
        return self.known.capabilities(streams=self._settings.stream)

    def prepare(self, stop: Event) -> Iterator[Progress]:
        if (self._probe_first or self.replies) and not self.known.answered:
            period = int(monotonic() // _PROBE_KEEPS_SECONDS)
            asked = (self._settings.model_dump_json(include={"base_url", "model", "context"}), self.route.key, period)
            with suppress(ConnectionError):
                self.known = yield from self._once(lambda: asyncio.to_thread(_probed, *asked))

    def count(self, texts: Sequence[str]) -> Counts:
        return estimate(texts)

    def render(self, turn: Turn) -> Rendered:
        request = self._composed(turn)
        texts = [text_of(message.get("content")) for message in request.body["messages"]]
        texts.append(json.dumps(turn.tools, ensure_ascii=False) if turn.tools else "")
        return Rendered(None, sum(estimate(texts).tokens), exact=False, warnings=request.warnings)

    def request(self, turn: Turn) -> Json:
        return self._composed(turn).body

    def _composed(self, turn: Turn) -> ServerRequest:
        # A server's debugging fields would show the whole prompt to the client.
        return ServerRequest(turn, self._settings, replace(self.known, profile=replace(self.known.profile, always={})))

    def stream(self, request: Json, stop: Event, api: Api = "chat") -> Generator[Delta | Progress | Report]:
        self.replies.append(reply := UpstreamReply())
        try:
            response = yield from self._once(lambda: self._send(request))
        except httpx2.HTTPError as fault:
            yield Report(Signals(failure=Failure(message=no_answer(self.route.url, fault), code=UNREACHABLE)))
            return
        reply.status = response.status_code
        reply.fields = end_to_end(response.headers.raw, b"content-length", b"content-encoding")
        reader, broke = ResponseReader(reply.status, response.headers, on_object=reply.objects.append), ""
        try:
            while not (reader.finished and reply.accepted) and len(reply.body) <= MAX_BODY_BYTES:
                if (data := (yield from self._once(lambda: self._read(late=reader.has_reasons)))) is None:
                    break
                reply.body += data
                yield from reader.feed(data)
        except httpx2.HTTPError as fault:
            broke = connection_failed(fault)
        if self.adds_counts and not reply.accepted and b"stream_options" in reply.body:
            self.adds_counts = False
            del request["stream_options"], self.replies[-1]
            yield from self.stream(request, stop)
        else:
            yield from reader.close(broke=broke)

    async def wait(self) -> None:
        """Waits for what the last `Pause` stood for."""
        try:
            self._result = await self._awaited()
        except (httpx2.HTTPError, ConnectionError) as fault:
            self._result = fault

    async def close(self, *, drain: bool) -> None:
        """Ends the request under way. A response that is read to its end leaves its connection fit for the next."""
        while self._open:
            response, pieces = self._open.pop()
            with anyio.CancelScope(shield=True), suppress(httpx2.HTTPError):
                with anyio.move_on_after(_DRAIN_SECONDS):
                    while drain and await anext(pieces, None) is not None:
                        pass
                await response.aclose()

    def _once(self, awaited: Callable[[], Awaitable[_T]]) -> Generator[Pause, None, _T]:
        self._awaited = awaited
        yield _PAUSE
        result, self._result = self._result, None
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    async def _send(self, request: Json) -> httpx2.Response:
        await self.close(drain=True)
        route = self.route
        # A key that makes a request idempotent would get a later round the first one's reply.
        once = [b"idempotency-key"] if len(self.replies) > 1 else []
        fields = end_to_end(route.fields, b"content-length", b"accept-encoding", *once)
        content = json.dumps(request).encode()
        response = await route.http.send(
            httpx2.Request("POST", route.url, headers=fields, content=content), stream=True
        )
        self._open.append((response, response.aiter_bytes()))
        return response

    async def _read(self, *, late: bool) -> bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_TRAILER_SECONDS if late else None):
                return await anext(self._open[-1][1], None)
        return None


@lru_cache(maxsize=64)
def _probed(settings: str, key: str | None, _period: int) -> Knowledge:
    """Raises ConnectionError for a server that does not answer, so that its silence is not remembered."""
    from workbench.backends.server.probe import Probe  # It loads the `openai` package, which is slow.

    known = Probe(BackendSettings.model_validate_json(settings), key, Event()).run()
    if not known.answered:
        raise ConnectionError
    return known
