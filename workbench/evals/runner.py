"""This module runs presets on a suite: every case through the one loop, with each result kept as it comes.

An evaluation is one preset on one suite. A measurement is all the evaluations of one job, such as a comparison.
A start is one go at an evaluation. If it is interrupted, the next start takes over its results.
"""

import hashlib
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from threading import Event
from time import monotonic
from typing import NamedTuple, Self

from workbench.backends.choose import file_stamps, open_backend
from workbench.backends.protocol import Progress
from workbench.backends.server.keys import key_for
from workbench.evals.journal import Evaluation, claimed, measured, open_journal
from workbench.evals.results import Result
from workbench.evals.stats import time_left
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport, report
from workbench.evals.workers import TICK_SECONDS, Job, Workers
from workbench.messages import say
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import ModelInfo, Run

CONCURRENCY = 8


class CaseNews(NamedTuple):
    """A case's reply so far, or its result. A reply so far is reported from the thread that runs the case."""

    label: str
    position: int
    news: Run | Result
    taken_over: bool = False


@dataclass(frozen=True)
class Pace:
    """A pace holds the options for sending a suite. None of them changes a case's answer."""

    concurrency: int = CONCURRENCY
    """Requests in flight on a server. A local model takes one at a time."""
    fresh: bool = False
    """Whether to start over where an unfinished start could be resumed."""
    keys: Callable[[BackendSettings], str | None] = key_for
    """It returns the API key for a backend's settings."""
    watch: Callable[[CaseNews], None] = lambda _: None
    """It is called with each reply as it grows, and with each result."""


class SuiteRunner:
    """Runs the evaluations of one measurement. While it is open, no other runner can take over their results."""

    def __init__(self, cancel: Event, pace: Pace) -> None:
        self.reports: list[EvaluationReport] = []
        self.model = ModelInfo()
        """The model that ran last."""
        self._cancel = cancel
        self._pace = pace
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._journal = self._held.enter_context(open_journal())
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def finish(self) -> None:
        """Ends the measurement if every case got an answer, so that the same work starts afresh next time."""
        if all(variant_report.complete for variant_report in self.reports):
            for variant_report in self.reports:
                self._journal.finish(variant_report.evaluation)

    def abandon(self, unwanted: EvaluationReport) -> None:
        """Takes an evaluation out of the measurement, and sees that it is not resumed."""
        self.reports.remove(unwanted)
        self._journal.finish(unwanted.evaluation)

    def run(
        self,
        preset: Preset,
        suite: Suite,
        label: str,
        sample_presets: Sequence[Preset] = (),
        known: Callable[[Case], Result | None] | None = None,
    ) -> Generator[Progress, None, EvaluationReport]:
        """Evaluates one preset. Yields progress, and returns the report.

        With `sample_presets`, each case is run once with each of them. These runs follow one another, so that the model
        has to process the case's prompt only once. Without them, `known` may give a case's result, which is then
        not sent.
        """
        if not sample_presets:
            sample_presets = [preset]
        sample_presets = [_as_measured(sample_preset, suite) for sample_preset in sample_presets]
        backend = open_backend(preset.backend, self._pace.keys(preset.backend))
        yield from backend.prepare(self._cancel)
        settings = _settings_key(sample_presets, suite)
        # If another runner holds this key, `claimed` gives a numbered one, so that the two keep their results apart.
        key = self._held.enter_context(claimed(f"{settings}.{suite.fingerprint()}"))
        # Each position gets a fingerprint, by which its result is found again after the suite's cases have moved.
        fingerprints = [f"{case.fingerprint} {number}" for case in suite for number in range(len(sample_presets))]
        evaluation = Evaluation(
            label=label,
            suite=suite.name,
            suite_description=suite.description,
            preset=sample_presets[0],
            model=backend.model.label,
            planned=len(suite) * len(sample_presets),
        )
        earlier = self._journal.unfinished(key) or self._before_an_edit(settings, suite, fingerprints)
        if earlier and self._pace.fresh:
            self._journal.finish(earlier)
        elif earlier:
            self._journal.rearrange(earlier, fingerprints)
            evaluation.id = earlier.id
            evaluation.wall_seconds = earlier.wall_seconds
            evaluation.warnings = earlier.warnings
        self.model = backend.model
        passed_by_position = self._take_over(evaluation, suite)
        self._journal.begin(evaluation, key)
        if passed_by_position:
            yield Progress(evaluation.taken_over(len(passed_by_position)))
        for position, case in enumerate(suite if known else ()):
            if known and position not in passed_by_position and (result := known(case)):
                self._journal.add(evaluation, position, result, fingerprints[position])
                self._pace.watch(CaseNews(label, position, result, taken_over=True))
                passed_by_position[position] = result.passed

        def report_reply(position: int, run: Run) -> None:
            self._pace.watch(CaseNews(label, position, run))

        jobs = _jobs(suite, sample_presets, passed_by_position)
        workers = Workers(backend, self._pace.concurrency, report_reply)
        with closing(workers.results(jobs, self._cancel)) as results:
            yield from self._record(results, evaluation, fingerprints, passed_by_position, workers)
        self.reports.append(report(evaluation))
        return self.reports[-1]

    def _before_an_edit(self, settings: str, suite: Suite, fingerprints: Sequence[str]) -> Evaluation | None:
        """Finds an unfinished start of this suite from before cases were edited, added or removed."""
        if not suite.is_whole:
            return None
        for key, earlier in self._journal.unfinished_of_suite(settings, suite.name):
            earlier_fingerprints = set(self._journal.questions(earlier).values())
            if earlier_fingerprints.isdisjoint(fingerprints):
                continue
            # `claimed` does not fail on a key that another runner holds. It gives a different key.
            claimed_key = self._held.enter_context(claimed(key))
            is_running_elsewhere = claimed_key != key
            if not is_running_elsewhere:
                return earlier
        return None

    def _take_over(self, evaluation: Evaluation, suite: Suite) -> dict[int, bool]:
        """Takes over an earlier start's results, and returns whether each passed, by its position.

        A case that got no answer is left out, so that it is sent again. A reply is judged by its case's right answer as
        it is now, which may have changed since.
        """
        passed_by_position = {}
        samples_per_case = evaluation.planned // max(1, len(suite))
        changed: dict[int, Result | None] = {}
        for position, stored in self._journal.results(evaluation):
            result = None if stored.error else stored.judged_by(suite[position // samples_per_case])
            if result != stored:
                changed[position] = result
            if result:
                passed_by_position[position] = result.passed
                self._pace.watch(CaseNews(evaluation.label, position, result, taken_over=True))
        for position, result in changed.items():
            if result:
                self._journal.add(evaluation, position, result)
            else:
                self._journal.forget(evaluation, position)
        evaluation.resumed = len(passed_by_position)
        return passed_by_position

    def _record(
        self,
        results: Iterator[tuple[int, Result] | None],
        evaluation: Evaluation,
        fingerprints: Sequence[str],
        at_hand: dict[int, bool],
        workers: Workers,
    ) -> Iterator[Progress]:
        """Stores each result as it comes, and yields progress. `at_hand` says which of the unsent cases passed."""
        began = monotonic()
        last_result_at = began
        count = len(at_hand)
        passed = sum(at_hand.values())
        planned = evaluation.planned
        label = evaluation.label
        next_tick = 0.0
        try:
            for item in results:
                if item:
                    position, result = item
                    self._journal.add(evaluation, position, result, fingerprints[position])
                    self._pace.watch(CaseNews(label, position, result))
                    count += 1
                    passed += result.passed
                    last_result_at = monotonic()
                if monotonic() >= next_tick or count == planned:
                    next_tick = monotonic() + TICK_SECONDS
                    message = say("evals.progress", label=label, count=count, planned=planned, passed=passed)
                    if len(at_hand) < count < planned:
                        left = time_left(last_result_at - began, count - len(at_hand), planned - count)
                        message = say("evals.progress_and_time", progress=message, left=left)
                    yield Progress(message, count / planned)
        finally:
            evaluation.wall_seconds += monotonic() - began
            evaluation.warnings = list(dict.fromkeys([*evaluation.warnings, *workers.warnings]))
            self._journal.update(evaluation)


def evaluate(preset: Preset, suite: Suite, cancel: Event, pace: Pace) -> Generator[Progress | EvaluationReport]:
    """Yields progress, and last the report. It is not complete if `cancel` was set, or a case got no answer."""
    with SuiteRunner(cancel, pace) as runner:
        evaluation_report = yield from runner.run(preset, suite, preset.name or say("evals.unnamed"))
        runner.finish()
    yield evaluation_report


def _jobs(suite: Suite, sample_presets: Sequence[Preset], done: Container[int]) -> Iterator[Job]:
    """Yields the work that is still to do. The samples of one case stand side by side."""
    for case_number, case in enumerate(suite):
        for sample_number, sample_preset in enumerate(sample_presets):
            position = case_number * len(sample_presets) + sample_number
            if position not in done:
                yield Job(position, case, sample_preset)


def _as_measured(preset: Preset, suite: Suite) -> Preset:
    """Returns the preset without its own input, unless a case only fills that input's variables."""
    return preset if suite.fills_input else preset.model_copy(update={"input": ""})


def _settings_key(sample_presets: Sequence[Preset], suite: Suite) -> str:
    """Returns a hash of the presets' settings and the model's file. Results carry over only while it is the same."""
    presets = ((measured(sample_preset), sample_preset.input) for sample_preset in sample_presets)
    parts = *presets, suite.is_whole, file_stamps(sample_presets[0].backend)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
