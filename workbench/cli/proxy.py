"""The command `proxy`, which checks its options and starts the server in `workbench.proxy`."""

from contextlib import suppress
from typing import Annotated

import typer

from workbench.cli.terminal import tell
from workbench.messages import say
from workbench.storage.preset_files import load_preset
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset


def proxy(
    upstream: Annotated[str, typer.Option(metavar="URL", help="The server, such as http://localhost:11434/v1.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 7870,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Off loopback, set WORKBENCH_PASSWORD.")] = "127.0.0.1",
    repair: Annotated[
        bool, typer.Option("--repair", help="Continue cut replies, retry bad calls, and take calls out of the text.")
    ] = False,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also apply this preset's prompt, decoding and remedies.")
    ] = None,
    max_rounds: Annotated[int | None, typer.Option(metavar="N", help="Continuations after a cut. Default: 3.")] = None,
    retries: Annotated[int | None, typer.Option(metavar="N", help="New attempts at a bad call. Default: 2.")] = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="Keep the counts at /metrics, and no text.")] = False,
) -> None:
    """Sit between an application and its server, store each chat exchange as a run, and repair replies if asked."""
    from workbench.proxy.repair.planners import RepairPolicy
    from workbench.proxy.server import serve_proxy

    repair_options = {"--preset": preset, "--max-rounds": max_rounds, "--retries": retries}
    for option, value in repair_options.items():
        if value is not None and not repair:
            raise InputError(about(option, say("proxy.needs_repair")))
    chosen = load_preset(preset) if preset else Preset()
    chosen = with_options(chosen, Options(max_rounds=max_rounds, retries=retries))
    policy = None
    if repair:
        recovery = chosen.recovery.model_copy(update={"degrade": False})
        policy = RepairPolicy(recovery, chosen if preset else None)
    with suppress(KeyboardInterrupt):
        serve_proxy(upstream, host, port, tell, policy, store=not no_store)
