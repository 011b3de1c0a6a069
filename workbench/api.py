"""Starting runs. Whatever starts here is saved, also when its caller walks away."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable
from typing import Unpack

from workbench.backends.choose import open_backend
from workbench.backends.protocol import Backend
from workbench.backends.server.keys import key_for
from workbench.diagnosis.verdict import verdict
from workbench.engine import again
from workbench.engine.events import Event, Finished, OtherChoice
from workbench.engine.loop import Loop
from workbench.engine.reader import Reader
from workbench.errors import InputError, WorkbenchError
from workbench.options import Options, with_options
from workbench.preset import Preset
from workbench.preset_files import load_preset
from workbench.record import Run
from workbench.store import Store

PresetSource = Preset | str | os.PathLike[str]


def stream(
    preset: PresetSource,
    input: str | None = None,
    *,
    api_key: str | None = None,
    send_anyway: bool = False,
    cancel: threading.Event | None = None,
    **options: Unpack[Options],
) -> Generator[Event]:
    """Run a preset and yield its events. The last is `Finished`, which holds the `Run`.

    `preset` is a name, a path or a `Preset`, and `input` replaces its own. `send_anyway` sends a prompt that leaves no
    budget. Setting `cancel` stops the run and keeps its text. Bad input raises `InputError`; a cut or failed run does
    not raise, so check `Run.outcome`.
    """
    chosen = with_options(preset if isinstance(preset, Preset) else load_preset(preset), options)
    chosen = chosen if input is None else chosen.edited({"input": input})
    key = api_key or key_for(chosen.backend)
    return start(chosen, open_backend(chosen.backend, key), cancel or threading.Event(), send_anyway=send_anyway)


def run(
    preset: PresetSource,
    input: str | None = None,
    *,
    api_key: str | None = None,
    send_anyway: bool = False,
    cancel: threading.Event | None = None,
    **options: Unpack[Options],
) -> Run:
    """Run a preset to its end. Takes what `stream` takes."""
    return result(stream(preset, input, api_key=api_key, send_anyway=send_anyway, cancel=cancel, **options))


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
    return saved(new, again.replay(new, stored, cancel, speed))


def resend(stored: Run, number: int, backend: Backend, cancel: threading.Event) -> Generator[Event]:
    """Round `number` of a run, from 1, sent again alone."""
    if not 1 <= number <= len(stored.rounds):
        raise InputError(f"round: run {stored.id} has no round {number}")
    new = Run(preset=stored.preset, capture=stored.capture, parent=stored.id)
    return saved(new, again.resend(new, stored, number, backend, cancel))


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
            Reader.for_run(new).read(new)
            new.verdict = verdict(new)
            _save(new)


def _save(finished: Run) -> None:
    """A full disk must not cost the user the answer."""
    try:
        Store().save(finished)
    except WorkbenchError as error:
        finished.warnings.append(f"This run was not saved. {error}")
