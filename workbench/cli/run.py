"""The command `run`, which runs a preset, a conversation's next turn or a replay, and prints it as it streams."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from workbench import api
from workbench.capture.as_preset import preset_of_run
from workbench.capture.rerun.sending import Sending, is_own
from workbench.cli.model_options import JsonFlag, PresetArgument, with_model_options
from workbench.cli.terminal import describe, print_json, printable, show, showing_progress, stop_on_interrupt, tell
from workbench.cli.thinking import ThinkingLine
from workbench.engine.events import Cleared, Event, Finished, OtherChoice, Written
from workbench.fixes.offers import fixes
from workbench.fixes.remedies import remedy
from workbench.fixes.setup.in_runs import setup_fix
from workbench.messages import say
from workbench.prompt.budget import NoBudget
from workbench.runs import saving, turns
from workbench.storage.database import storable
from workbench.storage.store import Store, load_run
from workbench.types.errors import InputError, about
from workbench.types.options import Options
from workbench.types.preset import Preset
from workbench.types.record import Run

_FIXES_SHOWN = 3


@with_model_options
def run(
    preset: PresetArgument = "",
    input: Annotated[str | None, typer.Option(metavar="TEXT", help="Replaces the preset's input.")] = None,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Go on from this run's reply.")] = None,
    result: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="With --after: a tool's result. One for each call.")
    ] = None,
    as_json: JsonFlag = False,
    send_anyway: Annotated[bool, typer.Option("--send-anyway", help="Send a prompt that leaves no budget.")] = False,
    replay: Annotated[str | None, typer.Option(metavar="RUN", help="Replay a stored run or record file.")] = None,
    reasoning: Annotated[bool, typer.Option("--reasoning", help="Show the reasoning, on standard error.")] = False,
    *,
    options: Options,
) -> None:
    """Run a preset once, or the next turn of a conversation, and say how it ended."""
    if not (preset or replay or after):
        raise InputError(about("preset", say("cli.name_a_preset")))
    if after and (preset or replay):
        raise InputError(about("after", say("cli.after_alone")))
    if result and not after:
        raise InputError(about("result", say("cli.result_needs_after")))
    chosen: api.PresetSource = preset
    earlier = None
    if after:
        earlier = load_run(after)
        chosen = _next_turn(earlier, input or "", result or [], options)
        input = None
    with stop_on_interrupt() as stop:
        try:
            if replay:
                events = saving.replay(load_run(replay), stop)
            else:
                events = api.stream(chosen, input, parent=earlier, send_anyway=send_anyway, cancel=stop, **options)
            finished = follow(events, as_json=as_json, shows_reasoning=reasoning)
        except NoBudget as error:
            raise InputError(say("cli.no_budget", problem=str(error))) from None
    raise typer.Exit(0 if finished.whole else 1)


def _next_turn(earlier: Run, input: str, results: list[str], options: Options) -> Preset:
    """Returns the preset for the turn after `earlier`. Given no input or results, it tries the canned results."""
    if not input and not results:
        canned = turns.canned_results(earlier)
        if all(canned):
            results = canned
    stored = Store().find(earlier.id)
    trusted = stored is not None and is_own(stored) and stored.preset == earlier.preset
    if not turns.can_go_on(earlier) or (earlier.preset and trusted):
        return turns.next_turn(earlier, input, results)
    earlier_preset = earlier.own_preset or preset_of_run(earlier).edited({"remedies.prefill": ""})
    # An address in somebody else's record is never contacted, so the backend is picked as for a rerun.
    backend = Sending.of(earlier, options, trusted=trusted).settings.model_dump()
    backend |= earlier_preset.backend.model_dump(include={"stream", "extra"})
    return turns.next_turn(earlier, input, results, asked=earlier_preset.edited({"backend": backend}))


def follow(events: Iterable[Event], *, as_json: bool, shows_reasoning: bool = False) -> Run:
    """Shows a run. Text streams only to a terminal, so that a pipe gets the last attempt's answer alone."""
    streaming = sys.stdout.isatty() and not as_json
    thinking = ThinkingLine(shows_reasoning=shows_reasoning, is_watched=streaming)
    for event in showing_progress(events):
        if isinstance(event, Written | Cleared | Finished):
            thinking.take(event)
        match event:
            case Written("text", text) if streaming:
                print(printable(text), end="", flush=True)
            case Cleared() if streaming:
                tell(say("cli.starting_over"))
            case OtherChoice(other):
                tell(say("cli.other_choice", id=other.id))
            case Finished(finished):
                pass
    if as_json:
        print_json(storable(finished))
    else:
        show("" if streaming else finished.text)
        thinking.sum_up(finished)
        _summarise(finished)
    return finished


def _summarise(finished: Run) -> None:
    """Tells how a run ended, what was found in it, and what would fix that."""
    tell(finished.verdict)
    for call in finished.calls:
        tell(say("cli.call", call=call.model_dump_json()))
    for finding in finished.findings:
        tell(describe(finding))
    for round_ in finished.rounds:
        for remark in round_.remarks:
            tell(remark)
    for warning in finished.warnings:
        tell(say("cli.run_warning", warning=warning))
    for fact in finished.model.measured:
        tell(fact.sentence())
    offered = fixes(finished)
    # What is wrong on the server is mended there, whatever the preset can do about it.
    mended_codes = {fix.code for fix in offered}
    unmended = [
        finding for finding in finished.findings if finding.layer == "server" or finding.code not in mended_codes
    ]
    on_the_server = setup_fix(finished)
    remedies = [remedy(finding, finished) for finding in unmended]
    if on_the_server:
        remedies.insert(0, on_the_server.text)
    for advice in dict.fromkeys(remedies):
        tell(say("cli.fix", fix=advice))
    for fix in offered[:_FIXES_SHOWN]:
        tell(say("advice.workaround_line" if on_the_server else "cli.fix", fix=fix.label))
    tell(say("cli.run", id=finished.id))
