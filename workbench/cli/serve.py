"""The command `serve`, which starts the page."""

import os
from typing import Annotated

import typer

from workbench.cli.model_options import PresetArgument, with_model_options
from workbench.cli.terminal import tell
from workbench.messages import say
from workbench.types.options import Options


@with_model_options
def serve(
    preset: PresetArgument = "",
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Off loopback, set WORKBENCH_PASSWORD.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="Default: 7860 or the next free one.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Open on the tour, which needs no network or model.")] = False,
    replay: Annotated[str | None, typer.Option(metavar="RUN", help="Start with the replay of this run.")] = None,
    *,
    options: Options,
) -> None:
    """Open the page. A bare `workbench` does this."""
    # Gradio reads this as it is imported.
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from workbench.ui.launch import Launch
    from workbench.ui.server import serve_page

    launch = Launch.of(preset, options, replay, demo=demo)
    serve_page(launch, host, port, open_browser=not no_browser, on_ready=lambda url: tell(say("page.serving", url=url)))
