"""This module is a reverse proxy for one server. It records chat exchanges, and on request repairs them."""

import importlib
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import httpx2
import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from workbench.backends.apis.registry import REPAIRABLE, api_at
from workbench.host.guard import Guard, is_loopback
from workbench.host.password import PASSWORD_VARIABLE, Gate, password_for
from workbench.messages import say
from workbench.proxy.client import Client, Fields, end_to_end, error
from workbench.proxy.passage import Passage
from workbench.proxy.repair.exchange import RepairedExchange, without_stalling
from workbench.proxy.repair.planners import MAX_REQUEST_BYTES, RepairPolicy
from workbench.proxy.repair.upstream import Route
from workbench.proxy.serving import Drain, DrainingServer, favour_the_event_loop
from workbench.proxy.tap import Recorder, Tap
from workbench.types.errors import InputError, about, innermost
from workbench.types.preset import Preset
from workbench.types.record import Api, Run

TOKEN_HEADER = "x-workbench-token"
RUN_HEADER = "x-workbench-run"
REPAIR_HEADER = "x-workbench-repair"

_CONNECT_SECONDS = 30
_REUSE_SECONDS = 2
"""An idle connection to the upstream is used again for this long.

That is below the 5 s after which common servers close one, so that no request meets one as it closes.
"""
_CLIENT_IDLE_SECONDS = 620


def serve_proxy(
    upstream: str, host: str, port: int, announce: Callable[[str], None], repair: RepairPolicy | None, *, store: bool
) -> None:
    """Serves until interrupted. `announce` gets the address, then a line for each chat exchange."""
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    recorder = Recorder(announce, store=store)
    proxy = Proxy(_checked(upstream), recorder, repair, host)
    listener = _listen(host, port)
    if repair:
        # The first reply to need another round would otherwise load it, and hold up the streams beside it.
        importlib.import_module("workbench.backends.server.probe")
    host_in_url = f"[{host}]" if ":" in host else host
    bound_port = listener.getsockname()[1]
    address = f"http://{host_in_url}:{bound_port}"

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with recorder.running(), proxy.http:
            favour_the_event_loop()
            greeting = "proxy.repairing" if repair else "proxy.serving"
            announce(say(greeting, address=address, upstream=str(proxy.upstream)))
            yield

    app = Starlette(lifespan=lifespan)
    drain = Drain(proxy)
    app.router.default = drain
    # Leaving a response unfinished is how a broken stream is passed on.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in str(record.msg))
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_CLIENT_IDLE_SECONDS,
    )
    DrainingServer(config, drain, recorder.announce).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as fault:
        raise InputError(about("port", say("proxy.cannot_listen", host=host, port=port, why=fault.strerror))) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _checked(upstream: str) -> httpx2.URL:
    try:
        url = httpx2.URL(Preset().edited({"backend.base_url": upstream}).backend.base_url)
    except (InputError, httpx2.InvalidURL) as fault:
        raise InputError(about("upstream", innermost(str(fault))[1])) from None
    if not url.host:
        raise InputError(about("upstream", say("proxy.name_the_server")))
    return url


def _tokens(fields: Fields) -> list[bytes]:
    """Returns what a request offers as the proxy's password: its token header, and its bearer key.

    Each header counts once, so a request holds two guesses at most.
    """
    by_name = dict(fields)
    scheme, _, key = by_name.get(b"authorization", b"").partition(b" ")
    bearer_key = key if scheme.lower() == b"bearer" else b""
    return [by_name.get(TOKEN_HEADER.encode(), b""), bearer_key]


class Proxy:
    """The ASGI application. If a password is set, it serves only the requests that carry it as their token."""

    def __init__(self, upstream: httpx2.URL, recorder: Recorder, repair: RepairPolicy | None, host: str) -> None:
        self.upstream = upstream
        self.http = httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=_REUSE_SECONDS),
            # How long to wait for an answer is the application's decision.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            trust_env=not is_loopback(upstream.host),
        )
        self._recorder = recorder
        self._repair = repair
        password = password_for(host)
        self._gate = Gate(password) if password else None
        self._guarded = Guard(self._serve, has_password=bool(password))
        # A proxy that only records stays invisible, and llama-server has a /health and /metrics of its own.
        self._has_own_routes = bool(repair) or not recorder.stores

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A load balancer has no token, and names the service as its host.
        is_health_check = self._has_own_routes and scope["path"] == "/health"
        if is_health_check:
            await JSONResponse({"status": "ok"})(scope, receive, send)
        else:
            await self._guarded(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        admission = await self._gate.check(scope, _tokens(scope["headers"])) if self._gate else "admitted"
        if admission == "too_many":
            return await client.answer(error(429, say("host.too_many_guesses")))
        if admission == "refused":
            advice = say("proxy.needs_token", variable=PASSWORD_VARIABLE, header=TOKEN_HEADER)
            return await client.answer(error(401, advice))
        fields = self._passed_on(scope["headers"])
        if self._has_own_routes and scope["path"] == "/metrics":
            return await client.answer(self._recorder.metrics.page())
        try:
            url = self._address(scope["raw_path"], scope["query_string"])
        except (httpx2.InvalidURL, UnicodeError):
            return await client.answer(error(400, say("proxy.takes_a_path")))
        api = api_at(scope["path"])
        if scope["method"] != "POST" or not api:
            return await Passage(client, Tap()).run(self.http, url, fields)
        with suppress(ClientDisconnect):
            await self._chat(client, Route(self.http, str(self.upstream), url, fields), api)
        return None

    async def _chat(self, client: Client, route: Route, api: Api) -> None:
        """Repairs a chat request if that is switched on and safe. Otherwise it forwards the request and records it."""
        run = Run(source="proxy")
        headers = dict(client.request.headers)
        if self._repair and self._recorder.stores:
            client.own_fields.append((RUN_HEADER.encode(), run.id.encode()))
        is_repair_off = headers.get(REPAIR_HEADER, "").strip().lower() == "off"
        if self._repair and not is_repair_off and api in REPAIRABLE:
            # A body that is too long counts as empty. That gets no planner, so the request is only forwarded.
            body = await client.peek(MAX_REQUEST_BYTES) or b""
            planner = await without_stalling(partial(self._repair.planner, api, body, route), len(body))
            if planner:
                exchange = RepairedExchange(client, planner, run, len(body))
                return await exchange.serve(lambda: self._recorder.keep(run, headers))
        tap = self._recorder.tap(run.id, str(route.url), headers)
        return await Passage(client, tap).run(self.http, route.url, route.fields)

    def _address(self, path: bytes, query: bytes) -> httpx2.URL:
        """Returns a request's URL at the server. A leading `/v1` stands for the path of the upstream's URL.

        With an upstream at `/api/v1`, `/v1/models` goes to `/api/v1/models`, and `/props` to `/api/props`.
        """
        if not path.startswith(b"/"):
            raise httpx2.InvalidURL("not a path")
        base = self.upstream.raw_path.partition(b"?")[0].rstrip(b"/")
        query = query or self.upstream.query
        if base.endswith(b"/v1"):
            path = base.removesuffix(b"/v1") + path
        elif base and (path + b"/").startswith(b"/v1/"):
            path = base + path.removeprefix(b"/v1")
        if query:
            path += b"?" + query
        return self.upstream.copy_with(raw_path=path)

    def _passed_on(self, fields: Fields) -> Fields:
        """Gives an admitted request's fields for the server, which never hold the token."""
        fields = [field for field in fields if not self._holds_token(field)]
        return end_to_end(fields, b"host", b"expect", TOKEN_HEADER.encode(), REPAIR_HEADER.encode())

    def _holds_token(self, field: tuple[bytes, bytes]) -> bool:
        if not self._gate:
            return False
        return any(self._gate.is_password(token) for token in _tokens([field]))
