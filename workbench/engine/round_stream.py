"""Streams one round into a run: joins it at the seam, keeps the marks current, and judges its ending."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from time import monotonic

from workbench.backends.protocol import Backend, Delta, Progress, Report
from workbench.diagnosis.answer import PREPARING, answer_rounds, joined, starts_over
from workbench.diagnosis.seams import Join, join
from workbench.engine.events import Cleared, Event, OtherChoice, RoundEnded, RoundStarted, Updated, Written
from workbench.engine.finishing import finish, judge_round
from workbench.engine.reader import AnswerReader
from workbench.engine.transcript import Transcript
from workbench.messages import say
from workbench.prompt.estimate import estimate
from workbench.types.record import Round, Run, Seam, Signals
from workbench.types.schemas import Json

_TICK_SECONDS = 0.03
_PARSE_SHARE = 0.1
"""Live marks read the whole text again, so on a long one they come less often."""

RoundItems = Generator[Delta | Progress | Report]


class Pause(Progress):
    """From a backend that does not block: nothing has come yet, and whoever drives the loop has to wait for it."""


@dataclass
class RoundStream:
    """A round whose `seam` is set on entry is joined to what came before, in the way that the seam names."""

    run: Run
    reader: AnswerReader
    backend: Backend | None = None
    """None for a recording."""
    live: bool = True
    """Whether to keep the run's marks current while the text streams."""

    def play(self, round_: Round, source: RoundItems) -> Iterator[Event]:
        stale = starts_over(round_) and any(joined(self.run.rounds).channels().values())
        self._before = round_.prefill or joined(self.run.rounds).text
        self._joined = round_.seam is None
        self._began = self._next_tick = self._next_parse = monotonic()
        self._blank = round_.model_copy()
        self._choices = {0: Transcript(round_)}
        self.run.rounds.append(round_)
        self._ended = False
        try:
            with closing(source):
                if stale:
                    yield Cleared()
                yield RoundStarted(round_)
                if round_.prefill:
                    yield Written("text", round_.prefill)
                for item in source:
                    yield from self._take(round_, item)
        except BaseException:
            if not self._ended:
                list(self._take(round_, Report(Signals(cancelled_by="client"))))
            raise
        yield RoundEnded(round_)
        for choice in list(self._choices.values())[1:]:
            yield OtherChoice(self._run_of(choice.round))

    def _take(self, round_: Round, item: Delta | Progress | Report) -> Iterator[Event]:
        if isinstance(item, Progress):
            if not isinstance(item, Pause):  # The round has waited its turn, and only starts now.
                self._began = monotonic()
            elif not self._joined:
                yield from self._tick(round_)
            yield item
            return
        if item.choice not in self._choices:
            nothing_yet: Json = {"chunks": [], "tokens": [], "tool_calls": [], "findings": []}
            self._choices[item.choice] = Transcript(self._blank.model_copy(update=nothing_yet))
        transcript, seconds = self._choices[item.choice], monotonic() - self._began
        if isinstance(item, Report):
            transcript.close(item, seconds)
            if item.window:
                transcript.round.budget.window = self.run.model.window = item.window
            judge_round(transcript.round, self.backend.count if self.backend else estimate)
            if not item.choice:
                self._ended = True
                yield from list(self._join(round_, final=True))
            return
        transcript.add(item, seconds)
        if item.choice:
            return
        if item.text and round_.kind not in PREPARING and (self._joined or item.channel != "text"):
            yield Written(item.channel, item.text)
        if self.live and monotonic() >= self._next_tick:
            yield from self._tick(round_)

    def _tick(self, round_: Round) -> Iterator[Event]:
        self._choices[0].flush()
        yield from self._join(round_, final=False)
        if not self.live:
            return
        round_.seconds = monotonic() - self._began
        if (started := monotonic()) >= self._next_parse:
            self.reader.read(self.run, live=True)
            self._next_parse = started + (monotonic() - started) / _PARSE_SHARE
        else:
            reply = joined(self.run.rounds)
            self.run.text, self.run.reasoning = reply.text, reply.reasoning
        self._next_tick = monotonic() + _TICK_SECONDS
        yield Updated(self.run)

    def _join(self, round_: Round, *, final: bool) -> Iterator[Event]:
        """Text is held back until it is clear whether it repeats what came before."""
        if self._joined or round_.seam is None:
            round_.kept = (round_.kept[0], len(round_.text))
            return
        result = self._meeting(round_, round_.seam, final=final)
        if result is None:
            return
        earlier = list(answer_rounds(self.run.rounds))[:-1]
        self._joined = True
        round_.seam, round_.kept = result.seam, (result.start, len(round_.text))
        round_.findings += result.findings
        if result.seam.kind == "restart" and result.start == 0:
            round_.prefill = ""
            for placed in earlier:
                placed.round.kept = (0, 0)
            yield Cleared()
        if round_.kept_text:
            yield Written("text", round_.kept_text)

    def _meeting(self, round_: Round, seam: Seam, *, final: bool) -> Join | None:
        echoes = self.backend.capabilities.echoes_prefill if self.backend else None
        result = join(self._before, round_.text, seam.by, final=final, echoes=echoes)
        if result and result.seam.kind == "new_turn" and round_.prefill:
            # With no earlier round to fall back on, the new turn is the reply.
            return Join(0, Seam(by=seam.by, kind="restart", note=say("seams.note.restart")), result.findings)
        return result

    def _run_of(self, choice: Round) -> Run:
        before = "" if starts_over(choice) else self._before
        choice.prefill, choice.kept = choice.prefill or before, (0, len(choice.text))
        if choice.seam and (result := self._meeting(choice, choice.seam, final=True)):
            choice.seam, choice.kept = result.seam, (result.start, len(choice.text))
        run = self.run
        other = Run(parent=run.id, preset=run.preset, capture=run.capture, model=run.model, rounds=[choice])
        finish(other, self.reader)
        return other
