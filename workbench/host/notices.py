"""This module passes on what a user should know though nothing failed, such as a file's guessed encoding.

Any layer may call `notice`. The command line and the page listen with `notices_to`, and show it in their own ways.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LISTENER: ContextVar[Callable[[str], object]] = ContextVar("listener", default=logging.getLogger("workbench").warning)


def notice(message: str) -> None:
    listener = _LISTENER.get()
    listener(message)


@contextmanager
def notices_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Sends the notices of the block to a listener. Outside such a block, they are logged as warnings."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
