"""Grows a saved suite: it adds a run as a new case, or keeps a reply as a case's right answer."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from workbench.backends.apis.registry import APIS, api_of
from workbench.backends.apis.request import schema_sent, tools_sent
from workbench.evals.suites.case import Case, Expected, ExpectedCall
from workbench.evals.suites.expectations import KEYS
from workbench.evals.suites.reader import SuiteFile
from workbench.evals.suites.suite import Suite, find_suite
from workbench.host import paths, privacy
from workbench.host.files import refusal, write_text
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.storage.preset_files import check_name
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.record import Run
from workbench.types.schemas import Json

_ANSWER_KEYS = (*KEYS, "arguments", "leaderboard")
_ROW_KEYS = {"output_schema": "schema"}
"""The fields of a case that have another name in a row."""


class OutdatedAnswer(InputError):
    """The suite no longer holds the answer that was to be taken back."""


class KeptAnswer(BaseModel):
    """A right answer that was written into a saved suite, with what it takes to undo that."""

    suite: str
    case: Case
    replaced: dict[str, Json]
    """By a case's id, the keys that stated its answer before. It is empty if the case was added."""
    added: str = ""
    """The id of the case, if it was added."""


def add_run(name: str, run: Run, expect: str = "") -> Case:
    """Adds any turn as a case, with its earlier turns and variables. The suite is made if need be.

    `expect` is written as in a CSV cell. Without it, a usable run's own calls or data are the right answer, and any
    other run gives a case that is not scored.
    """
    row = {"id": run.id} | _question(run)
    if expect.strip():
        row["expect"] = expect
    elif run.usable:
        expected = Expected(kind="no_call") if run.outcome == "text" else answer_of(run)
        row |= _keys_of(expected)
    try:
        case = SuiteFile(Path(name)).case(row, run.id)
    except ValueError as error:
        raise InputError(say("cases.not_a_case", run=run.id, problem=str(error))) from None
    with _editing(name) as entries:
        if any(known.id == run.id for _, known in entries):
            raise InputError(about("suite", say("cases.already_in", run=run.id, suite=name)))
        entries.append((row, case))
    return case


def answer_of(run: Run) -> Expected:
    """Returns what a case expects once the user has marked this reply as right.

    A reply in words expects "no call" if the model could have called a tool, and otherwise those very words.
    """
    if not run.usable:
        raise InputError(say("cases.not_whole"))
    if run.outcome == "data":
        return Expected(kind="data", value=run.data)
    if run.calls:
        return Expected(kind="calls", calls=[ExpectedCall(**dict(call)) for call in run.calls])
    declined = run.preset is not None and run.preset.expects_call()
    return Expected(kind="no_call") if declined else Expected(kind="text", value=[run.text.strip()])


def keep_answer(name: str, case: Case) -> KeptAnswer:
    """Gives the case's answer to each case of the saved suite that asks the same. If none does, the case is added."""
    kept = KeptAnswer(suite=name, case=case, replaced={})
    with _editing(name) as entries:
        for row, known in entries:
            if known.question == case.question:
                kept.replaced[known.id] = _swap_answer(row, _keys_of(case.expected))
        if not kept.replaced:
            kept.added = _free_id([known for _, known in entries])
            entries.append((_row_of(case) | {"id": kept.added}, case))
    return kept


def _free_id(cases: list[Case]) -> str:
    """Returns the first number after the count of cases that is no case's id."""
    taken = {case.id for case in cases}
    number = len(cases) + 1
    while str(number) in taken:
        number += 1
    return str(number)


def take_back(kept: KeptAnswer) -> None:
    """Undoes `keep_answer`. Raises OutdatedAnswer if somebody has changed those cases since."""
    ids = {kept.added} if kept.added else set(kept.replaced)
    written = scrubbed(kept.case)
    with _editing(kept.suite) as entries:
        affected = [(row, known) for row, known in entries if known.id in ids]
        asking_the_same = [known for _, known in affected if known.question == written.question]
        unchanged = [known for known in asking_the_same if known.expected == written.expected]
        if len(unchanged) < len(ids):
            raise OutdatedAnswer(say("cases.changed_since", id=kept.case.id, suite=kept.suite))
        for row, known in affected:
            if kept.added:
                entries.remove((row, known))
            else:
                _swap_answer(row, kept.replaced[known.id])


def _swap_answer(row: Json, answer: Json) -> Json:
    """Writes a new answer into the row, and returns the keys that stated its answer until now."""
    earlier = {key: row.pop(key) for key in _ANSWER_KEYS if key in row}
    row |= answer
    return earlier


def save_copy(suite: Suite) -> str:
    """Saves all of a suite under a name that is not taken, and gives that name."""
    dashed = "".join(char if char.isalnum() else "-" for char in suite.name)
    stem = dashed.strip("-")[:40] or "suite"
    name = stem
    number = 1
    while find_suite(name):
        number += 1
        name = f"{stem}-{number}"
    with _editing(name) as entries:
        entries.extend((_row_of(case), case) for case in suite)
    return name


@contextmanager
def _editing(name: str) -> Iterator[list[tuple[Json, Case]]]:
    """Gives the rows of a saved suite with their cases, and writes the rows back when the block ends.

    A shipped suite is saved as a copy. A suite that is left empty is deleted.
    """
    folder = paths.home() / "suites"
    check_name(name, "suite")
    try:
        with privacy.lock(folder / ".lock"):
            source = find_suite(name)
            file = SuiteFile(source or folder / f"{name}.jsonl")
            entries = list(file.entries()) if source else []
            yield entries
            if entries:
                write_text(folder / file.path.name, _lines([file.header, *(row for row, _ in entries)]))
            else:
                (folder / file.path.name).unlink(missing_ok=True)
    except OSError as error:
        raise WorkbenchError(say("cases.not_saved", folder=str(folder), problem=refusal(error))) from None


def _lines(rows: Iterable[Json]) -> Iterator[str]:
    return (json.dumps(scrubbed(row), ensure_ascii=False) + "\n" for row in rows)


def _question(run: Run) -> Json:
    """Returns the keys of a row that asks what the run asked: from its preset, or else from its first request."""
    if preset := run.preset:
        prompt = preset.prompt
        messages = [message.model_dump(exclude_defaults=True) for message in prompt.messages]
        parts: Json = {"input": preset.input, "messages": messages, "variables": preset.variables}
        schema = prompt.wanted_schema()
        tools = prompt.offered_tools()
    else:
        sent = run.rounds[0].request if run.rounds else {}
        request = APIS[api_of(sent)].as_chat(sent)
        parts = {"messages": request.get("messages")}
        schema = schema_sent(request)
        tools = tools_sent(request) or []
    parts["schema"] = schema
    row = {key: value for key, value in parts.items() if value}
    # An empty list is kept, since it says that no tools were on offer.
    row["tools"] = tools
    return row


def _row_of(case: Case) -> Json:
    """Returns a case as a row of a suite file, which reads back as the same case."""
    row = case.model_dump(exclude={"expected"}, exclude_defaults=True) | {"language": case.language}
    if case.fills_input:
        del row["input"]
        row["variables"] = case.variables
    row = {_ROW_KEYS.get(field, field): value for field, value in row.items()}
    return row | _keys_of(case.expected)


def _keys_of(expected: Expected | None) -> Json:
    """Returns the keys with which a row states this answer."""
    if not expected:
        return {}
    keys: Json
    match expected.kind:
        case "accepted":
            keys = {"ground_truth": [{call.name: call.arguments} for call in expected.calls]}
        case "any_call":
            keys = {"expect": "any call"}
        case "data" if isinstance(expected.value, list | dict):
            keys = {"data": expected.value}
        case "data":
            # Text under `data` is read as JSON, so a bare value is written as JSON.
            keys = {"data": json.dumps(expected.value)}
        case "text":
            keys = {"contains": expected.value}
        case _:
            keys = {"calls": [call.model_dump(exclude_none=True) for call in expected.calls]}
    if expected.leaderboard:
        keys["leaderboard"] = True
    return keys
