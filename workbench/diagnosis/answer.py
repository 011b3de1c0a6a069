"""The answer that a run's rounds add up to, and where each round's findings fall in it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.backends.apis.stop_words import meaning_of
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.parsing.reply import Reply
from workbench.types.record import Finding, Round

PREPARING = ("think", "route")
"""Rounds whose text is no part of the answer."""


class PlacedRound(NamedTuple):
    round: Round
    number: int
    """Its place in the run, from 1."""
    start: int
    """Where its kept text starts in the answer."""
    reasoning_start: int

    @property
    def end(self) -> int:
        return self.start + len(self.round.kept_text)

    def to_answer(self, found: Finding) -> Finding:
        """A span over trimmed text shrinks to a point at the seam."""
        if found.start is None or found.end is None or found.channel not in ("text", "reasoning"):
            return found
        span = [found.start + self.reasoning_start, found.end + self.reasoning_start]
        if found.channel == "text":
            span = [self.start + max(0, at - self.round.kept[0]) for at in (found.start, found.end)]
        return found.model_copy(update={"start": span[0], "end": span[1]})

    def to_round(self, found: Finding) -> Finding | None:
        """The part of one of the answer's text findings that this round wrote."""
        if found.start is None or found.end is None:
            return None
        start = max(found.start, self.start)
        end = min(found.end, self.end)
        if start > end or (start == end and found.start != found.end):
            return None
        shift = self.round.kept[0] - self.start
        return found.model_copy(update={"start": start + shift, "end": end + shift})


def starts_over(round_: Round) -> bool:
    """Whether the round replaces the text before it. A restart that was trimmed away does not."""
    diverged = round_.seam is not None and round_.seam.kind == "restart" and round_.kept[0] == 0
    return round_.kind != "continue" or diverged


def answer_rounds(rounds: Sequence[Round]) -> Iterator[PlacedRound]:
    """The rounds that make up the latest answer."""
    first = max((index for index, round_ in enumerate(rounds) if starts_over(round_)), default=0)
    at = reasoning_at = 0
    for number, round_ in enumerate(rounds[first:], first + 1):
        if round_.kind not in PREPARING:
            at += len(round_.prefill)
            yield PlacedRound(round_, number, at, reasoning_at)
            at += len(round_.kept_text)
            reasoning_at += 0 if was_refused(round_) else len(round_.reasoning)


def joined(rounds: Sequence[Round]) -> Reply:
    parts = [placed.round for placed in answer_rounds(rounds)]
    kept = [part for part in parts if not was_refused(part)]
    return Reply(
        text="".join(part.prefill + part.kept_text for part in parts),
        reasoning="".join(part.reasoning for part in kept),
        tool_calls=[call for part in kept for call in part.tool_calls],
        in_reasoning=bool(parts) and parts[0].in_reasoning,
        reasoned_unseen=any(part.usage.is_all_reasoning for part in kept),
    )


def was_refused(round_: Round) -> bool:
    """Whether the round is a continuation that could not be joined."""
    return round_.seam is not None and round_.seam.is_refused


def added_nothing(round_: Round) -> bool:
    """Whether the round is a server's continuation that brought no more of the answer."""
    by_server = round_.kind == "continue" and round_.seam is not None and round_.seam.by != "tokens"
    return was_refused(round_) or (by_server and not round_.kept_text.strip() and not round_.tool_calls)


def ending_round(rounds: Sequence[Round]) -> Round:
    """The round whose ending is the answer's. A continuation that adds nothing leaves the cut before it standing."""
    last = rounds[-1]
    if len(rounds) < 2 or not added_nothing(last) or _proves_the_end(rounds):
        return last
    seems_whole = last.ending.cause in ("complete", "stop_sequence")
    was_set_aside = was_refused(last) and last.ending.cause in ("max_tokens", "server_limit", "unknown")
    was_a_second_try = last.ending.cause == "error" and added_nothing(rounds[-2])
    return ending_round(rounds[:-1]) if seems_whole or was_set_aside or was_a_second_try else last


def _proves_the_end(rounds: Sequence[Round]) -> bool:
    """The cap can fall just before the end token. That takes a server that is seen to have used the prefill."""
    last = rounds[-1]
    seam = rounds[-1].seam
    if not seam or seam.by != "prefill" or seam.kind != "clean" or last.reasoning:
        return False
    took_it = seam.echoed or last.kept_text or meaning_of(last.signals.native_reason or "") == "end_token"
    return bool(took_it) and not stops_mid_sentence(joined(rounds).text)
