"""A home folder that the first release wrote, as its user would find it after an upgrade. Never write it again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.storage.test_formats import holds
from tests.support.commands import records, workbench
from workbench import load_preset
from workbench.evals.journal import open_journal
from workbench.evals.suites.suite import load_suite
from workbench.evals.summary import report
from workbench.tour.scenes import read_tour

OLD_HOME = Path(__file__).parents[1] / "data" / "release-1-home"


@pytest.fixture(autouse=True)
def upgraded(home):
    shutil.copytree(OLD_HOME, home)


def stored(database, query):
    with closing(sqlite3.connect(f"{(OLD_HOME / database).as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(query).fetchall()


def test_every_run_opens_whole_beside_a_new_one(server):
    old = [json.loads(record) for (record,) in stored("runs.sqlite", "SELECT record FROM records ORDER BY run DESC")]
    server.reply("Hi")
    (made,) = records(workbench("run", "plain", "--base-url", server.url, "--model", "m", "--json"))
    latest, *listed = records(workbench("runs", "--json"))
    assert latest["id"] == made["id"] and len(old) > 40
    assert [before["id"] for now, before in zip(listed, old, strict=True) if not holds(now, before)] == []


def test_every_evaluation_keeps_its_results():
    counts = stored("evaluations.sqlite", "SELECT evaluation, count(*) FROM results GROUP BY 1")
    with open_journal() as journal:
        reports = [report(journal.get(name)) for name, _ in counts]
    assert [(each.cases, each.correct) for each in reports] == [(count, count) for _, count in counts] != []


def test_presets_keep_their_model_and_suites_and_scenes_open():
    backend = load_preset("on-the-default-model").backend
    assert (backend.model, backend.quantisation) == ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_0")
    assert load_preset("best").backend.model == "m"
    assert [case.input for case in load_suite("bread")] == ["What is in bread?"]
    assert read_tour().scenes[-1].beats[0].run.text == "Flour and yeast."
