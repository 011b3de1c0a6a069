"""This module keeps the history: every run, in one SQLite file that the page, the proxy and the commands share.

`listing` holds what lists need of a run, and `records` holds the run itself, with the text that runs share kept once.
"""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from workbench.host import paths
from workbench.host.files import read_text
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.storage import conversations_placing, database, listing, records, word_index
from workbench.storage.history_migrations import MIGRATIONS
from workbench.storage.listing import EVERY_RUN, Filter, Summary
from workbench.storage.record_parts import parts_of
from workbench.types.errors import InputError, about
from workbench.types.record import Run

__all__ = ["EVERY_RUN", "MAX_RECORD_BYTES", "Filter", "Store", "Summary", "load_run"]

MAX_RECORD_BYTES = 256 * 2**20

_DELETED_AT_ONCE = 500
"""Deleting by age commits after this many runs, so that a proxy which stores meanwhile need not wait for it all."""


class Store:
    """Runs are listed in the order in which they were stored, the latest first."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or paths.home() / "runs.sqlite"

    def save(self, *runs: Run, scrubber: Scrubber | None = None) -> list[Run]:
        """Gives the runs as they are stored, without keys. A run replaces an earlier one of its id."""
        stored = [(scrubber or Scrubber()).scrubbed(run) for run in runs]
        self.save_scrubbed(stored)
        return stored

    def save_scrubbed(self, runs: Iterable[Run]) -> None:
        """Saves runs that a scrubber has just returned. Scrubbing them again would be a fifth of an import's time."""
        with self._open() as db, database.writing(db):
            for run in runs:
                _put(db, run)

    def update(self, run_id: str, change: Callable[[Run], None]) -> None:
        """Changes a run if it is stored. No other process can save in between, so neither's change is lost."""
        with self._open() as db, database.writing(db):
            if run := records.find(db, run_id):
                change(run)
                _put(db, Scrubber().scrubbed(run))

    def find(self, run_id: str) -> Run | None:
        with self._open() as db:
            return records.find(db, run_id)

    def find_each(self, run_ids: Iterable[str]) -> Iterator[Run]:
        """Yields those of the runs that are stored, in the order given. What they share is fetched only once."""
        with self.reading() as db:
            yield from filter(None, map(records.Reader(db).find, run_ids))

    def get(self, run_id: str) -> Run:
        run = self.find(run_id)
        if not run:
            raise InputError(about("run", say("storage.no_such_run", id=run_id)))
        return run

    def summary(self, run_id: str) -> Summary:
        """Returns what lists show of a run, even if its record cannot be read."""
        with self._open() as db:
            row = db.execute(f"SELECT {listing.LISTED_COLUMNS} FROM runs WHERE id = ?", (run_id,)).fetchone()
        if not row:
            raise InputError(about("run", say("storage.no_such_run", id=run_id)))
        return listing.listed(*row)

    def delete(self, run_ids: Iterable[str]) -> int:
        """Deletes runs, and erases the text that no other run holds. Returns how many there were."""
        with self._open() as db:
            with database.writing(db):
                deleted = sum(_delete(db, run_id) for run_id in run_ids)
            if deleted:
                _erase_remains(db)
        return deleted

    def delete_older_than(self, age: timedelta) -> int:
        """Deletes the runs that were made longer ago than this, and returns how many there were."""
        now = datetime.now(UTC)
        longest_age = now - datetime.min.replace(tzinfo=UTC)
        oldest_kept = (now - min(age, longest_age)).isoformat(timespec="seconds")
        too_old = f"SELECT id FROM runs WHERE created < ? LIMIT {_DELETED_AT_ONCE}"
        deleted = 0
        with self._open() as db:
            while rows := db.execute(too_old, (oldest_kept,)).fetchall():
                with database.writing(db):
                    deleted += sum(_delete(db, run_id) for (run_id,) in rows)
            if deleted:
                _erase_remains(db)
        return deleted

    def erase_remains(self) -> None:
        """Erases what the file still holds of runs that were replaced."""
        with self._open() as db:
            _erase_remains(db)

    def summaries(self, wanted: Filter = EVERY_RUN, limit: int = 50, offset: int = 0) -> list[Summary]:
        with self._open() as db:
            return [listing.listed(*row) for row in listing.select(db, listing.LISTED_COLUMNS, wanted, limit, offset)]

    def records(self, wanted: Filter = EVERY_RUN, limit: int = -1) -> Iterator[str]:
        """Yields the matching runs as JSON. To SQLite, a limit of -1 means no limit."""
        with self.reading() as db:
            reader = records.Reader(db)
            yield from (reader.record(number) for (number,) in listing.select(db, "number", wanted, limit, 0))

    def values(self, field: str, most: int = 200) -> list[str]:
        """Returns what a field of `Filter` can be set to. It jumps from value to value, and so skips their runs."""
        prefix = f"{field}:"
        past_the_last = f"{field};"  # A semicolon sorts right after a colon.
        next_tag = "SELECT min(tag) FROM tags WHERE tag > ? AND tag < ?"
        values: list[str] = []
        tag = prefix
        with self._open() as db:
            while len(values) < most:
                (tag,) = db.execute(next_tag, (tag, past_the_last)).fetchone()
                if not tag:
                    break
                values.append(tag.removeprefix(prefix))
        return values

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Gives the history as it is at one moment, whatever other processes store or delete meanwhile."""
        with self._open() as db, database.reading(db):
            yield db

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return database.connected(self.path, MIGRATIONS)


def load_run(source: str) -> Run:
    """Returns the run in this record file, or the stored run with this id."""
    path = Path(source).expanduser()
    if path.suffix.lower() != ".json" and not os.path.isfile(path):  # noqa: PTH113 - it takes any text
        return Store().get(source)
    text = read_text(path, MAX_RECORD_BYTES, "strict")
    try:
        return Run.read(text)
    except InputError as error:
        raise InputError(about(path.name, str(error))) from None


def _put(db: sqlite3.Connection, run: Run) -> None:
    # Packing comes first, so that what the run shares with the one that it replaces is not written again.
    packed = records.pack(db, parts_of(run.model_dump(mode="json")))
    _remove(db, run.id)
    records.add(db, listing.add(db, run), packed)
    conversations_placing.place(db, run)


def _delete(db: sqlite3.Connection, run_id: str) -> bool:
    conversations_placing.forget(db, run_id)
    return _remove(db, run_id)


def _remove(db: sqlite3.Connection, run_id: str) -> bool:
    if row := db.execute("SELECT number FROM runs WHERE id = ?", (run_id,)).fetchone():
        listing.remove(db, row[0])
        records.remove(db, row[0])
    return bool(row)


def _erase_remains(db: sqlite3.Connection) -> None:
    word_index.purge(db)
    database.erase_remains(db)
