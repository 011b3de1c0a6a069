"""A history as it was laid out before shared text was stored once, for tests that need one with certain runs."""

from contextlib import contextmanager

from workbench.storage import database, listing, word_index
from workbench.storage.compression import decompressed
from workbench.storage.history_migrations import MIGRATIONS
from workbench.storage.store import Store

WHOLE_RECORDS_VERSION = 5


@contextmanager
def old_history():
    """Lays the stored runs out as that version did, and gives the file to change."""
    store = Store()
    with store.reading() as db:
        rows = db.execute(f"SELECT number, {listing.LISTED_COLUMNS} FROM runs").fetchall()
        tags = db.execute("SELECT tag, run FROM tags").fetchall()
        runs = {number: store.get(run_id) for number, run_id in db.execute("SELECT number, id FROM runs")}
    store.path.unlink()
    with database.connected(store.path, MIGRATIONS[:WHOLE_RECORDS_VERSION]) as db:
        for number, said, *columns in rows:
            row = (number, decompressed(said).decode(), *columns)
            db.execute(f"INSERT INTO runs (number, {listing.LISTED_COLUMNS}) VALUES ({','.join('?' * len(row))})", row)
        db.executemany("INSERT INTO tags VALUES (?, ?)", tags)
        for number, run in runs.items():
            db.execute("INSERT INTO records VALUES (?, ?)", (number, run.model_dump_json()))
            searched = "\n".join(word_index.texts_of(run))
            db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, searched))
        yield db
