"""This module has the figure that a story ends on: one count before and after, and whether chance explains it."""

from collections.abc import Sequence
from typing import Self

from workbench.evals.compare import Comparison
from workbench.evals.stats import ALPHA, paired_p
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages

_ROUND_ODDS = (1000, 100, 20)
"""A room is told "less than once in so many tries", with the first of these that is true."""


class Figure(ModelWithMessages):
    what: str
    """What is counted, such as "Replies that leaked"."""
    before_label: str
    after_label: str
    before: int
    after: int
    total: int
    more_is_better: bool
    model: str
    changed: int | None = None
    """How many of the same questions counted on one side only. It is None where the count is not of a sample."""

    @classmethod
    def of_pairs(
        cls, what: str, labels: tuple[str, str], pairs: Sequence[tuple[bool, bool]], *, more_is_better: bool, model: str
    ) -> Self:
        """Counts questions. Each pair says whether one question counts before, and whether it counts after."""
        return cls(
            what=what,
            before_label=labels[0],
            after_label=labels[1],
            before=sum(before for before, _ in pairs),
            after=sum(after for _, after in pairs),
            total=len(pairs),
            more_is_better=more_is_better,
            model=model,
            changed=sum(before != after for before, after in pairs),
        )

    @classmethod
    def of_comparison(cls, comparison: Comparison) -> Self | None:
        """Counts the correct answers of the baseline and the first variant, if both were judged."""
        if len(comparison.reports) < 2 or not comparison.differences:
            return None
        before, after = comparison.reports[:2]
        difference = comparison.differences[0]
        return cls(
            what=say("tour.figure.correct"),
            before_label=before.evaluation.label,
            after_label=after.evaluation.label,
            before=before.correct,
            after=after.correct,
            total=before.cases,
            more_is_better=True,
            model=before.evaluation.model,
            changed=difference.gained + difference.lost,
        )

    @property
    def could_be_chance(self) -> bool:
        return self.changed is not None and self._p() >= ALPHA

    @property
    def is_improvement(self) -> bool:
        if self.before == self.after or self.could_be_chance:
            return False
        return (self.after > self.before) == self.more_is_better

    @property
    def chance(self) -> str:
        """Says whether the difference could be luck. It is empty where the count is not of a sample."""
        if self.changed is None:
            return ""
        if self.could_be_chance:
            return say("tour.figure.maybe_chance")
        return say("tour.figure.not_chance", tries=next(odds for odds in _ROUND_ODDS if self._p() < 1 / odds))

    def _p(self) -> float:
        gap = abs(self.after - self.before)
        against_the_trend = max((self.changed or 0) - gap, 0) // 2
        return paired_p(against_the_trend + gap, against_the_trend)
