"""This module holds a server to the thinking budget, by watching a round as it streams.

A server that keeps the budget itself is only watched. For any other, the round is ended where the thought reaches the
budget, and the loop sends the closed thought back as a prefill.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from workbench.backends.apis.stop_words import meaning_of
from workbench.backends.protocol import Delta, Progress, Report, ThinkingPlan
from workbench.formats.builtin import REASONING, THINK
from workbench.messages import say
from workbench.prompt.turn import ClosedThought, Counts, Turn
from workbench.types.rounds import Signals

_Items = Generator[Delta | Progress | Report]

_LONGEST_TOKEN_CHARS = 16
"""A longer piece of a stream is counted by the backend. A shorter one is taken for one token."""
_SLACK_TOKENS = 8
"""A thought this much longer still counts as within a server's own budget, since our count is not the server's."""
_MARKER_TOKENS = 2
"""The line breaks beside the markers count against a server's own budget, but are not sent."""


@dataclass(frozen=True)
class ThoughtEnded(Report):
    """This ends a round that has brought a thought and no answer. The answer is to come in the next one."""


class ThoughtBudget:
    """This watches one round."""

    def __init__(self, turn: Turn, plan: ThinkingPlan, count: Callable[[Sequence[str]], Counts]) -> None:
        self.to_prefill: ClosedThought | None = None
        """The round was ended for this thought to be closed."""
        self.is_in_text = False
        """The thought came between markers in the text, and not in a field of its own."""
        self.warnings: list[str] = []
        self._turn = turn
        self._limit = turn.decode.thought_limit or 0
        self._count = count
        self._plan = plan
        self._markers = plan.markers or THINK
        self._candidates = [self._markers, *REASONING]
        self._start = ""
        """This is the text so far, for as long as it may still turn out to be an opener."""
        self._is_inside = False
        self._is_over = False
        self._thought: list[str] = []
        self._recent = ""
        self._tokens = 0
        self._echoes = _possible_echoes(plan.closed)
        if turn.prefill:
            self._thought_in(Delta("text", turn.prefill))

    def watching(self, source: _Items) -> _Items:
        with closing(source):
            for item in source:
                if isinstance(item, Report) and not item.choice:
                    yield self._reported(item)
                elif isinstance(item, Delta) and not item.choice and (item.text or item.call_name):
                    delta = self._without_echo(item)
                    yield self._within_budget(delta)
                    if self.to_prefill:
                        break
                else:
                    yield item
            else:
                return
        yield ThoughtEnded(Signals(done=True), thought_closed_at=self.to_prefill.tokens)

    def _without_echo(self, delta: Delta) -> Delta:
        """Takes out the closed thought, which a reply that is not streamed may begin with."""
        echo = self._echoes.pop(delta.channel, None)
        if echo is None:
            return delta
        text = delta.text.lstrip()
        for part in echo:
            if not text.startswith(part):
                return delta
            text = text.removeprefix(part).lstrip()
        return replace(delta, text=text)

    def _within_budget(self, delta: Delta) -> Delta:
        """Counts the delta. If the thought is to be closed there, it returns only the part within the budget."""
        piece = self._thought_in(delta)
        if not piece:
            return delta
        is_blank_so_far = not self._tokens and not piece.strip()
        if is_blank_so_far:
            return delta
        tokens = self._count([piece]).tokens[0] if len(piece) > _LONGEST_TOKEN_CHARS else 1
        if not self._plan.can_close or self._tokens + tokens <= self._limit:
            self._thought.append(piece)
            self._tokens += tokens
            return delta
        share = max(0, self._limit - self._tokens) / tokens
        kept = piece[: int(len(piece) * share)]
        self._thought.append(kept)
        self._tokens = max(self._tokens, self._limit)
        self._close()
        return replace(delta, text=delta.text[: max(0, delta.text.find(piece)) + len(kept)], tokens=())

    def _thought_in(self, delta: Delta) -> str:
        """Returns the part of the delta that belongs to the thought with which the reply opens."""
        if self._is_over:
            return ""
        if delta.channel == "reasoning":
            self._candidates = []  # The server sets the thought apart, so any text is the answer.
            self._is_inside = False
            self.is_in_text = False
            return delta.text
        if delta.channel != "text":
            self._is_over = True
            return ""
        text = delta.text if self._is_inside else self._past_opener(delta.text)
        return self._before_closer(text) if self._is_inside else ""

    def _past_opener(self, text: str) -> str:
        start = (self._start + text).lstrip()
        if self._plan.is_open:  # The server may write the prompt's opener again.
            start = self._markers.opener + start.removeprefix(self._markers.opener)
        for markers in self._candidates:
            if start.startswith(markers.opener):
                self._markers = markers
                self._is_inside = True
                self.is_in_text = True
                return start.removeprefix(markers.opener)
        self._is_over = not any(markers.opener.startswith(start) for markers in self._candidates)
        self._start = start
        return ""

    def _before_closer(self, text: str) -> str:
        """Returns the text before the closer. A piece that may begin the closer is kept back for the next one."""
        closer = self._markers.closer
        thought, closed, _ = (self._recent + text).partition(closer)
        self._is_over = bool(closed)
        begun = max((length for length in range(len(closer)) if thought.endswith(closer[:length])), default=0)
        end = len(thought) if closed else len(thought) - begun
        self._recent = thought[end:]
        return thought[:end]

    def _close(self) -> None:
        self.to_prefill = ClosedThought(self._markers, "".join(self._thought), self._tokens)

    def _reported(self, report: Report) -> Report:
        """Returns the report, with what became of the budget."""
        if self._tokens and self._plan.can_close and self._was_ended_inside(report.signals):
            self._close()
            return replace(ThoughtEnded(**vars(report)), thought_closed_at=self._tokens)
        usage = report.signals.usage
        tokens = (usage and usage.reasoning_tokens) or self._tokens
        if not tokens:
            return report
        if self._plan.closed and self._limit:
            if self._tokens:
                self.warnings.append(say("thinking.thought_again"))
        elif not self._limit:
            self.warnings.append(say("thinking.still_thought"))
        elif tokens > self._limit + _SLACK_TOKENS:
            self.warnings.append(say("thinking.overran", tokens=tokens, limit=self._limit))
        elif self._plan.sends_budget and self._is_over and tokens >= self._limit - _MARKER_TOKENS:
            return replace(report, thought_closed_at=self._limit)
        return report

    def _was_ended_inside(self, signals: Signals) -> bool:
        """Says whether the cap or a stop string ended the round before any answer came."""
        if self._is_over or signals.failure or signals.cancelled_by or not signals.finish_reason:
            return False
        is_at_cap = meaning_of(signals.finish_reason) in ("length", "max_tokens")
        return is_at_cap or bool(self._turn.decode.stop)


def _possible_echoes(closed: ClosedThought | None) -> dict[str, tuple[str, ...]]:
    """Returns the parts, white space aside, in which each channel would repeat the closed thought."""
    if not closed:
        return {}
    thought = closed.text.strip()
    markers = closed.markers
    return {"reasoning": (thought,), "text": (markers.opener, thought, markers.closer)}
