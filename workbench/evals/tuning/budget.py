"""What a tuning may spend, and what it has spent. Throughout, `calls` are calls to the model and not tool calls."""

import math
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple, Self

from workbench.evals.summary import EvaluationReport

MOST_CALLS = 2000

_SLOWER = 1.15
"""Time is planned for cases that take this many times as long as those before them did."""
_GRACE = 1.25
"""The held-out half may run until this multiple of the time, since to stop it would lose the whole tuning."""


@dataclass(frozen=True)
class Allowance:
    """What a tuning may spend."""

    calls: int = MOST_CALLS
    minutes: float | None = None
    quantise: bool = False
    """Also try 8-bit weights, which have to be made first."""


class Cost(NamedTuple):
    calls: float = 0
    seconds: float = 0

    @classmethod
    def of(cls, cases: int, like: EvaluationReport, at_once: int) -> Self:
        """Returns what this many cases will cost if they go as those of an evaluation did, `at_once` at a time."""
        mean_seconds = like.estimates["seconds"].value if like.judged else 0
        waves = math.ceil(cases / at_once)
        return cls(cases * like.model_calls / max(1, like.cases), waves * mean_seconds * _SLOWER)


class Budget:
    """The account of one tuning. Its clock starts when it is made."""

    def __init__(self, allowance: Allowance) -> None:
        self.calls = 0
        self._most_calls = allowance.calls
        self._seconds = math.inf if allowance.minutes is None else 60 * allowance.minutes
        self._deadline = monotonic() + self._seconds

    @property
    def seconds(self) -> float:
        """All the time that is allowed, which is infinite where no limit was given."""
        return self._seconds

    def affords(self, *costs: Cost) -> bool:
        has_calls = self.calls + sum(cost.calls for cost in costs) <= self._most_calls
        return has_calls and monotonic() + sum(cost.seconds for cost in costs) <= self._deadline

    def grant_grace(self) -> None:
        self._deadline += self._seconds * (_GRACE - 1)
