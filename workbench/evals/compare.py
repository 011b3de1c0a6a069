"""Runs variants on the same cases, and tests each against the first, which is the baseline."""

from collections.abc import Generator, Iterator, Sequence
from threading import Event

from pydantic import BaseModel

from workbench.backends.protocol import Progress
from workbench.evals.journal import Evaluation
from workbench.evals.results import Result
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.stats import ALPHA, Estimate, holm, paired_difference, paired_p
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import CASES_LISTED, EvaluationReport, report
from workbench.evals.variants import Variant
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages

ENOUGH_CASES = 10
"""With fewer cases than this, the figures are too uncertain to tell more than reading the replies does."""


class Flip(ModelWithMessages):
    """A case that passed in only one of the baseline and the variant. `before` and `after` are their runs' ids."""

    id: str
    gained: bool
    """It is true if the variant passed the case, and false if the baseline did."""
    problem: str
    """What was wrong on the side that failed."""
    before: str | None
    after: str | None


class Difference(ModelWithMessages):
    """How one variant did against the baseline."""

    label: str
    baseline: str
    gained: int
    """The number of cases that only the variant passed. `lost` counts those that only the baseline passed."""
    lost: int
    change: Estimate
    """The variant's share of passed cases, less the baseline's."""
    p: float
    """McNemar's exact test, raised by Holm's method where several variants are tested."""
    flips: list[Flip]
    """The first few cases that were gained, and the first few that were lost."""

    @property
    def judgement(self) -> str:
        if self.p >= ALPHA:
            return "noise"
        return "better" if self.gained > self.lost else "worse"

    @property
    def sentence(self) -> str:
        labels = {"label": self.label, "baseline": self.baseline}
        if not self.gained and not self.lost:
            return say("evals.same", **labels)
        points = {name: 100 * value for name, value in self.change}
        judged = say(f"evals.judgement.{self.judgement}")
        turned = {"gained": self.gained, "lost": self.lost}
        return say("evals.difference", **labels, **points, **turned, judged=judged, by_luck=self._by_luck())

    def _by_luck(self) -> str:
        """Returns what p means, in words for a reader who knows no statistics."""
        if self.p < 0.001:
            return say("evals.hardly_by_luck")
        return say("evals.by_luck", percent=round(100 * self.p, 1 if self.p < 0.1 else 0))


class Comparison(BaseModel):
    """The reports of all variants and their differences, counted on the cases that every variant answered."""

    reports: list[EvaluationReport]
    differences: list[Difference]
    complete: bool
    left_out: int = 0

    @property
    def judged(self) -> int:
        return self.reports[0].judged if self.reports else 0

    def conclusions(self) -> list[str]:
        """Returns a sentence for each difference. Of several, it leaves out those that chance explains."""
        if len(self.differences) < 2:
            return [difference.sentence for difference in self.differences]
        significant = [difference for difference in self.differences if difference.judgement != "noise"]
        if significant:
            return [difference.sentence for difference in significant]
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
        all_begun = len(runner.reports) == len(variants)
        if all_begun:
            runner.finish()
    evaluations = [variant_report.evaluation for variant_report in runner.reports]
    yield comparison_of(evaluations, len(suite), all_begun=all_begun)


def comparison_of(evaluations: Sequence[Evaluation], cases: int, *, all_begun: bool = True) -> Comparison:
    """Compares evaluations of one suite. `cases` is the size of that suite."""
    shared: set[int] = set()
    if evaluations and all_begun:
        shared = set.intersection(*map(_answered_positions, evaluations))
    differences = []
    if shared:
        differences = [_difference(evaluations[0], other, shared) for other in evaluations[1:]]
    adjusted_p_values = holm([difference.p for difference in differences])
    for difference, p in zip(differences, adjusted_p_values, strict=True):
        difference.p = p
    reports = [report(evaluation, shared) for evaluation in evaluations]
    left_out = cases - len(shared)
    return Comparison(reports=reports, differences=differences, complete=not left_out, left_out=left_out)


def _answered_positions(evaluation: Evaluation) -> set[int]:
    return {position for position, result in evaluation.placed_results() if not result.error}


def _results_at(evaluation: Evaluation, positions: set[int]) -> Iterator[Result]:
    return (result for position, result in evaluation.placed_results() if position in positions)


def _difference(baseline: Evaluation, other: Evaluation, shared: set[int]) -> Difference:
    """Tests a variant against the baseline, on the cases at the `shared` positions."""
    gained = 0
    lost = 0
    flips = []
    for before, after in zip(_results_at(baseline, shared), _results_at(other, shared), strict=True):
        if before.passed == after.passed:
            continue
        if after.passed:
            gained += 1
        else:
            lost += 1
        flips_of_this_kind = gained if after.passed else lost
        if flips_of_this_kind <= CASES_LISTED:
            problem = before.problem or after.problem
            flips.append(Flip(id=after.id, gained=after.passed, problem=problem, before=before.run, after=after.run))
    return Difference(
        label=other.label,
        baseline=baseline.label,
        gained=gained,
        lost=lost,
        change=paired_difference(gained, lost, len(shared)),
        p=paired_p(gained, lost),
        flips=flips,
    )
