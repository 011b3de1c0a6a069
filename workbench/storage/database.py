"""Opening a SQLite file that several processes share, and that survives a kill."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from workbench.types.errors import WorkbenchError

_BUSY_SECONDS = 30


@contextmanager
def opened(path: Path, schema: str, version: int) -> Iterator[sqlite3.Connection]:
    """Each statement commits by itself, outside `writing`. A file of a later version is refused untouched."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The steps of one generator may run on different threads, though never at once.
        with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)) as db:
            if (found := _version(db)) > version:
                raise WorkbenchError(f"{path} was written by a newer workbench; upgrade to open it")
            if found < version:
                # SQLite does not wait its turn to change the journal mode.
                with FileLock(f"{path}.lock"):
                    if _version(db) < version:
                        db.execute("PRAGMA journal_mode = WAL")
                        db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
            db.execute("PRAGMA synchronous = NORMAL")
            yield db
    except (sqlite3.Error, OSError) as error:
        raise WorkbenchError(f"{path} cannot be used: {error}") from None


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
