"""The second half of the command `why`: the options and lines of its tried edits, and saving a chosen one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated

import typer

from workbench.cli.terminal import showing_progress
from workbench.evals.tuning.outcome import where_saved
from workbench.evals.tuning.tried_edits import TriedEdits
from workbench.messages import say
from workbench.storage.preset_files import check_name, save_beside
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset

SuiteOption = Annotated[
    list[str] | None,
    typer.Option("--suite", metavar="SUITE", help="Try the edits on it, and not on the run alone. Repeatable."),
]
EditsFlag = Annotated[bool, typer.Option("--edits/--no-edits", help="Try the edits that the explanation suggests.")]
ApplyOption = Annotated[
    int | None, typer.Option("--apply", min=1, metavar="NUMBER", help="Save the preset with this tried edit.")
]
NameOption = Annotated[str, typer.Option("--name", metavar="NAME", help="To save it under. Default: PRESET-edited.")]
FreshFlag = Annotated[bool, typer.Option("--fresh", help="Take over no earlier results of the suite.")]


def name_to_save(preset: Preset, name: str, number: int | None) -> str:
    """Returns the name for the edited preset. It refuses a bad one before the work, which may take long."""
    if number is None:
        if name:
            raise InputError(about("name", say("edits.name_needs_apply")))
        return ""
    return check_name(name or f"{preset.name or 'preset'}-edited")


def final_edits(events: Iterable[object]) -> TriedEdits:
    """Runs `try_edits` to its end. A failure becomes a note, so that what was measured before it is still printed."""
    tried = TriedEdits()
    try:
        for event in showing_progress(events):
            if isinstance(event, TriedEdits):
                tried = event
    except WorkbenchError as error:
        return replace(tried, stopped=True, notes=(*tried.notes, str(error)))
    return tried


def edit_lines(tried: TriedEdits) -> Iterator[str]:
    if tried.notes:
        yield ""
    if tried.edits:
        yield say("edits.heading")
    for trial in tried.edits:
        yield say("edits.line", number=trial.number, title=trial.edit.title, result=trial.sentence)
        if details := trial.pairing.details():
            yield say("edits.details", details=details)
    yield from tried.notes


def save_edited(tried: TriedEdits, number: int, preset: Preset, name: str) -> str:
    """Saves the preset with one edit, without replacing another, and says where."""
    chosen = next((trial for trial in tried.edits if trial.number == number), None)
    if not chosen:
        raise InputError(about("apply", say("edits.no_such_number", number=number)))
    path = save_beside(chosen.edit.applied_to(preset), name)
    return where_saved(path, name)
