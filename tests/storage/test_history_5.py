"""A real history of the last version that stored records whole. It holds a proxied conversation and one of the Bench.

A scripted server wrote the replies.
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.storage.old_histories import WHOLE_RECORDS_VERSION, old_history
from tests.storage.test_shared_text import TURNS, sent
from tests.support.disk import on_disk
from workbench import InputError, WorkbenchError
from workbench.storage import database, word_index
from workbench.storage.history_migrations import MIGRATIONS
from workbench.storage.store import Filter, Store

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def records(home):
    shutil.copytree(DATA / "history-5", home)
    with closing(sqlite3.connect(Store().path)) as db:
        return [record for (record,) in db.execute("SELECT record FROM records ORDER BY run DESC")]


def test_every_record_comes_out_as_it_went_in_and_is_found(records):
    assert list(Store().records()) == records and len(records) == 6
    assert [summary.input for summary in Store().summaries(Filter(search="BOOKSHOP york"))] == ["A bookshop in York"]


def test_a_record_that_cannot_be_read_is_kept_until_it_is_deleted(records):
    with closing(sqlite3.connect(Store().path)) as db, db:
        db.execute("UPDATE records SET record = ? WHERE run = 1", ('{"format": \0 1',))
        db.execute("UPDATE records SET record = ? WHERE run = 2", ('{"format":99}',))
    assert list(Store().records()) == [*records[:-2], '{"format":99}', '{"format": \0 1']
    broken = Store().summaries()[-1].id
    with pytest.raises(InputError):
        Store().get(broken)
    assert Store().delete([broken]) == 1


def test_a_migration_that_is_broken_off_changes_nothing(records, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch, pytest.raises(WorkbenchError):
        patch.setattr(word_index, "add", full)
        Store().summaries()
    with closing(sqlite3.connect(Store().path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (5,)
    assert list(Store().records()) == records


DYING = """
import os
from workbench.storage import conversations_placing, database, word_index
from workbench.storage.store import Store
{} = lambda *_, **__: os._exit(9)
Store().summaries()
"""


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["word_index.add", "conversations_placing.place", "database.erase_remains"])
def test_a_kill_in_the_migration_loses_nothing_and_keeps_nothing_from_being_erased(records, home, moment):
    assert subprocess.run([sys.executable, "-c", DYING.format(moment)]).returncode == 9
    assert list(Store().records()) == records and "bookshop" in on_disk(home)
    Store().delete([summary.id for summary in Store().summaries()])
    assert "bookshop" not in on_disk(home)


def test_an_earlier_release_that_still_runs_is_refused_and_changes_nothing(records):
    earlier_steps = MIGRATIONS[:WHOLE_RECORDS_VERSION]
    with database.connected(Store().path, earlier_steps) as db:
        Store().summaries()
        # So it deleted a run, on a connection that it opened before the migration.
        with pytest.raises(sqlite3.OperationalError), database.writing(db):
            for table in ("runs", "records", "tags", "words"):
                db.execute(f"DELETE FROM {table}")
    with pytest.raises(WorkbenchError) as refused, database.connected(Store().path, earlier_steps):
        pass
    assert refused.value.code == "storage.newer_database"
    assert list(Store().records()) == records


def test_the_file_can_be_dumped(records):
    with Store().reading() as db:
        assert "A bookshop in York" in "".join(db.iterdump())


def test_the_space_of_the_copies_is_given_back(home):
    runs = Store().save(*(sent(messages=TURNS[:count]) for count in range(30, 60)))
    with old_history() as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    before = Store().path.stat().st_size
    assert Store().get(runs[-1].id) == runs[-1]
    assert sum(file.stat().st_size for file in home.iterdir()) < before / 5
