"""The call-or-decline bias that would pass the most cases, worked out from one run in which every case called."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.storage.store import Store

FORCING = 100


class Margin(NamedTuple):
    lead: float
    """How far calling led declining, in logits."""
    passes_calling: bool
    passes_declining: bool


def margins(forced: EvaluationReport, suite: Suite) -> list[Margin]:
    found = []
    for case, result in zip(suite, forced.evaluation.results(), strict=True):
        run = Store().find(result.run or "")
        costs = [json.loads(round_.raw) for round_ in run.rounds if round_.raw] if run else []
        lead = next((cost["call_margin"] for cost in costs if cost.get("call_margin") is not None), None)
        if lead is not None and case.expected and not result.error:
            found.append(Margin(lead, result.passed, case.expected.kind == "no_call"))
    return found


def best_amount(seen: Sequence[Margin]) -> float:
    """Midway between two leads, and of equally good amounts the smallest push."""
    leads = sorted({one.lead for one in seen})
    thresholds = [0.0, *((low + high) / 2 for low, high in pairwise([leads[0] - 2, *leads, leads[-1] + 2]))]

    def passed(threshold: float) -> int:
        return sum(one.passes_calling if one.lead > threshold else one.passes_declining for one in seen)

    return round(max(-FORCING, min(FORCING, -max(thresholds, key=lambda at: (passed(at), -abs(at))))), 2)
