"""The driver steps the loop for one client, and keeps the answer as it stood after each round."""

from collections.abc import Generator
from threading import Event as StopFlag
from threading import Lock

from workbench.diagnosis.answer import PREPARING
from workbench.engine.events import Event, RoundStarted
from workbench.engine.finishing import finish
from workbench.engine.loop import RunLoop
from workbench.engine.reader import AnswerReader
from workbench.engine.round_stream import Pause, RoundStream
from workbench.messages import say
from workbench.proxy.repair.answers import Answer
from workbench.proxy.repair.planners import ClientPlanner
from workbench.proxy.repair.relay import Relay
from workbench.types.diagnosis import Call, Diagnosis
from workbench.types.record import Run
from workbench.types.rounds import Round


class Driver:
    """A driver runs the loop from one wait for the upstream to the next. Any thread may call `advance`."""

    def __init__(self, run: Run, planner: ClientPlanner, relay: Relay | None) -> None:
        self.answers: list[Answer] = []
        self.confirmation: Round | None = None
        """This extra round asked the model whether it meant its call. It is not among the run's rounds."""
        self.confirmed: list[Call] = []
        """The model answered that question with these calls, and no other words."""
        self._run = run
        self._planner = planner
        self._relay = relay
        self._stop = StopFlag()
        self._lock = Lock()
        self._events = self._all_events()

    def advance(self) -> bool:
        """Works until the upstream has to be waited for. Returns False once there is nothing left to do."""
        with self._lock:
            for event in self._events:
                if isinstance(event, Pause):
                    return True
                if self._relay:
                    self._relay.take(event)
        return False

    def abandon(self) -> None:
        """Ends the round under way, and concludes the run with what it has."""
        with self._lock:
            self._events.close()
            finish(self._run, self._planner.reader())

    def _all_events(self) -> Generator[Event]:
        run = self._run
        loop = RunLoop(run, self._planner, self._stop, send_anyway=True, live=False)
        rules = self._planner.reader().rules
        events = loop.events()
        try:
            for event in events:
                if isinstance(event, RoundStarted):
                    self._keep(run.rounds[:-1], loop.diagnosis)
                    # An answer in words that follows a decline is a new question, with a first reply of its own.
                    if event.round.kind == "answer" and self.answers and self.answers[-1].diagnosis.declined:
                        self.answers.clear()
                yield event
        finally:
            events.close()
        diagnosis = yield from self._with_template(loop.diagnosis)
        if rules.tools:
            diagnosis = yield from self._with_confirmation(diagnosis)
        self._keep(run.rounds, diagnosis)

    def _keep(self, rounds: list[Round], diagnosis: Diagnosis) -> None:
        """Adds the answer as it stands after these rounds to `answers`."""
        if not rounds or rounds[-1].kind in PREPARING:
            return
        rules = self._planner.reader().rules_for(self._run.model_copy(update={"rounds": rounds}))
        # A request that was refused and then sent again was no first reply.
        if len(self.answers) == 1 and self._was_refused(self.answers[0]):
            self.answers.clear()
        self.answers.append(Answer.of(rounds, diagnosis, rules))

    def _was_refused(self, answer: Answer) -> bool:
        index = answer.rounds[-1].number - 1
        return not self._planner.upstream.replies[index].is_accepted

    def _with_template(self, diagnosis: Diagnosis) -> Generator[Event, None, Diagnosis]:
        """Returns the diagnosis, made again with the server's chat template where that is needed.

        Only the template can prove that the text before a lone closer, such as `</think>`, is reasoning.
        """
        upstream = self._planner.upstream
        if not diagnosis.parts.may_be_reasoning or upstream.known.answered or self._planner.sent:
            return diagnosis
        yield from upstream.prepare(self._stop)
        self._run.model = upstream.model
        return finish(self._run, self._planner.reader()) if upstream.model.template else diagnosis

    def _with_confirmation(self, diagnosis: Diagnosis) -> Generator[Event, None, Diagnosis]:
        """Asks the model once whether it meant a call that does not end its reply, and returns the new diagnosis."""
        run = self._run
        planner = self._planner
        if not (diagnosis.parts.unconfirmed and run.usable and planner.preset.recovery.retries):
            return diagnosis
        if planner.upstream.is_left_alone(Answer.of(run.rounds, diagnosis, planner.reader().rules_for(run))):
            return diagnosis
        round_, _ = planner.round(planner.confirming(run), "first")
        round_.why = say("proxy.why_confirm")
        self.confirmation = round_
        side_run = Run(model=run.model)
        reader = planner.reader()
        source = planner.upstream.stream(round_.request, self._stop)
        played = RoundStream(side_run, reader, planner.upstream, live=False).play(round_, source)
        yield from (event for event in played if isinstance(event, Pause))
        self.confirmed = _given_alone(side_run, reader)
        return finish(run, reader.confirming(self.confirmed)) if self.confirmed else diagnosis


def _given_alone(run: Run, reader: AnswerReader) -> list[Call]:
    """Returns the run's calls, or none if any words stand beside them."""
    diagnosis = finish(run, reader)
    return [] if diagnosis.parts.words_beside_calls.strip() else diagnosis.calls
