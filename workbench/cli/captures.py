"""`workbench import` and `workbench rerun`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from workbench.backends.server.keys import key_for
from workbench.capture.importing import import_file
from workbench.capture.rerun.causes import SAMPLES, Search
from workbench.capture.rerun.repeats import MOST_REPEATS, Repeats
from workbench.capture.rerun.sending import Sending
from workbench.cli.model_options import JsonFlag, RunArgument, with_model_options
from workbench.cli.terminal import describe, print_json, printable, showing_progress, stop_on_interrupt, tell
from workbench.engine.events import Finished
from workbench.storage.store import Store, load_run
from workbench.types.options import Options
from workbench.types.record import Run

_REPLY_CHARS = 600


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON, curl, HAR, a log or text; - for standard input.")],
    as_json: JsonFlag = False,
) -> None:
    """Store the exchanges in a file as runs, and say how each ended."""
    runs = import_file(Path("/dev/stdin") if str(file) == "-" else file)
    for run in runs:
        if as_json:
            print_json(run.model_dump_json())
        else:
            print(printable(_account(run)))
    raise typer.Exit(0 if all(run.usable for run in runs) else 1)


@with_model_options
def rerun(
    run: RunArgument,
    times: Annotated[
        int | None, typer.Option("-n", min=1, max=MOST_REPEATS, metavar="N", help="Default: 1, or 3 for each change.")
    ] = None,
    find_cause: Annotated[bool, typer.Option("--find-cause", help="Then change one thing at a time.")] = False,
    as_json: JsonFlag = False,
    *,
    options: Options,
) -> None:
    """Send a run's first request again, unchanged, and count how often its fault returns."""
    stored = Store().find(run)
    sending = Sending.of(stored or load_run(run), options, trusted=stored is not None)
    repeats = Repeats(replace(sending, key=key_for(sending.settings)), times or (SAMPLES if find_cause else 1))
    search = Search(repeats) if find_cause else None
    with stop_on_interrupt() as stop:
        for event in showing_progress((search or repeats).events(stop)):
            if as_json and isinstance(event, Finished):
                print_json(event.run.model_dump_json())
    lines = [*_folded(repeats), repeats.summary(), *(_findings(search) if search else [])]
    for line in lines:
        tell(line) if as_json else print(printable(line))
    raise typer.Exit(0 if repeats.runs and all(one.usable for one in repeats.runs) else 1)


def _account(run: Run) -> str:
    lines = [f"{run.id}  {run.verdict}", *map(describe, run.findings)]
    if capture := run.capture:
        for title, notes in (("known", capture.known), ("inferred", capture.inferred), ("ask for", capture.ask)):
            lines += [f"  {title}: {note}" for note in notes]
    return "\n".join(lines)


def _folded(repeats: Repeats) -> list[str]:
    return [
        f"{len(group)} x {group[0].verdict} Run {group[0].id}\n{group[0].text[-_REPLY_CHARS:]}\n"
        for group in repeats.folded()
    ]


def _findings(search: Search) -> list[str]:
    lines = []
    for trial in search.trials:
        tried = trial.repeats
        result = f"with {tried.sending.change}. {tried.summary()}" if tried else f"not tried. {trial.fix}"
        lines.append(f"  {trial.thing}: {result}")
    fixed = search.fixed_run()
    return [
        *lines,
        *search.conclusions(),
        *([f"Proof of the fix: workbench report {fixed.id} -o fix.html"] if fixed else []),
    ]
