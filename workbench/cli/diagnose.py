"""The command `diagnose`, which parses and judges the model outputs in a JSON Lines file."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from workbench import standalone
from workbench.cli.model_options import JsonFlag
from workbench.cli.terminal import describe, print_json, show, tell
from workbench.host.files import read_lines, read_text
from workbench.messages import say
from workbench.types.diagnosis import Diagnosis
from workbench.types.errors import InputError, about
from workbench.types.schemas import Json, read_json
from workbench.types.vocabulary import USABLE

MAX_LINE_CHARS = 32 * 2**20
_MAX_TEMPLATE_BYTES = 2**20
_KEYS = inspect.signature(standalone.diagnose).parameters.keys()


def diagnose(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.jsonl", help="One output a line: `text`, and what else is known.")
    ],
    as_json: JsonFlag = False,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Switch a parser stage off. Repeatable.")
    ] = None,
    template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model's chat template, for lines that have none.")
    ] = None,
) -> None:
    """Diagnose model outputs, without a model."""
    template_text = read_text(template, _MAX_TEMPLATE_BYTES) if template else None
    defaults: Json = {"text": "", "skip": skip, "template": template_text}
    has_lines = False
    all_whole = True
    warned: set[str] = set()
    for number, line in _lines(file):
        place = say("diagnose.place", file=file.name, line=number)
        try:
            arguments = defaults | _arguments(line)
            diagnosis = standalone.diagnose(**arguments)
        except (InputError, ValueError) as error:
            raise InputError(about(place, str(error))) from None
        has_lines = True
        all_whole = all_whole and diagnosis.whole
        for warning in diagnosis.warnings:
            if warning not in warned:
                tell(about(place, warning))
        warned.update(diagnosis.warnings)
        if as_json:
            print_json(diagnosis.model_dump_json())
        else:
            _show(number, diagnosis)
    if not has_lines:
        raise InputError(about(file.name, say("diagnose.no_lines")))
    raise typer.Exit(0 if all_whole else 1)


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yields each line that is not blank, after its number."""
    try:
        for number, line in enumerate(read_lines(file, MAX_LINE_CHARS), 1):
            if line.strip():
                yield number, line.strip()
    except InputError as error:
        raise InputError(about(file.name, str(error))) from None


def _arguments(line: str) -> Json:
    """Returns one line as the keyword arguments of `diagnose`. Raises ValueError."""
    try:
        row = read_json(line)
    except ValueError as error:
        raise ValueError(say("common.clauses", clauses=[str(error), say("diagnose.not_an_object")])) from None
    if not isinstance(row, dict):
        raise ValueError(say("diagnose.not_an_object"))
    named = {_usual_spelling(key): value for key, value in row.items()}
    if "text" not in named and "tool_calls" not in named:
        raise ValueError(say("diagnose.no_text"))
    return {key: value for key, value in named.items() if value is not None}


def _usual_spelling(key: str) -> str:
    """Returns a known key in lower case and without spaces around it. Any other key stays as it was written."""
    name = key.strip().lower()
    return name if name in _KEYS else key


def _show(number: int, diagnosis: Diagnosis) -> None:
    show(say("diagnose.result", line=number, outcome=diagnosis.outcome))
    for call in diagnosis.calls:
        show(say("diagnose.call", call=call.model_dump_json()))
    for finding in diagnosis.findings:
        show(describe(finding))
    is_empty = any(finding.code == "empty_output" for finding in diagnosis.findings)
    if diagnosis.outcome in USABLE and not diagnosis.whole and not is_empty:
        show(say("diagnose.not_known_whole"))
