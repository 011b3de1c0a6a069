"""This module looks out for a prompt that the server would cut in silence, before the proxy sends it on."""

import asyncio
import ipaddress
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Event, Thread
from typing import Literal

import anyio
import httpx2
from starlette.requests import ClientDisconnect

from workbench.backends.apis.reader import model_in
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import count
from workbench.backends.server.knowledge import server_at
from workbench.backends.window.forecast import SMALL_PROMPT, Cut, Forecast, most_tokens
from workbench.proxy.client import Client
from workbench.proxy.repair.upstream import Route
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Api
from workbench.types.schemas import Json

OnOverflow = Literal["ignore", "mark", "refuse"]

CUT_HEADER = "x-workbench-prompt-cut"

_MOST_BYTES_IN_PLACE = 2**18
"""Reading a larger request takes milliseconds, so it is done on a thread."""
_PRIVATE_NAMES = (".internal", ".local", ".localhost", ".lan", ".home.arpa", ".ts.net")


@dataclass(frozen=True)
class Overflow:
    """This is a request whose prompt does not fit."""

    request: Json
    cut: Cut
    is_refused: bool

    @property
    def field(self) -> tuple[bytes, bytes]:
        evidence = "exact" if self.cut.is_proven else "suspected"
        return CUT_HEADER.encode(), f"{evidence}; window={self.cut.window}; tokens={self.cut.tokens}".encode()


class Lookout:
    """A lookout serves one proxy, and remembers the window of each model."""

    def __init__(self, *, refuses: bool, preset: Preset | None) -> None:
        self._refuses = refuses
        self._preset = preset
        self._forecast = lru_cache(maxsize=64)(_forecast)

    async def overflow(self, client: Client, body: bytes, api: Api, route: Route) -> Overflow | None:
        """Returns the request's overflow, if one is in sight. Raises ClientDisconnect.

        The server is asked with the route's key, since the client's own headers may hold the proxy's password.
        """
        is_large = len(body) > _MOST_BYTES_IN_PLACE
        request, tokens = await anyio.to_thread.run_sync(_read, body) if is_large else _read(body)
        shape = APIS[api]
        forecast = self._forecast_for(request, shape, route)
        if not forecast:
            return None
        if not forecast.is_worth_asking(tokens):
            if forecast.takes_a_review():
                Thread(target=forecast.review, daemon=True).start()
            return None
        cut = await _asked(client, partial(forecast.cut, request, shape, tokens))
        if not cut:
            return None
        if self._preset_may_make_room(request, shape):
            cut = Cut(cut.window, cut.tokens, is_proven=False)
        asks_for_the_cut = request.get("truncation") == "auto" or request.get("truncate") is True
        return Overflow(request, cut, is_refused=self._refuses and cut.is_proven and not asks_for_the_cut)

    def _forecast_for(self, request: Json, shape: ApiShape, route: Route) -> Forecast | None:
        # Told not to trim, Ollama refuses a long prompt by itself.
        is_never_cut = shape.name == "ollama-chat" and request.get("truncate") is False
        if not model_in(request) or "prompt" in request or is_never_cut:
            return None
        window = count(shape.setting(request, "window"))
        with suppress(ValueError, InputError):
            return self._forecast(shape.base_url_of(str(route.url)), model_in(request), route.key, window)
        return None

    def _preset_may_make_room(self, request: Json, shape: ApiShape) -> bool:
        """A preset mostly adds to a prompt. But it may set the window, or send the tools in another form or in part."""
        if not self._preset:
            return False
        sends_all_tools = self._preset.prompt.tools_in == "field" and shape.call_limits(request).names is None
        changes_tools = bool(shape.functions(request)) and not sends_all_tools
        return changes_tools or "options" in self._preset.backend.extra


def is_hosted(upstream: httpx2.URL) -> bool:
    """Says whether the server is a service on the internet. Those refuse a long prompt, and are asked nothing."""
    if server_at(str(upstream)):
        return True
    try:
        is_private = not ipaddress.ip_address(upstream.host).is_global
    except ValueError:
        is_private = "." not in upstream.host or upstream.host.endswith(_PRIVATE_NAMES)
    return upstream.scheme == "https" and not is_private


def _forecast(base_url: str, model: str, key: str | None, _window_asked: int | None) -> Forecast:
    """The window is a part of the cache's key, since each size that is asked for has its own forecast."""
    return Forecast(base_url, model, key)


def _read(body: bytes) -> tuple[Json, int]:
    """Returns the request and the most tokens that it takes. One that is small or no JSON object counts as empty."""
    tokens = most_tokens(body)
    with suppress(ValueError, RecursionError):
        request = json.loads(body) if tokens >= SMALL_PROMPT else None
        if isinstance(request, dict):
            return request, tokens
    return {}, tokens


async def _asked(client: Client, question: partial[Cut | None]) -> Cut | None:
    """Asks on a thread, and gives up when the client hangs up. Raises ClientDisconnect."""
    stop = Event()
    cut: Cut | None = None

    async def ask() -> None:
        nonlocal cut
        # What is wrong with a malformed request is for the server to say.
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            # These are not anyio's threads, which the streams need while a question waits for a model to load.
            cut = await asyncio.to_thread(question, stop)

    try:
        if not await client.stays_for(ask):
            raise ClientDisconnect
    finally:
        stop.set()
    return cut
