"""A real history of the last version that stored records whole. It holds a proxied conversation and one of the Bench.

A scripted server wrote the replies.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.storage.old_histories import old_history
from tests.storage.test_shared_text import TURNS, sent
from workbench import InputError, WorkbenchError
from workbench.storage import word_index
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


def test_the_space_of_the_copies_is_given_back(home):
    runs = Store().save(*(sent(messages=TURNS[:count]) for count in range(30, 60)))
    with old_history() as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    before = Store().path.stat().st_size
    assert Store().get(runs[-1].id) == runs[-1]
    assert sum(file.stat().st_size for file in home.iterdir()) < before / 5
