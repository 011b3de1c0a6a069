"""`workbench diagnose`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.model_options import JsonFlag
from workbench.cli.terminal import describe, print_json, printable
from workbench.diagnosis import standalone
from workbench.host.files import read_lines
from workbench.types.errors import InputError
from workbench.types.record import Diagnosis
from workbench.types.schemas import Json, read_json
from workbench.types.vocabulary import USABLE

MAX_LINE_CHARS = 32 * 2**20
_KEYS = inspect.signature(standalone.diagnose).parameters.keys()


def diagnose(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.jsonl", help="One output a line: `text`, and what else is known.")
    ],
    as_json: JsonFlag = False,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="Switch a parser stage off. Repeatable.")
    ] = None,
) -> None:
    """Diagnose model outputs, without a model."""
    usable, seen = True, False
    for number, line in _lines(file):
        try:
            diagnosis = standalone.diagnose(**Json(skip=skip) | _arguments(line))
        except (InputError, ValueError) as error:
            raise InputError(f"{file.name}, line {number}: {error}") from None
        usable, seen = usable and diagnosis.outcome in USABLE, True
        if as_json:
            print_json(diagnosis.model_dump_json())
        else:
            print(printable(_summary(number, diagnosis)))
    if not seen:
        raise InputError(f"{file.name}: the file holds no lines")
    raise typer.Exit(0 if usable else 1)


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    try:
        for number, line in enumerate(read_lines(file, MAX_LINE_CHARS), 1):
            if line.strip():
                yield number, line.strip()
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None


def _arguments(line: str) -> Json:
    """Keys that mean nothing here, such as an id, are passed over."""
    row = read_json(line)
    if not isinstance(row, dict):
        raise ValueError('expected one object on each line, such as {"text": "..."}')
    arguments = {name: value for key, value in row.items() if (name := key.strip().lower()) in _KEYS}
    if "text" not in arguments and "tool_calls" not in arguments:
        raise ValueError("`text` is missing")
    return {"text": ""} | arguments


def _summary(number: int, diagnosis: Diagnosis) -> str:
    calls = [f"  call: {call.model_dump_json()}" for call in diagnosis.calls]
    return "\n".join([f"line {number}: {diagnosis.outcome}", *calls, *map(describe, diagnosis.findings)])
