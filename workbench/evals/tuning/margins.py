"""Finds the call-or-decline bias that would pass the most cases, from one evaluation in which every case called."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.storage.store import Store

FORCING = 100
"""A bias, in logits, that is large enough to make every case call."""


class Margin(NamedTuple):
    """How close one case came to declining, and whether it passes each way."""

    lead: float
    """How far calling led declining, in logits."""
    passes_calling: bool
    passes_declining: bool


def margins(forced: EvaluationReport, suite: Suite) -> list[Margin]:
    """Returns the margin of each answered case that states a right answer and whose run recorded a lead."""
    case_margins = []
    for case, result in zip(suite, forced.evaluation.results(), strict=True):
        lead = _recorded_lead(result.run or "")
        if lead is not None and case.expected and not result.error:
            case_margins.append(Margin(lead, result.passed, case.expected.kind == "no_call"))
    return case_margins


def _recorded_lead(run_id: str) -> float | None:
    run = Store().find(run_id)
    if not run:
        return None
    raw_records = [json.loads(round_.raw) for round_ in run.rounds if round_.raw]
    for record in raw_records:
        lead: float | None = record.get("call_margin")
        if lead is not None:
            return lead
    return None


def best_amount(case_margins: Sequence[Margin]) -> float:
    """Returns the bias that passes the most cases. It lies midway between two leads, and the smallest wins a tie."""
    leads = sorted({margin.lead for margin in case_margins})
    # The two outer edges add a threshold below all leads, where every case calls, and one above, where none does.
    edges = [leads[0] - 2, *leads, leads[-1] + 2]
    midpoints = [(low + high) / 2 for low, high in pairwise(edges)]

    def merit(threshold: float) -> tuple[int, float]:
        passed = 0
        for margin in case_margins:
            would_call = margin.lead > threshold
            passed += margin.passes_calling if would_call else margin.passes_declining
        return passed, -abs(threshold)

    best_threshold = max([0.0, *midpoints], key=merit)
    # A case calls when its lead plus the bias is above zero, so the bias is minus the threshold.
    amount = max(-FORCING, min(FORCING, -best_threshold))
    return round(amount, 2)
