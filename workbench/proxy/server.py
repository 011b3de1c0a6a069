"""A reverse proxy for one server. It changes and holds back nothing, and copies chat exchanges to the recorder."""

import asyncio
import hmac
import logging
import re
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import anyio
import httpx2
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from workbench.host.guard import PASSWORD_VARIABLE, Guard, is_loopback, password_for
from workbench.proxy.tap import Recorder, Tap
from workbench.types.errors import InputError
from workbench.types.preset import Preset

TOKEN_HEADER = "x-workbench-token"

_CHAT_PATH = re.compile(
    r"(/chat/completions|/api/chat|/api/generate|/v1/responses|/v1/messages|:(streamG|g)enerateContent)/?$"
)
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade".split()
)
_CONNECT_SECONDS = 30
_SHUTDOWN_SECONDS = 2
_REUSE_SECONDS = 2
"""Below the 5 s after which common servers close an idle connection, so that no request meets one as it closes."""
_CLIENT_IDLE_SECONDS = 620

Fields = list[tuple[bytes, bytes]]


def serve_proxy(upstream: str, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves until interrupted. `announce` gets the address, then a line for each stored run."""
    recorder = Recorder(announce)
    proxy = Proxy(upstream, recorder, password_for(host))
    listener = _listen(host, port)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with recorder.running(), proxy.client:
            announce(f"Point the application at {address}/v1. It reaches {proxy.upstream}. Ctrl+C stops.")
            yield

    app = Starlette(lifespan=lifespan)
    app.router.default = proxy
    # Leaving a response unfinished is how a broken stream is passed on.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in str(record.msg))
    config = uvicorn.Config(
        Guard(app, host),
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_CLIENT_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"port: cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Proxy:
    """The ASGI application. With a `token`, it serves only the requests that carry it."""

    def __init__(self, upstream: str, recorder: Recorder, token: str | None = None) -> None:
        self.upstream = _checked(upstream)
        self._recorder, self._token = recorder, token
        self.client = httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=_REUSE_SECONDS),
            # How long to wait for an answer is the application's decision.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            trust_env=not is_loopback(self.upstream.host),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fields = self._admitted(scope["headers"])
        if fields is None:
            advice = f"send the value of {PASSWORD_VARIABLE} in the header {TOKEN_HEADER}, or as the API key"
            return await _error(401, f"The proxy needs its token: {advice}.")(scope, receive, send)
        try:
            url = self._address(scope["raw_path"], scope["query_string"])
        except (httpx2.InvalidURL, UnicodeError):
            return await _error(400, "The proxy takes a path, such as /v1/chat/completions.")(scope, receive, send)
        is_chat = scope["method"] == "POST" and _CHAT_PATH.search(scope["path"])
        tap = self._recorder.tap(str(url), dict(Headers(scope=scope))) if is_chat else Tap()
        return await _Passage(Request(scope, receive), send, tap).run(self.client, url, fields)

    def _address(self, path: bytes, query: bytes) -> httpx2.URL:
        """`/v1` stands for the upstream's URL. Other paths lie beside it, as they do on the server."""
        if not path.startswith(b"/"):
            raise httpx2.InvalidURL("not a path")
        base = self.upstream.raw_path.rstrip(b"/")
        if base.endswith(b"/v1"):
            path = base.removesuffix(b"/v1") + path
        elif base and (path + b"/").startswith(b"/v1/"):
            path = base + path.removeprefix(b"/v1")
        return self.upstream.copy_with(raw_path=path + (query and b"?" + query))

    def _admitted(self, fields: Fields) -> Fields | None:
        """The fields to pass on, which never hold the token. None if it is needed and missing."""
        if self._token:
            proofs = {TOKEN_HEADER.encode(): self._token.encode(), b"authorization": f"Bearer {self._token}".encode()}
            rest = [(n, value) for n, value in fields if not (n in proofs and hmac.compare_digest(value, proofs[n]))]
            if len(rest) == len(fields):
                return None
            fields = rest
        return _end_to_end(fields, b"host", b"expect", TOKEN_HEADER.encode())


class _Passage:
    """One request and its response. The tap sees every byte before the other side does."""

    def __init__(self, request: Request, send: Send, tap: Tap) -> None:
        self._request, self._send, self._tap = request, send, tap
        self._body_read = asyncio.Event()
        self._answering = False

    async def run(self, client: httpx2.AsyncClient, url: httpx2.URL, fields: Fields) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch_client, tasks.cancel_scope)
                await self._forward(client, url, fields)
                tasks.cancel_scope.cancel()
        finally:
            self._tap.end(broke="The proxy was stopped.")

    async def _watch_client(self, work: anyio.CancelScope) -> None:
        await self._body_read.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._tap.end(cancelled=True)
        work.cancel()

    async def _forward(self, client: httpx2.AsyncClient, url: httpx2.URL, fields: Fields) -> None:
        has_body = any(name in self._request.headers for name in ("content-length", "transfer-encoding"))
        if not has_body:
            self._body_read.set()
        # Built apart from the client, which would add its own headers and the cookies of other callers.
        request = httpx2.Request(self._request.method, url, headers=fields, content=self._body() if has_body else None)
        try:
            response = await client.send(request, stream=True)
            try:
                await self._start(response.status_code, response.headers.raw)
                async for data in response.aiter_raw():
                    await self._write(data)
            finally:
                await response.aclose()
        except ClientDisconnect:
            return self._tap.end(cancelled=True)
        except httpx2.HTTPError as error:
            fault = str(error).rstrip(".") or type(error).__name__
            if self._answering:
                return self._tap.end(broke=f"The connection failed ({fault}).")
            refusal = _error(502, f"The proxy got no answer from {url.scheme}://{url.netloc.decode()}: {fault}.")
            await self._start(refusal.status_code, refusal.raw_headers)
            await self._write(bytes(refusal.body))
        self._tap.end()
        return await self._send({"type": "http.response.body"})

    async def _body(self) -> AsyncIterator[bytes]:
        async for data in self._request.stream():
            if data:
                self._tap.asked(data)
                yield data
        self._body_read.set()

    async def _start(self, status: int, fields: Fields) -> None:
        self._answering = True
        self._tap.head(status, {name.decode().lower(): value.decode("latin-1") for name, value in fields})
        await self._send({"type": "http.response.start", "status": status, "headers": _end_to_end(fields)})

    async def _write(self, data: bytes) -> None:
        self._tap.answered(data)
        await self._send({"type": "http.response.body", "body": data, "more_body": True})


def _checked(upstream: str) -> httpx2.URL:
    try:
        url = httpx2.URL(Preset().edited({"backend.base_url": upstream}).backend.base_url)
    except (InputError, httpx2.InvalidURL) as error:
        raise InputError(f"upstream: {str(error).removeprefix('backend.base_url: ')}") from None
    if not url.host:
        raise InputError("upstream: name the server, such as http://localhost:8080/v1")
    return url


def _end_to_end(fields: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> Fields:
    return [(name, value) for name, value in fields if name.lower() not in _HOP_BY_HOP and name not in also_dropped]


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message, "type": "workbench_proxy"}}, status)
