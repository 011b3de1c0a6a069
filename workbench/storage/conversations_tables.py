"""This module reads and writes the history's small row for each step of a conversation."""

import json
import sqlite3
from typing import NamedTuple, Self

from workbench.conversations.matching import Link
from workbench.conversations.step_record import StepRecord
from workbench.conversations.trail import Trail
from workbench.storage.compression import compressed, decompressed

# `latest` is the number of the step that was stored last, and `position` orders the steps of a conversation.
# A step's row in `step_keys` has a positive key for each that it offers, and a negative one for each that it wants.
TABLES = (
    "CREATE TABLE conversations (number INTEGER PRIMARY KEY, name, latest)",
    "CREATE UNIQUE INDEX conversations_by_name ON conversations (name) WHERE name IS NOT NULL",
    "CREATE INDEX conversations_by_latest ON conversations (latest)",
    "CREATE TABLE steps (number INTEGER PRIMARY KEY, run UNIQUE, conversation, position, previous, link, signs, trail)",
    "CREATE INDEX steps_by_conversation ON steps (conversation)",
    "CREATE INDEX steps_by_previous ON steps (previous) WHERE previous IS NOT NULL",
    "CREATE TABLE step_records (step INTEGER PRIMARY KEY, record)",
    "CREATE TABLE step_keys (key INTEGER, step INTEGER, PRIMARY KEY (key, step)) WITHOUT ROWID",
)

_SELECT = """
SELECT steps.number, run, conversation, name, position, previous, link, trail
FROM steps JOIN conversations ON conversations.number = conversation
"""
_MOST_UNDER_A_KEY = 24
"""Of the steps that share a key, only the latest are weighed, so that a save takes no longer as the history grows."""


class StepRow(NamedTuple):
    number: int
    run_id: str
    conversation: int
    name: str | None
    """The conversation's name."""
    position: int
    previous: int | None
    link: Link
    trail: Trail

    @classmethod
    def read(cls, row: sqlite3.Row) -> Self:
        number, run_id, conversation, name, position, previous, link, trail = row
        link = Link(*json.loads(link))
        return cls(number, run_id, conversation, name, position, previous, link, _unpacked(trail))


def as_column(values: tuple[object, ...]) -> str:
    """Returns a named tuple as a short JSON list."""
    return json.dumps([int(value) if isinstance(value, bool) else value for value in values], separators=(",", ":"))


def packed(trail: Trail) -> bytes:
    return compressed(as_column(trail).encode())


def _unpacked(stored: bytes) -> Trail:
    return Trail(*json.loads(decompressed(stored)))


def step_of(db: sqlite3.Connection, run_id: str) -> StepRow | None:
    row = db.execute(f"{_SELECT} WHERE run = ?", (run_id,)).fetchone()
    return StepRow.read(row) if row else None


def step_at(db: sqlite3.Connection, number: int) -> StepRow:
    return StepRow.read(db.execute(f"{_SELECT} WHERE steps.number = ?", (number,)).fetchone())


def steps_in(db: sqlite3.Connection, conversation: int) -> list[StepRow]:
    rows = db.execute(f"{_SELECT} WHERE conversation = ? ORDER BY position, steps.number", (conversation,))
    return [StepRow.read(row) for row in rows]


def steps_after(db: sqlite3.Connection, number: int) -> list[StepRow]:
    """Returns the latest steps that go on from this one."""
    query = f"{_SELECT} WHERE previous = ? ORDER BY steps.number DESC LIMIT {_MOST_UNDER_A_KEY}"
    return [StepRow.read(row) for row in db.execute(query, (number,))]


def steps_under(db: sqlite3.Connection, keys: set[int]) -> list[StepRow]:
    """Returns the steps that are filed under any of the keys, the latest first."""
    query = f"SELECT step FROM step_keys WHERE key = ? ORDER BY step DESC LIMIT {_MOST_UNDER_A_KEY}"
    numbers = {number for key in keys for (number,) in db.execute(query, (key,))}
    return [step_at(db, number) for number in sorted(numbers, reverse=True)]


def record_of(db: sqlite3.Connection, number: int) -> StepRecord:
    (stored,) = db.execute("SELECT record FROM step_records WHERE step = ?", (number,)).fetchone()
    return StepRecord.model_validate(json.loads(decompressed(stored)))


def keep_record(db: sqlite3.Connection, number: int, record: StepRecord) -> None:
    stored = compressed(record.model_dump_json(exclude_defaults=True).encode())
    db.execute("INSERT OR REPLACE INTO step_records VALUES (?, ?)", (number, stored))


def keep_trail(db: sqlite3.Connection, number: int, trail: Trail) -> None:
    """Stores a step's trail in place of any earlier one, and files the step under its keys."""
    drop_keys(db, number)
    db.execute("UPDATE steps SET trail = ? WHERE number = ?", (packed(trail), number))
    db.executemany("INSERT INTO step_keys VALUES (?, ?)", [(key, number) for key in _keys(trail)])


def drop_keys(db: sqlite3.Connection, number: int) -> None:
    (stored,) = db.execute("SELECT trail FROM steps WHERE number = ?", (number,)).fetchone()
    keys = _keys(_unpacked(stored))
    db.executemany("DELETE FROM step_keys WHERE key = ? AND step = ?", [(key, number) for key in keys])


def _keys(trail: Trail) -> set[int]:
    if trail.is_alone:
        return set()
    wanted = {-key for key in (*trail.wants(), *trail.prefixes)}
    return (trail.offers() | wanted | {trail.trace}) - {0}
