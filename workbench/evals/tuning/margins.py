"""Finds how far to move the call-or-decline bias, from how far calling led in each case."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.tuning.trials import Side, is_example
from workbench.prompt import steering
from workbench.storage.store import Store
from workbench.types.record import ModelInfo


class Margin(NamedTuple):
    """How close one case came to declining, and whether it passes each way."""

    lead: float
    """How far calling led declining, in logits, with the bias that the preset has now."""
    passes_calling: bool
    passes_declining: bool


def to_force(best: Side, suite: Suite) -> set[str]:
    """Returns the ids of the cases that must be run with the call forced, to learn their lead or what they would call.

    A run under a bias has recorded its lead, so those cases are few where the preset has a bias already.
    """
    ids = set()
    for case, result in _deciding(best, suite):
        wants_call = case.expected and case.expected.wants_call
        if _recorded_lead(result) is None or (wants_call and _declined(result)):
            ids.add(case.id)
    return ids


def margins(best: Side, forced: Side | None, suite: Suite, model: ModelInfo) -> list[Margin]:
    """Returns the margin of each answered case that states a right answer and whose lead was recorded."""
    forced_results = forced.report.evaluation.results() if forced else iter(())
    forced_by_id = {result.id: result for result in forced_results}
    case_margins = []
    for case, result in _deciding(best, suite):
        calling = forced_by_id.get(case.id, result)
        lead = _recorded_lead(calling)
        if lead is None or calling.error or not case.expected:
            continue
        if bias := steering.bias(case.applied_to(best.preset), model):
            lead += bias.amount
        passes_declining = result.passed if _declined(result) else case.expected.kind == "no_call"
        case_margins.append(Margin(lead, case.expected.wants_call and calling.passed, passes_declining))
    return case_margins


def _deciding(best: Side, suite: Suite) -> list[tuple[Case, Result]]:
    """Returns the counted cases in which the model decides whether to call, with their results."""
    deciding = []
    for case, result in zip(suite, best.report.evaluation.results(), strict=True):
        is_counted = case.expected and not result.error and not is_example(case, best.preset)
        if is_counted and case.applied_to(best.preset).expects_call():
            deciding.append((case, result))
    return deciding


def _declined(result: Result) -> bool:
    return result.parsed and not result.calls


def _recorded_lead(result: Result) -> float | None:
    run = Store().find(result.run or "")
    if not run:
        return None
    raw_records = [json.loads(round_.raw) for round_ in run.rounds if round_.raw]
    for record in raw_records:
        lead: float | None = record.get("call_margin")
        if lead is not None:
            return lead
    return None


def best_amount(case_margins: Sequence[Margin]) -> float:
    """Returns the move of the bias that passes the most cases: midway between two leads, and the least in a tie."""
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
    # A case calls when its lead plus the move is above zero, so the move is minus the threshold.
    return round(-best_threshold, 2)
