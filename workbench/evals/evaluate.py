"""Runs a suite: every case through the one loop, many at once on a server."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event
from time import monotonic
from typing import NamedTuple

from workbench.backends.choose import file_stamps, open_backend
from workbench.backends.protocol import Backend, Progress
from workbench.backends.server.keys import key_for
from workbench.evals.journal import Evaluation, Journal, open_journal
from workbench.evals.results import Result
from workbench.evals.stats import time_left
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport, report
from workbench.evals.throttle import Throttle
from workbench.runs import saving
from workbench.types.errors import WorkbenchError
from workbench.types.preset import BackendSettings, Preset

CONCURRENCY = 8
_TICK_SECONDS = 0.1
_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Pace:
    """How a suite is sent. None of it changes a case's answer."""

    concurrency: int = CONCURRENCY
    """Requests in flight on a server. A local model takes one at a time."""
    fresh: bool = False
    """Start over, where an interrupted start could be resumed."""
    keys: Callable[[BackendSettings], str | None] = key_for
    on_result: Callable[[Result], None] = lambda _: None


def evaluate(preset: Preset, suite: Suite, cancel: Event, pace: Pace) -> Generator[Progress | EvaluationReport]:
    """Yields progress, and last the report. If `cancel` is set, the report is marked as incomplete."""
    found = yield from run_cases(preset, suite, cancel, pace, preset.name or "preset")
    if found.complete:
        finish([found])
    yield found


def finish(reports: Iterable[EvaluationReport]) -> None:
    """Until now these would be resumed, whole or not: a comparison that is killed keeps its finished variants."""
    with open_journal() as journal:
        for one in reports:
            journal.finish(one.evaluation)


def run_cases(
    preset: Preset, suite: Suite, cancel: Event, pace: Pace, label: str, samples: Sequence[Preset] = ()
) -> Generator[Progress, None, EvaluationReport]:
    """With `samples`, each case is run with each of them in a row, so that its prompt is evaluated only once."""
    samples = samples or [preset]
    settings = preset.backend
    backend = open_backend(settings, pace.keys(settings))
    yield from backend.prepare(cancel)
    with open_journal() as journal:
        key, planned = _resume_key(samples, suite, label), len(suite) * len(samples)
        evaluation = (None if pace.fresh else journal.unfinished(key)) or Evaluation(
            label=label, suite=suite.name, suite_description=suite.description, preset=preset, planned=planned
        )
        evaluation.model = backend.model.label
        done = {position: result.passed for position, result in journal.results(evaluation) if not result.error}
        evaluation.resumed = len(done)
        journal.begin(evaluation, key)
        jobs = enumerate(_Job(case, sample) for case in suite for sample in samples)
        todo = ((position, job) for position, job in jobs if position not in done)
        workers = _Workers(backend, pace.concurrency if settings.base_url else 1, evaluation.warnings)
        with closing(workers.results(todo, cancel)) as results:
            yield from _record(results, journal, evaluation, sum(done.values()), pace)
    return report(evaluation)


def _record(
    results: Iterator[tuple[int, Result] | None], journal: Journal, evaluation: Evaluation, passed: int, pace: Pace
) -> Iterator[Progress]:
    began = last_result = monotonic()
    count, next_tick = evaluation.resumed, 0.0
    try:
        for item in results:
            if item:
                journal.add(evaluation, *item)
                pace.on_result(item[1])
                count, passed, last_result = count + 1, passed + item[1].passed, monotonic()
            if monotonic() >= next_tick or count == evaluation.planned:
                next_tick = monotonic() + _TICK_SECONDS
                message = f"{evaluation.label}: {count:,} of {evaluation.planned:,} cases, {passed:,} passed"
                if 0 < (ran := count - evaluation.resumed) < evaluation.planned - evaluation.resumed:
                    message += f", {time_left(last_result - began, ran, evaluation.planned - count)}"
                yield Progress(message, count / evaluation.planned)
    finally:
        evaluation.wall_seconds += monotonic() - began
        journal.update(evaluation)


def _resume_key(samples: Sequence[Preset], suite: Suite, label: str) -> str:
    """Results carry over only while the preset, the cases and the model's file are all the same."""
    parts = label, *(one.model_dump_json() for one in samples), suite.fingerprint(), file_stamps(samples[0].backend)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class _Job(NamedTuple):
    case: Case
    preset: Preset


class _Workers:
    def __init__(self, backend: Backend, count: int, warnings: list[str]) -> None:
        self._backend, self._count, self._warnings = backend, count, warnings
        self._stop = Event()
        self._throttle = Throttle(count, self._stop)

    def results(self, jobs: Iterator[tuple[int, _Job]], cancel: Event) -> Generator[tuple[int, Result] | None]:
        """As they finish, with None for each tick in which none did. Only the cases in flight are in memory."""
        finished: SimpleQueue[Future[Result | None]] = SimpleQueue()
        positions: dict[Future[Result | None], int] = {}
        with ThreadPoolExecutor(self._count, "workbench-case") as pool:
            try:
                while True:
                    if cancel.is_set():
                        self._stop.set()
                    while not self._stop.is_set() and len(positions) < self._count and (item := next(jobs, None)):
                        future = pool.submit(self._result, *item[1])
                        positions[future] = item[0]
                        future.add_done_callback(finished.put)
                    if not positions:
                        return
                    try:
                        future = finished.get(timeout=_TICK_SECONDS)
                    except Empty:
                        yield None
                        continue
                    position, result = positions.pop(future), future.result()
                    yield (position, result) if result else None
            finally:
                self._stop.set()

    def _result(self, case: Case, preset: Preset) -> Result | None:
        """None if it was stopped, which says nothing about the case."""
        if preset.backend.base_url and preset.prompt.tools_in == "field":
            case = case.without_dots()
        try:
            return self._answer(case, case.applied_to(preset))
        except WorkbenchError as error:
            return Result.unanswered(case, str(error))
        except Exception as error:  # One odd reply must not cost the other cases their results.
            return Result.unanswered(case, f"{type(error).__name__}: {error}")

    def _answer(self, case: Case, preset: Preset) -> Result | None:
        resends = 0
        while True:
            with self._throttle.turn():
                if self._stop.is_set():
                    return None
                began = monotonic()
                run = saving.result(saving.start(preset, self._backend, self._stop))
                seconds = monotonic() - began
                if self._stop.is_set() and not run.usable:
                    return None
                wait = self._throttle.wait_after(run.rounds[-1].signals.failure, resends, began)
            if wait is None:
                break
            resends += 1
            self._stop.wait(wait)
        new = [warning for warning in run.warnings if warning not in self._warnings]
        self._warnings += new[: max(0, _MOST_WARNINGS - len(self._warnings))]
        return Result.of(case, run, seconds)
