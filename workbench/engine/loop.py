"""This module is the one loop: it prompts, streams and diagnoses, and then continues, retries or stops."""

import logging
import threading
from collections.abc import Generator, Iterator
from dataclasses import replace

from workbench.backends.protocol import Backend
from workbench.engine import routing
from workbench.engine.events import Cleared, Event, Finished, Written
from workbench.engine.finishing import finish
from workbench.engine.planner import Ask, Planner
from workbench.engine.recovery import NextStep, next_step
from workbench.engine.round_stream import RoundStream
from workbench.engine.thought_budget import ThoughtBudget
from workbench.messages import say, shown
from workbench.prompt.budget import NoBudget, require_room
from workbench.prompt.compose import Conversation
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import ClosedThought
from workbench.types.diagnosis import Diagnosis
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset, Recovery
from workbench.types.record import Run
from workbench.types.rounds import Round, RoundKind

log = logging.getLogger("workbench")

_BROKEN = ("cancelled", "error", "filtered")
"""After a routing or thinking round that ended in one of these ways, nothing more is sent."""


def run_preset(
    run: Run, preset: Preset, backend: Backend, stop: threading.Event, *, send_anyway: bool = False
) -> Generator[Event]:
    """Fills `run`, and yields its events. `send_anyway` sends a prompt that leaves no room for output."""
    if not preset.input and not preset.prompt.messages:
        raise InputError(about("input", say("engine.nothing_to_send")))
    yield from RunLoop(run, Planner(preset, backend), stop, send_anyway=send_anyway).events()


class RunLoop:
    """This plays the rounds of one run.

    Without `live`, the text is parsed only when a round ends, and no `Updated` events come.
    """

    def __init__(
        self, run: Run, planner: Planner, stop: threading.Event, *, send_anyway: bool, live: bool = True
    ) -> None:
        self.run = run
        self.planner = planner
        self.stop = stop
        self.send_anyway = send_anyway
        self.live = live
        self.preset = planner.preset
        self.backend = planner.backend
        self.reader = planner.reader()
        self.diagnosis = Diagnosis(outcome="failed")
        self.attempt = 1
        self._closed_thought: ClosedThought | None = None
        """The attempt's answer follows this thought, which each of its continuations has to send again."""

    def events(self) -> Generator[Event]:
        yield from self._prepare()
        gave_up = ""
        if not self.stop.is_set():
            toolset = yield from self._route(self.reader.toolset)
            conversation = yield from self._think(self.planner.conversation(toolset))
            if not self._broken():
                gave_up = yield from self._attempts(self.planner.steered(conversation, toolset), "first")
            if self.diagnosis.declined and self.run.usable and self.preset.remedies.answer_after_decline:
                gave_up = yield from self._attempts(self.planner.in_words(), "answer", say("engine.why.declined"))
        self._conclude(gave_up)
        yield Finished(self.run)

    def _prepare(self) -> Iterator[Event]:
        yield from self.backend.prepare(self.stop)
        self.run.model = self.backend.model

    def _attempts(self, ask: Ask, kind: RoundKind, why: str = "") -> Generator[Event, None, str]:
        """Plays an ask, with its continuations and retries. Returns why a cut was not recovered, if one was not."""
        original = ask.conversation
        yield from self._play(ask, kind, why)
        while True:
            step = yield from self._next_step()
            if step.action == "stop":
                return self.planner.why_the_cut_stays() if step.by_policy else step.why
            if step.action == "retry":
                self.attempt += 1
                kind = "answer" if kind == "answer" else "retry"
            try:
                if step.action == "continue":
                    answering = ask.after_thought(self._closed_thought)
                    continuing = self.planner.continuing(answering, self.run).with_cap(step.cap)
                    yield from self._play(continuing, "continue", step.why)
                else:
                    # New feedback replaces the old. A retry after a cut keeps it.
                    if step.problem:
                        ask = replace(ask, conversation=original)
                    ask = self.planner.again(ask, step, self.run)
                    yield from self._play(ask, kind, step.why)
            except NoBudget:
                return say("engine.gave_up.window_full")

    def _next_step(self) -> Generator[Event, None, NextStep]:
        recovery = self.planner.recovery(self.run, self.diagnosis)
        step = next_step(self.run, recovery, self.backend.capabilities)
        if not self._may_go_on(step, recovery):
            return step
        # A server can tell more once it has answered: whether it takes a prefill, and the window for a larger cap.
        yield from self._prepare()
        if self.stop.is_set():
            return NextStep("stop", say("engine.gave_up.stopped"))
        return next_step(self.run, recovery, self.backend.capabilities)

    def _may_go_on(self, step: NextStep, recovery: Recovery) -> bool:
        """Says whether another round may follow, so that it is worth asking the server what it offers.

        That also holds where the step is to stop at a cut: the server may turn out to take a prefill.
        """
        if step.action != "stop":
            return True
        is_cut = self.run.outcome == "truncated" and bool(self.run.text) and not self._broken()
        return is_cut and recovery.on_cut == "continue" and recovery.max_rounds > 0

    def _play(self, ask: Ask, kind: RoundKind, why: str = "") -> Iterator[Event]:
        """Plays a round. If the thinking budget ends it, a second one brings the answer."""
        round_ = self._planned(ask, kind, why)
        if not self.send_anyway or kind in ("continue", "retry"):
            require_room(round_.budget, self.run.model.measured)
        if kind != "continue":
            self._closed_thought = None
        watch = self._thought_budget(ask, round_)
        yield from self._stream(round_, watch)
        if watch and watch.to_prefill:
            if watch.is_in_text:  # What was streamed as text turns out to be reasoning.
                yield Cleared()
                yield Written("reasoning", watch.to_prefill.text)
            yield from self._answer_after(watch.to_prefill, ask, kind)

    def _answer_after(self, closed: ClosedThought, ask: Ask, kind: RoundKind) -> Iterator[Event]:
        """Plays the round that goes on from a closed thought, within what the thought has left of the cap."""
        answering = ask.after_thought(closed)
        cap = ask.turn.decode.max_tokens
        if isinstance(cap, int):
            answering = answering.with_cap(max(cap - closed.tokens, 1))
        round_ = self._planned(answering, kind, say("thinking.why_closed", tokens=closed.tokens))
        round_.thought_closed_at = closed.tokens
        round_.reasoning = closed.text
        round_.chunks = [(0, "reasoning", len(closed.text))]
        self._closed_thought = closed
        yield from self._stream(round_, self._thought_budget(answering, round_))
        failure = round_.signals.failure
        if failure and failure.status in (400, 422):
            self._closed_thought = None
            self._warn([say("thinking.prefill_refused")])
            yield from self._stream(self._planned(ask, kind, say("thinking.prefill_refused")), None)

    def _planned(self, ask: Ask, kind: RoundKind, why: str) -> Round:
        round_, warnings = self.planner.round(ask, kind)
        round_.attempt = self.attempt
        round_.why = why
        self._warn(warnings)
        return round_

    def _thought_budget(self, ask: Ask, round_: Round) -> ThoughtBudget | None:
        """Returns what watches the round's thought, where that is limited and a server writes it."""
        if ask.turn.decode.thought_limit is None or not self.backend.capabilities.transport:
            return None
        turn = ask.turn_within(round_.budget)
        plan = self.backend.render(turn).thinking_plan
        if not plan:
            return None
        if round_.kind == "continue":  # Its prefill is an answer under way, which no new thought may replace.
            turn = replace(turn, prefill="")
            plan = replace(plan, can_close=False)
        return ThoughtBudget(turn, plan, self.backend.count)

    def _stream(self, round_: Round, watch: ThoughtBudget | None) -> Iterator[Event]:
        stream = RoundStream(
            self.run, self.reader, self.backend, live=self.live, trusts_seams=self.preset.recovery.trust_seams
        )
        source = self.backend.stream(round_.request, self.stop)
        yield from stream.play(round_, watch.watching(source) if watch else source)
        if watch:
            self._warn(watch.warnings)
        self.diagnosis = finish(self.run, self.reader)

    def _warn(self, warnings: list[str]) -> None:
        self.run.warnings = list(dict.fromkeys(self.run.warnings + warnings))

    def _route(self, toolset: Toolset) -> Generator[Event, None, Toolset]:
        """Returns the tools to show, which are a short list if the preset routes among many."""
        wants_routing = self.preset.remedies.route and self.preset.expects_call()
        if not wants_routing or len(toolset.shown) <= routing.MAX_TOOLS:
            return toolset
        why = say("engine.why.many_tools", count=len(toolset.shown))
        yield from self._play(routing.ask(self.planner, toolset), "route", why)
        chosen = routing.short_list(self.run.rounds[-1].text, toolset)
        if not chosen.shown:
            self.run.warnings.append(say("engine.routing_named_none"))
            return toolset
        return chosen

    def _think(self, conversation: Conversation) -> Generator[Event, None, Conversation]:
        """Returns the conversation, followed by the model's thought if the preset has it think first."""
        wants_thought = self.preset.remedies.think_first and self.preset.expects_call()
        if not wants_thought or self._broken():
            return conversation
        wording = self.preset.prompt.wording
        conversation = conversation.instructed(wording.think)
        yield from self._play(self.planner.plain(conversation), "think")
        thought = self.run.rounds[-1]
        return conversation.followed_by(thought.text or thought.reasoning, wording.after_thinking)

    def _broken(self) -> bool:
        """Says whether the last round ended in a way after which nothing more is sent."""
        return bool(self.run.rounds) and self.run.rounds[-1].ending.cause in _BROKEN

    def _conclude(self, gave_up: str) -> None:
        """Notes in the run why recovery gave up, and finishes it again if that changes the verdict."""
        run = self.run
        recovery = self.preset.recovery
        has_used_up_retries = self.attempt > recovery.retries > 0
        run.gave_up = gave_up
        # A degraded run is one that is still invalid after all its retries, where the preset allows for that.
        run.degraded = run.outcome == "invalid" and recovery.degrade and has_used_up_retries
        if run.degraded:
            log.warning(shown(say("engine.degrades", run=run.id, attempts=self.attempt)))
        if gave_up or run.degraded or not run.rounds:
            finish(run, self.reader)
