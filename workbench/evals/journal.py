"""Evaluations on disk. Each result is written as it comes, so a kill loses only the cases in flight."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from workbench.evals.results import Result
from workbench.host import paths
from workbench.storage import database
from workbench.types.errors import InputError
from workbench.types.preset import Preset

_VERSION = 1
_SCHEMA = """
CREATE TABLE evaluations (id TEXT PRIMARY KEY, resume_key TEXT, record TEXT NOT NULL);
CREATE TABLE results (evaluation TEXT, position INTEGER, record TEXT NOT NULL, PRIMARY KEY (evaluation, position))
"""


class Evaluation(BaseModel):
    """One preset on one suite. Its results stay on disk."""

    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: f"eval-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
    label: str
    suite: str
    suite_description: str = ""
    preset: Preset
    model: str = ""
    planned: int
    """The number of cases. A stopped evaluation has fewer results."""
    resumed: int = 0
    """Results that were taken over from an earlier, interrupted start."""
    wall_seconds: float = 0
    warnings: list[str] = []

    def results(self) -> Iterator[Result]:
        """In the suite's order."""
        with open_journal() as journal:
            yield from (result for _, result in journal.results(self))


class Journal:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def unfinished(self, key: str) -> Evaluation | None:
        query = "SELECT record FROM evaluations WHERE resume_key = ? ORDER BY rowid DESC"
        row = self._db.execute(query, (key,)).fetchone()
        return Evaluation.model_validate_json(row[0]) if row else None

    def begin(self, evaluation: Evaluation, key: str) -> None:
        """From now on it is this one that resumes under the key."""
        self._db.execute("UPDATE evaluations SET resume_key = NULL WHERE resume_key = ?", (key,))
        row = evaluation.id, key, evaluation.model_dump_json()
        self._db.execute("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?)", row)

    def update(self, evaluation: Evaluation) -> None:
        row = evaluation.model_dump_json(), evaluation.id
        self._db.execute("UPDATE evaluations SET record = ? WHERE id = ?", row)

    def finish(self, evaluation: Evaluation) -> None:
        """The same work, asked for again, then starts afresh."""
        self._db.execute("UPDATE evaluations SET resume_key = NULL WHERE id = ?", (evaluation.id,))

    def add(self, evaluation: Evaluation, position: int, result: Result) -> None:
        row = evaluation.id, position, result.model_dump_json()
        self._db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", row)

    def results(self, evaluation: Evaluation) -> Iterator[tuple[int, Result]]:
        query = "SELECT position, record FROM results WHERE evaluation = ? ORDER BY position"
        for position, record in self._db.execute(query, (evaluation.id,)):
            yield position, Result.model_validate_json(record)

    def get(self, evaluation_id: str) -> Evaluation:
        row = self._db.execute("SELECT record FROM evaluations WHERE id = ?", (evaluation_id,)).fetchone()
        if row is None:
            raise InputError(f"evaluation: none has the id {evaluation_id!r}")
        return Evaluation.model_validate_json(row[0])


@contextmanager
def open_journal() -> Iterator[Journal]:
    with database.opened(paths.home() / "evaluations.sqlite", _SCHEMA, _VERSION) as db:
        yield Journal(db)
