"""The commands `runs`, `report` and `export-run`, which list stored runs and write one out."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from workbench.capture import monitor
from workbench.cli.model_options import JsonFlag, RunArgument
from workbench.cli.terminal import print_json, show, tell
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage.store import Filter, Store, load_run
from workbench.types.findings import Code
from workbench.types.vocabulary import Cause, Outcome, RepairResult

_LISTED = 50
_NoPromptFlag = Annotated[bool, typer.Option("--no-prompt", help="Leave out the prompt's text.")]


def runs(
    search: Annotated[str, typer.Option(metavar="WORDS", help="In the id, verdict, input or answer.")] = "",
    outcome: Annotated[Outcome | None, typer.Option()] = None,
    cause: Annotated[Cause | None, typer.Option(metavar="CAUSE", help="Of any round's ending.")] = None,
    finding: Annotated[Code | None, typer.Option(metavar="CODE")] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="As the list shows it.")] = "",
    preset: Annotated[str, typer.Option(metavar="NAME")] = "",
    source: Annotated[Literal["workbench", "replay", "import", "proxy"] | None, typer.Option()] = None,
    repair: Annotated[RepairResult | None, typer.Option(help="How the proxy's repair went.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=2**31, metavar="N", help="Default: 50, or all with --json.")
    ] = None,
    delete: Annotated[list[str] | None, typer.Option(metavar="RUN", help="Delete this run. Repeatable.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List stored runs, the latest first, and warn if too many were cut."""
    store = Store()
    wanted = Filter(search, outcome or "", cause or "", finding or "", model, preset, source or "")
    wanted = replace(wanted, repaired=repair == "repaired", repair_failed=repair == "failed")
    if delete:
        # All are looked up first, so that an unknown id deletes nothing.
        run_ids = [store.get(run_id).id for run_id in delete]
        deleted = store.delete(run_ids)
        tell(say("cli.deleted", count=deleted))
    elif as_json:
        for record in store.records(wanted, limit or -1):
            print_json(record)
    else:
        for run in store.summaries(wanted, limit or _LISTED):
            verdict = monitor.marked_verdict(run)
            show(say("cli.listed_run", id=run.id, outcome=run.outcome, model=run.model, verdict=verdict))
        for alarm in monitor.alarms(monitor.watched(wanted), "model"):
            tell(say("cli.warning", warning=alarm))


def report(
    run: RunArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html")],
    before: Annotated[
        str, typer.Option(metavar="RUN", help="Show it beside this run. Default: the one it fixes.")
    ] = "",
    no_prompt: _NoPromptFlag = False,
) -> None:
    """Write a run as one HTML file that opens offline."""
    from workbench.views.report import run_report

    reported = load_run(run)
    earlier = load_run(before) if before else None
    write_text(output, run_report(reported, earlier, with_prompt=not no_prompt))
    tell(say("cli.wrote", path=str(output)))


def export_run(
    run: RunArgument,
    form: Annotated[Literal["json", "curl", "python", "pytest"], typer.Option("--as")] = "json",
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE")] = None,
    no_prompt: _NoPromptFlag = False,
) -> None:
    """Export a run as its record, a curl command, a Python script or a regression test."""
    from workbench.views import exports

    text = exports.export_run(load_run(run), form, with_prompt=not no_prompt)
    if output:
        write_text(output, text)
    else:
        print_json(text.rstrip("\n"))
