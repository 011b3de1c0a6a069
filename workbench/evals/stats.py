"""Works out the 95% intervals and the paired test behind an evaluation's figures, and a job's time left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from pydantic import BaseModel

from workbench.evals.distributions import beta_cdf, beta_quantile, student_quantile
from workbench.messages import say

ALPHA = 0.05
"""A difference counts as real if its p-value is below this. It also makes the intervals 95% ones."""


class Estimate(BaseModel):
    """A measured value, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


def share(hits: int, total: int) -> Estimate | None:
    """Returns a share with its exact (Clopper-Pearson) interval, which holds on few cases and near 100%."""
    if not total:
        return None
    low = beta_quantile(hits, total - hits + 1, ALPHA / 2) if hits else 0
    high = beta_quantile(hits + 1, total - hits, 1 - ALPHA / 2) if hits < total else 1
    return Estimate(value=hits / total, low=low, high=high)


@dataclass
class Mean:
    """A running mean of numbers that are never negative. It does not keep the numbers."""

    count: int = 0
    total: float = 0
    squares: float = 0

    def add(self, value: float) -> None:
        self.count = self.count + 1
        self.total = self.total + value
        self.squares = self.squares + value * value

    def estimate(self) -> Estimate | None:
        """Returns the mean with Student's interval, or None if nothing was added."""
        if not self.count:
            return None
        mean = self.total / self.count
        freedom = max(self.count - 1, 1)
        variance = max(self.squares - self.total * mean, 0) / freedom
        reach = student_quantile(freedom, 1 - ALPHA / 2) * math.sqrt(variance / self.count)
        return Estimate(value=mean, low=max(mean - reach, 0), high=mean + reach)


def paired_p(gained: int, lost: int) -> float:
    """Returns how often chance alone splits the flipped cases this unevenly (McNemar's exact test, two-sided)."""
    fewer, more = sorted((gained, lost))
    if fewer == more:
        return 1.0
    return min(1.0, 2 * beta_cdf(more, fewer + 1, 0.5))


def paired_difference(gained: int, lost: int, total: int) -> Estimate:
    """Returns the change in a share, with Agresti and Min's interval for matched pairs."""
    # The method adds half a case to each of the four kinds of pair: both passed, both failed, gained and lost.
    flipped = gained + lost + 1
    net = gained - lost
    size = total + 2
    reach = NormalDist().inv_cdf(1 - ALPHA / 2) * math.sqrt(flipped - net * net / size) / size
    return Estimate(value=net / total, low=max(net / size - reach, -1), high=min(net / size + reach, 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Raises p-values to allow for several tests: of twenty useless changes, one would otherwise pass."""
    adjusted = list(p_values)
    floor = 0.0
    smallest_first = sorted(range(len(p_values)), key=lambda index: p_values[index])
    for rank, index in enumerate(smallest_first):
        raised = p_values[index] * (len(p_values) - rank)
        floor = min(1.0, max(floor, raised))
        adjusted[index] = floor
    return adjusted


def time_left(seconds: float, done: int, to_do: int) -> str:
    """Says how long the work still to do will take, at the mean pace so far."""
    minutes, odd_seconds = divmod(round(seconds / done * to_do), 60)
    if minutes:
        return say("evals.time_left", minutes=minutes, seconds=odd_seconds)
    return say("evals.seconds_left", seconds=odd_seconds)
