"""Writes to the terminal for every command. Standard output holds results alone; all else goes to standard error."""

import re
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from workbench.backends import protocol
from workbench.host.scrubber import scrubbed
from workbench.messages import say, shown
from workbench.types.diagnosis import Finding
from workbench.types.schemas import terminal_safe

_T = TypeVar("_T")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""Every control character but the tab and the line feed."""


def printable(text: str) -> str:
    """Returns text in the user's language, without keys, and with control characters spelt out.

    A terminal would obey those characters, and a model may write them.
    """
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", scrubbed(shown(text)))


def show(line: str) -> None:
    """Prints a line of the result, on standard output."""
    print(printable(line), flush=True)


def tell(line: str) -> None:
    """Prints a line about the result, on standard error."""
    print(printable(line), file=sys.stderr, flush=True)


def print_json(line: Iterable[str]) -> None:
    """Prints one line of JSON, which may come in pieces. It is UTF-8 whatever the locale."""
    pieces = [line] if isinstance(line, str) else line
    for piece in pieces:
        sys.stdout.buffer.write(terminal_safe(scrubbed(piece)).encode())
    sys.stdout.buffer.write(b"\n")
    sys.stdout.flush()


def describe(finding: Finding) -> str:
    """Returns a finding as one line, with its place if it has one."""
    fields = {"code": finding.code, "layer": finding.layer, "message": finding.message}
    if finding.start is None:
        return say("cli.finding", **fields)
    return say("cli.finding_at", **fields, channel=finding.channel, start=finding.start)


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """Gives an event that the first Ctrl+C sets, so that the work ends in order. A second one interrupts."""
    stop = threading.Event()

    def on_interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous)


def last_of(events: Iterable[object], kind: type[_T]) -> _T:
    """Runs a long job with its progress shown, and returns its last event, which is its result."""
    *_, last = showing_progress(events)
    assert isinstance(last, kind)
    return last


class _ProgressLog:
    """Tells progress where there is no terminal: a line for each new kind of message, and for each tenth."""

    def __init__(self) -> None:
        self._last_step: tuple[object, int] | None = None
        self._last_message = ""

    def add(self, progress: protocol.Progress) -> None:
        # A message from the catalogue keeps its code while its numbers change.
        kind = getattr(progress.message, "code", progress.message)
        tenth = int((progress.fraction or 0) * 10)
        if (kind, tenth) == self._last_step:
            return
        if progress.message != self._last_message:
            tell(progress.message)
        self._last_step = (kind, tenth)
        self._last_message = progress.message


def showing_progress(events: Iterable[object]) -> Iterator[object]:
    """Passes on all events but set-up progress, which is a bar on a terminal and a line for each tenth in a log."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=1)
    log = _ProgressLog()
    try:
        for event in events:
            if not isinstance(event, protocol.Progress):
                if bar.live.is_started:
                    bar.stop()
                yield event
            elif console.is_terminal:
                bar.update(task, description=printable(event.message), completed=event.fraction or 0)
                bar.start()
            else:
                log.add(event)
    finally:
        if bar.live.is_started:
            bar.stop()
