"""Things that a user should know though nothing failed, such as the encoding in which a file was read."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LISTENER: ContextVar[Callable[[str], object]] = ContextVar("listener", default=logging.getLogger("workbench").warning)


def notice(message: str) -> None:
    _LISTENER.get()(message)


@contextmanager
def notices_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Without a listener, notices are logged as warnings."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
