"""Evaluations on disk. Each result is written as it comes, so a kill loses only the cases in flight."""

import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from typing import Literal

from filelock import Timeout
from pydantic import Field

from workbench.evals.results import Result
from workbench.host import paths, privacy
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.storage import database
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset, StoredPreset
from workbench.types.schemas import Json

_STAMP = "%Y%m%d-%H%M%S"
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}
_TABLES = """
CREATE TABLE evaluations (id TEXT PRIMARY KEY, resume_key TEXT, record TEXT NOT NULL);
CREATE TABLE results (evaluation TEXT, position INTEGER, record TEXT NOT NULL, PRIMARY KEY (evaluation, position))
"""
_MIGRATIONS = [_TABLES, "ALTER TABLE results ADD COLUMN question TEXT"]


class Evaluation(ModelWithMessages):
    """One preset on one suite. Its results stay on disk."""

    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: f"eval-{datetime.now(UTC):{_STAMP}}-{secrets.token_hex(3)}")
    label: str
    suite: str
    suite_description: str = ""
    preset: StoredPreset
    model: str = ""
    planned: int
    """The number of cases. A stopped evaluation has fewer results."""
    resumed: int = 0
    """Results that were taken over from an earlier, interrupted start."""
    wall_seconds: float = 0
    warnings: list[str] = []

    def results(self) -> Iterator[Result]:
        """In the suite's order."""
        return (result for _, result in self.placed_results())

    def placed_results(self) -> Iterator[tuple[int, Result]]:
        with open_journal() as journal:
            yield from journal.results(self)

    def taken_over(self, results: int) -> str:
        """Says that this many results come from an earlier start, and how long ago that was."""
        began = datetime.strptime(self.id.removeprefix("eval-").rpartition("-")[0], _STAMP).replace(tzinfo=UTC)
        seconds = max(0, int((datetime.now(UTC) - began).total_seconds()))
        unit, size = next(((unit, size) for unit, size in _UNITS.items() if seconds >= 2 * size), ("seconds", 1))
        return say("evals.taken_over", count=results, age=say(f"evals.age.{unit}", count=seconds // size))


def measured(preset: Preset) -> Json:
    """The settings on which a preset's figures depend."""
    return preset.model_dump(exclude={"name", "description", "input", "tool_results"})


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def unfinished(self, key: str) -> Evaluation | None:
        query = "SELECT record FROM evaluations WHERE resume_key = ? ORDER BY rowid DESC"
        row = self._db.execute(query, (key,)).fetchone()
        return Evaluation.model_validate_json(row[0]) if row else None

    def unfinished_of_suite(self, key_start: str, suite: str) -> list[tuple[str, Evaluation]]:
        """Those of a suite of that name whose keys start so, each after its key, and the latest first."""
        query = """SELECT resume_key, record FROM evaluations
            WHERE instr(resume_key, ?) = 1 AND json_extract(record, '$.suite') = ? ORDER BY rowid DESC"""
        rows = self._db.execute(query, (key_start, suite)).fetchall()
        return [(key, Evaluation.model_validate_json(record)) for key, record in rows]

    def questions(self, evaluation: Evaluation) -> dict[int, str]:
        """What each result answers, by its position."""
        return dict(self._db.execute("SELECT position, question FROM results WHERE evaluation = ?", (evaluation.id,)))

    def rearrange(self, evaluation: Evaluation, questions: Sequence[str]) -> None:
        """Moves each result to where its question now stands. One whose question is gone is forgotten."""
        stored = self.questions(evaluation)
        moved = {at: asked for at, asked in stored.items() if at >= len(questions) or questions[at] != asked}
        records = defaultdict(list)
        for position, asked in moved.items():
            query = "SELECT record FROM results WHERE evaluation = ? AND position = ?"
            records[asked].append(self._db.execute(query, (evaluation.id, position)).fetchone()[0])
            self.forget(evaluation, position)
        for position, asked in enumerate(questions):
            if records.get(asked) and stored.get(position) != asked:
                row = evaluation.id, position, records[asked].pop(0), asked
                self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", row)

    def begin(self, evaluation: Evaluation, key: str) -> None:
        """From now on it is this one that resumes under the key."""
        self._db.execute("UPDATE evaluations SET resume_key = NULL WHERE resume_key = ?", (key,))
        row = evaluation.id, key, database.storable(evaluation)
        self._db.execute("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?)", row)

    def update(self, evaluation: Evaluation) -> None:
        row = database.storable(evaluation), evaluation.id
        self._db.execute("UPDATE evaluations SET record = ? WHERE id = ?", row)

    def finish(self, evaluation: Evaluation) -> None:
        """The same work, asked for again, then starts afresh."""
        self._db.execute("UPDATE evaluations SET resume_key = NULL WHERE id = ?", (evaluation.id,))

    def add(self, evaluation: Evaluation, position: int, result: Result, question: str | None = None) -> None:
        """A result that is judged again keeps its question."""
        query = """INSERT INTO results VALUES (?, ?, ?, ?) ON CONFLICT (evaluation, position)
            DO UPDATE SET record = excluded.record, question = coalesce(excluded.question, question)"""
        self._db.execute(query, (evaluation.id, position, database.storable(result), question))

    def forget(self, evaluation: Evaluation, position: int) -> None:
        self._db.execute("DELETE FROM results WHERE evaluation = ? AND position = ?", (evaluation.id, position))

    def of_preset(self, preset: Preset) -> Iterator[Evaluation]:
        """The evaluations of a preset with just these settings, the latest first."""
        query = """SELECT record FROM evaluations
            WHERE json_extract(record, '$.preset.prompt.contract') = ? ORDER BY rowid DESC"""
        for (record,) in self._db.execute(query, (preset.prompt.contract,)).fetchall():
            evaluation = Evaluation.model_validate_json(record)
            if measured(evaluation.preset) == measured(preset):
                yield evaluation

    def results(self, evaluation: Evaluation) -> Iterator[tuple[int, Result]]:
        query = "SELECT position, record FROM results WHERE evaluation = ? ORDER BY position"
        for position, record in self._db.execute(query, (evaluation.id,)):
            yield position, Result.model_validate_json(record)

    def get(self, evaluation_id: str) -> Evaluation:
        row = self._db.execute("SELECT record FROM evaluations WHERE id = ?", (evaluation_id,)).fetchone()
        if row is None:
            raise InputError(about("evaluation", say("evals.no_such_evaluation", id=evaluation_id)))
        return Evaluation.model_validate_json(row[0])


@contextmanager
def open_journal() -> Iterator[Journal]:
    with database.connected(paths.home() / "evaluations.sqlite", _MIGRATIONS) as db:
        yield Journal(db)


@contextmanager
def claimed(key: str) -> Iterator[str]:
    """The resume key for as long as it is in use. Whoever does the same work at the same time gets another."""
    for number in count():
        own = f"{key}-{number}" if number else key
        # The system frees the lock of a process that is killed.
        lock = privacy.lock(paths.home() / "running" / f"{own}.lock", blocking=False, thread_local=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield own
    finally:
        lock.release()
