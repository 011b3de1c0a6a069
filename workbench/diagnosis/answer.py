"""This module adds a run's rounds up to one answer, and works out where each round's findings fall in it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.backends.apis.stop_words import meaning_of
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.parsing.reply import Reply
from workbench.types.diagnosis import Finding
from workbench.types.rounds import Round

PREPARING = ("think", "route")
"""The text of a round of these kinds is no part of the answer."""


class PlacedRound(NamedTuple):
    """A round of the answer, with the place that it has there."""

    round: Round
    number: int
    """The run's rounds are numbered from 1."""
    start: int
    """The round's kept text starts at this index of the answer."""
    reasoning_start: int
    """The round's reasoning starts at this index of the answer's reasoning."""

    @property
    def end(self) -> int:
        return self.start + len(self.round.kept_text)

    def to_answer(self, finding: Finding) -> Finding:
        """Returns one of the round's findings with its span moved into the answer."""
        if finding.start is None or finding.end is None:
            return finding
        if finding.channel == "text":
            start = self._index_in_answer(finding.start)
            end = self._index_in_answer(finding.end)
        elif finding.channel == "reasoning":
            start = self.reasoning_start + finding.start
            end = self.reasoning_start + finding.end
        else:
            return finding
        return finding.model_copy(update={"start": start, "end": end})

    def _index_in_answer(self, index_in_round: int) -> int:
        """Returns the index in the answer. One in text that was trimmed away falls on the seam."""
        kept_from, _ = self.round.kept
        return self.start + max(0, index_in_round - kept_from)

    def to_round(self, finding: Finding) -> Finding | None:
        """Returns the part of one of the answer's text findings that this round wrote, if it wrote any."""
        if finding.start is None or finding.end is None:
            return None
        start = max(finding.start, self.start)
        end = min(finding.end, self.end)
        only_touches_the_round = start == end and finding.start != finding.end
        if start > end or only_touches_the_round:
            return None
        kept_from, _ = self.round.kept
        shift = kept_from - self.start
        return finding.model_copy(update={"start": start + shift, "end": end + shift})


def starts_over(round_: Round) -> bool:
    """Returns whether the round replaces the text before it. A restart that was trimmed away does not."""
    # A restart that is kept from its first character on could not be trimmed, so it replaces the earlier text.
    diverged = round_.seam is not None and round_.seam.kind == "restart" and round_.kept[0] == 0
    return round_.kind != "continue" or diverged


def answer_rounds(rounds: Sequence[Round]) -> Iterator[PlacedRound]:
    """Yields the rounds that make up the latest answer."""
    fresh_starts = [index for index, round_ in enumerate(rounds) if starts_over(round_)]
    first = max(fresh_starts, default=0)
    text_length = 0
    reasoning_length = 0
    for number, round_ in enumerate(rounds[first:], first + 1):
        if round_.kind in PREPARING:
            continue
        text_length += len(round_.prefill)
        yield PlacedRound(round_, number, text_length, reasoning_length)
        text_length += len(round_.kept_text)
        if not was_refused(round_):
            reasoning_length += len(round_.reasoning)


def joined(rounds: Sequence[Round]) -> Reply:
    """Returns the latest answer as one reply, for the parser to read."""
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
    """Returns whether the round is a continuation that could not be joined."""
    return round_.seam is not None and round_.seam.is_refused


def added_nothing(round_: Round) -> bool:
    """Returns whether the round is a server's continuation that brought no more of the answer."""
    if was_refused(round_):
        return True
    by_server = round_.kind == "continue" and round_.seam is not None and round_.seam.by != "tokens"
    return by_server and not round_.kept_text.strip() and not round_.tool_calls


def ending_round(rounds: Sequence[Round]) -> Round:
    """Returns the round whose ending is the answer's. A continuation that adds nothing leaves the cut standing."""
    last = rounds[-1]
    if len(rounds) < 2 or not added_nothing(last) or _proves_the_end(rounds):
        return last
    seems_whole = last.ending.cause in ("complete", "stop_sequence")
    was_set_aside = was_refused(last) and last.ending.cause in ("max_tokens", "server_limit", "unknown")
    # The last round failed, and the one before it had added nothing either.
    was_a_second_try = last.ending.cause == "error" and added_nothing(rounds[-2])
    if seems_whole or was_set_aside or was_a_second_try:
        return ending_round(rounds[:-1])
    return last


def _proves_the_end(rounds: Sequence[Round]) -> bool:
    """Returns whether an empty last round shows that the answer was whole already.

    The cap can fall just before the end token. Only a server that is seen to have used the prefill can show that.
    """
    last = rounds[-1]
    seam = last.seam
    if not seam or seam.by != "prefill" or seam.kind != "clean" or last.reasoning:
        return False
    wrote_the_end_token = meaning_of(last.signals.native_reason or "") == "end_token"
    used_the_prefill = bool(seam.echoed or last.kept_text or wrote_the_end_token)
    return used_the_prefill and not stops_mid_sentence(joined(rounds).text)
