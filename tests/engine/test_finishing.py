"""A run has one conclusion, which rests only on what the run holds."""

import ast
from pathlib import Path

import pytest

import workbench
from tests.capture.test_facts import CASES
from tests.support.scripted import ScriptedBackend
from workbench.capture.paste import read_paste
from workbench.capture.recording import runs_of
from workbench.engine.finishing import finish, reread
from workbench.types.record import Run
from workbench.types.rounds import Reported

SOURCE = Path(workbench.__file__).parent


def stored_and_finished_again(run):
    again = Run.read(run.model_dump_json())
    finish(again)
    return again


def as_an_earlier_release_stored_it(run):
    return Run.read(run.model_dump_json(exclude={"gave_up": True, "rounds": {"__all__": {"reported"}}}))


def keep_only_what_earlier_releases_weighed(run):
    weighed = {"lacks_reply", "nothing_came", "has_gaps", "json_left_open", "prompt_dropped", "has_request"}
    if reported := run.rounds[-1].reported:
        run.rounds[-1].reported = Reported(**reported.model_dump(include=weighed))
        finish(run)


def conclusion(run):
    return run.outcome, run.verdict, run.calls, run.data, run.findings, run.stages


@pytest.mark.parametrize("name", CASES)
def test_an_imported_run_is_concluded_the_same_again(name):
    for exchange in read_paste(CASES[name]["paste"]).exchanges:
        for run in runs_of(exchange, "import"):
            assert conclusion(stored_and_finished_again(run)) == conclusion(run)
            keep_only_what_earlier_releases_weighed(run)
            assert conclusion(reread(as_an_earlier_release_stored_it(run), [])) == conclusion(run)


def test_a_stored_run_still_says_why_its_cut_was_not_recovered():
    run = ScriptedBackend().reply("Half of", finish="length").run(settings={"recovery.on_cut": "fail"})
    assert run.gave_up and run.gave_up in run.verdict
    assert conclusion(reread(as_an_earlier_release_stored_it(run), [])) == conclusion(run)
    assert conclusion(stored_and_finished_again(run)) == conclusion(run)


def sets_a_conclusion(node):
    is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    # The page's panels have an `outcome` of their own, which is no run's.
    return is_assigned and node.attr in ("outcome", "verdict") and ast.unparse(node.value) != "self"


def test_only_one_module_sets_an_outcome_or_a_verdict():
    setters = set()
    for file in SOURCE.rglob("*.py"):
        tree = ast.parse(file.read_text(encoding="utf-8"))
        if any(map(sets_a_conclusion, ast.walk(tree))):
            setters.add(file.relative_to(SOURCE).as_posix())
    assert setters == {"engine/finishing.py"}
