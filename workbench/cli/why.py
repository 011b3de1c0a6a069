"""The command `why`, which measures what in the prompt made a run choose as it did."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer

from workbench.backends.choose import open_backend
from workbench.backends.server.keys import key_for
from workbench.capture.as_question import question_of
from workbench.cli import why_edits
from workbench.cli.model_options import JsonFlag, RunArgument, with_model_options
from workbench.cli.suites import Concurrency, read_suite
from workbench.cli.terminal import print_json, show, showing_progress, stop_on_interrupt, tell
from workbench.evals.runner import CONCURRENCY, Pace
from workbench.evals.tuning.tried_edits import TriedEdits, try_edits
from workbench.evals.tuning.wrong_case import preset_behind
from workbench.messages import say
from workbench.storage.store import Store, load_run
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.schemas import shortened
from workbench.why.explaining import explain, final
from workbench.why.values import SWAYS_FROM, Explanation, Part


@with_model_options
def why(
    run: RunArgument,
    expect: Annotated[str, typer.Option(metavar="NAME", help="The tool that it should have called, or none.")],
    as_json: JsonFlag = False,
    suites: why_edits.SuiteOption = None,
    edits: why_edits.EditsFlag = True,
    apply: why_edits.ApplyOption = None,
    name: why_edits.NameOption = "",
    fresh: why_edits.FreshFlag = False,
    concurrency: Concurrency = CONCURRENCY,
    *,
    options: Options,
) -> None:
    """Show the odds of each tool, which parts of the prompt sway the choice, and what edits would do."""
    stored = Store().find(run)
    question = question_of(stored or load_run(run), options, trusted=bool(stored))
    asked = question.preset
    preset = with_options(preset_behind(stored.id if stored else "", asked), options)
    suite = read_suite(suites, [preset]) if suites else None
    name = why_edits.name_to_save(preset, name, apply)
    if not edits and (suite or apply):
        raise InputError(about("no-edits", say("edits.needs_edits")))
    backend = open_backend(asked.backend, key_for(asked.backend))
    tried = TriedEdits()
    with stop_on_interrupt() as stop:
        found = final(showing_progress(explain(question, expect, backend, stop)))
        if not as_json:
            for line in _lines(found):
                show(line)
        if edits and not stop.is_set():
            tried = why_edits.final_edits(try_edits(found, asked, preset, suite, stop, Pace(concurrency, fresh)))
    if as_json:
        print_json(json.dumps(found.as_json() | tried.as_json(), ensure_ascii=False))
    else:
        for line in why_edits.edit_lines(tried):
            show(line)
    if apply:
        tell(why_edits.save_edited(tried, apply, preset, name))
    elif tried.edits and not as_json:
        if not suite:
            tell(say("edits.how_to_try_on_a_suite"))
        tell(say("edits.how_to_apply"))
    raise typer.Exit(0 if found.complete and tried.complete and not stop.is_set() else 1)


def _lines(found: Explanation) -> Iterator[str]:
    yield say("why.cli.heading", chosen=found.chosen, expected=found.expected)
    for name, probability in found.odds.choices.items():
        bound = "≤" if name in found.odds.at_most else ""
        yield f"{bound + _percent(probability):>10}  {name}"
    swaying = [part for part in found.parts if part.sways]
    if swaying:
        yield ""
        yield say("why.cli.parts", expected=found.expected, rival=found.rival)
    for part in swaying:
        text = shortened(" ".join(part.text.split()))
        yield say("why.cli.part", effect=part.effect, place=_place(part), text=text)
    if swaying and len(swaying) < len(found.parts):
        yield say("why.cli.weak_parts", count=len(found.parts) - len(swaying), least=SWAYS_FROM)
    yield ""
    yield found.summary
    yield from found.notes


def _percent(probability: float) -> str:
    return "<0.01%" if 0 < probability < 0.0001 else f"{probability:.2%}"


def _place(part: Part) -> str:
    name = f"{part.tool}.{part.parameter}" if part.parameter else part.tool
    return say(f"why.place.{part.kind}", name=name, number=(part.index or 0) + 1)
