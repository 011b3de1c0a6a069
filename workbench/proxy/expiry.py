"""This module deletes old runs while the proxy serves. It works on a thread, so no request waits for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.errors import WorkbenchError

_LONGEST_PAUSE = timedelta(minutes=10)
_SHORTEST_PAUSE = timedelta(seconds=1)


@contextmanager
def deleting_old_runs(max_age: timedelta | None, announce: Callable[[str], None]) -> Iterator[None]:
    """Deletes the runs past this age at once, and then from time to time. With None it does nothing."""
    stop = Event()
    if max_age is not None:
        # Nobody waits for this thread at the end. SQLite takes back a deletion that is broken off.
        Thread(target=_keep_deleting, args=(max_age, announce, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _keep_deleting(max_age: timedelta, announce: Callable[[str], None], stop: Event) -> None:
    pause = max(_SHORTEST_PAUSE, min(max_age, _LONGEST_PAUSE))
    while not stop.is_set():
        try:
            if count := Store().delete_older_than(max_age):
                announce(say("proxy.expired", count=count))
        except WorkbenchError as error:  # A history that is locked now may be free the next time.
            announce(say("proxy.not_expired", why=str(error)))
        stop.wait(pause.total_seconds())
