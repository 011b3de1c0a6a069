"""What an evaluation, a comparison and a tuning have in common."""

from workbench.evals.compare import Comparison
from workbench.evals.summary import EvaluationReport, Figures
from workbench.evals.tuning.tune import Tuning

Measurement = EvaluationReport | Comparison | Tuning


def reports_of(outcome: Measurement) -> list[EvaluationReport]:
    if isinstance(outcome, Tuning):
        return [report for report in (outcome.before, outcome.after) if report]
    return outcome.reports if isinstance(outcome, Comparison) else [outcome]


def columns_of(outcome: Measurement) -> dict[str, Figures]:
    """One evaluation is split by language; several stand side by side, and each is split below them."""
    if isinstance(outcome, EvaluationReport):
        return {"all": outcome, **(outcome.languages if len(outcome.languages) > 1 else {})}
    if isinstance(outcome, Tuning):
        return dict(zip(("before", "after"), reports_of(outcome), strict=False))
    return {report.evaluation.label: report for report in outcome.reports}
