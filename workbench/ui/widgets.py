"""The page's own components, each a `gr.HTML` with a script from assets/js, and how handlers are attached."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import gradio as gr
from gradio.blocks import Block
from gradio.components import Component
from gradio.events import Dependency

from workbench.host import paths
from workbench.views.html import render

Values = dict[Any, Any]
"""By component: what a handler gets, and what it gives back."""


def custom(script: str, template: str, value: Any, classes: str = "", **props: Any) -> gr.HTML:
    source = (paths.ASSETS / "js" / f"{script}.js").read_text(encoding="utf-8")
    return gr.HTML(
        value,
        html_template=template,
        js_on_load=source,
        apply_default_css=False,
        elem_classes=["wb", *classes.split()],
        **props,
    )


def panel(html: str = "", **props: Any) -> gr.HTML:
    """Shows what `views` rendered, and takes no room while empty. Never use `{{value}}`: Gradio would evaluate it."""
    return custom("panel", "${value}", html, "panel", **props)


def downloader() -> gr.HTML:
    """Give it `file(...)` to make the browser save that."""
    return custom("download", "", {}, "unseen")


def file(name: str, text: str) -> dict[str, str]:
    return {"name": name, "text": text, "nonce": secrets.token_hex(4)}


def said(line: str) -> str:
    return render("messages", lines=[line])


def complaint(error: Exception | str) -> str:
    return render("messages", errors=[str(error)])


def on(
    triggers: Sequence[Any],
    handler: Callable[..., Any],
    inputs: Iterable[Component] = (),
    outputs: Iterable[Block] = (),
    **options: Any,
) -> Dependency:
    """The handler takes and gives `Values`. Handlers never queue behind each other: the model has its own lock.

    A trigger may also be one earlier handler, whose end then starts this one.
    """
    attach = triggers[0].then if isinstance(triggers[0], Dependency) else partial(gr.on, triggers)
    event: Dependency = attach(
        handler,
        set(inputs) or None,
        list(dict.fromkeys(outputs)),
        show_progress="hidden",
        show_progress_on=[],
        api_visibility="private",
        concurrency_limit=None,
        **{"trigger_mode": "multiple", **options},
    )
    return event
