"""The command `proxy`, and the options that `watch` shares with it. `workbench.proxy` has the server."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from workbench.cli.terminal import tell
from workbench.host.allowed import Allowed, host_patterns, origin_patterns
from workbench.messages import say
from workbench.storage.ages import parse_age
from workbench.storage.preset_files import load_preset
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset

if TYPE_CHECKING:
    from workbench.proxy.overflow import OnOverflow
    from workbench.proxy.starting import ProxySettings

USUAL_PORT = 7870

UpstreamOption = Annotated[str, typer.Option(metavar="URL", help="The server, such as http://localhost:11434/v1.")]
RepairFlag = Annotated[
    bool, typer.Option("--repair", help="Continue cut replies, retry bad calls, and take calls out of the text.")
]
PresetOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="With --repair: apply this preset's prompt, decoding and remedies.")
]
MaxRoundsOption = Annotated[int | None, typer.Option(metavar="N", help="Continuations after a cut. Default: 3.")]
RetriesOption = Annotated[
    int | None, typer.Option(metavar="N", help="New attempts after a cut or a bad call. Default: 2.")
]
AgeOption = Annotated[
    str | None, typer.Option(metavar="AGE", help="Keep deleting all runs older than this, such as 30d. Default: none.")
]
OverflowOption = Annotated[
    Literal["ignore", "mark", "refuse"] | None,
    typer.Option(help="For a prompt that the server would cut in silence. Default: mark with --repair, else ignore."),
]
HostsOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", envvar="WORKBENCH_ALLOW_HOSTS", help="Also answer to this name, such as host.docker.internal."
    ),
]
OriginsOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ORIGIN",
        envvar="WORKBENCH_ALLOW_ORIGINS",
        help="Also serve this origin, such as http://localhost:3000. The word desktop allows desktop applications.",
    ),
]


def proxy(
    upstream: UpstreamOption,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = USUAL_PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Off loopback, set WORKBENCH_PASSWORD.")] = "127.0.0.1",
    repair: RepairFlag = False,
    preset: PresetOption = None,
    max_rounds: MaxRoundsOption = None,
    retries: RetriesOption = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="Store no run, and only count at /metrics.")] = False,
    delete_older_than: AgeOption = None,
    on_overflow: OverflowOption = None,
    allow_host: HostsOption = None,
    allow_origin: OriginsOption = None,
) -> None:
    """Sit between an application and its server, store each chat exchange as a run, and repair replies if asked."""
    from workbench.proxy.starting import serve_proxy

    settings = proxy_settings(
        upstream,
        preset,
        max_rounds,
        retries,
        delete_older_than,
        repair=repair,
        on_overflow=on_overflow,
        hosts=allow_host or [],
        origins=allow_origin or [],
    )
    with suppress(KeyboardInterrupt):
        serve_proxy(settings, host, port, tell, store=not no_store)


def proxy_settings(
    upstream: str,
    preset: str | None,
    max_rounds: int | None,
    retries: int | None,
    delete_older_than: str | None,
    *,
    repair: bool,
    on_overflow: "OnOverflow | None",
    hosts: list[str],
    origins: list[str],
) -> "ProxySettings":
    """Checks the shared options. Raises InputError."""
    from workbench.proxy.repair.planners import RepairPolicy
    from workbench.proxy.starting import ProxySettings, upstream_url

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
    try:
        max_age = None if delete_older_than is None else parse_age(delete_older_than)
    except InputError as error:
        raise InputError(about("--delete-older-than", str(error))) from None
    allowed = Allowed(
        hosts=_patterns("--allow-host", host_patterns, hosts),
        origins=_patterns("--allow-origin", origin_patterns, origins),
    )
    usual: OnOverflow = "mark" if repair else "ignore"
    return ProxySettings(upstream_url(upstream), policy, max_age, allowed, on_overflow or usual)


def _patterns(option: str, read: Callable[[list[str]], tuple[str, ...]], values: list[str]) -> tuple[str, ...]:
    try:
        return read(values)
    except InputError as error:
        raise InputError(about(option, str(error))) from None
