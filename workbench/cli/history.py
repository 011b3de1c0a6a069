"""The commands `runs`, `report` and `export-run`, which list or delete stored runs, and write one out."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from workbench.capture import monitor
from workbench.cli.model_options import JsonFlag, RunArgument
from workbench.cli.terminal import print_json, show, tell
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage.ages import parse_age
from workbench.storage.conversations import Conversations
from workbench.storage.store import EVERY_RUN, Filter, Store, load_run
from workbench.types.errors import InputError, about
from workbench.types.findings import Code
from workbench.types.vocabulary import Cause, Outcome, RepairResult

_LISTED = 50
_NoPromptFlag = Annotated[bool, typer.Option("--no-prompt", help="Leave out the prompt's text.")]


def runs(
    search: Annotated[
        str, typer.Option(metavar="WORDS", help="Only runs with these in the id, verdict, input or answer.")
    ] = "",
    outcome: Annotated[Outcome | None, typer.Option(help="Only runs that ended so.")] = None,
    cause: Annotated[
        Cause | None, typer.Option(metavar="CAUSE", help="Only runs with a round that ended so, such as max_tokens.")
    ] = None,
    finding: Annotated[Code | None, typer.Option(metavar="CODE", help="Only runs with this finding.")] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="Only this model, as the list shows it.")] = "",
    preset: Annotated[str, typer.Option(metavar="NAME", help="Only runs of this preset.")] = "",
    source: Annotated[
        Literal["workbench", "replay", "import", "proxy"] | None, typer.Option(help="Only runs from here.")
    ] = None,
    repair: Annotated[RepairResult | None, typer.Option(help="Only runs whose repair by the proxy went so.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=2**31, metavar="N", help="Default: 50, or all with --json.")
    ] = None,
    delete: Annotated[list[str] | None, typer.Option(metavar="RUN", help="Delete this run. Repeatable.")] = None,
    delete_older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete every run older than this, such as 12h, 30d or 2w.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List stored runs, the latest first, and warn if too many were cut."""
    store = Store()
    wanted = Filter(search, outcome or "", cause or "", finding or "", model, preset, source or "")
    wanted = replace(wanted, repaired=repair == "repaired", repair_failed=repair == "failed")
    if delete_older_than is not None:
        age = _age(delete_older_than, is_alone=wanted == EVERY_RUN and not limit and not delete)
        tell(say("cli.deleted", count=store.delete_older_than(age)))
    elif delete:
        # All are looked up first, so that an unknown id deletes nothing.
        run_ids = [store.summary(run_id).id for run_id in delete]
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


def _age(given: str, *, is_alone: bool) -> timedelta:
    """Returns the age to delete by. Beside a filter it is refused, since it would delete more than was meant."""
    try:
        if not is_alone:
            raise InputError(say("storage.age_stands_alone"))
        return parse_age(given)
    except InputError as error:
        raise InputError(about("--delete-older-than", str(error))) from None


def report(
    run: RunArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The file to write.")],
    before: Annotated[
        str, typer.Option(metavar="RUN", help="Show it beside this run. Default: the one it fixes.")
    ] = "",
    no_prompt: _NoPromptFlag = False,
    conversation: Annotated[
        bool, typer.Option("--conversation", help="Write the whole conversation with this id, or that RUN is in.")
    ] = False,
) -> None:
    """Write a run or its conversation as one HTML file that opens offline."""
    from workbench.views.report import conversation_report, run_report

    if conversation and before:
        raise InputError(say("thread.before_needs_a_run"))
    if conversation:
        page = conversation_report(Conversations().get(run), with_prompt=not no_prompt)
    else:
        reported = load_run(run)
        earlier = load_run(before) if before else None
        page = run_report(reported, earlier, with_prompt=not no_prompt)
    write_text(output, page)
    tell(say("cli.wrote", path=str(output)))


def export_run(
    run: RunArgument,
    form: Annotated[
        Literal["json", "curl", "python", "pytest"], typer.Option("--as", help="The form to export.")
    ] = "json",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    no_prompt: _NoPromptFlag = False,
) -> None:
    """Export a run as its record, a curl command, a Python script or a regression test."""
    from workbench.views import exports

    text = exports.export_run(load_run(run), form, with_prompt=not no_prompt)
    if output:
        write_text(output, text)
    else:
        print_json(text.rstrip("\n"))
