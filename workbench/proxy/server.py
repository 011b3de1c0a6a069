"""This module is a reverse proxy for one server. It records chat exchanges, and on request repairs them."""

import hmac
from contextlib import suppress
from functools import lru_cache, partial

import httpx2
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from workbench.backends.apis.registry import REPAIRABLE, api_at
from workbench.conversations.links import CONVERSATION_HEADER, links_in
from workbench.host.allowed import Allowed
from workbench.host.guard import Guard, is_loopback
from workbench.host.password import PASSWORD_VARIABLE, Admission, Gate, password_for
from workbench.messages import say
from workbench.proxy.client import Client, Fields, end_to_end, error
from workbench.proxy.cross_origin import CrossOrigin
from workbench.proxy.metrics import Increment
from workbench.proxy.overflow import Lookout, OnOverflow, Overflow, is_hosted
from workbench.proxy.passage import Passage
from workbench.proxy.refusal import refusal
from workbench.proxy.repair.exchange import RepairedExchange, without_stalling
from workbench.proxy.repair.planners import MAX_REQUEST_BYTES, RepairPolicy
from workbench.proxy.repair.upstream import Route
from workbench.proxy.tap import Recorder, Tap
from workbench.types.passing import PassedThrough
from workbench.types.record import Api, Run

TOKEN_HEADER = "x-workbench-token"
RUN_HEADER = "x-workbench-run"
REPAIR_HEADER = "x-workbench-repair"

_CONNECT_SECONDS = 30
_REUSE_SECONDS = 2
"""An idle connection to the upstream is used again for this long.

That is below the 5 s after which common servers close one, so that no request meets one as it closes.
"""


def _tokens(fields: Fields) -> list[bytes]:
    """Returns what a request offers as the proxy's password: its token header, and its API key.

    Each counts once, so a request holds two guesses at most.
    """
    by_name = dict(fields)
    scheme, _, key = by_name.get(b"authorization", b"").partition(b" ")
    bearer_key = key if scheme.lower() == b"bearer" else b""
    return [by_name.get(TOKEN_HEADER.encode(), b""), bearer_key or by_name.get(b"x-api-key", b"")]


@lru_cache(maxsize=32)
def _with_path(url: httpx2.URL, path: bytes) -> httpx2.URL:
    """Building a URL is slow, and clients ask for the same few again and again."""
    return url.copy_with(raw_path=path)


def _is_switched_off(client: Client) -> bool:
    return client.request.headers.get(REPAIR_HEADER, "").strip().lower() == "off"


async def _exchange(
    policy: RepairPolicy, client: Client, route: Route, api: Api, run: Run
) -> RepairedExchange | PassedThrough:
    """Returns the exchange that repairs a chat request, or else why the request passes through."""
    if _is_switched_off(client):
        return PassedThrough.because("header_off")
    if api not in REPAIRABLE:
        return PassedThrough.because("other_api")
    body = await client.peek(MAX_REQUEST_BYTES)
    if body is None:
        return PassedThrough.because("too_large", mib=MAX_REQUEST_BYTES >> 20)
    planner = await without_stalling(partial(policy.planner, api, body, route), len(body))
    if isinstance(planner, PassedThrough):
        return planner
    return RepairedExchange(client, planner, run, len(body))


class Proxy:
    """The ASGI application. If a password is set, it serves only the requests that carry it as their token.

    A path that starts with `secret_path` needs no token. That is for a client of which only the base URL can be set.
    """

    def __init__(
        self,
        upstream: httpx2.URL,
        recorder: Recorder,
        repair: RepairPolicy | None,
        host: str,
        secret_path: str = "",
        *,
        allowed: Allowed | None = None,
        on_overflow: OnOverflow = "ignore",
    ) -> None:
        self.upstream = upstream
        self.http = httpx2.AsyncClient(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=_REUSE_SECONDS),
            # How long to wait for an answer is the application's decision.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            trust_env=not is_loopback(upstream.host),
        )
        self._recorder = recorder
        self._repair = repair
        self._secret_path = secret_path
        password = password_for(host)
        self._gate = Gate(password) if password else None
        allowed = allowed or Allowed()
        self._guarded = Guard(CrossOrigin(self._serve, allowed), has_password=bool(password), allowed=allowed)
        self._lookout = None
        if on_overflow != "ignore" and not is_hosted(upstream):
            self._lookout = Lookout(refuses=on_overflow == "refuse", preset=repair.preset if repair else None)
        self._only_records = not repair and on_overflow == "ignore"
        # A proxy that only records stays invisible, and llama-server has a /health and /metrics of its own.
        self._has_own_routes = not self._only_records or not recorder.stores

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A load balancer has no token, and names the service as its host.
        is_health_check = self._has_own_routes and scope["path"] == "/health"
        if is_health_check:
            await JSONResponse({"status": "ok"})(scope, receive, send)
        else:
            await self._guarded(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        admission: Admission = "admitted"
        if self._has_secret_path(scope):
            length = len(self._secret_path)
            scope = {**scope, "path": scope["path"][length:] or "/", "raw_path": scope["raw_path"][length:] or b"/"}
        elif self._gate:
            admission = await self._gate.check(scope, _tokens(scope["headers"]))
        client = Client(scope, receive, send)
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
            await self._chat(client, Route(self.http, url, fields), api)
        return None

    async def _chat(self, client: Client, route: Route, api: Api) -> None:
        """Repairs a chat request if that is switched on and safe. Otherwise it forwards the request and records it."""
        headers = self._for_recorder(client)
        run = Run(source="proxy", links=links_in(headers))
        if not self._only_records and self._recorder.stores:
            client.own_fields.append((RUN_HEADER.encode(), run.id.encode()))
        overflow = await self._overflow(client, route, api)
        if overflow:
            self._recorder.metrics.add([Increment("cut_prompts", "refused" if overflow.is_refused else "marked")])
            if overflow.is_refused:
                client.own_fields.append(overflow.field)
                tap = self._recorder.tap(run.id, str(route.url), headers)
                return await Passage(client, tap).turn_back(refusal(overflow, api, client, run.id))
            client.success_fields.append(overflow.field)
        passed_through = None
        if self._repair:
            exchange = await _exchange(self._repair, client, route, api, run)
            if isinstance(exchange, RepairedExchange):
                return await exchange.serve(lambda: self._recorder.keep(run, headers))
            passed_through = exchange
        tap = self._recorder.tap(run.id, str(route.url), headers, passed_through)
        return await Passage(client, tap).run(self.http, route.url, route.fields)

    async def _overflow(self, client: Client, route: Route, api: Api) -> Overflow | None:
        if not self._lookout or _is_switched_off(client) or api not in REPAIRABLE:
            return None
        body = await client.peek(MAX_REQUEST_BYTES)
        return await self._lookout.overflow(client, body, api, route) if body else None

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
        return _with_path(self.upstream, path)

    def _passed_on(self, fields: Fields) -> Fields:
        """Gives an admitted request's fields for the server, which never hold the token."""
        fields = [field for field in fields if not self._holds_token(field)]
        own_headers = (name.encode() for name in (TOKEN_HEADER, REPAIR_HEADER, CONVERSATION_HEADER))
        return end_to_end(fields, b"host", b"expect", *own_headers)

    def _for_recorder(self, client: Client) -> dict[str, str]:
        """Gives the request's headers with the token only in its own header.

        The recorder blanks it there too, and does not take it for the key with which to ask the server.
        """
        headers = dict(client.request.headers)
        for field in filter(self._holds_token, client.request.headers.raw):
            headers.pop(field[0].decode("latin-1"), None)
            headers[TOKEN_HEADER] = b"".join(_tokens([field])).decode("latin-1")
        return headers

    def _has_secret_path(self, scope: Scope) -> bool:
        secret = self._secret_path.encode()
        return bool(secret) and hmac.compare_digest(scope["raw_path"][: len(secret)], secret)

    def _holds_token(self, field: tuple[bytes, bytes]) -> bool:
        if not self._gate:
            return False
        return any(self._gate.is_password(token) for token in _tokens([field]))
