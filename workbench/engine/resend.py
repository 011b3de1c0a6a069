"""This module sends one request again, outside the loop and so with no recovery."""

import threading
from collections.abc import Generator

from workbench.backends.protocol import Backend
from workbench.diagnosis.answer import PREPARING, added_nothing, ending_round, joined
from workbench.engine.events import Event, Finished
from workbench.engine.finishing import finish
from workbench.engine.reader import AnswerReader
from workbench.engine.replay import unsent
from workbench.engine.round_stream import RoundItems, RoundStream
from workbench.messages import say
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.rounds import Round


def resend(run: Run, stored: Run, number: int, backend: Backend, stop: threading.Event) -> Generator[Event]:
    """Sends a round's request unchanged. A continuation is read after the text that it continued.

    `number` is the round's place in `stored`, and counts from 1.
    """
    round_ = unsent(stored.rounds[number - 1])
    round_.attempt = 1
    round_.why = say("engine.why.sent_again", number=number, run=stored.id)
    if round_.kind == "continue":
        before = joined(stored.rounds[: number - 1])
        round_.prefill = before.text
        round_.in_reasoning = before.in_reasoning
    if round_.kind in PREPARING:
        # A round that only routes or thinks is not held to the preset's format.
        reader = AnswerReader.of(Preset())
        round_.kind = "first"
    else:
        reader = AnswerReader.for_run(stored)
    yield from backend.prepare(stop)
    run.model = backend.model
    trusts_seams = stored.preset is not None and stored.preset.recovery.trust_seams
    stream = RoundStream(run, reader, backend, trusts_seams=trusts_seams)
    yield from stream.play(round_, backend.stream(round_.request, stop))
    seems_whole = round_.ending.cause in ("complete", "stop_sequence")
    if number > 1 and added_nothing(round_) and seems_whole:  # The earlier cut stands.
        cut = ending_round(stored.rounds[: number - 1]).ending
        round_.ending = cut.model_copy(update={"raw": round_.ending.raw})
    finish(run, reader)
    yield Finished(run)


def play_alone(run: Run, round_: Round, reader: AnswerReader, backend: Backend, source: RoundItems) -> Generator[Event]:
    """Plays one round as the whole of `run`."""
    yield from RoundStream(run, reader, backend).play(round_, source)
    finish(run, reader)
    yield Finished(run)
