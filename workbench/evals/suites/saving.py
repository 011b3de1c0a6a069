"""Adding a run to a saved suite."""

import json
from pathlib import Path

from filelock import FileLock

from workbench.diagnosis.request import schema_sent, tools_sent
from workbench.evals.suites.case import Case
from workbench.evals.suites.reader import FORMAT, SuiteFile
from workbench.evals.suites.suite import find_suite
from workbench.host import paths
from workbench.host.files import write_text
from workbench.storage.preset_files import check_name
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.record import Run
from workbench.types.schemas import Json


def add_run(name: str, run: Run, expect: str = "") -> Case:
    """Appends the run's input as a case, making the suite if need be. A shipped suite is copied first.

    `expect` is written as in a CSV cell. Without it, a usable run's own result is the right answer, and any other run
    gives a case that is not scored.
    """
    known = find_suite(check_name(name, "suite"))
    path = paths.home() / "suites" / (known.name if known else f"{name}.jsonl")
    row = {"id": run.id} | _question(run) | ({"expect": expect} if expect.strip() else _answer(run))
    try:
        case = SuiteFile(path).case(row, run.id)
    except ValueError as error:
        raise InputError(f"run {run.id} cannot be a case: {error}") from None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            _append(find_suite(name), row, path)
    except OSError as error:
        raise WorkbenchError(f"The suite could not be saved in {path.parent}: {error.strerror}") from None
    return case


def _append(source: Path | None, row: Json, path: Path) -> None:
    if source and any(case.id == row["id"] for case in SuiteFile(source).cases()):
        raise InputError(f"suite: run {row['id']} is already in {path.stem}")
    before = source.read_text(encoding="utf-8-sig").rstrip() if source else json.dumps({"format": FORMAT})
    write_text(path, f"{before}\n{json.dumps(row, ensure_ascii=False)}\n")


def _question(run: Run) -> Json:
    if preset := run.preset:
        prompt = preset.prompt
        messages = [message.model_dump(exclude_defaults=True) for message in prompt.messages]
        parts = {"input": preset.input, "messages": messages, "schema": prompt.wanted_schema()}
        tools: list[Json] | None = prompt.offered_tools()
    else:
        request = run.rounds[0].request if run.rounds else {}
        parts, tools = {"messages": request.get("messages"), "schema": schema_sent(request)}, tools_sent(request)
    return {key: value for key, value in parts.items() if value} | {"tools": tools}


def _answer(run: Run) -> Json:
    if run.outcome == "data":
        return {"data": json.dumps(run.data, ensure_ascii=False) if isinstance(run.data, str) else run.data}
    return {"calls": [call.model_dump() for call in run.calls]} if run.usable else {}
