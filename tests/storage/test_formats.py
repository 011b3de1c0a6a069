"""Real files of format 1, which every later release must open whole."""

import json
import shutil
from pathlib import Path

import pytest

from workbench import load_preset
from workbench.evals.journal import open_journal
from workbench.evals.suites.suite import load_suite
from workbench.evals.summary import report
from workbench.storage.store import Filter, Store, load_run
from workbench.tour.scenes import read_tour

FILES = Path(__file__).parents[1] / "data" / "format-1"
RECORD = json.loads((FILES / "run.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def old_home(home):
    shutil.copytree(FILES, home)


def holds(new, old):
    """A later release may add keys, but must keep every value. Only the number of a format may rise."""
    if isinstance(old, dict) and isinstance(old.get("format"), int):
        old = old | {"format": max(old["format"], new["format"])}
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_a_run_opens_from_its_file_the_history_and_a_scene():
    for run in (load_run(str(FILES / "run.json")), Store().get(RECORD["id"]), read_tour().scenes[-1].beats[0].run):
        assert holds(run.model_dump(mode="json"), RECORD)
    assert [summary.id for summary in Store().summaries(Filter(search="bread", outcome="truncated"))] == [RECORD["id"]]


def test_a_saved_preset_and_suite_open():
    assert holds(load_preset("mine").model_dump(), RECORD["preset"] | {"name": "mine"})
    assert [(case.input, case.expected.value) for case in load_suite("mine")] == [(RECORD["preset"]["input"], "yeast")]


def test_an_evaluation_opens():
    with open_journal() as journal:
        evaluation = journal.get((FILES / "evaluation-id.txt").read_text().strip())
    assert (report(evaluation).cases, report(evaluation).complete) == (2, True)
