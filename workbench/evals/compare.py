"""Variants side by side on the same cases, each tested against the first."""

from collections import Counter
from collections.abc import Generator, Sequence
from threading import Event

from pydantic import BaseModel

from workbench.backends.protocol import Progress
from workbench.evals.journal import Evaluation
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.stats import ALPHA, Estimate, holm, paired_difference, paired_p
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import CASES_LISTED, EvaluationReport, report
from workbench.evals.variants import Variant
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages

ENOUGH_CASES = 10
"""With fewer, the replies say more than any figure does."""


class Flip(ModelWithMessages):
    id: str
    gained: bool
    problem: str
    """Of the side that failed."""
    before: str | None
    after: str | None


class Difference(ModelWithMessages):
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
    def judgement(self) -> str:
        return "noise" if self.p >= ALPHA else "better" if self.gained > self.lost else "worse"

    @property
    def sentence(self) -> str:
        named = {"label": self.label, "baseline": self.baseline}
        if not self.gained and not self.lost:
            return say("evals.same", **named)
        points = {name: 100 * value for name, value in self.change}
        judged = say(f"evals.judgement.{self.judgement}")
        return say("evals.difference", **named, **points, gained=self.gained, lost=self.lost, judged=judged, p=self.p)


class Comparison(BaseModel):
    """Its figures and differences are of the cases that every variant answered."""

    reports: list[EvaluationReport]
    differences: list[Difference]
    complete: bool
    left_out: int = 0

    @property
    def judged(self) -> int:
        return self.reports[0].judged if self.reports else 0

    def conclusions(self) -> list[str]:
        """Of several differences, only those that chance does not explain."""
        clear = [one for one in self.differences if one.judgement != "noise"]
        if clear or len(self.differences) < 2:
            return [one.sentence for one in clear or self.differences]
        return [say("evals.none_differs", baseline=self.differences[0].baseline)]

    def notes(self) -> list[str]:
        if self.complete:
            return []
        if not self.judged:
            return [say("evals.nothing_judged")]
        return [say("evals.unfinished", judged=self.judged, left_out=self.left_out)]


def compare(variants: Sequence[Variant], suite: Suite, cancel: Event, pace: Pace) -> Generator[Progress | Comparison]:
    """Runs one variant after another. Yields progress, and last the comparison."""
    with SuiteRunner(cancel, pace) as runner:
        for label, preset in variants:
            if not cancel.is_set():
                yield from runner.run(preset, suite, label)
        if all_begun := len(runner.reports) == len(variants):
            runner.finish()
    yield comparison_of([one.evaluation for one in runner.reports], len(suite), all_begun=all_begun)


def comparison_of(evaluations: Sequence[Evaluation], cases: int, *, all_begun: bool = True) -> Comparison:
    """Of evaluations on one suite, which has this many cases."""
    answered = [{at for at, result in one.placed_results() if not result.error} for one in evaluations]
    shared = set.intersection(*answered) if answered and all_begun else set()
    differences = [_difference(evaluations[0], other, shared) for other in evaluations[1:] if shared]
    for one, p in zip(differences, holm([one.p for one in differences]), strict=True):
        one.p = p
    reports = [report(one, shared) for one in evaluations]
    left_out = cases - len(shared)
    return Comparison(reports=reports, differences=differences, complete=not left_out, left_out=left_out)


def _difference(baseline: Evaluation, other: Evaluation, shared: set[int]) -> Difference:
    sides = [(result for at, result in one.placed_results() if at in shared) for one in (baseline, other)]
    counts: Counter[bool] = Counter()
    flips = []
    for before, after in zip(*sides, strict=True):
        if before.passed != after.passed:
            counts[after.passed] += 1
            if counts[after.passed] <= CASES_LISTED:
                problem = before.problem or after.problem
                flips.append(
                    Flip(id=after.id, gained=after.passed, problem=problem, before=before.run, after=after.run)
                )
    gained = counts[True]
    lost = counts[False]
    return Difference(
        label=other.label,
        baseline=baseline.label,
        gained=gained,
        lost=lost,
        change=paired_difference(gained, lost, len(shared)),
        p=paired_p(gained, lost),
        flips=flips,
    )
