"""Decides whether what a step mends and breaks is reason enough to keep it.

A tuning tries a dozen steps, and any change to a prompt turns a few cases either way. To keep every step that comes
out one case ahead would fit the preset to chance.
"""

from dataclasses import dataclass

from workbench.evals.stats import paired_p
from workbench.evals.tuning.trials import Pairing

_MANY_CASES = 20
"""Among this many cases, one that turns is no sign of anything."""
_CHANCE = 0.5
"""A step that breaks cases needs a lower p, in McNemar's two-sided test: 4 to 1 has it, and 3 to 1 has not."""


@dataclass(frozen=True)
class Bar:
    """What a step must show."""

    cases: int
    """The number of cases on which steps are chosen."""
    is_rescue: bool = False
    """It acts only on replies that have failed, so one mended case is enough."""
    is_fitted: bool = False
    """It was worked out from these very cases, so it is bound to mend one, and that one is no evidence."""
    source: str | None = None
    """The id of the case that it was worked out from, where that is a single one."""

    @property
    def least(self) -> int:
        """The fewest cases that it must improve."""
        return 1 if self.is_rescue or self.cases < _MANY_CASES else 2

    def is_cleared_by(self, pairing: Pairing) -> bool:
        mends = len([case for case in pairing.mends if case != self.source]) - self.is_fitted
        breaks = len(pairing.breaks)
        if pairing.gain >= 0 and pairing.format_gain >= self.least + breaks:
            return True
        if not breaks:
            return mends >= self.least
        return mends > breaks and paired_p(mends, breaks) < _CHANCE

    def is_in_reach(self, on_faulty_cases: Pairing) -> bool:
        """Says whether a step could still clear the bar, from what it did to the cases that had a fault."""
        return max(len(on_faulty_cases.mends), on_faulty_cases.format_gain) >= self.least
