"""Plays a stored run again, with its own timing."""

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
from workbench.types.record import Round, Run, Seam, Signals

_SET_BEFORE_SENDING = {"attempt", "kind", "why", "request", "prompt", "prefill", "in_reasoning", "budget"}
_IDENTITY = ("id", "created", "source", "parent")
_HEARTBEAT_SECONDS = 0.1
_UNTIMED_SECONDS = 0.02
"""Between the pieces of a capture that holds no times."""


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
    """The round as it was before it was sent."""
    return Round(**round_.model_dump(include=_SET_BEFORE_SENDING), seam=round_.seam and Seam(by=round_.seam.by))


def _as_joined(round_: Round) -> Join | None:
    if round_.seam is None:
        return None
    findings = [found for found in round_.findings if KINDS[found.code].family == "seam"]
    return Join(round_.kept[0] or round_.seam.echoed or round_.seam.repeated, round_.seam, findings)


def _recorded(round_: Round, stop: threading.Event, speed: float) -> RoundItems:
    began = monotonic()
    channels = Reply(round_.text, round_.reasoning, round_.tool_calls).channels()
    names = {f"tool_calls.{index}": call.name for index, call in enumerate(round_.tool_calls)}
    played: Counter[str] = Counter()
    for index, (seconds, channel, chars) in enumerate([*round_.chunks, (round_.seconds, "text", 0)]):
        seconds = seconds if round_.seconds else index * _UNTIMED_SECONDS
        while (wait := began + seconds / speed - monotonic()) > 0 and not stop.wait(min(wait, _HEARTBEAT_SECONDS)):
            yield Delta("text", "")
        if stop.is_set():
            yield Report(Signals(cancelled_by="user"))
            return
        text = channels.get(channel, "")[played[channel] : played[channel] + chars]
        played[channel] += chars
        yield Delta(channel, text, call_name=names.pop(channel, ""))
    yield Report(round_.signals, round_.token_ids, round_.raw)
