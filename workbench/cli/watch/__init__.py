"""The command `watch`, which starts the proxy and the page, runs a command through them, and tells how that went."""

import os
import sys
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import typer

from workbench.cli import proxy as shared
from workbench.cli.terminal import tell
from workbench.cli.watch import program
from workbench.cli.watch.environment import watched_environment
from workbench.cli.watch.page import PageProcess
from workbench.cli.watch.verdicts import tell_verdicts
from workbench.messages import say

_ANY_FREE_PORT = 0


def watch(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="After --, a program and its arguments.")],
    upstream: shared.UpstreamOption,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="The proxy's. Default: 7870 or any free one.")
    ] = None,
    repair: shared.RepairFlag = False,
    preset: shared.PresetOption = None,
    max_rounds: shared.MaxRoundsOption = None,
    retries: shared.RetriesOption = None,
    delete_older_than: shared.AgeOption = None,
    on_overflow: shared.OverflowOption = None,
    allow_host: shared.HostsOption = None,
    allow_origin: shared.OriginsOption = None,
    stay: Annotated[
        bool | None, typer.Option("--stay/--no-stay", help="Serve the page afterwards. Default: only at a terminal.")
    ] = None,
) -> None:
    """Run an agent through the proxy, with the page beside it, and give the verdict on each of its conversations."""
    from workbench.proxy.starting import BackgroundProxy

    settings = shared.proxy_settings(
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
    program.check_it_exists(command[0])
    ports = [shared.USUAL_PORT, _ANY_FREE_PORT] if port is None else [port]
    proxy = BackgroundProxy(settings, ports, on_expiry=tell)
    # A hosted service needs a real key. A stand-in would hide one that the command loads itself, as from a .env file.
    lends_keys = settings.upstream.scheme == "http"
    environment = watched_environment(os.environ, proxy.admitting_address, lends_keys=lends_keys)
    with program.ending_in_order(), PageProcess() as page:
        with proxy:
            page_url = page.wait_for_url()
            tell(say("watch.page", url=page_url) if page_url else say("watch.no_page"))
            tell(say("watch.proxy", address=proxy.address, upstream=str(settings.upstream)))
            ended = program.run_to_its_end(command, environment)
        if ended.status:
            tell(say("watch.failed", status=ended.status))
        verdicts = tell_verdicts(proxy.recorder.run_ids, proxy.recorder.troubles, page_url)
        if stay is None:
            stay = verdicts.has_any and _has_a_person()
        if stay and page_url and not ended.stopped_by:
            with suppress(KeyboardInterrupt):
                tell(say("watch.staying", url=page_url))
                page.wait()
        elif page_url and verdicts.has_any:
            tell(say("watch.page_ended", port=urlsplit(page_url).port))
    raise typer.Exit(ended.status or (0 if verdicts.are_clean else 1))


def _has_a_person() -> bool:
    """Says whether somebody is there to end the page. With any stream redirected, it is taken to be a script."""
    is_interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    return is_interactive and program.has_the_terminal() and not os.environ.get("CI")
