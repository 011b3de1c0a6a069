"""Random actions and faults against the suite runner. Nothing untested passes, and no answer is lost."""

from itertools import count
from random import Random
from threading import Event

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.support.scripted import ScriptedBackend, answer, refusal
from workbench import Preset
from workbench.evals import runner
from workbench.evals.compare import Comparison, compare
from workbench.evals.results import Result
from workbench.evals.suites.case import Case, Expected
from workbench.evals.suites.suite import typed_suite
from workbench.evals.variants import Variant

NUMBERS = count()
INPUTS = ["a", "b", "c"]
BEHAVIOURS = {
    "right": (answer("Yes."), "right"),
    "wrong": (answer("No."), "wrong"),
    "cut": (answer("Yes, and", finish="length"), "wrong"),
    "refused": (refusal(401, "Who are you?"), "no_answer"),
    "dropped": (answer("Yes", finish=None, broke="The connection failed."), "no_answer"),
    "timed out": (answer(finish=None, broke="Nothing came.", timed_out=True), "no_answer"),
}


class Measurement:
    """One comparison under way, and what it was told."""

    def __init__(self, labels, fresh, typed, model):
        settings = {"input": typed, "backend": {"model": model}, "recovery": {"max_rounds": 0, "retries": 0}}
        variants = [Variant(one, Preset(prompt={"contract": one}, **settings)) for one in labels]
        known = [Case(id=text, input=text, expected=Expected(kind="text", value="Yes")) for text in INPUTS]
        self.labels, self.fresh, self.cancel, self.news = labels, fresh, Event(), []
        self.events = compare(
            variants, typed_suite(INPUTS, known), self.cancel, runner.Pace(1, fresh, watch=self.news.append)
        )

    def results(self, *, taken_over):
        told = [one for one in self.news if isinstance(one.news, Result) and one.taken_over == taken_over]
        return {(one.label, one.position): one.news for one in told}


class Measuring(RuleBasedStateMachine):
    backend = None

    def __init__(self):
        super().__init__()
        self.model = f"model-{next(NUMBERS)}"
        Measuring.backend = ScriptedBackend().respond(self.respond, repeat=True)
        self.behaviours, self.sent = {}, {}
        self.running, self.ended = [], []

    def respond(self, request):
        label, text = (message["content"] for message in request["messages"])
        items, state = BEHAVIOURS[self.behaviours[label, text]]
        self.sent.setdefault((label, INPUTS.index(text)), set()).add(state)
        return items

    @initialize(seed=st.integers())
    def the_server_starts(self, seed):
        self.the_server_changes(seed)

    @rule(seed=st.integers())
    def the_server_changes(self, seed):
        chance = Random(seed)
        choices = chance.choice([list(BEHAVIOURS), [*BEHAVIOURS, *["right"] * 6], ["right", "wrong", "cut"]])
        self.behaviours = {(label, text): chance.choice(choices) for label in "AB" for text in INPUTS}

    @rule(
        labels=st.sampled_from(["A", "B", "AB"]),
        fresh=st.booleans(),
        typed=st.sampled_from(["", "typed"]),
        steps=st.integers(0, 3),
    )
    def start(self, labels, fresh, typed, steps):
        self.running.append(Measurement(labels, fresh, typed, self.model))
        self.advance(-1, steps)

    @precondition(lambda self: self.running)
    @rule(which=st.sampled_from([0, -1]), how=st.sampled_from(["end", "end", "stop", "kill"]))
    def end(self, which, how):
        if how == "kill":
            self.running[which].events.close()
            self.ended.append(self.running.pop(which))
            return
        if how == "stop":
            self.running[which].cancel.set()
        self.advance(which, 10_000)

    @precondition(lambda self: not self.running)
    @rule(labels=st.sampled_from(["A", "AB"]), typed=st.sampled_from(["", "typed"]))
    def an_unfinished_one_resumes(self, labels, typed):
        for _ in range(2):
            self.start(labels, False, typed, 10_000)
            typed += " more"
        first, second = self.ended[-2:]
        had = first.results(taken_over=True) | first.results(taken_over=False)
        answered = {cell: result.run for cell, result in had.items() if not result.error}
        taken = {cell: result.run for cell, result in second.results(taken_over=True).items()}
        assert taken == (answered if len(answered) < len(had) else {})
        assert second.results(taken_over=False).keys() == had.keys() - taken.keys()

    def advance(self, which, steps):
        measurement = self.running[which]
        for _ in range(steps):
            event = next(measurement.events)
            self.check_what_was_taken_over(measurement)
            if isinstance(event, Comparison):
                self.check(measurement, event)
                self.ended.append(self.running.pop(which))
                return

    def check_what_was_taken_over(self, measurement):
        taken = measurement.results(taken_over=True).values()
        left_behind = {result.run for one in self.ended for result in one.results(taken_over=False).values()}
        assert all(result.run in left_behind and not result.error and not measurement.fresh for result in taken)

    def check(self, measurement, comparison):
        results = measurement.results(taken_over=True) | measurement.results(taken_over=False)
        assert all(result.state in self.sent[cell] for cell, result in results.items())
        states = {cell: result.state for cell, result in results.items()}
        rows = [[states.get((label, at), "no_answer") for label in measurement.labels] for at in range(len(INPUTS))]
        judged = [row for row in rows if "no_answer" not in row]
        assert (comparison.complete, comparison.left_out) == (judged == rows, len(rows) - len(judged))
        for column, report in enumerate(comparison.reports):
            assert (report.judged, report.correct) == (len(judged), [row[column] for row in judged].count("right"))
            assert bool(report.missed({"correct": 1})) == (report.correct < len(INPUTS))
            assert report.missed({"truncated": 0}) if judged != rows else report.complete
        flips = [(judged.count(["wrong", "right"]), judged.count(["right", "wrong"]))] if judged and rows[0][1:] else []
        assert [(one.gained, one.lost) for one in comparison.differences] == flips

    def teardown(self):
        for measurement in self.running:
            measurement.events.close()


@pytest.mark.slow
def test_nothing_untested_passes_and_no_answer_is_lost(monkeypatch):
    monkeypatch.setattr(runner, "open_backend", lambda *_: Measuring.backend)
    examples = max(1, settings().max_examples // 5)
    run_state_machine_as_test(Measuring, settings=settings(max_examples=examples, stateful_step_count=12))
