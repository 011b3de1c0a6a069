"""This module opens the SQLite files of the history and the journal, which processes share and a kill leaves whole."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from workbench.host import privacy
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.types.errors import WorkbenchError

Step = str | Callable[[sqlite3.Connection], None]
"""A step is SQL or a function, and leads from one version of a database to the next."""

_BUSY_SECONDS = 30
_ERASING_BUSY_MILLISECONDS = 2000
_SHRINKS_BY_ITSELF = 1
"""This is SQLite's number for `auto_vacuum = FULL`."""


@contextmanager
def connected(path: Path, migrations: Sequence[Step]) -> Iterator[sqlite3.Connection]:
    """Opens a database and brings it up to date. A file of a later version is refused untouched.

    The first migration creates the tables. Each statement commits by itself, outside `writing`.
    """
    try:
        privacy.make_folder(path.parent)
        # The steps of one generator may run on different threads, though never at once.
        with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)) as db:
            # SQLite gives its -wal and -shm files the mode of this one.
            privacy.close_to_others(path.resolve())
            version = _version(db)
            if version > len(migrations):
                raise WorkbenchError(say("storage.newer_database", path=str(path)))
            if version < len(migrations):
                # SQLite does not wait its turn to change the journal mode.
                with privacy.lock(Path(f"{path}.lock")):
                    _migrate(db, migrations)
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA secure_delete = ON")
            yield db
    except (sqlite3.Error, zlib.error, OSError) as error:
        raise WorkbenchError(say("storage.unusable", path=str(path), why=str(error))) from None


def storable(model: BaseModel) -> str:
    """Returns a model as JSON for a row, without keys."""
    return scrubbed(model).model_dump_json()


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """Commits all the statements of the block, or none."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def reading(db: sqlite3.Connection) -> Iterator[None]:
    """Lets all the statements of the block see one state of the database. It may stand inside another transaction."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN")
    with db:
        yield


def erase_remains(db: sqlite3.Connection) -> None:
    """Empties the write-ahead log, which still holds what was deleted.

    That must wait for readers. If one takes long, the log goes when the last connection closes instead.
    """
    _give_space_back(db)
    db.execute(f"PRAGMA busy_timeout = {_ERASING_BUSY_MILLISECONDS}")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")


def _give_space_back(db: sqlite3.Connection) -> None:
    """Writes a file of an earlier release anew, without its free space. From then on it shrinks by itself."""
    if db.execute("PRAGMA auto_vacuum").fetchone()[0] == _SHRINKS_BY_ITSELF:
        return
    # On a full disk the file stays as it is, and can still be used.
    with suppress(sqlite3.OperationalError):
        db.execute("PRAGMA auto_vacuum = FULL")
        db.execute("VACUUM")


def _migrate(db: sqlite3.Connection, migrations: Sequence[Step]) -> None:
    """Each step and its version number are committed together, so a kill leaves one version or the next."""
    if not _version(db):
        db.execute("PRAGMA auto_vacuum = FULL")
    db.execute("PRAGMA journal_mode = WAL")
    while (version := _version(db)) < len(migrations):
        step = migrations[version]
        with db:
            if isinstance(step, str):
                # A script commits what came before it, so it must begin its own transaction.
                db.executescript(f"BEGIN IMMEDIATE; {step}")
            else:
                db.execute("BEGIN IMMEDIATE")
                step(db)
            db.execute(f"PRAGMA user_version = {version + 1}")
    erase_remains(db)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
