"""Backing off from a server that is busy or briefly down."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Event
from time import monotonic

from workbench.types.record import Failure
from workbench.types.vocabulary import UNREACHABLE

FIRST_WAIT = 0.25
_LONGEST_WAIT = 15
_LONGEST_RETRY_AFTER = 300
_RATE_LIMITED = 429
_RESENDS: dict[int | str | None, int] = {
    _RATE_LIMITED: 7,
    503: 5,
    529: 5,
    408: 2,
    500: 2,
    502: 2,
    504: 2,
    UNREACHABLE: 2,
}


class Throttle:
    """Shared by a suite's workers. A 429 halves the number in flight, and each success wins a little back."""

    def __init__(self, most: int, stop: Event) -> None:
        self._most = most
        self._stop = stop
        self._limit = float(most)
        self._in_flight = 0
        self._paused_until = self._halved_at = 0.0
        self._changed = Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            while not self._stop.is_set() and (self._in_flight >= int(self._limit) or monotonic() < self._paused_until):
                self._changed.wait(0.05)
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify()

    def wait_after(self, failure: Failure | None, resends: int, began: float) -> float | None:
        """Seconds before a case is sent again, or None if it is not to be. Call it within the case's turn."""
        with self._changed:
            if failure is None:
                self._limit = min(self._most, self._limit + 1 / self._limit)
                return None
            asked = failure.retry_after or 0
            hopeless = failure.code == "insufficient_quota" or asked > _LONGEST_RETRY_AFTER
            if hopeless or resends >= _RESENDS.get(failure.status or failure.code, 0):
                return None
            if failure.status == _RATE_LIMITED:
                self._paused_until = max(self._paused_until, monotonic() + asked)
                # Requests that were refused together are one signal.
                if began > self._halved_at:
                    self._limit = max(1, self._limit / 2)
                    self._halved_at = monotonic()
            return max(asked, min(FIRST_WAIT * 2.0**resends, _LONGEST_WAIT) * random.uniform(0.75, 1.25))
