"""Variants side by side on the same cases, each tested against the first."""

from collections.abc import Generator, Sequence
from threading import Event

from pydantic import BaseModel

from workbench.backends.protocol import Progress
from workbench.evals.evaluate import Pace, finish, run_cases
from workbench.evals.stats import ALPHA, Estimate, holm, paired_difference, paired_p
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import CASES_LISTED, EvaluationReport
from workbench.evals.variants import Variant


class Flip(BaseModel):
    id: str
    gained: bool
    problem: str
    """Of the side that failed."""
    before: str | None
    after: str | None


class Difference(BaseModel):
    """One variant against the baseline."""

    label: str
    baseline: str
    gained: int
    lost: int
    change: Estimate
    p: float
    """McNemar's exact test, raised by Holm's method where several variants are tested."""
    flips: list[Flip]
    """The first few of each kind."""

    @property
    def sentence(self) -> str:
        if not self.gained and not self.lost:
            return f"{self.label} passes and fails the same cases as {self.baseline}."
        change, sign = self.change, "better" if self.gained > self.lost else "worse"
        size = f"{change.value * 100:+.1f} points of cases passed ({change.low * 100:+.0f} to {change.high * 100:+.0f})"
        judged = "That may be noise" if self.p >= ALPHA else f"It is {sign}, beyond chance"
        flips = f"{self.gained} gained, {self.lost} lost"
        return f"{self.label} against {self.baseline}: {size}, {flips}. {judged} (p = {self.p:.2g})."


class Comparison(BaseModel):
    reports: list[EvaluationReport]
    differences: list[Difference]
    complete: bool


def compare(variants: Sequence[Variant], suite: Suite, cancel: Event, pace: Pace) -> Generator[Progress | Comparison]:
    """Yields progress, and last the comparison. Only variants that ran to their end are tested."""
    reports = []
    for label, preset in variants:
        if not cancel.is_set():
            reports.append((yield from run_cases(preset, suite, cancel, pace, label)))
    whole = [report for report in reports if report.complete]
    differences = [difference(whole[0], other) for other in whole[1:]]
    for one, p in zip(differences, holm([one.p for one in differences]), strict=True):
        one.p = p
    if complete := len(whole) == len(variants):
        finish(reports)
    yield Comparison(reports=reports, differences=differences, complete=complete)


def difference(baseline: EvaluationReport, other: EvaluationReport) -> Difference:
    """Both must be complete, and of the same cases."""
    counts, flips = {True: 0, False: 0}, []
    for before, after in zip(baseline.evaluation.results(), other.evaluation.results(), strict=True):
        if before.passed != after.passed:
            counts[after.passed] += 1
            if counts[after.passed] <= CASES_LISTED:
                problem = before.problem or after.problem
                flips.append(
                    Flip(id=after.id, gained=after.passed, problem=problem, before=before.run, after=after.run)
                )
    gained, lost = counts[True], counts[False]
    return Difference(
        label=other.evaluation.label,
        baseline=baseline.evaluation.label,
        gained=gained,
        lost=lost,
        change=paired_difference(gained, lost, other.cases),
        p=paired_p(gained, lost),
        flips=flips,
    )
