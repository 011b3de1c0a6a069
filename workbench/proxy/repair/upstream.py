"""This module makes the upstream server the loop's backend, for one request of one client.

It never blocks. Where it has to wait, it yields a `Pause` through the loop, and the driver awaits `wait`. So one
thread serves every stream, and no token is handed from thread to thread.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from threading import Event
from time import monotonic
from typing import Any, TypeVar, cast

import anyio
import httpx2

from workbench.backends.apis.reader import ResponseReader
from workbench.backends.apis.repairing import ClientRequest, WithOtherTools
from workbench.backends.apis.values import without
from workbench.backends.protocol import Delta, Progress, Report
from workbench.backends.server.keys import key_in
from workbench.backends.server.knowledge import Knowledge, assumed
from workbench.backends.server.known_server import KnownServer
from workbench.backends.server.measured import recall, with_measured
from workbench.backends.server.requests import ServerRequest
from workbench.engine.round_stream import Pause
from workbench.messages import say
from workbench.prompt.turn import Turn
from workbench.proxy.client import Fields, end_to_end
from workbench.proxy.passage import connection_failed, no_answer
from workbench.proxy.repair.answers import Answer
from workbench.proxy.repair.upstream_reply import SLICE_BYTES, UpstreamReply
from workbench.types.measured import NO_PREFILL
from workbench.types.preset import BackendSettings
from workbench.types.record import Api
from workbench.types.rounds import Failure, Signals
from workbench.types.schemas import Json
from workbench.types.vocabulary import UNREACHABLE

MAX_STREAM_BYTES = 32 * 2**20
MAX_REPLY_CHARS = 2 * 2**20
"""This limits a reply's text, or a body that is not streamed. Past either limit, the rest only passes through."""

_T = TypeVar("_T")
_PROBE_KEEPS_SECONDS = 300
_TRAILER_SECONDS = 5
"""On a stream that stays open, the proxy waits this long for the counts that follow the finish reason."""
_DRAIN_SECONDS = 0.2
"""A response is read on for at most this long before it is closed, so that its connection can be used again."""
_PAUSE = Pause("")


@dataclass(frozen=True)
class Route:
    """A route says where a client's request goes, and with which of the client's header fields."""

    http: httpx2.AsyncClient
    url: httpx2.URL
    fields: Fields

    @property
    def key(self) -> str | None:
        return key_in(httpx2.Headers(self.fields))

    @property
    def is_compressed(self) -> bool:
        return httpx2.Headers(self.fields).get("content-encoding", "identity").lower() != "identity"


class Upstream(KnownServer):
    """This backend sends each round to the client's own server, and keeps the responses in `replies`.

    With `probe_first` off, the server is asked what it offers only once a reply needs it.
    """

    def __init__(self, route: Route, request: ClientRequest, settings: BackendSettings, *, probe_first: bool) -> None:
        super().__init__(settings)
        self.route = route
        self.replies: list[UpstreamReply] = []
        self.chars_ahead = 0
        """The loop will work through about this much text before it pauses again."""
        self._request = request
        # `isinstance` would work out the protocol's members anew for each request, which is slow before Python 3.12.
        self._other_tools = cast(WithOtherTools, request) if hasattr(request, "leaves_alone") else None
        self._learn(self.known)
        self._probe_first = probe_first
        self._open: list[tuple[httpx2.Response, AsyncIterator[bytes]]] = []
        self._awaited: Callable[[], Awaitable[Any]]
        self._result: Any = None
        self._put_off: list[Callable[[], None]] = []

    def prepare(self, stop: Event) -> Iterator[Progress]:
        if (self._probe_first or self.replies) and not self.known.answered:
            known = yield from self._pause_for(partial(asyncio.to_thread, self._found_out))
            self._learn(known)

    def _found_out(self) -> Knowledge:
        """Returns what the server tells, with what a check has measured of it. It blocks."""
        period = int(monotonic() // _PROBE_KEEPS_SECONDS)
        settings = self.settings.model_dump_json(include={"base_url", "model", "context"})
        try:
            known = _probed(settings, self.route.key, period)
        except ConnectionError:
            known = assumed(self.settings)
        facts = recall(self.settings, known)
        if self._request.api.name != "chat":
            # A check speaks chat completions, and proves no way of asking in another API.
            facts = [fact for fact in facts if fact.name == "window" or fact.value == NO_PREFILL]
        return with_measured(known, facts)

    def request(self, turn: Turn) -> Json:
        request = self._request.with_own_turns(super().request(turn))
        return self._request.api.allowing_thinking(request) if turn.decode.thinks else request

    def composed(self, turn: Turn) -> ServerRequest:
        # A server's debugging fields would show the whole prompt to the client.
        profile = replace(self.known.profile, always={})
        return ServerRequest(turn, self.settings, replace(self.known, profile=profile))

    def put_off(self, work: Callable[[], None]) -> None:
        """Has the work done when the next round ends, however it ends, and before it is judged."""
        self._put_off.append(work)

    def stream(self, request: Json, stop: Event, api: Api = "chat") -> Generator[Delta | Progress | Report]:
        try:
            for item in self._stream(request):
                if isinstance(item, Report):
                    self._catch_up()
                yield item
        finally:
            self._catch_up()

    def _catch_up(self) -> None:
        while self._put_off:
            work = self._put_off.pop()
            work()

    def _stream(self, request: Json) -> Generator[Delta | Progress | Report]:
        reply = UpstreamReply()
        self.replies.append(reply)
        content = json.dumps(request).encode()
        try:
            response = yield from self._pause_for(lambda: self._send(content))
        except httpx2.HTTPError as fault:
            yield Report(Signals(failure=Failure(message=no_answer(self.route.url, fault), code=UNREACHABLE)))
            return
        reply.status = response.status_code
        reply.fields = end_to_end(response.headers.raw, b"content-length", b"content-encoding")
        is_json = response.headers.get("content-type", "").startswith("application/json")
        reply.is_stream = reply.is_accepted and self.settings.stream and not is_json

        def note(body: Json, deltas: list[Delta]) -> None:
            reply.note(reader, body, deltas)
            if self._other_tools and self._other_tools.leaves_alone(body):
                reply.calls_another_tool = True

        reader = ResponseReader(reply.status, response.headers, note)
        broke = ""
        try:
            yield from self._read_all(reply, reader)
        except httpx2.HTTPError as fault:
            broke = connection_failed(fault)
        # If the server refused a field that the proxy added, the request goes again without it, as the same round.
        mended = None
        if not reply.is_accepted:
            mended = self._request.after_refusal(request, reply.body.decode("latin-1"))
        if mended:
            request.clear()  # The round's record holds this very dictionary.
            request.update(mended)
            self.replies.pop()
            yield from self._stream(request)
            return
        # Judging the round comes next. Its work is estimated from the sizes of the request and the reply.
        yield from self._make_way(len(content) + max(reply.chars, len(reply.body) // 8))
        if reply.is_too_large:
            yield from reader.close(broke=say("proxy.too_large_to_repair"), cancelled_by="client")
            return
        yield from reader.feed(bytes(reply.body[reply.read_bytes :]))
        yield from reader.close(broke=broke)

    def is_left_alone(self, answer: Answer) -> bool:
        """Tells whether the answer calls a tool that the proxy leaves alone, in the server's field or in its text."""
        if not self._other_tools:
            return False
        in_field = any(self.replies[placed.number - 1].calls_another_tool for placed in answer.rounds)
        return in_field or any(call.name in self._other_tools.tools_left_alone for call in answer.diagnosis.calls)

    async def wait(self) -> None:
        """Waits for what the last `Pause` stood for."""
        try:
            self._result = await self._awaited()
        except httpx2.HTTPError as fault:
            self._result = fault

    async def rest(self) -> AsyncIterator[bytes]:
        """Yields what has not come yet of a reply that was too large."""
        async for data in self._open[-1][1]:
            yield data

    async def close(self, *, drain: bool) -> None:
        """Ends the request under way. A response that is read to its end leaves its connection fit for the next."""
        while self._open:
            response, pieces = self._open.pop()
            with anyio.CancelScope(shield=True), suppress(httpx2.HTTPError):
                with anyio.move_on_after(_DRAIN_SECONDS):
                    while drain and await anext(pieces, None) is not None:
                        pass
                await response.aclose()

    def _learn(self, known: Knowledge) -> None:
        """Takes what is known of the server's chat completions, as far as it holds in the client's API."""
        takes_prefill = known.takes_prefill and self._request.takes_prefill(known.profile)
        taken = self._request.api.always_takes
        profile = replace(
            known.profile,
            lacks=tuple(name for name in known.profile.lacks if name not in taken),
            doubtful=tuple(name for name in known.profile.doubtful if name not in taken),
            hidden_defaults=without(dict(known.profile.hidden_defaults), *taken),
        )
        prefills_reasoning = known.prefills_reasoning and self._request.api.name == "chat"
        self.known = replace(known, profile=profile, takes_prefill=takes_prefill, prefills_reasoning=prefills_reasoning)

    def _read_all(self, reply: UpstreamReply, reader: ResponseReader) -> Generator[Delta | Progress]:
        most_bytes = MAX_STREAM_BYTES if reply.is_stream else MAX_REPLY_CHARS
        while not reader.finished:
            self.chars_ahead = 0
            data = yield from self._pause_for(lambda: self._read(late=reader.has_reasons))
            if data is None:
                return
            reply.body += data
            if len(reply.body) > most_bytes or reply.chars > MAX_REPLY_CHARS:
                reply.is_too_large = True
                return
            if b"\n" in data:
                yield from self._read_lines(reply, reader)

    def _read_lines(self, reply: UpstreamReply, reader: ResponseReader) -> Generator[Delta | Progress]:
        is_first = True
        while lines := reply.next_lines():
            if not is_first or len(lines) > SLICE_BYTES:
                yield from self._make_way(len(lines))
            is_first = False
            yield from reader.feed(lines)

    def _make_way(self, chars_ahead: int) -> Generator[Progress]:
        """Lets the other streams go first, and tells the driver how much work is to come."""
        self.chars_ahead = chars_ahead
        yield from self._pause_for(lambda: asyncio.sleep(0))

    def _pause_for(self, awaited: Callable[[], Awaitable[_T]]) -> Generator[Progress, None, _T]:
        """Pauses the loop until `wait` has awaited this, and then returns its result or raises its error."""
        self._awaited = awaited
        yield _PAUSE
        result = self._result
        self._result = None
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    async def _send(self, content: bytes) -> httpx2.Response:
        await self.close(drain=True)
        route = self.route
        # A key that makes a request idempotent would get a later round the first one's reply.
        first_round_only = [b"idempotency-key"] if len(self.replies) > 1 else []
        fields = end_to_end(route.fields, b"content-length", b"accept-encoding", *first_round_only)
        request = httpx2.Request("POST", route.url, headers=fields, content=content)
        response = await route.http.send(request, stream=True)
        self._open.append((response, response.aiter_bytes()))
        return response

    async def _read(self, *, late: bool) -> bytes | None:
        """Returns the response's next bytes, or None at its end.

        `late` says that the finish reason has come, after which a long silence also counts as the end.
        """
        pieces = self._open[-1][1]
        if not late:
            return await anext(pieces, None)
        with suppress(TimeoutError):
            async with asyncio.timeout(_TRAILER_SECONDS):
                return await anext(pieces, None)
        return None


@lru_cache(maxsize=64)
def _probed(settings: str, key: str | None, _period: int) -> Knowledge:
    """Returns what a server offers. A new `_period` makes the cache ask again.

    It raises ConnectionError for a server that does not answer, so that its silence is not remembered.
    """
    from workbench.backends.server.probe import Probe  # It loads the `openai` package, which is slow.

    known = Probe(BackendSettings.model_validate_json(settings), key, Event()).run()
    if not known.answered:
        raise ConnectionError
    return known
