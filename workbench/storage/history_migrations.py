"""This module lists the steps from each version of the history to the next. A released step is never changed."""

import sqlite3
from collections.abc import Iterator

from pydantic_core import from_json

from workbench.host.scrubber import Scrubber
from workbench.storage import records, word_index
from workbench.storage.compression import compressed
from workbench.storage.conversations_placing import add_conversations
from workbench.storage.database import Step
from workbench.storage.record_parts import parts_of
from workbench.types.errors import InputError
from workbench.types.record import Run

_CREATE = """
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id, created, source, model, preset, outcome, cause, cut, leaked, degraded, length,
    resent, verdict, input, UNIQUE (id)
);
CREATE TABLE records (run INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE tags (tag TEXT, run INTEGER, PRIMARY KEY (tag, run)) WITHOUT ROWID;
CREATE INDEX tags_by_run ON tags (run);
CREATE VIRTUAL TABLE words USING fts5(text, tokenize = trigram)
"""

_TELL_TRAFFIC_APART = """
ALTER TABLE runs ADD COLUMN experiment DEFAULT 0;
ALTER TABLE runs ADD COLUMN repairs DEFAULT '';
ALTER TABLE runs ADD COLUMN said DEFAULT '{}';
UPDATE runs SET experiment = 1 WHERE source = 'workbench'
    AND (SELECT json_extract(record, '$.capture.form') FROM records WHERE run = number) = 'rerun';
INSERT INTO tags SELECT 'traffic:True', number FROM runs WHERE NOT experiment AND source != 'replay'
"""


def _take_keys_out(db: sqlite3.Connection) -> None:
    """The first release stored a key that was typed into a prompt or a setting. Other runs stay as they are."""
    db.execute("PRAGMA secure_delete = ON")
    for (number,) in db.execute("SELECT run FROM records").fetchall():
        (record,) = db.execute("SELECT record FROM records WHERE run = ?", (number,)).fetchone()
        scrubber = Scrubber()
        try:
            run = Run.read(record)
        except InputError:
            continue
        clean = scrubber.scrubbed(run)
        if clean is run:
            continue
        db.create_function("clean", 1, scrubber.text)
        db.execute("UPDATE records SET record = ? WHERE run = ?", (clean.model_dump_json(), number))
        columns = "verdict = clean(verdict), input = clean(input), model = clean(model)"
        db.execute(f"UPDATE runs SET {columns} WHERE number = ?", (number,))
        db.execute("UPDATE tags SET tag = clean(tag) WHERE run = ?", (number,))
        db.execute("UPDATE words SET text = clean(text) WHERE rowid = ?", (number,))


def _tell_failed_repairs_apart(db: sqlite3.Connection) -> None:
    """Earlier releases counted a reply as repaired when it had stayed cut, or had ended in an error."""
    for (number,) in db.execute("SELECT number FROM runs WHERE repairs != ''").fetchall():
        (record,) = db.execute("SELECT record FROM records WHERE run = ?", (number,)).fetchone()
        try:
            delivery = Run.read(record).delivery
        except InputError:
            continue
        if delivery:
            completed = "json_set(record, '$.delivery', json(?))"
            db.execute(f"UPDATE records SET record = {completed} WHERE run = ?", (delivery.model_dump_json(), number))
        if delivery and delivery.failed:
            db.execute("UPDATE runs SET repairs = 'failed' WHERE number = ?", (number,))
            db.execute("UPDATE tags SET tag = 'repair_failed:True' WHERE tag = 'repaired:True' AND run = ?", (number,))


# Traffic is the runs that count towards rates. A ticket is a call that was imported alone because it went wrong, so it
# would skew them. Earlier releases counted every import as traffic. They looked for facts only in a paste that was no
# log, so an import of a log's form that has no facts is taken to come from a log.
_TELL_TICKETS_APART = """
UPDATE records SET record = json_set(record, '$.capture.from_log', json('true'))
    WHERE run IN (SELECT number FROM runs WHERE source = 'import') AND json_valid(record)
    AND json_extract(record, '$.capture.form') IN ('HAR file', 'JSON', 'SSE log')
    AND NOT coalesce(json_array_length(record, '$.capture.facts'), 0);
DELETE FROM tags WHERE tag = 'traffic:True' AND run IN (
    SELECT number FROM runs JOIN records ON run = number
    WHERE source = 'import' AND json_valid(record) AND json_extract(record, '$.capture.from_log') IS NULL
)
"""

_SHARING_TABLES = (
    "ALTER TABLE records RENAME TO whole_records",
    "CREATE TABLE records (run INTEGER PRIMARY KEY, record NOT NULL)",
    "CREATE TABLE shared (number INTEGER PRIMARY KEY, digest BLOB UNIQUE, uses INTEGER, branches TEXT, piece BLOB)",
    "CREATE TABLE searched (run INTEGER PRIMARY KEY, text BLOB NOT NULL, long_input INTEGER)",
    "CREATE VIRTUAL TABLE trigrams USING fts5(text, tokenize = ascii, content = '', detail = none)",
    "CREATE INDEX runs_by_age ON runs (created)",
)


def _store_shared_text_once(db: sqlite3.Connection) -> None:
    """Earlier releases stored each record whole, so a conversation took space by the square of its length."""
    for statement in _SHARING_TABLES:
        db.execute(statement)
    for number, record in db.execute("SELECT run, record FROM whole_records"):
        db.execute("INSERT INTO records VALUES (?, ?)", (number, _packed_if_json(db, record)))
    for number, text in db.execute("SELECT rowid, text FROM words"):
        word_index.add(db, number, text)
    db.create_function("compressed", 1, compressed)
    db.execute("UPDATE runs SET said = compressed(CAST(said AS BLOB))")
    # The file is written anew after the last step, so zeroing the old records would only fill the log.
    db.execute("PRAGMA secure_delete = OFF")
    db.execute("DROP TABLE whole_records")
    db.execute("DROP TABLE words")


def _packed_if_json(db: sqlite3.Connection, record: str | bytes) -> str | bytes:
    """Returns what a record's row must hold. One that cannot be read is kept, as text."""
    try:
        values = from_json(record)
    except ValueError:
        values = None
    if isinstance(values, dict):
        return records.pack(db, parts_of(values))
    return record if isinstance(record, str) else record.decode(errors="replace")


def _find_conversations(db: sqlite3.Connection) -> None:
    add_conversations(db, _readable_runs(db))


def _readable_runs(db: sqlite3.Connection) -> Iterator[Run]:
    """Yields the runs one at a time, the oldest first."""
    reader = records.Reader(db)
    for (number,) in db.execute("SELECT number FROM runs ORDER BY created, number"):
        try:
            yield Run.read(reader.record(number))
        except InputError:
            continue


MIGRATIONS: tuple[Step, ...] = (
    _CREATE,
    _TELL_TRAFFIC_APART,
    _take_keys_out,
    _tell_failed_repairs_apart,
    _TELL_TICKETS_APART,
    _store_shared_text_once,
    _find_conversations,
)
