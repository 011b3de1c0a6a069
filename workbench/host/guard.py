"""This module keeps other web sites, and other machines, away from the page and the proxy."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.host.allowed import Allowed
from workbench.messages import say, shown

_HOST_AND_PORT = re.compile(
    r"""
    (?P<host> \[ [0-9a-f:.]+ \] | [a-z0-9_.-]+ ) # [::1] or localhost
    (?: : [0-9]* )?                              # :7860
    """,
    re.VERBOSE,
)
_POLICY_VIOLATION = 1008
"""This code closes a WebSocket that is not allowed."""


def is_loopback(host: str) -> bool:
    """Says whether a name or address, without a port, can only mean this machine."""
    name = host.lower().removeprefix("[").removesuffix("]").removesuffix(".")
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


class Guard:
    """This ASGI middleware answers 403 to what a browser sends on another site's behalf.

    Without a password it also refuses a Host header that names another machine, to stop a site that points its name at
    this one. With a password, which the caller checks, any name may be the machine's own or that of a tunnel to it.

    `allowed` has the hosts and origins that pass as well. It is None where there is no such setting, as on the page.
    """

    def __init__(self, app: ASGIApp, *, has_password: bool, allowed: Allowed | None = None) -> None:
        self._has_setting = allowed is not None
        self._allowed = allowed or Allowed()
        self._app = app
        self._has_password = has_password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reason = self._refusal(scope)
        if not reason:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        else:
            response = PlainTextResponse(f"{shown(reason)}\n", 403)
            await response(scope, receive, send)

    def _refusal(self, scope: Scope) -> str:
        """Says why a request is refused, or nothing if it may pass."""
        if scope["type"] == "lifespan":
            return ""
        headers = Headers(scope=scope)
        if not self._has_password and not all(map(self._takes_host, headers.getlist("host"))):
            return say("host.host_not_allowed" if self._has_setting else "host.foreign_host")
        if self._allowed.has_origin(_origin_of(headers)):
            return ""
        if _is_cross_site(headers) and not _is_a_followed_link(scope, headers):
            return say("host.origin_not_allowed" if self._has_setting else "host.cross_site")
        return ""

    def _takes_host(self, host_header: str) -> bool:
        match = _HOST_AND_PORT.fullmatch(host_header.lower())
        if not match:
            return False
        return is_loopback(match["host"]) or self._allowed.has_host(match["host"])


def _origin_of(headers: Headers) -> str:
    """A web page's fetch from another site always names its origin. That of an Electron window may name none."""
    is_fetch = headers.get("sec-fetch-mode") == "cors"
    return headers.get("origin", "file://" if is_fetch else "")


def _is_cross_site(headers: Headers) -> bool:
    """Says whether a browser sent the request for another site's page. A client that is no browser passes."""
    # Browsers send Sec-Fetch-Site only to secure origins, loopback among them. "same-site" is another port's page.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    if origin is None:
        return False
    # A tunnel may rewrite Host. Another site cannot make a browser send X-Forwarded-Host.
    forwarded_host = headers.get("x-forwarded-host", "").partition(",")[0].strip()
    own_names = {name.lower() for name in (headers.get("host"), forwarded_host) if name}
    _, _, origin_host = origin.partition("://")
    return origin_host.lower() not in own_names


def _is_a_followed_link(scope: Scope, headers: Headers) -> bool:
    """A followed link is safe: the other site cannot read the page, nor lay its own over it as over a frame."""
    asked = (scope.get("method"), headers.get("sec-fetch-mode"), headers.get("sec-fetch-dest"))
    return asked == ("GET", "navigate", "document")
