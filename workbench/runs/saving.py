"""Starts runs and stores them, also when their caller walks away."""

import threading
from collections import deque
from collections.abc import Generator, Iterable

from workbench.backends.protocol import Backend
from workbench.diagnosis.verdict import verdict
from workbench.engine import replay as replaying
from workbench.engine.events import Event, Finished, OtherChoice
from workbench.engine.loop import Loop
from workbench.engine.reader import AnswerReader
from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import Preset
from workbench.types.record import Run


def result(events: Iterable[Event]) -> Run:
    (last,) = deque(events, maxlen=1)
    assert isinstance(last, Finished)
    return last.run


def start(
    preset: Preset, backend: Backend, cancel: threading.Event, *, send_anyway: bool = False, parent: str | None = None
) -> Generator[Event]:
    new = Run(preset=preset, parent=parent)
    return saved(new, Loop(new, preset, backend, cancel, send_anyway=send_anyway).events())


def replay(stored: Run, cancel: threading.Event, speed: float = 1) -> Generator[Event]:
    new = Run(preset=stored.preset, capture=stored.capture, model=stored.model, parent=stored.id, source="replay")
    return saved(new, replaying.replay(new, stored, cancel, speed))


def resend(stored: Run, number: int, backend: Backend, cancel: threading.Event) -> Generator[Event]:
    """Round `number` of a run, from 1, sent again alone."""
    if not 1 <= number <= len(stored.rounds):
        raise InputError(f"round: run {stored.id} has no round {number}")
    new = Run(preset=stored.preset, capture=stored.capture, parent=stored.id)
    return saved(new, replaying.resend(new, stored, number, backend, cancel))


def saved(new: Run, events: Generator[Event]) -> Generator[Event]:
    """Passes on the events that fill `new`, and stores it at their end."""
    finished = False
    try:
        for event in events:
            if isinstance(event, Finished | OtherChoice):
                finished = finished or event.run is new
                _save(event.run)
            yield event
    finally:
        events.close()
        if new.rounds and not finished:
            AnswerReader.for_run(new).read(new)
            new.verdict = verdict(new)
            _save(new)


def _save(finished: Run) -> None:
    """A full disk must not cost the user the answer."""
    try:
        Store().save(finished)
    except WorkbenchError as error:
        finished.warnings.append(f"This run was not saved. {error}")
