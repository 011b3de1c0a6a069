"""This module runs the watched command as a shell would: on our terminal, with our files, and in our process group."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Timer
from types import FrameType
from typing import NamedTuple, NoReturn

import typer

from workbench.cli.terminal import tell
from workbench.messages import say

GRACE_SECONDS = 10
"""A command that was told to end is killed after this long."""

# These are a shell's exit statuses. That of a process which a signal ended is 128 plus the signal's number.
_CANNOT_RUN = 126
_NOT_FOUND = 127
_SIGNALLED = 128

_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


class Ended(NamedTuple):
    status: int
    stopped_by: int | None
    """The signal, other than the terminal's Ctrl+C, that told us to end meanwhile."""


def check_it_exists(name: str) -> None:
    """Exits if there is no such program, before anything is started for it."""
    if not shutil.which(name) and not (os.sep in name and Path(name).exists()):
        _refuse(say("watch.not_found", name=name), _NOT_FOUND)


def run_to_its_end(command: list[str], environment: Mapping[str, str]) -> Ended:
    """Runs the command, and passes signals on to it. Exits if it cannot be started."""
    try:
        # Our own files are not inheritable. Those that we were given, as by a shell's <(...), are meant for it.
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        _refuse(say("watch.cannot_run", name=command[0], why=error.strerror), _CANNOT_RUN)
    received: list[int] = []
    deadline = Timer(GRACE_SECONDS, process.kill)

    def pass_on(number: int, _frame: FrameType | None) -> None:
        # The terminal has sent its Ctrl+C to the command too, for which that may only mean "stop this turn".
        if number == signal.SIGINT and has_the_terminal():
            return
        received.append(number)
        process.send_signal(number)
        if len(received) == 1:
            deadline.start()

    with _handling([signal.SIGINT, *_ENDING_SIGNALS], pass_on):
        code = process.wait()
    deadline.cancel()
    stopped_by = received[0] if received else None
    status = code if code >= 0 else _SIGNALLED - code
    if stopped_by and not status:
        status = _SIGNALLED + stopped_by  # It left in good order, but with its work undone.
    return Ended(status, stopped_by)


def has_the_terminal() -> bool:
    """Says whether this process is in the foreground of a terminal, where Ctrl+C reaches it."""
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def ending_in_order() -> Iterator[None]:
    """Turns a signal to end into an exit that unwinds, so that what was started is ended too."""

    def leave(number: int, _frame: FrameType | None) -> NoReturn:
        raise SystemExit(_SIGNALLED + number)

    with _handling(_ENDING_SIGNALS, leave):
        yield


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    # A signal that is ignored, as under nohup, stays ignored for us and for the command.
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier_handler in previous.items():
            signal.signal(number, earlier_handler)


def _refuse(why: str, status: int) -> NoReturn:
    tell(say("watch.refusal", why=why))
    raise typer.Exit(status)
