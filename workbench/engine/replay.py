"""This module plays a stored run again, with its own timing and with no model."""

import threading
from collections import Counter
from collections.abc import Generator
from time import monotonic

from workbench.backends.protocol import Delta, Report
from workbench.diagnosis.seams import Join
from workbench.engine.events import Event, Finished
from workbench.engine.finishing import finish
from workbench.engine.reader import AnswerReader
from workbench.engine.round_stream import RoundItems, RoundStream
from workbench.parsing.reply import Reply
from workbench.types.findings import KINDS
from workbench.types.record import Run
from workbench.types.rounds import Round, Seam, Signals

_SET_BEFORE_SENDING = {"attempt", "kind", "why", "request", "prompt", "prefill", "in_reasoning", "budget"}
_IDENTITY = ("id", "created", "source", "parent")
_HEARTBEAT_SECONDS = 0.1
_UNTIMED_SECONDS = 0.02
"""This is the pause between the pieces of a capture that holds no times."""


def replay(run: Run, stored: Run, stop: threading.Event, speed: float = 1) -> Generator[Event]:
    """Plays `stored` into `run`. Unless it is stopped, it ends with the stored result."""
    reader = AnswerReader.for_run(stored)
    for round_ in stored.rounds:
        stream = RoundStream(run, reader, recorded=_as_joined(round_))
        yield from stream.play(unsent(round_), _recorded(round_, stop, speed))
        if stop.is_set():
            finish(run, reader)
            break
        run.rounds[-1] = round_.model_copy(deep=True, update={"kept": run.rounds[-1].kept})
    else:
        for field, value in stored.model_copy(deep=True):
            if field not in _IDENTITY:
                setattr(run, field, value)
    yield Finished(run)


def unsent(round_: Round) -> Round:
    """Returns the round as it was before it was sent."""
    seam = Seam(by=round_.seam.by) if round_.seam else None
    return Round(**round_.model_dump(include=_SET_BEFORE_SENDING), seam=seam)


def _as_joined(round_: Round) -> Join | None:
    """Returns how the round was joined when it was recorded."""
    if round_.seam is None:
        return None
    findings = [found for found in round_.findings if KINDS[found.code].family == "seam"]
    kept_from, _ = round_.kept
    # Where no text was kept, the seam still tells how much of it was only an echo or a repeat.
    start = kept_from or round_.seam.echoed or round_.seam.repeated
    return Join(start, round_.seam, findings)


def _recorded(round_: Round, stop: threading.Event, speed: float) -> RoundItems:
    """Yields what the backend once sent, each piece at its time."""
    began = monotonic()
    channels = Reply(round_.text, round_.reasoning, round_.tool_calls).channels()
    names = {f"tool_calls.{index}": call.name for index, call in enumerate(round_.tool_calls)}
    played: Counter[str] = Counter()
    # A chunk is (seconds, channel, characters). This empty one keeps any wait between the last text and the end.
    final_silence = (round_.seconds, "text", 0)
    for index, (recorded_seconds, channel, chars) in enumerate([*round_.chunks, final_silence]):
        seconds = recorded_seconds if round_.seconds else index * _UNTIMED_SECONDS
        yield from _heartbeats_until(began + seconds / speed, stop)
        if stop.is_set():
            yield Report(Signals(cancelled_by="user"))
            return
        text = channels.get(channel, "")[played[channel] : played[channel] + chars]
        played[channel] += chars
        yield Delta(channel, text, call_name=names.pop(channel, ""))
    yield Report(round_.signals, round_.token_ids, round_.raw, remarks=round_.remarks)


def _heartbeats_until(due: float, stop: threading.Event) -> Generator[Delta]:
    """Yields empty pieces until that moment or a stop, so that the caller stays in control during a long silence."""
    while (remaining := due - monotonic()) > 0:
        if stop.wait(min(remaining, _HEARTBEAT_SECONDS)):
            return
        yield Delta("text", "")
