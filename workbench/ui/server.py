"""Serving the page: on loopback unless told otherwise, and with no request to any other host."""

import gc
import secrets
from collections.abc import Callable

import gradio as gr
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.host import paths
from workbench.host.guard import Guard, password_for
from workbench.types.errors import InputError
from workbench.ui.app import build_page
from workbench.ui.launch import Launch

_MAX_UPLOAD = "256mb"
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
_THEME = gr.themes.Base(
    primary_hue="blue",
    neutral_hue="slate",
    spacing_size="sm",
    text_size="sm",
    font=["system-ui", "sans-serif"],
    font_mono=["ui-monospace", "monospace"],
).set(
    body_text_color_subdued="*neutral_500",
    input_placeholder_color="*neutral_500",
    input_placeholder_color_dark="*neutral_400",
    checkbox_border_color="*neutral_400",
    checkbox_border_color_dark="*neutral_400",
    color_accent="*primary_600",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
)


def serve_page(
    launch: Launch, host: str, port: int | None, *, open_browser: bool, announce: Callable[[str], None]
) -> None:
    password = password_for(host) or ""

    def admits(_name: str, given: str) -> bool:
        return secrets.compare_digest(given.encode(), password.encode())

    page = build_page(launch)
    try:
        _, url, _ = page.launch(
            server_name=host,
            server_port=port,
            inbrowser=open_browser,
            auth=admits if password else None,
            auth_message="Any name will do; the password is WORKBENCH_PASSWORD.",
            theme=_THEME,
            css_paths=sorted(paths.ASSETS.glob("*.css")),
            app_kwargs={"middleware": [Middleware(Guard, host=host), Middleware(_OwnHostOnly)]},
            max_file_size=_MAX_UPLOAD,
            prevent_thread_lock=True,
            quiet=True,
            footer_links=[],
            # Environment variables could switch each of these on.
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
        )
    except OSError:
        raise InputError(f"--port: cannot listen on {host}:{port or 7860}; it may be in use") from None
    gc.freeze()  # A full collection would walk all of Gradio, and stall a stream for a third of a second.
    announce(f"The workbench is at {url} (Ctrl+C ends it).")
    page.block_thread()


class _OwnHostOnly:
    """Tells the browser to load nothing from elsewhere."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        await self._app(scope, receive, sending)
