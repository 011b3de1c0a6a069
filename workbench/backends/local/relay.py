"""A `Relay` follows one round from the parent's side, and turns the child's answers into Deltas and a Report."""

import time
from collections.abc import Generator
from queue import Empty
from threading import Event

from workbench.backends.local.child_protocol import Output, Request, encoded
from workbench.backends.local.process import Child
from workbench.backends.protocol import Delta, Report
from workbench.messages import say
from workbench.types.preset import BackendSettings
from workbench.types.rounds import Failure, Signals, Token

TICK = 0.1
"""The seconds that one wait lasts, before the waiter yields something and checks for Stop."""
_SECONDS_TO_CONFIRM_A_STOP = 0.2


class Relay:
    def __init__(self, child: Child, settings: BackendSettings) -> None:
        self._child = child
        self._settings = settings
        self._ids: list[int] = []
        self._texts: list[str] = []
        self._tokens: list[Token] = []
        self._latest = Output()

    def run(self, request: Request, stop: Event) -> Generator[Delta, None, Report]:
        signals = yield from self._follow(request, stop)
        work = self._latest.work
        if not self._latest.signals:
            # The child never got to release what it was holding back.
            self._texts.append(work.held_back)
            work.held_back = ""
        yield self._delta()
        signals = signals.model_copy(update={"usage": self._latest.usage})
        raw = work.model_dump_json()
        return Report(signals, self._ids, raw, thought_closed_at=work.thought_closed_at, remarks=self._latest.remarks)

    def _follow(self, request: Request, stop: Event) -> Generator[Delta, None, Signals]:
        """Yields the round's text as it comes, and an empty Delta while waiting. Returns how the round ended."""
        with self._child.job("round", encoded(request)) as (number, answers):
            heard = time.monotonic()
            # After Stop, this is the time until which the child may confirm it.
            give_up = None
            try:
                while give_up is None or time.monotonic() < give_up:
                    if stop.is_set() and give_up is None:
                        self._child.cancel(number)
                        give_up = time.monotonic() + _SECONDS_TO_CONFIRM_A_STOP
                    try:
                        answer = answers.get(timeout=TICK)
                    except Empty:
                        silence = time.monotonic() - heard
                        if silence > self._settings.timeout:
                            self._child.kill()
                            failure = Failure(message=say("local.silent", seconds=silence))
                            return Signals(failure=failure, silence=silence, timed_out=True)
                        yield Delta("text", "")
                        continue
                    heard = time.monotonic()
                    if answer.error:
                        return Signals(failure=Failure(message=answer.error))
                    if answer.output:
                        self._note(answer.output)
                        if answer.output.signals:
                            return answer.output.signals
                    yield self._delta() if self._settings.stream else Delta("text", "")
                # One operation of a large model can outlast the wait. The child stops after it.
                return Signals(cancelled_by="user")
            finally:
                if not self._latest.signals:
                    self._child.cancel(number)

    def _note(self, output: Output) -> None:
        self._latest = output
        self._ids += output.ids
        self._texts.append(output.text)
        self._tokens += output.tokens

    def _delta(self) -> Delta:
        """Returns the text and the tokens that have come since the last Delta."""
        delta = Delta("text", "".join(self._texts), tokens=self._tokens)
        self._texts = []
        self._tokens = []
        return delta
