"""This module writes and reads whole records. Callers hold a transaction, since a record is spread over many rows.

A record's row is its JSON, compressed, with the number of each shared text in that text's place. A record of an older
history that was no JSON stays in its row as text.
"""

import sqlite3

from workbench.storage import database, shared_text
from workbench.storage.compression import compressed, decompressed
from workbench.storage.record_parts import Part
from workbench.types.record import Run

_MARK = b"\0"
"""It stands on both sides of a shared text's number. JSON never holds this byte."""


def pack(db: sqlite3.Connection, parts: list[Part]) -> bytes:
    """Stores a record's shared texts, and returns what its row must hold."""
    own = [part if isinstance(part, bytes) else _marked(shared_text.keep(db, part)) for part in parts]
    return compressed(b"".join(own))


def add(db: sqlite3.Connection, number: int, packed: bytes) -> None:
    db.execute("INSERT INTO records VALUES (?, ?)", (number, packed))


def remove(db: sqlite3.Connection, number: int) -> None:
    """Deletes a record, with the shared text that no other holds."""
    row = db.execute("SELECT record FROM records WHERE run = ?", (number,)).fetchone()
    db.execute("DELETE FROM records WHERE run = ?", (number,))
    if row and isinstance(row[0], bytes):
        shared_text.release(db, map(int, _unpacked(row[0])[1::2]))


def find(db: sqlite3.Connection, run_id: str) -> Run | None:
    """Returns the run of this id, if it is stored. Raises InputError if its record cannot be read."""
    with database.reading(db):
        return Reader(db).find(run_id)


class Reader:
    """A reader fetches the text that its records share only once. It must not outlast its transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._shared = shared_text.Reader(db)

    def find(self, run_id: str) -> Run | None:
        row = self._db.execute("SELECT number FROM runs WHERE id = ?", (run_id,)).fetchone()
        return Run.read(self.record(row[0])) if row else None

    def record(self, number: int) -> str:
        """Returns the JSON of the run in this row of `runs`."""
        (stored,) = self._db.execute("SELECT record FROM records WHERE run = ?", (number,)).fetchone()
        if isinstance(stored, str):
            return stored
        parts = _unpacked(stored)
        parts[1::2] = [self._shared.text(int(shared)) for shared in parts[1::2]]
        return b"".join(parts).decode()


def _marked(number: int) -> bytes:
    return _MARK + str(number).encode() + _MARK


def _unpacked(packed: bytes) -> list[bytes]:
    """Returns the record's own texts, with the number of a shared text between each two."""
    return decompressed(packed).split(_MARK)
