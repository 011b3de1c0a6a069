"""Sends a suite's cases to one backend for the runner, many at once if the backend allows that."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Event
from time import monotonic
from typing import NamedTuple

from workbench.backends.protocol import Backend
from workbench.engine.events import Finished, Updated
from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.evals.throttle import Throttle
from workbench.runs import saving
from workbench.types.errors import WorkbenchError
from workbench.types.preset import Preset
from workbench.types.record import Run

TICK_SECONDS = 0.1
"""Progress is reported, and a cancellation noticed, about this often."""
_MOST_WARNINGS = 10


class Job(NamedTuple):
    """One case to run with one preset. `position` is its place among the evaluation's results."""

    position: int
    case: Case
    preset: Preset


class Workers:
    """The threads that run cases. `on_reply` gets a case's position and its run so far, while it streams."""

    def __init__(self, backend: Backend, concurrency: int, on_reply: Callable[[int, Run], None]) -> None:
        self.warnings: list[str] = []
        self._backend = backend
        self._on_reply = on_reply
        self._count = concurrency if backend.capabilities.concurrent else 1
        self._stop = Event()
        self._throttle = Throttle(self._count, self._stop)

    def results(self, jobs: Iterator[Job], cancel: Event) -> Generator[tuple[int, Result] | None]:
        """Yields each position and result as it finishes, and None for each tick in which none did.

        Only the cases in flight are in memory.
        """
        finished: SimpleQueue[Future[Result | None]] = SimpleQueue()
        positions: dict[Future[Result | None], int] = {}
        with ThreadPoolExecutor(self._count, "workbench-case") as pool:
            try:
                while True:
                    if cancel.is_set():
                        self._stop.set()
                    while not self._stop.is_set() and len(positions) < self._count:
                        job = next(jobs, None)
                        if job is None:
                            break
                        future = pool.submit(self._result, job.position, job.case, job.preset)
                        positions[future] = job.position
                        future.add_done_callback(finished.put)
                    if not positions:
                        return
                    try:
                        future = finished.get(timeout=TICK_SECONDS)
                    except Empty:
                        yield None
                        continue
                    position = positions.pop(future)
                    result = future.result()
                    yield (position, result) if result else None
            finally:
                self._stop.set()

    def _result(self, position: int, case: Case, preset: Preset) -> Result | None:
        """Runs one case. Returns None if it was stopped, which says nothing about the case."""
        try:
            return self._answer(position, case, case.applied_to(preset))
        except WorkbenchError as error:
            return Result.unanswered(case, str(error))
        except Exception as error:  # One odd reply must not cost the other cases their results.
            return Result.unanswered(case, f"{type(error).__name__}: {error}")

    def _answer(self, position: int, case: Case, preset: Preset) -> Result | None:
        """Sends a case, and sends it again for as long as the throttle says that its failure may pass."""
        resends = 0
        while True:
            with self._throttle.turn():
                if self._stop.is_set():
                    return None
                began = monotonic()
                run = self._run(position, preset)
                seconds = monotonic() - began
                if self._stop.is_set() and not run.usable:
                    return None
                wait = self._throttle.wait_after(run.rounds[-1].signals.failure, resends, began)
            if wait is None:
                break
            resends += 1
            self._stop.wait(wait)
        new_warnings = [warning for warning in run.warnings if warning not in self.warnings]
        room = max(0, _MOST_WARNINGS - len(self.warnings))
        self.warnings += new_warnings[:room]
        return Result.of(case, run, seconds)

    def _run(self, position: int, preset: Preset) -> Run:
        for event in saving.start(preset, self._backend, self._stop, alone=True):
            if isinstance(event, Updated):
                # The run goes on changing in this thread. In a copy, its text and its findings stay in step.
                self._on_reply(position, event.run.model_copy())
        assert isinstance(event, Finished)
        return event.run
