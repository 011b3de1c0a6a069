"""This module gives the wrong cells of the grid their odds."""

from collections.abc import Iterable
from typing import NamedTuple

from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.storage.store import Store
from workbench.ui.why.choices import Bar, bars, expected_choice
from workbench.ui.why.scales import Scales, Weighing


class CellOdds(NamedTuple):
    weighing: Weighing
    bars: list[Bar]


def wrong_cells_odds(
    scales: Scales, rows: Iterable[tuple[Case, Iterable[object]]], *, may_weigh: bool
) -> dict[str, CellOdds]:
    """Returns the odds so far of each wrong cell that had tools, by its run's id, and has the cheap ones weighed."""
    by_run = {}
    for case, cells in rows:
        wrong_runs = [cell.run for cell in cells if isinstance(cell, Result) and cell.state == "wrong" and cell.run]
        for run_id in wrong_runs:
            if weighing := scales.of(run_id, lambda wanted: Store().find(wanted)):
                expected = expected_choice(case.expected, weighing.question)
                drawn = bars(weighing.odds, weighing.question, expected) if weighing.odds else []
                by_run[run_id] = CellOdds(weighing, drawn)
    if may_weigh:
        scales.weigh_if_cheap(cell.weighing for cell in by_run.values())
    return by_run
