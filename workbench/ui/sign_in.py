"""This module wraps Gradio's sign-in, so that guesses are slowed down and Sign out leaves nothing behind.

A visitor is whoever uses one browser until they sign out. A cookie holds their random name, under which their desks and
drafts are kept. That name admits nobody. It outlasts a restart, which Gradio's sign-in does not, so drafts come back.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Callable
from contextvars import ContextVar
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.host import paths
from workbench.host.password import Gate
from workbench.messages import say, shown

VISITOR: ContextVar[str] = ContextVar("visitor", default="")
"""The name of the visitor whose request is being served. It is empty where no password is set."""

_VISITOR_NAME = re.compile(r"[0-9a-f]{32}")
_COOKIE_SECONDS = 400 * 24 * 3600
"""This is the longest that browsers keep a cookie."""
_FORM_FIELDS = 8
_FIELD_BYTES = 2**14
_TICKET = secrets.token_urlsafe(32)
"""Gradio is given this in place of the password, once `Gate` has accepted the real one.

No visitor knows it, so nobody can sign in by a route that skips the gate's limit on guesses.
"""


def is_ticket(_name: str, given: str) -> bool:
    """Checks a sign-in for Gradio, which has the ticket only if the gate took the password."""
    return secrets.compare_digest(given.encode(), _TICKET.encode())


def visitor_cookie() -> str:
    """Gives the cookie's name. All ports of a host share their cookies, so each home has a name of its own."""
    digest = hashlib.sha256(os.fsencode(paths.home().absolute())).hexdigest()
    return f"workbench-visitor-{digest[:8]}"


class SignIn:
    """This ASGI middleware stands before Gradio's routes. It calls `forget` with a visitor who signs out."""

    def __init__(self, app: ASGIApp, password: str, forget: Callable[[str], None]) -> None:
        self._app = app
        self._gate = Gate(password)
        self._forget = forget
        self._cookie = visitor_cookie()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        visitor = request.cookies.get(self._cookie, "")
        if not _VISITOR_NAME.fullmatch(visitor):
            visitor = ""
            # A request without a visitor's name loses its cookies, and so counts as signed out. Otherwise it could
            # leave drafts that Sign out would not find.
            del MutableHeaders(scope=scope)["cookie"]
        route = (request.method, scope["path"].rstrip("/"))
        if route == ("POST", "/login"):
            return await self._sign_in(request, visitor or secrets.token_hex(16), send)
        if route == ("GET", "/logout"):
            return await self._sign_out(request, visitor, send)
        before = VISITOR.set(visitor)
        try:
            return await self._app(scope, receive, send)
        finally:
            VISITOR.reset(before)

    async def _sign_in(self, request: Request, visitor: str, send: Send) -> None:
        scope = request.scope
        admission = await self._gate.check(scope, [await _given_password(request)])
        if admission == "too_many":
            refusal = JSONResponse({"detail": shown(say("host.too_many_guesses"))}, 429, {"Retry-After": "5"})
            return await refusal(scope, request.receive, send)
        # The visitor's name replaces the typed user name, so that Gradio can end all of that browser's sign-ins
        # together.
        form = {"username": visitor, "password": _TICKET if admission == "admitted" else "refused"}
        body = urlencode(form).encode()
        headers = MutableHeaders(scope=scope)
        headers.update({"Content-Type": "application/x-www-form-urlencoded", "Content-Length": str(len(body))})

        async def receive_form() -> Message:
            return {"type": "http.request", "body": body}

        if admission == "admitted":
            send = self._setting_cookie(send, visitor, _COOKIE_SECONDS)
        return await self._app(scope, receive_form, send)

    async def _sign_out(self, request: Request, visitor: str, send: Send) -> None:
        scope = request.scope
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            # A link on another site must not cost anyone their drafts.
            return await RedirectResponse("./")(scope, request.receive, send)
        if visitor:
            await run_in_threadpool(self._forget, visitor)
        # Otherwise Gradio ends only a sign-in that has a secure cookie, which one over plain HTTP lacks.
        scope["query_string"] = b"all_session=true"
        return await self._app(scope, request.receive, self._setting_cookie(send, "", 0))

    def _setting_cookie(self, send: Send, value: str, seconds: int) -> Send:
        # It is not HttpOnly: each open tab watches it, to learn of a Sign out in another.
        cookie = f"{self._cookie}={value}; Max-Age={seconds}; Path=/; SameSite=Lax"

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        return sending


async def _given_password(request: Request) -> bytes:
    """Returns the password in the form. A form that is broken or too large has none."""
    try:
        form = await request.form(max_files=0, max_fields=_FORM_FIELDS, max_part_size=_FIELD_BYTES)
    except (HTTPException, MultiPartException, ClientDisconnect, ValueError):
        return b""
    return str(form.get("password", "")).encode(errors="replace")
