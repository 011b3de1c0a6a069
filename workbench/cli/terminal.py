"""Writing to the terminal. Standard output holds results alone; all else goes to standard error."""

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
from workbench.types.record import Finding
from workbench.types.schemas import terminal_safe

_T = TypeVar("_T")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """In the user's language, without keys, and with control characters spelt out, which a terminal would obey."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", scrubbed(shown(text)))


def show(line: str) -> None:
    """A line of the result, on standard output."""
    print(printable(line), flush=True)


def tell(line: str) -> None:
    """A line about the result, on standard error."""
    print(printable(line), file=sys.stderr, flush=True)


def print_json(line: Iterable[str]) -> None:
    """JSON is UTF-8 whatever the locale."""
    for piece in [line] if isinstance(line, str) else line:
        sys.stdout.buffer.write(terminal_safe(scrubbed(piece)).encode())
    sys.stdout.buffer.write(b"\n")
    sys.stdout.flush()


def describe(found: Finding) -> str:
    named = {"code": found.code, "layer": found.layer, "message": found.message}
    if found.start is None:
        return say("cli.finding", **named)
    return say("cli.finding_at", **named, channel=found.channel, start=found.start)


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl+C sets the event, so that the work ends in order. A second one interrupts."""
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
    """The result of a long job, with its progress shown."""
    *_, last = showing_progress(events)
    assert isinstance(last, kind)
    return last


def showing_progress(events: Iterable[object]) -> Iterator[object]:
    """Passes on all events but set-up progress, which is a bar on a terminal and a line for each tenth in a log."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=1)
    logged = None
    said = ""
    try:
        for event in events:
            if not isinstance(event, protocol.Progress):
                if bar.live.is_started:
                    bar.stop()
                yield event
            elif console.is_terminal:
                bar.update(task, description=printable(event.message), completed=event.fraction or 0)
                bar.start()
            elif (step := (getattr(event.message, "code", event.message), int((event.fraction or 0) * 10))) != logged:
                if event.message != said:
                    tell(event.message)
                logged = step
                said = event.message
    finally:
        if bar.live.is_started:
            bar.stop()
