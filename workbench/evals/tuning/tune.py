"""Tries the remedies in order on one half of a suite, keeps what helps, and reports on the half that it never saw."""

import math
import random
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from threading import Event

from workbench.backends.choose import capabilities_of, open_backend
from workbench.backends.protocol import Progress
from workbench.evals.compare import comparison_of
from workbench.evals.results import Result
from workbench.evals.runner import CaseNews, Pace, SuiteRunner
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.tuning import fitted_steps, steps
from workbench.evals.tuning.budget import Allowance, Budget, Cost
from workbench.evals.tuning.chooser import Chooser, part_of
from workbench.evals.tuning.edits import SetValues
from workbench.evals.tuning.evidence import Bar
from workbench.evals.tuning.outcome import Tuning
from workbench.evals.tuning.trials import is_example
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset

_LEAST_CASES = 8
_SPARE_CASES = 3
"""At most this many cases are set aside to serve as few-shot examples. They are not scored."""
_PASSES_IN_CALLS = 8
"""The calls must be enough to run one half of the suite this many times. A half that is too large is sampled."""
_PASSES_IN_TIME = 5
"""The same for the minutes. Three passes go to the baseline and the proof, and most steps end well short of one."""
_TIMED_CASES = 8


def tune(preset: Preset, suite: Suite, cancel: Event, pace: Pace, allowance: Allowance) -> Generator[Progress | Tuning]:
    """Yields progress, and last the result. Raises WorkbenchError where no case is left to judge by."""
    if len(suite) < _LEAST_CASES:
        raise InputError(about("suite", say("tuning.too_few_cases", least=_LEAST_CASES)))
    if allowance.calls < 2 * _LEAST_CASES:
        raise InputError(about("max-calls", say("tuning.too_few_calls", least=2 * _LEAST_CASES)))
    tuner = _Tuner(preset, suite, pace, allowance)
    with closing(tuner.run()) as events:
        for event in events:
            if cancel.is_set():
                tuner.end()
            tuner.keep_to_budget()
            yield event


def _spare_cases(suite: Suite) -> list[Case]:
    """Picks a few cases to serve as examples, each of another category or kind of answer. A small suite spares none."""
    case_by_kind = {}
    for case in suite:
        if case.expected and not case.messages:
            case_by_kind[case.category, case.expected.kind] = case
    affordable = min(_SPARE_CASES, len(suite) // _LEAST_CASES)
    return list(case_by_kind.values())[:affordable]


def _typical_case(suite: Suite) -> Case:
    """Returns a case that shows the steps whether there are tools or a schema, and nothing that they might copy."""
    calling_cases = (case for case in suite if case.expected and case.expected.wants_call)
    return next(calling_cases, suite[0]).model_copy(update={"system": "", "messages": []})


class _Tuner:
    """One tuning under way. It picks remedies on the `choosing` cases, and proves them on the `held_out` ones."""

    def __init__(self, preset: Preset, suite: Suite, pace: Pace, allowance: Allowance) -> None:
        self._first = preset
        self._pace = pace
        self._quantise = allowance.quantise
        self._budget = Budget(allowance)
        choosing, held_out = suite.halves()
        self._spare = _spare_cases(choosing)
        self._scored_count = len(suite) - len(self._spare)
        size = max(_LEAST_CASES // 2, allowance.calls // _PASSES_IN_CALLS)
        self._choosing = choosing.without({case.id for case in self._spare}).narrowed(sample=size)
        self._held_out = held_out.narrowed(sample=size)
        self._at_once = pace.concurrency if capabilities_of(preset.backend).concurrent else 1
        halt = Event()
        self._runner = SuiteRunner(halt, replace(pace, watch=self._count))
        self._chooser = Chooser(self._runner, halt, self._budget, self._at_once)
        self._is_choosing = False
        self._notes: list[str] = []
        self._runs_seen: set[str | None] = set()
        self._results_taken_over = 0

    def run(self) -> Generator[Progress | Tuning]:
        chooser = self._chooser
        with self._runner as runner:
            yield from self._fit_to_the_minutes()
            if len(self._choosing) + len(self._held_out) < self._scored_count:
                self._notes.append(say("tuning.sampled", choosing=len(self._choosing), held_out=len(self._held_out)))
            yield from chooser.begin(self._first, self._choosing, len(self._held_out))
            if not chooser.ended:
                yield from self._choose()
            tuning = Tuning(
                preset=chooser.best.preset, steps=chooser.steps, chosen_on=len(self._choosing), notes=self._notes
            )
            if resumed := [report.evaluation for report in runner.reports if report.evaluation.resumed]:
                tuning.taken_over = resumed[0].taken_over(self._results_taken_over)
            if not chooser.ended:
                yield from self._prove(tuning)
        tuning.calls = self._budget.calls
        tuning.left_out = self._left_out()
        yield tuning

    def end(self) -> None:
        self._chooser.ended = True
        self._chooser.halt.set()

    def keep_to_budget(self) -> None:
        """Ends the tuning once the allowance is overdrawn, and a step once it takes what the proof will need."""
        if not self._budget.affords():
            self.end()
        elif self._is_choosing and not self._budget.affords(self._chooser.reserve):
            self._chooser.halt.set()

    def _fit_to_the_minutes(self) -> Generator[Progress]:
        """Times a few cases, and samples both halves if the minutes would not be enough to try anything on them."""
        if math.isinf(self._budget.seconds) or len(self._choosing) <= _TIMED_CASES:
            return
        ids = [case.id for case in self._choosing]
        # The timed cases are the first of the sample, so that their answers are not wasted.
        random.Random(0).shuffle(ids)
        timed_cases = part_of(self._choosing, set(ids[:_TIMED_CASES]))
        timed = yield from self._chooser.measure(self._first, timed_cases, say("tuning.pace"))
        seconds_per_case = Cost.of(self._at_once, timed.report, self._at_once).seconds / self._at_once
        if not seconds_per_case:
            return
        size = max(_TIMED_CASES, int(self._budget.seconds / seconds_per_case / _PASSES_IN_TIME))
        self._choosing = self._choosing.without(set(ids[size:]))
        self._held_out = self._held_out.narrowed(sample=size)

    def _choose(self) -> Generator[Progress]:
        chooser = self._chooser
        self._is_choosing = True
        typical = _typical_case(self._choosing)
        for name, step in steps.in_order(self._spare, chooser.model, quantise=self._quantise).items():
            preset = chooser.best.preset
            edit = SetValues.of("remedy", say(f"tuning.step.{name}"), step(typical.applied_to(preset)), preset)
            yield from chooser.attempt(edit, Bar(len(self._choosing), is_rescue=name in steps.RESCUES))
        yield from fitted_steps.fit_bias(chooser, typical)
        settings = chooser.best.preset.backend
        if note := (yield from fitted_steps.try_explained(chooser, open_backend(settings, self._pace.keys(settings)))):
            self._notes.append(note)
        self._is_choosing = False

    def _prove(self, tuning: Tuning) -> Generator[Progress]:
        """Measures the first and the tuned preset on the held-out half, and writes the comparison into `tuning`."""
        chooser = self._chooser
        chooser.halt.clear()
        self._budget.grant_grace()
        tuned = chooser.best.preset
        shown = {case.id for case in self._held_out if is_example(case, tuned) or is_example(case, self._first)}
        held_out = self._held_out.without(shown)
        before = yield from chooser.measure(self._first, held_out, say("tuning.before"))
        # A case that the kept steps do not change is not sent again.
        after = yield from chooser.measure(tuned, held_out, say("tuning.after"))
        if before.report.stopped or after.report.stopped:
            return
        comparison = comparison_of([before.report.evaluation, after.report.evaluation], len(held_out))
        if not comparison.judged:
            raise WorkbenchError(say("tuning.no_answers", problem=after.report.first_error))
        tuning.before, tuning.after = comparison.reports
        names = {"label": say("tuning.tuned"), "baseline": self._first.name or say("evals.unnamed")}
        tuning.difference = comparison.differences[0].model_copy(update=names)
        tuning.complete = not self._left_out()
        self._runner.finish()

    def _left_out(self) -> int:
        """Counts the cases that got no answer in some step."""
        unanswered: set[str] = set()
        for report in self._runner.reports:
            unanswered.update(result.id for result in report.evaluation.results() if result.error)
        return len(unanswered)

    def _count(self, update: CaseNews) -> None:
        """Counts each new result's model calls, and ends the tuning once there is no call left."""
        result = update.news
        if not isinstance(result, Result):
            return
        is_new = result.run not in self._runs_seen
        self._runs_seen.add(result.run)
        if update.taken_over:
            self._results_taken_over += is_new
            return
        self._budget.calls += result.model_calls
        if not self._budget.affords(Cost(calls=1)):
            self.end()
