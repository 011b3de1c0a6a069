import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import pair, response
from workbench.capture.importing import import_text
from workbench.storage.store import Filter, Store
from workbench.types.errors import WorkbenchError

SAVING = """
from workbench.types.record import Run
from workbench.storage.store import Store
for _ in range({}):
    Store().save(run := Run(text="x" * 20000))
    print(run.id, flush=True)
"""


def found(**wanted):
    return [summary.id for summary in Store().summaries(Filter(**wanted))]


def test_runs_are_searched_filtered_and_deleted():
    (cut,) = import_text(pair())
    (whole,) = import_text(pair(reply=response('Say "OR" to 天气; 50%_x', "stop", None)))
    assert found() == [whole.id, cut.id]
    assert found(outcome="truncated", finding="cut_by_length", cause="max_tokens", model="small") == [cut.id]
    assert found(search='"or" 天气') == found(search="%_") == found(search=whole.id) == [whole.id]
    assert found(search="天气", outcome="truncated") == found(search="' OR 1=1 --") == []
    assert Store().values("outcome") == ["text", "truncated"]
    assert workbench("runs", "--delete", whole.id).returncode == 0
    assert (found(), found(search="天气"), Store().values("outcome")) == ([cut.id], [], ["truncated"])


@pytest.mark.slow
def test_processes_share_a_new_store():
    savers = [subprocess.Popen([sys.executable, "-c", SAVING.format(25)], stdout=subprocess.PIPE) for _ in range(4)]
    ids = [line for saver in savers for line in saver.communicate()[0].decode().split()]
    assert sorted(summary.id for summary in Store().summaries(limit=200)) == sorted(ids)
    assert len(ids) == 100


@pytest.mark.slow
def test_a_kill_in_mid_save_loses_no_finished_run():
    with subprocess.Popen([sys.executable, "-c", SAVING.format(10**6)], stdout=subprocess.PIPE, text=True) as saver:
        ids = [saver.stdout.readline().strip() for _ in range(30)]
        saver.kill()
    assert all(len(Store().get(run_id).text) == 20000 for run_id in ids)


@pytest.mark.slow
def test_a_full_disk_costs_neither_the_answer_nor_earlier_runs(server):
    (earlier,) = import_text(pair())
    server.reply("word, and another one. " + str(list(range(60_000))))

    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    (record,) = records(workbench("run", "plain", "--base-url", server.url, "--model", "m", "--json", preexec_fn=full))
    assert record["text"].endswith("59999]") and record["said"]["warnings"][-1]["code"] == "runs.not_saved"
    assert found() == [earlier.id]


def test_a_newer_store_is_refused_untouched():
    import_text(pair())
    with closing(sqlite3.connect(Store().path)) as db:
        db.execute("PRAGMA user_version = 99")
    before = Store().path.read_bytes()
    with pytest.raises(WorkbenchError) as refused:
        import_text(pair())
    assert refused.value.code == "storage.newer_database"
    assert Store().path.read_bytes() == before
