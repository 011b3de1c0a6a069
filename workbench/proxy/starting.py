"""This module starts the proxy: as the work of its process, or in the background of a command that does more."""

import importlib
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from threading import Thread

import httpx2
import prometheus_client
import uvicorn
from starlette.applications import Starlette

from workbench.host.allowed import Allowed
from workbench.host.password import password_for
from workbench.messages import say
from workbench.proxy.expiry import deleting_old_runs
from workbench.proxy.overflow import OnOverflow
from workbench.proxy.repair.planners import RepairPolicy
from workbench.proxy.server import Proxy
from workbench.proxy.serving import Drain, DrainingServer, favour_the_event_loop
from workbench.proxy.tap import ListingRecorder, Recorder
from workbench.types.errors import InputError, WorkbenchError, about, innermost
from workbench.types.preset import Preset

_LOOPBACK = "127.0.0.1"
_CLIENT_IDLE_SECONDS = 620


@dataclass(frozen=True)
class ProxySettings:
    upstream: httpx2.URL
    repair: RepairPolicy | None
    max_age: timedelta | None
    """Older runs are deleted from the history. With None, none is."""
    allowed: Allowed
    on_overflow: OnOverflow

    def proxy(self, recorder: Recorder, host: str, secret_path: str = "") -> Proxy:
        return Proxy(
            self.upstream, recorder, self.repair, host, secret_path, allowed=self.allowed, on_overflow=self.on_overflow
        )


def upstream_url(upstream: str) -> httpx2.URL:
    """Reads the server's address as the user gave it. Raises InputError."""
    try:
        url = httpx2.URL(Preset().edited({"backend.base_url": upstream}).backend.base_url)
    except (InputError, httpx2.InvalidURL) as fault:
        raise InputError(about("upstream", innermost(str(fault))[1])) from None
    if not url.host:
        raise InputError(about("upstream", say("proxy.name_the_server")))
    return url


def serve_proxy(settings: ProxySettings, host: str, port: int, announce: Callable[[str], None], *, store: bool) -> None:
    """Serves until interrupted. `announce` gets the address, then a line for each chat exchange."""
    recorder = Recorder(announce, store=store)
    proxy = settings.proxy(recorder, host)
    listener = _listen(host, port)
    code = "proxy.repairing" if settings.repair else "proxy.serving"
    greeting = say(code, address=_address(host, listener), upstream=str(settings.upstream))
    server = _web_server(settings, proxy, recorder, on_ready=lambda: announce(greeting), on_expiry=recorder.announce)
    server.run([listener])


class BackgroundProxy:
    """A proxy on loopback that serves from a thread, so signals are left to its owner. It lists what it stores."""

    def __init__(self, settings: ProxySettings, ports: list[int], on_expiry: Callable[[str], None]) -> None:
        """Takes the first of `ports` that is free. `on_expiry` gets what there is to say about deleting old runs."""
        self.recorder = ListingRecorder()
        secret_path = f"/{secrets.token_hex(16)}" if password_for(_LOOPBACK) else ""
        proxy = settings.proxy(self.recorder, _LOOPBACK, secret_path)
        self._listener = _listen_on_one_of(ports)
        self.address = _address(_LOOPBACK, self._listener)
        self.admitting_address = self.address + secret_path
        """A request to this address needs no password. It is not to be shown."""
        self._started: Future[bool] = Future()
        self._server = _web_server(settings, proxy, self.recorder, lambda: self._started.set_result(True), on_expiry)
        self._thread = Thread(target=self._serve, daemon=True)

    def __enter__(self) -> "BackgroundProxy":
        self._thread.start()
        if not self._started.result():
            raise WorkbenchError(say("proxy.did_not_start"))
        return self

    def __exit__(self, *_: object) -> None:
        """Lets the requests under way finish, and waits until every run is stored."""
        self._server.should_exit = True
        self._thread.join()

    def _serve(self) -> None:
        try:
            self._server.run([self._listener])
        finally:
            if not self._started.done():
                self._started.set_result(False)


def _web_server(
    settings: ProxySettings,
    proxy: Proxy,
    recorder: Recorder,
    on_ready: Callable[[], None],
    on_expiry: Callable[[str], None],
) -> DrainingServer:
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    if settings.repair:
        # The first reply to need another round would otherwise load it, and hold up the streams beside it.
        importlib.import_module("workbench.backends.server.probe")

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with recorder.running(), proxy.http:
            favour_the_event_loop()
            on_ready()
            with deleting_old_runs(settings.max_age, on_expiry):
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
    return DrainingServer(config, drain, recorder.announce)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as fault:
        raise InputError(about("port", say("proxy.cannot_listen", host=host, port=port, why=fault.strerror))) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _listen_on_one_of(ports: list[int]) -> socket.socket:
    *preferred, last = ports
    for port in preferred:
        with suppress(InputError):
            return _listen(_LOOPBACK, port)
    return _listen(_LOOPBACK, last)


def _address(host: str, listener: socket.socket) -> str:
    host_in_url = f"[{host}]" if ":" in host else host
    bound_port = listener.getsockname()[1]
    return f"http://{host_in_url}:{bound_port}"
