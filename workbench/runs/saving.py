"""This module starts runs and stores them, also when their caller walks away or the process is killed."""

import threading
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import suppress
from time import monotonic

from workbench.backends.protocol import Backend
from workbench.engine import replay as replaying
from workbench.engine import resend as resending
from workbench.engine.events import Event, Finished, OtherChoice, RoundStarted
from workbench.engine.finishing import finish
from workbench.engine.loop import run_preset
from workbench.host.scrubber import BLANK, scrubbed
from workbench.messages import say
from workbench.runs.contacts import note_run
from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset
from workbench.types.record import Links, Run
from workbench.types.schemas import Json

_ANSWER = ("text", "reasoning", "tool_calls", "calls", "data")
"""These fields of a run are handed to the caller as the model wrote them, even if they hold a key."""
_ROUNDS_STORED_AT_ONCE = 16
"""Up to this many rounds, a run is stored as soon as each has ended. Later ones wait for the interval below."""
_SECONDS_BETWEEN_STORES = 5


def result(events: Iterable[Event]) -> Run:
    """Consumes a run's events, and returns the finished run."""
    (last,) = deque(events, maxlen=1)
    assert isinstance(last, Finished)
    return last.run


def start(
    preset: Preset,
    backend: Backend,
    cancel: threading.Event,
    *,
    send_anyway: bool = False,
    parent: str | None = None,
    preset_file: str = "",
    experiment: bool = False,
    alone: bool = False,
    laid_over: Json | None = None,
    save: bool = True,
) -> Generator[Event]:
    """Returns the events of a new run of the preset. It runs as they are read, and is stored unless `save` is off.

    `send_anyway` sends a prompt that leaves no room for a reply. `parent`, `preset_file`, `experiment` and `laid_over`
    are fields of `Run`. `alone` keeps the run out of any conversation that its messages come from.
    """
    new = Run(preset=preset, preset_file=preset_file, parent=parent, experiment=experiment, laid_over=laid_over or {})
    new.links = Links(alone=alone)
    if BLANK in preset.backend.model_dump_json():
        new.warnings.append(say("runs.key_was_removed", blank=BLANK))
    events = run_preset(new, preset, backend, cancel, send_anyway=send_anyway)
    return saved(new, events) if save else events


def replay(stored: Run, cancel: threading.Event, speed: float = 1) -> Generator[Event]:
    new = Run(preset=stored.preset, capture=stored.capture, model=stored.model, parent=stored.id, source="replay")
    new.laid_over = stored.laid_over
    return saved(new, replaying.replay(new, stored, cancel, speed))


def resend(stored: Run, number: int, backend: Backend, cancel: threading.Event) -> Generator[Event]:
    """Sends one round of a stored run again, alone. Rounds are numbered from 1."""
    if not 1 <= number <= len(stored.rounds):
        raise InputError(about("round", say("runs.no_such_round", id=stored.id, number=number)))
    new = Run(
        preset=stored.preset, capture=stored.capture, parent=stored.id, experiment=True, laid_over=stored.laid_over
    )
    return saved(new, resending.resend(new, stored, number, backend, cancel))


def saved(new: Run, events: Generator[Event]) -> Generator[Event]:
    """Passes on the events that fill `new`, and stores it before each further round and at their end."""
    finished = False
    stored_at = monotonic()
    try:
        for event in events:
            if isinstance(event, Finished | OtherChoice):
                finished = finished or event.run is new
                note_run(event.run)
                _store(event.run)
            elif isinstance(event, RoundStarted) and _is_due(len(new.rounds) - 1, monotonic() - stored_at):
                _store_so_far(new)
                stored_at = monotonic()
            yield event
    finally:
        events.close()
        if new.rounds and not finished:
            finish(new)
            _store(new)


def _is_due(ended_rounds: int, seconds: float) -> bool:
    """Returns whether to store the run now, `seconds` after the last time.

    Each store writes the whole run, so a run of very many rounds is stored only at intervals.
    """
    if ended_rounds <= 0:
        return False
    return ended_rounds <= _ROUNDS_STORED_AT_ONCE or seconds > _SECONDS_BETWEEN_STORES


def _store(run: Run) -> None:
    """Stores the run without keys. The caller's object loses them too, except in the answer, which is never altered."""
    try:
        (clean,) = Store().save(run)
    except WorkbenchError as error:
        # A full disk must not cost the user the answer.
        run.warnings.append(say("runs.not_saved", why=str(error)))
        clean = scrubbed(run)
    clean_fields = {name: value for name, value in clean if name not in _ANSWER}
    vars(run).update(clean_fields)


def _store_so_far(run: Run) -> None:
    """Stores the rounds that have ended, so that a kill leaves them behind. The finished run replaces this record."""
    # The last round has only just started.
    rounds = [round_.model_copy() for round_ in run.rounds[:-1]]
    so_far = run.model_copy(update={"rounds": rounds, "warnings": [*run.warnings, say("runs.unfinished")]})
    finish(so_far)
    with suppress(WorkbenchError):
        Store().save(so_far)
