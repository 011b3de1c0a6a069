"""The one loop: prompt, stream, diagnose, then continue, retry or stop."""

import logging
import threading
from collections.abc import Generator, Iterator
from dataclasses import replace

from workbench.backends.protocol import Backend
from workbench.engine import routing
from workbench.engine.events import Event, Finished
from workbench.engine.finishing import finish
from workbench.engine.planner import Ask, Planner
from workbench.engine.reader import AnswerReader
from workbench.engine.recovery import NextStep, next_step
from workbench.engine.round_stream import RoundStream
from workbench.messages import say
from workbench.prompt.budget import NoBudget, require_room
from workbench.prompt.compose import Conversation, compose, written_calls
from workbench.prompt.toolset import Toolset
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.record import Diagnosis, RoundKind, Run

log = logging.getLogger("workbench")

_BROKEN = ("cancelled", "error", "filtered")


def run_preset(
    run: Run, preset: Preset, backend: Backend, stop: threading.Event, *, send_anyway: bool = False
) -> Generator[Event]:
    """Fills `run`, and yields its events. `send_anyway` sends a prompt that leaves no room for output."""
    return Loop(run, preset, backend, stop, send_anyway=send_anyway).events()


class Loop:
    def __init__(self, run: Run, preset: Preset, backend: Backend, stop: threading.Event, *, send_anyway: bool) -> None:
        self.run, self.preset, self.backend, self.stop, self.send_anyway = run, preset, backend, stop, send_anyway
        self.planner = Planner(preset, backend)
        self.reader = AnswerReader.of(preset)
        self.diagnosis = Diagnosis(outcome="failed")
        self.attempt = 1

    def events(self) -> Generator[Event]:
        if not self.preset.input and not self.preset.prompt.messages:
            raise InputError(about("input", say("engine.nothing_to_send")))
        yield from self.backend.prepare(self.stop)
        self.run.model = self.backend.model
        gave_up = ""
        if not self.stop.is_set():
            toolset = yield from self._route(self.reader.toolset)
            conversation = yield from self._think(compose(self.preset.prompt, self.preset.input, toolset))
            if not self._broken():
                gave_up = yield from self._attempts(self.planner.steered(conversation, toolset), "first")
            if self.diagnosis.declined and self.run.usable and self.preset.remedies.answer_after_decline:
                gave_up = yield from self._attempts(self.planner.in_words(), "answer", say("engine.why.declined"))
        self._conclude(gave_up)
        yield Finished(self.run)

    def _attempts(self, ask: Ask, kind: RoundKind, why: str = "") -> Generator[Event, None, str]:
        """Returns why a cut was not recovered, if one was not."""
        original = ask
        yield from self._play(ask, kind, why)
        while True:
            step = next_step(self.run, self.preset.recovery, self.planner.resumes_by)
            if step.action != "stop" and self.stop.is_set():
                step = NextStep("stop", say("engine.gave_up.stopped"))
            if step.action == "stop":
                return step.why
            try:
                if step.action == "continue":
                    yield from self._play(self.planner.continuing(ask, self.run), "continue", step.why)
                else:
                    ask = self._again(replace(ask, conversation=original.conversation) if step.problem else ask, step)
                    self.attempt += 1
                    yield from self._play(ask, "answer" if kind == "answer" else "retry", step.why)
            except NoBudget:
                return say("engine.gave_up.window_full")

    def _again(self, ask: Ask, step: NextStep) -> Ask:
        decode, conversation = ask.turn.decode, ask.conversation
        if step.cap:
            decode = decode.model_copy(update={"max_tokens": step.cap})
        elif step.problem and decode.seed is not None and decode.seed >= 0:
            # The same seed would write the same fault again.
            decode = decode.model_copy(update={"seed": decode.seed + 1})
        if step.problem and self.preset.recovery.feedback:
            prompt = self.preset.prompt
            calls = written_calls([call.model_dump() for call in self.run.tool_calls], prompt.call)
            feedback = prompt.wording.feedback.replace("{problem}", step.problem)
            conversation = conversation.followed_by(
                self.run.text + calls if self.run.tool_calls else self.run.text, feedback
            )
        return Ask(conversation, replace(ask.turn, decode=decode))

    def _play(self, ask: Ask, kind: RoundKind, why: str = "") -> Iterator[Event]:
        round_, warnings = self.planner.round(ask, kind)
        if not self.send_anyway or kind in ("continue", "retry"):
            require_room(round_.budget)
        round_.attempt, round_.why = self.attempt, why
        self.run.warnings = list(dict.fromkeys(self.run.warnings + warnings))
        stream = RoundStream(self.run, self.reader, self.backend.count, self.backend.echoes_prefill)
        yield from stream.play(round_, self.backend.stream(round_.request, self.stop))
        self.diagnosis = finish(self.run, self.reader)

    def _route(self, toolset: Toolset) -> Generator[Event, None, Toolset]:
        if not (self.preset.remedies.route and self.preset.expects_call() and len(toolset.shown) > routing.MAX_TOOLS):
            return toolset
        why = say("engine.why.many_tools", count=len(toolset.shown))
        yield from self._play(routing.ask(self.planner, toolset), "route", why)
        chosen = routing.short_list(self.run.rounds[-1].text, toolset)
        if not chosen.shown:
            self.run.warnings.append(say("engine.routing_named_none"))
        return chosen if chosen.shown else toolset

    def _think(self, conversation: Conversation) -> Generator[Event, None, Conversation]:
        if not (self.preset.remedies.think_first and self.preset.expects_call()) or self._broken():
            return conversation
        wording = self.preset.prompt.wording
        conversation = conversation.instructed(wording.think)
        yield from self._play(self.planner.plain(conversation), "think")
        thought = self.run.rounds[-1]
        return conversation.followed_by(thought.text or thought.reasoning, wording.after_thinking)

    def _broken(self) -> bool:
        return bool(self.run.rounds) and self.run.rounds[-1].ending.cause in _BROKEN

    def _conclude(self, gave_up: str) -> None:
        run, recovery = self.run, self.preset.recovery
        if run.outcome == "invalid" and recovery.degrade and self.attempt > recovery.retries > 0:
            run.degraded = True
            log.warning(
                "Run %s is still invalid after %d attempts, and degrades to a plain reply.", run.id, self.attempt
            )
        if gave_up or run.degraded or not run.rounds:
            finish(run, self.reader, gave_up)
