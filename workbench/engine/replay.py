"""A stored run once more: replayed with its timing, or one of its rounds sent again."""

import threading
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from time import monotonic

from workbench.backends.protocol import Backend, Delta, Report
from workbench.diagnosis.answer import PREPARING, joined
from workbench.diagnosis.verdict import verdict
from workbench.engine.events import Event, Finished
from workbench.engine.reader import AnswerReader, share_findings
from workbench.engine.round_stream import RoundItems, RoundStream
from workbench.parsing.reply import Reply
from workbench.prompt.estimate import estimate
from workbench.types.preset import Preset
from workbench.types.record import Round, Run, Seam, Signals
from workbench.types.vocabulary import StageName

_SET_BEFORE_SENDING = {"attempt", "kind", "why", "request", "prompt", "prefill", "in_reasoning", "budget"}
_IDENTITY = ("id", "created", "source", "parent")
_HEARTBEAT_SECONDS = 0.1
_UNTIMED_SECONDS = 0.02
"""Between the pieces of a capture that holds no times."""


def replay(run: Run, stored: Run, stop: threading.Event, speed: float = 1) -> Generator[Event]:
    """Plays `stored` into `run`. Unless it is stopped, it ends with the stored result."""
    reader = AnswerReader.for_run(stored)
    for round_ in stored.rounds:
        yield from RoundStream(run, reader, estimate).play(unsent(round_), _recorded(round_, stop, speed))
        if stop.is_set():
            reader.read(run)
            run.verdict = verdict(run)
            break
        run.rounds[-1] = round_.model_copy(deep=True, update={"kept": run.rounds[-1].kept})
    else:
        for field, value in stored.model_copy(deep=True):
            if field not in _IDENTITY:
                setattr(run, field, value)
    yield Finished(run)


def resend(run: Run, stored: Run, number: int, backend: Backend, stop: threading.Event) -> Generator[Event]:
    """Sends a round's request unchanged, with no recovery. A continuation is read after the text that it continued."""
    original = stored.rounds[number - 1]
    round_ = unsent(original)
    round_.attempt, round_.why = 1, f"Round {number} of run {stored.id}, sent again."
    if round_.kind == "continue":
        before = joined(stored.rounds[: number - 1])
        round_.prefill, round_.in_reasoning = before.text, before.in_reasoning
    reader = AnswerReader.of(Preset()) if round_.kind in PREPARING else AnswerReader.for_run(stored)
    if round_.kind in PREPARING:
        round_.kind = "first"
    yield from backend.prepare(stop)
    run.model = backend.model
    yield from alone(run, round_, reader, backend, backend.stream(round_.request, stop))


def alone(run: Run, round_: Round, reader: AnswerReader, backend: Backend, source: RoundItems) -> Generator[Event]:
    """Plays one round as the whole of `run`."""
    yield from RoundStream(run, reader, backend.count, backend.echoes_prefill).play(round_, source)
    share_findings(run, reader.read(run))
    run.verdict = verdict(run)
    yield Finished(run)


def reread(stored: Run, skip: list[StageName]) -> Run:
    """The same text, read with these parser stages off. No model runs."""
    run = stored.model_copy(update={"preset": stored.preset and stored.preset.edited({"parser.skip": skip})})
    reader = AnswerReader.for_run(run)
    if run.rounds:
        replace(reader, rules=replace(reader.rules, skip=skip)).read(run)
    run.degraded = stored.degraded and run.outcome == "invalid"
    run.verdict = verdict(run)
    return run


def unsent(round_: Round) -> Round:
    return Round(**round_.model_dump(include=_SET_BEFORE_SENDING), seam=round_.seam and Seam(by=round_.seam.by))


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
