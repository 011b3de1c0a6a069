"""This module keeps the text that runs share. Each tree of `text_trees` is one row, however many runs hold it.

A row counts its uses, by records and by the trees above it, and is deleted with the last. Callers hold a transaction.
"""

import sqlite3
import zlib
from collections.abc import Iterable
from functools import lru_cache

from workbench.messages import say
from workbench.storage.text_trees import Tree

_REMEMBERED_ROWS = 16_384


def keep(db: sqlite3.Connection, tree: Tree) -> int:
    """Adds a use of the tree, and returns its number. Only the branches that are new are visited."""
    if row := db.execute("SELECT number FROM shared WHERE digest = ?", (tree.digest,)).fetchone():
        db.execute("UPDATE shared SET uses = uses + 1 WHERE number = ?", row)
        return int(row[0])
    branches = " ".join([str(keep(db, branch)) for branch in tree.branches])
    piece = None if branches else zlib.compress(tree.piece)
    insert = "INSERT INTO shared (digest, uses, branches, piece) VALUES (?, 1, ?, ?)"
    return db.execute(insert, (tree.digest, branches, piece)).lastrowid or 0


def release(db: sqlite3.Connection, numbers: Iterable[int]) -> None:
    """Takes one use from each of these trees, and deletes what nothing uses any more."""
    waiting = list(numbers)
    while waiting:
        number = waiting.pop()
        db.execute("UPDATE shared SET uses = uses - 1 WHERE number = ?", (number,))
        if unused := db.execute("SELECT branches FROM shared WHERE number = ? AND uses = 0", (number,)).fetchone():
            db.execute("DELETE FROM shared WHERE number = ?", (number,))
            waiting += map(int, unused[0].split())


class Reader:
    """A reader remembers the rows that it has read, so it must not outlast its transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        @lru_cache(_REMEMBERED_ROWS)
        def content(number: int) -> bytes | list[int]:
            row = db.execute("SELECT branches, piece FROM shared WHERE number = ?", (number,)).fetchone()
            if not row:
                raise sqlite3.DatabaseError(say("storage.lost_text"))
            branches, piece = row
            return list(map(int, branches.split())) if branches else zlib.decompress(piece)

        self._content = content

    def text(self, number: int) -> bytes:
        pieces = []
        waiting = [number]
        while waiting:
            content = self._content(waiting.pop())
            if isinstance(content, bytes):
                pieces.append(content)
            else:
                waiting += reversed(content)
        return b"".join(pieces)
