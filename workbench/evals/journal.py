"""Keeps evaluations on disk. Each result is written as it comes, so a kill loses only the cases in flight."""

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
    """The number of results to come: one for each case, or for each sample of it. A stopped evaluation has fewer."""
    resumed: int = 0
    """The number of results that were taken over from an earlier start, which is a go at it that was interrupted."""
    wall_seconds: float = 0
    warnings: list[str] = []

    def results(self) -> Iterator[Result]:
        """Yields the results in the suite's order."""
        return (result for _, result in self.placed_results())

    def placed_results(self) -> Iterator[tuple[int, Result]]:
        """Yields each result with its position in the suite."""
        with open_journal() as journal:
            yield from journal.results(self)

    @property
    def began(self) -> datetime:
        # A resumed evaluation keeps the id of its first start, and the id holds the time.
        stamp, _, _ = self.id.removeprefix("eval-").rpartition("-")
        return datetime.strptime(stamp, _STAMP).replace(tzinfo=UTC)

    def taken_over(self, results: int) -> str:
        """Says that this many results come from an earlier start, and how long ago that was."""
        return say("evals.taken_over", count=results, age=self.age())

    def age(self) -> str:
        """Says how long ago it began."""
        seconds = max(0, int((datetime.now(UTC) - self.began).total_seconds()))
        return _age_in_words(seconds)


def _age_in_words(seconds: int) -> str:
    """Says an age in the largest unit that fits into it at least twice."""
    for unit, unit_seconds in _UNITS.items():
        if seconds >= 2 * unit_seconds:
            return say(f"evals.age.{unit}", count=seconds // unit_seconds)
    return say("evals.age.seconds", count=seconds)


def measured(preset: Preset) -> Json:
    """Returns the settings on which a preset's figures depend."""
    settings = preset.model_dump(exclude={"name", "description", "input", "tool_results"})
    # Stored resume keys are hashes of these settings. `format` is held at 1, so that they still match when presets get
    # a new format number.
    return settings | {"format": 1}


class Journal:
    """The database of evaluations and their results.

    An unfinished evaluation has a resume key, which identifies its settings and its suite. Each result has a question:
    a fingerprint of what its case asks, by which it is found again after the suite was edited.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def unfinished(self, key: str) -> Evaluation | None:
        """Returns the evaluation that resumes under this key, if there is one."""
        query = "SELECT record FROM evaluations WHERE resume_key = ? ORDER BY rowid DESC"
        row = self._db.execute(query, (key,)).fetchone()
        return Evaluation.model_validate_json(row[0]) if row else None

    def unfinished_of_suite(self, key_start: str, suite: str) -> list[tuple[str, Evaluation]]:
        """Returns the key and evaluation of each unfinished start whose key begins with `key_start`, latest first."""
        query = """SELECT resume_key, record FROM evaluations
            WHERE instr(resume_key, ?) = 1 AND json_extract(record, '$.suite') = ? ORDER BY rowid DESC"""
        rows = self._db.execute(query, (key_start, suite)).fetchall()
        return [(key, Evaluation.model_validate_json(record)) for key, record in rows]

    def questions(self, evaluation: Evaluation) -> dict[int, str]:
        """Returns the question that each result answers, by its position."""
        return dict(self._db.execute("SELECT position, question FROM results WHERE evaluation = ?", (evaluation.id,)))

    def rearrange(self, evaluation: Evaluation, questions: Sequence[str]) -> None:
        """Moves each result to where its question now stands. One whose question is gone is forgotten."""
        stored = self.questions(evaluation)
        displaced_records = defaultdict(list)
        for position, question in stored.items():
            is_in_place = position < len(questions) and questions[position] == question
            if not is_in_place:
                query = "SELECT record FROM results WHERE evaluation = ? AND position = ?"
                (record,) = self._db.execute(query, (evaluation.id, position)).fetchone()
                displaced_records[question].append(record)
                self.forget(evaluation, position)
        for position, question in enumerate(questions):
            if displaced_records.get(question) and stored.get(position) != question:
                record = displaced_records[question].pop(0)
                self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", (evaluation.id, position, record, question))

    def begin(self, evaluation: Evaluation, key: str) -> None:
        """Stores the evaluation as the only one that resumes under the key."""
        self._db.execute("UPDATE evaluations SET resume_key = NULL WHERE resume_key = ?", (key,))
        row = evaluation.id, key, database.storable(evaluation)
        self._db.execute("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?)", row)

    def update(self, evaluation: Evaluation) -> None:
        row = database.storable(evaluation), evaluation.id
        self._db.execute("UPDATE evaluations SET record = ? WHERE id = ?", row)

    def finish(self, evaluation: Evaluation) -> None:
        """Drops the evaluation's resume key, so that the same work starts afresh when it is asked for again."""
        self._db.execute("UPDATE evaluations SET resume_key = NULL WHERE id = ?", (evaluation.id,))

    def add(self, evaluation: Evaluation, position: int, result: Result, question: str | None = None) -> None:
        """Stores or replaces a result. Without `question`, a replaced result keeps the question that it had."""
        query = """INSERT INTO results VALUES (?, ?, ?, ?) ON CONFLICT (evaluation, position)
            DO UPDATE SET record = excluded.record, question = coalesce(excluded.question, question)"""
        self._db.execute(query, (evaluation.id, position, database.storable(result), question))

    def forget(self, evaluation: Evaluation, position: int) -> None:
        self._db.execute("DELETE FROM results WHERE evaluation = ? AND position = ?", (evaluation.id, position))

    def of_preset(self, preset: Preset) -> Iterator[Evaluation]:
        """Yields the evaluations of a preset with just these settings, the latest first."""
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

    def result(self, evaluation: Evaluation, position: int) -> Result | None:
        query = "SELECT record FROM results WHERE evaluation = ? AND position = ?"
        row = self._db.execute(query, (evaluation.id, position)).fetchone()
        return Result.model_validate_json(row[0]) if row else None

    def of_run(self, run_id: str) -> Evaluation | None:
        """Returns the evaluation that made this run, if one did."""
        query = "SELECT evaluation FROM results WHERE json_extract(record, '$.run') = ? ORDER BY rowid"
        row = self._db.execute(query, (run_id,)).fetchone()
        return self.get(row[0]) if row else None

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
    """Locks a resume key for the length of the block, and gives the key that it locked.

    If another runner holds the key, this locks and gives the first free one of `KEY-1`, `KEY-2` and so on.
    """
    for number in count():
        claimed_key = f"{key}-{number}" if number else key
        # The system frees the lock of a process that is killed.
        lock = privacy.lock(paths.home() / "running" / f"{claimed_key}.lock", blocking=False, thread_local=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield claimed_key
    finally:
        lock.release()
