"""A job is long work that the server owns. It goes on whether or not anyone watches, until it ends or is stopped."""

import logging
import secrets
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any

from workbench.backends.protocol import Progress
from workbench.messages import say
from workbench.types.errors import WorkbenchError

Work = Callable[[threading.Event], Iterable[Any]]
"""This is what a job does. It is given a stop flag, yields its events, and ends soon after the flag is set."""


def as_problem(error: Exception) -> WorkbenchError:
    """Returns the error to show to the user. A bug is logged as well, since no caller is there to see it."""
    if isinstance(error, WorkbenchError):
        return error
    logging.getLogger(__name__).error("The workbench failed", exc_info=error)
    return WorkbenchError(say("page.crashed", error=type(error).__name__))


class Job:
    def __init__(self, title: str) -> None:
        self.id = secrets.token_hex(8)
        self.title = title
        self.progress: Progress | None = None
        self.error: WorkbenchError | None = None
        self._stop = threading.Event()
        self._ended = threading.Event()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        self._stop.set()

    def wait(self, seconds: float | None = None) -> bool:
        """Waits for the job's end, and returns whether it has come."""
        return self._ended.wait(seconds)

    def carry_out(self, work: Work, on_event: Callable[[Any], None], on_end: Callable[[], None]) -> None:
        try:
            self._follow(work(self._stop), on_event)
        except Exception as error:
            self.error = as_problem(error)
        try:
            on_end()
        finally:
            self._ended.set()

    def _follow(self, events: Iterable[Any], on_event: Callable[[Any], None]) -> None:
        try:
            for event in events:
                if isinstance(event, Progress):
                    self.progress = event
                on_event(event)
        finally:
            if isinstance(events, Generator):
                events.close()


class Jobs:
    """Every job that is under way in this process."""

    def __init__(self) -> None:
        self._running: dict[str, Job] = {}

    @property
    def running(self) -> list[Job]:
        return list(self._running.values())

    def start(self, job: Job, work: Work, on_event: Callable[[Any], None], on_end: Callable[[], None]) -> None:
        """Starts the job in a thread, in which both callbacks run too. `on_end` is called however the work ends."""

        def end() -> None:
            del self._running[job.id]
            on_end()

        self._running[job.id] = job
        thread = threading.Thread(target=job.carry_out, args=(work, on_event, end), name=job.title, daemon=True)
        thread.start()

    def stop(self, job_id: str) -> None:
        if job := self._running.get(job_id):
            job.stop()
