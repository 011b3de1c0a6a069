"""`workbench run`."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from workbench import api
from workbench.cli.model_options import JsonFlag, PresetArgument, with_model_options
from workbench.cli.terminal import describe, print_json, printable, showing_progress, stop_on_interrupt, tell
from workbench.engine.events import Cleared, Event, Finished, OtherChoice, Written
from workbench.fixes.offers import fixes
from workbench.prompt.budget import NoBudget
from workbench.runs import saving
from workbench.storage.store import load_run
from workbench.types.errors import InputError
from workbench.types.options import Options
from workbench.types.record import Run


@with_model_options
def run(
    preset: PresetArgument = "",
    input: Annotated[str | None, typer.Option(metavar="TEXT", help="Replaces the preset's input.")] = None,
    as_json: JsonFlag = False,
    send_anyway: Annotated[bool, typer.Option("--send-anyway", help="Send a prompt that leaves no budget.")] = False,
    replay: Annotated[str | None, typer.Option(metavar="RUN", help="Replay a stored run or record file.")] = None,
    *,
    options: Options,
) -> None:
    """Run a preset once, and say how it ended."""
    if not preset and not replay:
        raise InputError("preset: name one, such as `workbench run plain`")
    with stop_on_interrupt() as stop:
        try:
            if replay:
                finished = follow(saving.replay(load_run(replay), stop), as_json=as_json)
            else:
                events = api.stream(preset, input, send_anyway=send_anyway, cancel=stop, **options)
                finished = follow(events, as_json=as_json)
        except NoBudget as error:
            raise InputError(f"{error}; shorten it, or pass --send-anyway") from None
    raise typer.Exit(0 if finished.usable else 1)


def follow(events: Iterable[Event], *, as_json: bool) -> Run:
    """Shows a run. Text streams only to a terminal, so that a pipe gets the last attempt's answer alone."""
    streaming = sys.stdout.isatty() and not as_json
    for event in showing_progress(events):
        match event:
            case Written("text", text) if streaming:
                print(printable(text), end="", flush=True)
            case Cleared() if streaming:
                tell("\n--- starting over ---")
            case OtherChoice(other):
                tell(f"Another choice is stored as run {other.id}.")
            case Finished(finished):
                pass
    if as_json:
        print_json(finished.model_dump_json())
    else:
        print("" if streaming else printable(finished.text), flush=True)
        _summarise(finished)
    return finished


def _summarise(finished: Run) -> None:
    tell(finished.verdict)
    for call in finished.calls:
        tell(f"  call: {call.model_dump_json()}")
    for found in finished.findings:
        tell(describe(found))
    for warning in finished.warnings:
        tell(f"  warning: {warning}")
    for fix in fixes(finished)[:3]:
        tell(f"  try: {fix.label}")
    tell(f"Run {finished.id}")
