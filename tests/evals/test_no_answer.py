"""A failure to measure is not a measurement: gates, comparisons, tuning and resuming."""

from threading import Event

import pytest

from tests.support.commands import records
from tests.support.servers import Response, chunk
from tests.support.suites import parcels
from workbench import load_preset
from workbench.evals.runner import Pace, SuiteRunner, evaluate
from workbench.evals.suites.suite import load_suite
from workbench.types.options import with_options

REFUSED = Response([{"error": {"message": "no"}}], 401)
DROPPED = Response([chunk("It is")], then="sever")
NO_QUOTA = Response([{"error": {"message": "pay", "code": "insufficient_quota"}}], 429)


@pytest.mark.parametrize("fault", [REFUSED, DROPPED])
def test_no_answer_goes_the_worst_way_at_every_gate(few, model, server, fault):
    model(lambda number, right, _: fault if number < 2 else right)
    preset = with_options(load_preset("tool-contract"), {"base_url": server.url, "model": "m", "max_rounds": 0})
    *_, report = evaluate(preset, load_suite(few), Event(), Pace())
    assert (report.errors, report.judged, report.correct, report.truncated, report.complete) == (2, 6, 6, 0, False)
    gates = {"format_ok": 0.75, "parsed": 0.75, "correct": 0.75, "truncated": 0.25}
    assert report.missed(gates) == []
    assert len(report.missed({name: 0.24 if name == "truncated" else 0.76 for name in gates})) == 4


def test_a_gate_takes_results_over_only_when_asked_and_no_answer_is_sent_again(workbench, few, model, server):
    faults = {3: DROPPED, 4: REFUSED}
    flags = model(lambda number, right, _: faults.get(number, right))

    def measured(*more):
        before = len(server.requests)
        done = workbench("eval", "tool-contract", few, *flags, "--max-rounds", 0, "--json", *more)
        return done.returncode, len(server.requests) - before, records(done)[0]["evaluation"]["resumed"]

    assert measured("--max-truncated", 0) == (1, 8, 0)
    assert measured("--min-correct", 1) == (1, 8, 0)
    assert measured() == (1, 2, 6)
    faults.clear()
    assert measured("--min-correct", 1, "--resume") == (0, 2, 6)
    assert measured() == (0, 8, 0)


def test_a_comparison_judges_what_every_variant_answered_and_resumes(workbench, few, model, server):
    paid_up_to = [2]
    flags = model(lambda number, right, body: NO_QUOTA if body["temperature"] and number >= paid_up_to[0] else right)
    asked = ("compare", "tool-contract", few, *flags, "--vary", "temperature=0,1", "--json")
    (found,) = records(done := workbench(*asked))
    assert (done.returncode, found["complete"], found["left_out"], found["differences"][0]["lost"]) == (1, False, 4, 0)
    assert [(report["correct"], report["errors"]) for report in found["reports"]] == [(4, 0), (4, 4)]
    paid_up_to[0] = 20
    (found,) = records(done := workbench(*asked))
    assert (done.returncode, found["complete"], found["left_out"], len(server.requests)) == (0, True, 0, 16 + 4)


def test_a_comparison_with_no_case_left_fails(workbench, few, model):
    flags = model(lambda _, right, body: REFUSED if body["temperature"] else right)
    done = workbench(
        "compare",
        "tool-contract",
        few,
        *flags,
        "--vary",
        "temperature=0,1",
        "--language",
        "en",
        "--sample",
        3,
        "--json",
    )
    assert (done.returncode, records(done)[0]["differences"]) == (1, [])


def test_tuning_that_gets_no_answers_fails_and_keeps_the_earlier_preset(workbench, model, home):
    (home / "presets").mkdir(parents=True)
    (home / "presets/best.toml").write_text('input = "good"')
    refused = set(range(8))
    flags = model(lambda number, right, _: REFUSED if number in refused else right)
    asked = ("tune", "tool-contract", parcels(home / "s.jsonl", 8, 0), *flags, "--name", "best", "--json")
    assert ((done := workbench(*asked)).returncode, done.stdout) == (1, "")
    refused.intersection_update({1})
    (tuning,) = records(done := workbench(*asked))
    assert (done.returncode, tuning["complete"], tuning["steps"][0]["passed"]) == (1, False, 1)
    assert tuning["left_out"] == len(refused) and load_preset("best").input == "good"


def test_results_are_not_taken_over_while_their_measurement_runs(few, model, server):
    model(lambda _, right, __: right)
    preset = with_options(load_preset("tool-contract"), {"base_url": server.url, "model": "m"})
    cases = load_suite(few).narrowed(sample=3)
    with SuiteRunner(Event(), Pace()) as first:
        list(first.run(preset, cases, preset.name))
        *_, beside = evaluate(preset, cases, Event(), Pace())
    *_, later = evaluate(preset.edited({"input": "Typed since."}), cases, Event(), Pace())
    assert (beside.evaluation.resumed, later.evaluation.resumed, len(server.requests)) == (0, 3, 6)
    assert [note.params["count"] for note in later.notes() if note.code == "evals.taken_over"] == [3]


def test_compare_reads_written_calls_and_resumes_typed_inputs(workbench, model, server, tmp_path):
    faults = {2: DROPPED}
    flags = (*model(lambda number, right, _: faults.get(number, right)), "--max-rounds", 0, "--json")
    variants = "tool-contract", "--vary", "temperature=0,0.5"
    typed = "--input", "parcel P1", "--input", "parcel P2"
    assert workbench("compare", *variants, *typed, *flags).returncode == 1
    faults.clear()
    assert (workbench("compare", *variants, *typed, *flags).returncode, len(server.requests)) == (0, 6)
    (tmp_path / "s.csv").write_text('input,expected\nparcel P1,track_parcel(code="P1")\n')
    (found,) = records(workbench("compare", *variants, tmp_path / "s.csv", *flags))
    assert [report["correct"] for report in found["reports"]] == [1, 1]
