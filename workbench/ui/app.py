"""This module builds the Gradio app: one component, whose script draws the desk of its browser tab."""

import json
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder

from workbench.host import paths
from workbench.ui.desks import BrowserTab, Desks
from workbench.ui.frame.gestures import Gesture
from workbench.ui.frame.link import Seen
from workbench.ui.sign_in import VISITOR

TITLE = "LLM Output Workbench"

_FIRST_STYLES = ("design.css", "run.css")
"""The other stylesheets build on these."""
_START = """
import(new URL('workbench/js/page.js', location.href)).then(({ start }) => start(element, server, upload, '%s'))
"""


def build_page(desks: Desks, visitor_cookie: str) -> gr.Blocks:
    """Builds the app.

    `visitor_cookie` is the name of the cookie that the page watches: once it is gone, the visitor has signed out. The
    name is empty where no password is set.
    """

    def act(sent: dict[str, Any]) -> bool:
        gestures = [Gesture.model_validate(gesture) for gesture in sent["gestures"]]
        for gesture in gestures:
            gesture.uploads = list(filter(_was_uploaded, gesture.uploads))
        kept = desks.of(VISITOR.get(), BrowserTab.model_validate(sent))
        kept.act(gestures, int(sent["serial"]), str(sent.get("page", "")))
        return True

    def watch(sent: dict[str, Any]) -> str:
        """Answers in ASCII JSON, since a model's text may hold half a surrogate pair, which UTF-8 cannot."""
        link = desks.of(VISITOR.get(), BrowserTab.model_validate(sent)).link
        return json.dumps(link.watch(Seen.model_validate(sent)))

    page = gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True)
    with page:
        gr.HTML(
            html_template='<div class="wb" id="workbench"></div>',
            head=f"<style>{_styles()}</style>",
            js_on_load=_START % visitor_cookie,
            server_functions=[act, watch],
            apply_default_css=False,
        )
    return page


def _styles() -> str:
    """Returns all the stylesheets as one text. Gradio's own `css` option would rewrite the rules, and drop some."""
    files = sorted(paths.ASSETS.glob("*.css"), key=lambda path: (path.name not in _FIRST_STYLES, path))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def _was_uploaded(path: Path) -> bool:
    """Says whether Gradio stored the file. Any other path would let a visitor read and delete the server's files."""
    return path.is_file() and path.resolve().is_relative_to(Path(get_upload_folder()).resolve())
