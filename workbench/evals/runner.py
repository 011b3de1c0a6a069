"""Runs presets on a suite: every case through the one loop, with each result kept as it comes."""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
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
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport, report
from workbench.evals.workers import TICK_SECONDS, Workers
from workbench.messages import say
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import ModelInfo, Run

CONCURRENCY = 8


class CaseNews(NamedTuple):
    """A case's reply so far, or its result. Replies are told from the threads that run them."""

    label: str
    position: int
    news: Run | Result
    taken_over: bool = False


@dataclass(frozen=True)
class Pace:
    """How a suite is sent. None of it changes a case's answer."""

    concurrency: int = CONCURRENCY
    """Requests in flight on a server. A local model takes one at a time."""
    fresh: bool = False
    """Start over, where an unfinished start could be resumed."""
    keys: Callable[[BackendSettings], str | None] = key_for
    watch: Callable[[CaseNews], None] = lambda _: None


class SuiteRunner:
    """One measurement, of any number of evaluations. While it is open, no other can take over their results."""

    def __init__(self, cancel: Event, pace: Pace) -> None:
        self.reports: list[EvaluationReport] = []
        self.model = ModelInfo()
        """The one that ran last."""
        self._cancel = cancel
        self._pace = pace
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._journal = self._held.enter_context(open_journal())
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def finish(self) -> None:
        """If every case got an answer, the same work starts afresh next time. Until then it resumes."""
        if all(one.complete for one in self.reports):
            for one in self.reports:
                self._journal.finish(one.evaluation)

    def abandon(self, unwanted: EvaluationReport) -> None:
        """It is no part of the measurement, and is not resumed."""
        self.reports.remove(unwanted)
        self._journal.finish(unwanted.evaluation)

    def run(
        self, preset: Preset, suite: Suite, label: str, samples: Sequence[Preset] = ()
    ) -> Generator[Progress, None, EvaluationReport]:
        """With `samples`, each case is run with each of them in a row, so that its prompt is evaluated only once."""
        samples = [_as_measured(one, suite) for one in samples or [preset]]
        backend = open_backend(preset.backend, self._pace.keys(preset.backend))
        yield from backend.prepare(self._cancel)
        settings = _settings_key(samples, suite)
        key = self._held.enter_context(claimed(f"{settings}.{suite.fingerprint()}"))
        questions = [f"{case.fingerprint} {number}" for case in suite for number in range(len(samples))]
        evaluation = Evaluation(
            label=label,
            suite=suite.name,
            suite_description=suite.description,
            preset=samples[0],
            model=backend.model.label,
            planned=len(suite) * len(samples),
        )
        earlier = self._journal.unfinished(key) or self._before_an_edit(settings, suite, questions)
        if earlier and self._pace.fresh:
            self._journal.finish(earlier)
        elif earlier:
            self._journal.rearrange(earlier, questions)
            evaluation.id = earlier.id
            evaluation.wall_seconds = earlier.wall_seconds
            evaluation.warnings = earlier.warnings
        self.model = backend.model
        done = self._take_over(evaluation, suite)
        self._journal.begin(evaluation, key)
        if done:
            yield Progress(evaluation.taken_over(len(done)))
        every = enumerate((case, sample) for case in suite for sample in samples)
        todo = ((position, *job) for position, job in every if position not in done)
        workers = Workers(backend, self._pace.concurrency, lambda at, run: self._pace.watch(CaseNews(label, at, run)))
        with closing(workers.results(todo, self._cancel)) as results:
            yield from self._record(results, evaluation, questions, sum(done.values()), workers)
        self.reports.append(report(evaluation))
        return self.reports[-1]

    def _before_an_edit(self, settings: str, suite: Suite, questions: Sequence[str]) -> Evaluation | None:
        """An unfinished start of this suite from before cases were edited, added or removed."""
        if not suite.is_whole:
            return None
        for key, earlier in self._journal.unfinished_of_suite(settings, suite.name):
            if set(self._journal.questions(earlier).values()).isdisjoint(questions):
                continue
            is_going_on = self._held.enter_context(claimed(key)) != key
            if not is_going_on:
                return earlier
        return None

    def _take_over(self, evaluation: Evaluation, suite: Suite) -> dict[int, bool]:
        """Whether each answered case passed, by its position. A case that got no answer is sent again.

        A reply is judged by its case's right answer as it is now, which may have changed since.
        """
        done = {}
        samples_per_case = evaluation.planned // max(1, len(suite))
        changed: dict[int, Result | None] = {}
        for position, stored in self._journal.results(evaluation):
            result = None if stored.error else stored.judged_by(suite[position // samples_per_case])
            if result != stored:
                changed[position] = result
            if result:
                done[position] = result.passed
                self._pace.watch(CaseNews(evaluation.label, position, result, taken_over=True))
        for position, result in changed.items():
            if result:
                self._journal.add(evaluation, position, result)
            else:
                self._journal.forget(evaluation, position)
        evaluation.resumed = len(done)
        return done

    def _record(
        self,
        results: Iterator[tuple[int, Result] | None],
        evaluation: Evaluation,
        questions: Sequence[str],
        passed: int,
        workers: Workers,
    ) -> Iterator[Progress]:
        began = last_result = monotonic()
        count = evaluation.resumed
        planned = evaluation.planned
        label = evaluation.label
        next_tick = 0.0
        try:
            for item in results:
                if item:
                    self._journal.add(evaluation, *item, questions[item[0]])
                    self._pace.watch(CaseNews(label, *item))
                    count = count + 1
                    passed = passed + item[1].passed
                    last_result = monotonic()
                if monotonic() >= next_tick or count == planned:
                    next_tick = monotonic() + TICK_SECONDS
                    message = say("evals.progress", label=label, count=count, planned=planned, passed=passed)
                    if evaluation.resumed < count < planned:
                        left = time_left(last_result - began, count - evaluation.resumed, planned - count)
                        message = say("evals.progress_and_time", progress=message, left=left)
                    yield Progress(message, count / planned)
        finally:
            evaluation.wall_seconds += monotonic() - began
            evaluation.warnings = list(dict.fromkeys([*evaluation.warnings, *workers.warnings]))
            self._journal.update(evaluation)


def evaluate(preset: Preset, suite: Suite, cancel: Event, pace: Pace) -> Generator[Progress | EvaluationReport]:
    """Yields progress, and last the report. It is not complete if `cancel` was set, or a case got no answer."""
    with SuiteRunner(cancel, pace) as runner:
        found = yield from runner.run(preset, suite, preset.name or say("evals.unnamed"))
        runner.finish()
    yield found


def _as_measured(preset: Preset, suite: Suite) -> Preset:
    """Without its own input, unless a case only fills that input's variables."""
    return preset if suite.fills_input else preset.model_copy(update={"input": ""})


def _settings_key(samples: Sequence[Preset], suite: Suite) -> str:
    """Results carry over only while the preset's settings and the model's file are the same."""
    presets = ((measured(one), one.input) for one in samples)
    parts = *presets, suite.is_whole, file_stamps(samples[0].backend)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
