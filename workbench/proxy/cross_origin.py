"""This module lets a browser use the proxy for an origin that the user has allowed, by the rules of CORS."""

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.host.allowed import Allowed


class CrossOrigin:
    """This ASGI middleware answers an allowed origin's preflight, which never has a token, and lets it read replies.

    Any other request and its response pass untouched.
    """

    def __init__(self, app: ASGIApp, allowed: Allowed) -> None:
        self._app = app
        self._allowed = allowed
        self._with_cors = CORSMiddleware(
            self._without_the_servers_cors,
            allow_origin_regex=".*",  # It only gets the requests of allowed origins.
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_allowed = self._allowed.has_origin(Headers(scope=scope).get("origin", ""))
        app = self._with_cors if is_allowed else self._app
        await app(scope, receive, send)

    async def _without_the_servers_cors(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Ollama refuses an origin that is not on its own list, and a browser refuses a reply with two permissions."""

        async def send_without_permissions(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields = [field for field in message["headers"] if not field[0].lower().startswith(b"access-control-")]
                message = {**message, "headers": fields}
            await send(message)

        fields = [field for field in scope["headers"] if field[0] != b"origin"]
        await self._app({**scope, "headers": fields}, receive, send_without_permissions)
