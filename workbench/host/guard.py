"""Keeps other web sites, and other machines, away from the page and the proxy."""

import ipaddress
import os
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.messages import say, shown
from workbench.types.errors import InputError, about

PASSWORD_VARIABLE = "WORKBENCH_PASSWORD"

_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9.-]+)(:[0-9]*)?")


def is_loopback(host: str) -> bool:
    """Whether a name or address, without a port, can only mean this machine."""
    name = host.lower().removeprefix("[").removesuffix("]").removesuffix(".")
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def password_for(host: str) -> str | None:
    """None on loopback. Raises InputError for any other address while no password is set."""
    if is_loopback(host):
        return None
    if not (password := os.environ.get(PASSWORD_VARIABLE, "").strip()):
        raise InputError(about("host", say("host.needs_password", host=host or "0.0.0.0", variable=PASSWORD_VARIABLE)))
    return password


class Guard:
    """ASGI middleware that answers 403 to what a browser sends on another site's behalf.

    `host` is the address listened on. Off loopback any name may be the machine's own, so there it takes a password,
    which the caller checks, to stop a site that points its name at this machine.
    """

    def __init__(self, app: ASGIApp, host: str = "127.0.0.1") -> None:
        self._app = app
        self._on_loopback = is_loopback(host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (reason := self._refusal(scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(f"{shown(reason)}\n", 403)(scope, receive, send)

    def _refusal(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        if self._on_loopback and not all(map(_names_this_machine, headers.getlist("host"))):
            return say("host.foreign_host")
        if _is_cross_site(headers) and not _is_a_followed_link(scope, headers):
            return say("host.cross_site")
        return ""


def _names_this_machine(host_header: str) -> bool:
    match = _HOST_AND_PORT.fullmatch(host_header.lower())
    return bool(match and is_loopback(match[1]))


def _is_cross_site(headers: Headers) -> bool:
    # Browsers send Sec-Fetch-Site only to secure origins, loopback among them. "same-site" is another port's page.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "?").lower()


def _is_a_followed_link(scope: Scope, headers: Headers) -> bool:
    """The other site cannot read such a page, nor lay its own over it, as it could with a frame."""
    asked = (scope.get("method"), headers.get("sec-fetch-mode"), headers.get("sec-fetch-dest"))
    return asked == ("GET", "navigate", "document")
