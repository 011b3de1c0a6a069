"""Makes a suite's workers back off from a server that is busy or briefly down."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Event
from time import monotonic

from workbench.types.rounds import Failure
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
"""How often a case is sent again, by its failure's HTTP status or code."""


class Throttle:
    """Limits the requests that workers have in flight. A 429 halves the limit, and each success wins some back."""

    def __init__(self, most: int, stop: Event) -> None:
        self._most = most
        self._stop = stop
        self._limit = float(most)
        self._in_flight = 0
        self._paused_until = 0.0
        self._halved_at = 0.0
        self._changed = Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Waits until one more request may be sent, and counts it as in flight until the block ends."""
        with self._changed:
            while not self._stop.is_set() and self._must_wait():
                self._changed.wait(0.05)
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify()

    def _must_wait(self) -> bool:
        return self._in_flight >= int(self._limit) or monotonic() < self._paused_until

    def wait_after(self, failure: Failure | None, resends: int, began: float) -> float | None:
        """Returns the seconds to wait before a case is sent again, or None if it is not to be.

        It also adjusts the limit, so call it after every request, within the case's turn. `resends` is how often the
        case was sent again so far, and `began` is when this request was sent, by `monotonic`.
        """
        with self._changed:
            if failure is None:
                # The limit grows by about one once as many requests as it allows have succeeded.
                self._limit = min(self._most, self._limit + 1 / self._limit)
                return None
            retry_after = failure.retry_after or 0
            hopeless = failure.code == "insufficient_quota" or retry_after > _LONGEST_RETRY_AFTER
            most_resends = _RESENDS.get(failure.status or failure.code, 0)
            if hopeless or resends >= most_resends:
                return None
            if failure.status == _RATE_LIMITED:
                self._paused_until = max(self._paused_until, monotonic() + retry_after)
                # Requests that were in flight together halve the limit only once.
                if began > self._halved_at:
                    self._limit = max(1, self._limit / 2)
                    self._halved_at = monotonic()
            backoff = min(FIRST_WAIT * 2.0**resends, _LONGEST_WAIT)
            jitter = random.uniform(0.75, 1.25)
            return max(retry_after, backoff * jitter)
