"""This module streams one round into a run. It joins it at the seam, keeps the marks current, and judges its ending."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from time import monotonic

from workbench.backends.protocol import Backend, Delta, Progress, Report
from workbench.diagnosis.answer import PREPARING, added_nothing, answer_rounds, ending_round, joined, starts_over
from workbench.diagnosis.seams import Join, Joiner
from workbench.engine.events import Cleared, Event, OtherChoice, RoundEnded, RoundStarted, Updated, Written
from workbench.engine.finishing import finish, judge_round
from workbench.engine.reader import AnswerReader
from workbench.engine.thought_budget import ThoughtEnded
from workbench.engine.thoughts import ThoughtSplitter, take_texts
from workbench.engine.transcript import Transcript
from workbench.messages import say
from workbench.prompt.estimate import estimate
from workbench.types.record import Run
from workbench.types.rounds import Ending, Round, Seam, Signals
from workbench.types.schemas import Json

_TICK_SECONDS = 0.03
_PARSE_SHARE = 0.1
"""Parsing for live marks may take this share of the time. It reads the whole text, so on a long one it is rarer."""
_RECHECK_GROWTH = 16
"""Text that is held at a seam is judged again once it has grown by a sixteenth, so that a long wait stays cheap."""

RoundItems = Generator[Delta | Progress | Report]


class Pause(Progress):
    """A backend that does not block sends this while nothing has come. Whoever drives the loop then has to wait."""


@dataclass
class RoundStream:
    """This plays one round. If its `seam` is set on entry, it is joined to what came before in the way named there."""

    run: Run
    reader: AnswerReader
    backend: Backend | None = None
    """A recording has none."""
    live: bool = True
    """If set, the run's marks are kept current while the text streams."""
    trusts_seams: bool = False
    """If set, a continuation is joined without proof."""
    recorded: Join | None = None
    """This is how a recorded round was joined, which is not judged again."""

    def play(self, round_: Round, source: RoundItems) -> Iterator[Event]:
        earlier = joined(self.run.rounds)
        replaces_an_answer = starts_over(round_) and any(earlier.channels().values())
        self._before = round_.prefill or earlier.text
        self._joined = round_.seam is None
        """This is true once the seam is settled, or if there is none. Until then the round's text is held back."""
        self._joiner = self._joiner_for(round_)
        self._held: list[Written] = []
        """A continuation's reasoning and calls wait here for the seam, as its text does."""
        self._chars = 0
        """This much text is held back. The seam is judged again when that reaches `_next_check`."""
        self._next_check = 0
        self._began = monotonic()
        self._next_tick = self._began
        self._next_parse = self._began
        self._blank = round_.model_copy()
        """Each further choice that the server sends starts as a copy of this round, in which nothing is written."""
        self._choices = {0: Transcript(round_)}
        self.run.rounds.append(round_)
        self._ended = False
        self._splitter = self._new_splitter("" if starts_over(round_) else earlier.text)
        try:
            with closing(source):
                if replaces_an_answer:
                    yield Cleared()
                yield RoundStarted(round_)
                if round_.prefill:
                    yield from self._written(round_.prefill)
                for item in source:
                    yield from self._take(round_, item)
        except BaseException:
            if not self._ended:
                # The caller has gone, so the round is closed and its events are dropped.
                list(self._take(round_, Report(Signals(cancelled_by="client"))))
            raise
        yield RoundEnded(round_)
        for choice in list(self._choices.values())[1:]:
            yield OtherChoice(self._run_of(choice.round))

    def _take(self, round_: Round, item: Delta | Progress | Report) -> Iterator[Event]:
        """Handles one item from the backend: word of its progress, a piece of a reply, or the report that ends one."""
        if isinstance(item, Progress):
            if not isinstance(item, Pause):  # The round has waited its turn, and only starts now.
                self._began = monotonic()
            elif not self._joined and self._chars >= self._next_check:
                yield from self._tick(round_)
            yield item
            return
        if item.choice not in self._choices:
            nothing_yet: Json = {"chunks": [], "tokens": [], "tool_calls": [], "findings": []}
            self._choices[item.choice] = Transcript(self._blank.model_copy(update=nothing_yet))
        transcript = self._choices[item.choice]
        seconds = monotonic() - self._began
        if isinstance(item, Report):
            transcript.close(item, seconds)
            yield from self._end(transcript.round, item)
            return
        transcript.add(item, seconds)
        # Only choice 0 is streamed. The others become runs of their own when the round ends.
        if item.choice:
            return
        if item.text and round_.kind not in PREPARING:
            yield from self._write(round_, Written(item.channel, item.text))
        if self.live and monotonic() >= self._next_tick:
            yield from self._tick(round_)

    def _end(self, round_: Round, report: Report) -> Iterator[Event]:
        """Judges the round of the choice that has ended. Only the first choice is part of the run's answer."""
        if report.window:
            round_.budget.window = report.window
            self.run.model.window = report.window
        count = self.backend.count if self.backend else estimate
        if report.choice:
            judge_round(round_, count)
            return
        self._ended = True
        if isinstance(report, ThoughtEnded):
            # The round has only prepared the answer, and its end is no cut.
            round_.kind = "think"
            evidence = say("thinking.broken_off", tokens=report.thought_closed_at)
            judge_round(round_, count, Ending(cause="complete", evidence=evidence))
            return
        # The events wait, so that the round has its ending even if the caller leaves at the first of them.
        events = list(self._join(round_, final=True))
        follows_earlier_text = round_.seam or round_.prefill
        answer = joined(self.run.rounds) if follows_earlier_text else None
        judge_round(round_, count, answer=answer)
        yield from events
        if self._splitter:
            yield from self._splitter.flush()

    def _new_splitter(self, streamed: str = "") -> ThoughtSplitter | None:
        """Returns what sets the thinking apart after the text that was `streamed`, unless a server does that."""
        rules = self.reader.rules_for(self.run)
        if not rules.no_server:
            return None
        splitter = ThoughtSplitter(rules, in_reasoning=joined(self.run.rounds).in_reasoning)
        splitter.skip(streamed)
        return splitter

    def _written(self, text: str) -> list[Written]:
        return self._splitter.feed(text) if self._splitter else [Written("text", text)]

    def _write(self, round_: Round, piece: Written) -> Iterator[Event]:
        """Passes a piece on, unless it has to wait for the seam. Held text is only counted, since the round has it."""
        if self._joined and piece.channel == "text":
            yield from self._written(piece.text)
        elif self._joined:
            yield piece
        elif piece.channel == "text":
            self._chars += len(piece.text)
        elif round_.kind == "continue":
            self._held.append(piece)
        else:
            yield piece

    def _tick(self, round_: Round) -> Iterator[Event]:
        """Brings the run up to date with what has streamed so far."""
        self._choices[0].flush()
        yield from self._join(round_, final=False)
        if not self.live:
            return
        round_.seconds = monotonic() - self._began
        started = monotonic()
        if started >= self._next_parse:
            self.reader.read(self.run, live=True)
            self._next_parse = started + (monotonic() - started) / _PARSE_SHARE
        else:
            take_texts(self.run, joined(self.run.rounds))
        self._next_tick = monotonic() + _TICK_SECONDS
        yield Updated(self.run)

    def _join(self, round_: Round, *, final: bool) -> Iterator[Event]:
        """Holds the round back until it is clear whether, and from where, it goes on from what came before."""
        if self._joined:
            round_.kept = (round_.kept[0], len(round_.text))
            return
        if not final and self._chars < self._next_check:
            return
        self._next_check = self._chars + self._chars // _RECHECK_GROWTH + 1
        result = self._meeting(round_, final=final)
        if result is None:
            return
        earlier = list(answer_rounds(self.run.rounds))[:-1]
        self._joined = True
        round_.seam = result.seam
        round_.kept = (result.start, len(round_.text))
        round_.findings += result.findings
        # The model started over, so this round replaces the prefill and the earlier rounds' text.
        if result.seam.kind == "restart" and result.start == 0:
            round_.prefill = ""
            for placed in earlier:
                placed.round.kept = (0, 0)
            self._splitter = self._new_splitter()
            yield Cleared()
        if result.seam.is_refused:
            return
        yield from self._held
        if round_.kept_text:
            yield from self._written(round_.kept_text)

    def _joiner_for(self, round_: Round) -> Joiner:
        echoes = self.backend.capabilities.echoes_prefill if self.backend else None
        # A preset's own prefill has no earlier round to fall back on, so the reply is taken as it seems to be.
        guesses = self.trusts_seams or round_.kind != "continue"
        return Joiner(self._before, round_.seam.by if round_.seam else "tokens", echoes, guesses)

    def _meeting(self, round_: Round, *, final: bool) -> Join | None:
        """Returns how the round meets the text before it, or None while that is not clear yet."""
        if recorded := self.recorded:
            is_due = len(round_.text) > recorded.start and not recorded.seam.is_refused
            return recorded if final or is_due else None
        result = self._joiner.join(round_.text, final=final, reasoned=bool(round_.reasoning))
        # A reply that ignores the preset's own prefill is an answer in itself, so it is kept whole.
        if result and result.seam.kind == "new_turn" and round_.kind != "continue":
            return Join(0, Seam(by=result.seam.by, kind="restart", note=say("seams.note.restart")), result.findings)
        return result

    def _run_of(self, choice: Round) -> Run:
        """Returns a further choice as a finished run of its own."""
        run = self.run
        if not choice.prefill and not starts_over(choice):
            choice.prefill = self._before
        choice.kept = (0, len(choice.text))
        result = self._meeting(choice, final=True) if choice.seam else None
        if result:
            choice.seam = result.seam
            choice.kept = (result.start, len(choice.text))
        if added_nothing(choice) and len(run.rounds) > 1:  # The earlier cut stands.
            choice.ending = ending_round(run.rounds[:-1]).ending
        other = Run(parent=run.id, preset=run.preset, capture=run.capture, model=run.model, rounds=[choice])
        finish(other, self.reader)
        return other
