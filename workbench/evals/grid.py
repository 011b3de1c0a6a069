"""Holds a comparison as a grid that fills while it runs, for the page to show."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from threading import Event
from typing import Literal

from workbench.backends.protocol import Progress
from workbench.evals.compare import Comparison, compare, comparison_of
from workbench.evals.journal import open_journal
from workbench.evals.results import Result
from workbench.evals.runner import CaseNews, Pace
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.variants import Variant
from workbench.types.record import Run

RowFilter = Literal["all", "disagreeing", "failed", "unanswered"]
"""`failed` means that a variant answered wrongly, and `unanswered` that a request itself failed."""


class Grid:
    """A row for each case, and a column for each variant."""

    def __init__(self, suite: Suite, variants: Sequence[Variant]) -> None:
        self.suite = suite
        self.variants = variants
        self.comparison: Comparison | None = None
        """It is None until the comparison has ended."""
        self._cells: dict[str, dict[int, Run | Result]] = {variant.label: {} for variant in variants}
        self._rows: dict[RowFilter, set[int]] = {"disagreeing": set(), "failed": set(), "unanswered": set()}

    def fill(self, cancel: Event, pace: Pace) -> Generator[Progress]:
        """Runs the comparison, and puts each reply and result in its cell as it comes."""
        try:
            for event in compare(self.variants, self.suite, cancel, replace(pace, watch=self._take)):
                if isinstance(event, Comparison):
                    self.comparison = event
                else:
                    yield event
        finally:
            # A reply that was stopped halfway is no result.
            self._cells = {label: _results_only(column) for label, column in self._cells.items()}

    def cells(self, position: int) -> list[Run | Result | None]:
        """Returns a row: for each variant its result, its reply so far, or None."""
        return [column.get(position) for column in self._cells.values()]

    def positions(self, wanted: RowFilter) -> Sequence[int]:
        """Returns the positions of the rows that pass the filter."""
        return range(len(self.suite)) if wanted == "all" else sorted(self._rows[wanted])

    def rescore(self, position: int, case: Case) -> None:
        """Judges a row's replies again, by the case's new right answer."""
        self.suite[position] = case
        evaluations = [report.evaluation for report in self.comparison.reports] if self.comparison else []
        with open_journal() as journal:
            for evaluation, cell in zip(evaluations, self.cells(position), strict=False):
                if not isinstance(cell, Result):
                    continue
                if result := cell.judged_by(case):
                    journal.add(evaluation, position, result)
                    self._take(CaseNews(evaluation.label, position, result))
        all_begun = len(evaluations) == len(self.variants)
        self.comparison = comparison_of(evaluations, len(self.suite), all_begun=all_begun)

    def _take(self, update: CaseNews) -> None:
        """Fills a cell, and works out again which filters its row passes."""
        self._cells[update.label][update.position] = update.news
        if not isinstance(update.news, Result):
            return
        results = [cell for cell in self.cells(update.position) if isinstance(cell, Result)]
        answers = [_substance(result) for result in results if not result.error]
        passes_filter: dict[RowFilter, bool] = {
            "disagreeing": any(answer != answers[0] for answer in answers),
            "failed": any(result.state == "wrong" for result in results),
            "unanswered": any(result.error for result in results),
        }
        for name, rows in self._rows.items():
            if passes_filter[name]:
                rows.add(update.position)
            else:
                rows.discard(update.position)


def _results_only(column: dict[int, Run | Result]) -> dict[int, Run | Result]:
    return {position: cell for position, cell in column.items() if isinstance(cell, Result)}


def _substance(result: Result) -> object:
    """Returns the parts of a result that must be equal for two variants to agree.

    The reply's wording is compared only where the case states no right answer. Calls may come in any order.
    """
    calls = sorted((call.name, repr(sorted(call.arguments.items()))) for call in result.calls)
    words_count = result.outcome == "text" and result.correct is None
    words = result.text.split() if words_count else None
    return result.state, result.outcome, calls, result.data, words
