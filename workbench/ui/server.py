"""This module serves the page: on loopback unless told otherwise, and with no request to any other host."""

import gc
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import gradio as gr
import plotly
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.host import paths
from workbench.host.guard import Guard
from workbench.host.no_proxy import loopback_exemption
from workbench.host.password import PASSWORD_VARIABLE, password_for
from workbench.messages import say, shown
from workbench.types.errors import InputError, about
from workbench.ui.app import build_page
from workbench.ui.desks import Desks
from workbench.ui.launch import Launch
from workbench.ui.sign_in import SignIn, is_ticket, visitor_cookie

_MAX_UPLOAD = "256mb"
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
_THEME = gr.themes.Base(
    font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700))],
    font_mono=[gr.themes.LocalFont("IBM Plex Mono", (400, 700))],
)
_SCRIPTS = {"js": paths.ASSETS / "js", "plotly": Path(plotly.__file__).parent / "package_data"}


def serve_page(
    launch: Launch, host: str, port: int | None, *, open_browser: bool, on_ready: Callable[[str], None]
) -> None:
    """Serves until interrupted. `on_ready` gets the page's URL."""
    # Gradio starts by sending a request to itself.
    os.environ.update(loopback_exemption(os.environ))
    password = password_for(host)
    desks = Desks(replace(launch, has_password=bool(password)))
    middleware = [Middleware(Guard, has_password=bool(password)), Middleware(_OwnHostOnly)]
    if password:
        middleware.append(Middleware(SignIn, password=password, forget=desks.forget))
    routes = [Mount(f"/workbench/{name}", StaticFiles(directory=folder)) for name, folder in _SCRIPTS.items()]
    page = build_page(desks, visitor_cookie() if password else "")
    try:
        _, url, _ = page.launch(
            server_name=host,
            server_port=port,
            inbrowser=open_browser,
            auth=is_ticket if password else None,
            auth_message=shown(say("page.sign_in_hint", variable=PASSWORD_VARIABLE)),
            theme=_THEME,
            favicon_path=paths.ASSETS / "icon.svg",
            app_kwargs={"middleware": middleware, "routes": routes},
            max_file_size=_MAX_UPLOAD,
            prevent_thread_lock=True,
            quiet=True,
            footer_links=[],
            pwa=True,  # Gradio's page always asks for the manifest.
            # Environment variables could switch each of these on.
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
        )
    except OSError:
        # 7860 is Gradio's default port.
        raise InputError(about("--port", say("page.port_in_use", address=f"{host}:{port or 7860}"))) from None
    threading.Thread(target=_warm_up, daemon=True).start()
    on_ready(url)
    page.block_thread()


def _warm_up() -> None:
    import_module("workbench.backends.server.backend")  # The openai SDK takes seconds, which a keystroke should not.
    gc.freeze()  # A full collection would walk all of Gradio, and stall a stream for a third of a second.


class _OwnHostOnly:
    """This middleware tells the browser to load nothing from elsewhere, and to keep no script of an earlier release."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _POLICY
                if scope["path"].startswith("/workbench/"):
                    headers["Cache-Control"] = "no-cache"
            await send(message)

        await self._app(scope, receive, sending)
