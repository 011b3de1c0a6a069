"""Every run, in one SQLite file that several processes can share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from workbench import paths
from workbench.errors import InputError, WorkbenchError
from workbench.record import Run

_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, created TEXT NOT NULL, verdict TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS runs_by_time ON runs (created);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class Summary(NamedTuple):
    id: str
    verdict: str


class Store:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or paths.home() / "runs.sqlite"

    def save(self, run: Run) -> None:
        with self._connect() as db:
            row = (run.id, run.created.isoformat(), run.verdict, run.model_dump_json())
            db.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", row)

    def get(self, run_id: str) -> Run:
        with self._connect() as db:
            row = db.execute("SELECT record FROM runs WHERE id = ?", (run_id,)).fetchone()
        if row is None:
            raise InputError(f"run: no stored run has the id {run_id!r}")
        return Run.read(row[0])

    def recent(self, limit: int) -> list[Summary]:
        with self._connect() as db:
            rows = db.execute("SELECT id, verdict FROM runs ORDER BY created DESC LIMIT ?", (limit,))
            return [Summary(*row) for row in rows]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > _VERSION:
                    raise WorkbenchError(f"{self.path} was written by a newer workbench; upgrade to open it")
                if version < _VERSION:
                    db.execute("PRAGMA journal_mode = WAL")
                    db.executescript(_SCHEMA)
                yield db
        except (sqlite3.Error, OSError) as error:
            raise WorkbenchError(f"The history at {self.path} cannot be used: {error}") from None


def load_run(source: str) -> Run:
    """The run in this record file, or the stored run with this id."""
    path = Path(source).expanduser()
    if path.suffix.lower() != ".json" and not path.is_file():
        return Store().get(source)
    try:
        return Run.read(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{path.name}: {getattr(error, 'strerror', error)}") from None
