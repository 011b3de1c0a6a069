"""`workbench diagnose`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.model_options import JsonFlag
from workbench.cli.terminal import describe, print_json, show, tell
from workbench.engine import standalone
from workbench.host.files import read_lines, read_text
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.record import Diagnosis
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
    shared: Json = {"text": "", "skip": skip, "template": template and read_text(template, _MAX_TEMPLATE_BYTES)}
    are_whole: set[bool] = set()
    warned: set[str] = set()
    for number, line in _lines(file):
        try:
            diagnosis = standalone.diagnose(**shared | _arguments(line))
        except (InputError, ValueError) as error:
            raise InputError(about(say("diagnose.place", file=file.name, line=number), str(error))) from None
        are_whole.add(diagnosis.whole)
        for warning in diagnosis.warnings:
            if warning not in warned:
                tell(about(say("diagnose.place", file=file.name, line=number), warning))
        warned.update(diagnosis.warnings)
        if as_json:
            print_json(diagnosis.model_dump_json())
        else:
            _show(number, diagnosis)
    if not are_whole:
        raise InputError(about(file.name, say("diagnose.no_lines")))
    raise typer.Exit(0 if all(are_whole) else 1)


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    try:
        for number, line in enumerate(read_lines(file, MAX_LINE_CHARS), 1):
            if line.strip():
                yield number, line.strip()
    except InputError as error:
        raise InputError(about(file.name, str(error))) from None


def _arguments(line: str) -> Json:
    try:
        row = read_json(line)
    except ValueError as error:
        raise ValueError(say("common.clauses", clauses=[str(error), say("diagnose.not_an_object")])) from None
    if not isinstance(row, dict):
        raise ValueError(say("diagnose.not_an_object"))
    named = {name if (name := key.strip().lower()) in _KEYS else key: value for key, value in row.items()}
    if "text" not in named and "tool_calls" not in named:
        raise ValueError(say("diagnose.no_text"))
    return {key: value for key, value in named.items() if value is not None}


def _show(number: int, diagnosis: Diagnosis) -> None:
    show(say("diagnose.result", line=number, outcome=diagnosis.outcome))
    for call in diagnosis.calls:
        show(say("diagnose.call", call=call.model_dump_json()))
    for found in diagnosis.findings:
        show(describe(found))
    is_empty = any(found.code == "empty_output" for found in diagnosis.findings)
    if diagnosis.outcome in USABLE and not diagnosis.whole and not is_empty:
        show(say("diagnose.not_known_whole"))
