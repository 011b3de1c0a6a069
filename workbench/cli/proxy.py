"""`workbench proxy`."""

from contextlib import suppress
from typing import Annotated

import typer

from workbench.cli.terminal import tell


def proxy(
    upstream: Annotated[str, typer.Option(metavar="URL", help="The server, such as http://localhost:11434/v1.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 7870,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Off loopback, set WORKBENCH_PASSWORD.")] = "127.0.0.1",
) -> None:
    """Sit between an application and its server, and store each chat exchange as a run."""
    from workbench.proxy.server import serve_proxy

    with suppress(KeyboardInterrupt):
        serve_proxy(upstream, host, port, tell)
