"""The grid and its figures. Only one page of rows is ever drawn."""

import threading
from collections.abc import Iterator
from typing import Any, get_args

import plotly.graph_objects as go
from markupsafe import Markup

from workbench.evals.compare import ENOUGH_CASES
from workbench.evals.export import csv_lines
from workbench.evals.grid import Grid, RowFilter
from workbench.evals.measurements import Measurement, reports_of
from workbench.evals.results import Result
from workbench.evals.runner import Pace
from workbench.evals.suites.saving import answer_of, keep_answer
from workbench.evals.suites.suite import Suite
from workbench.evals.variants import Variant
from workbench.messages import language, say
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.suites.cases import Choice
from workbench.views import evals
from workbench.views.html import render

ROWS = 20


class OutcomePanel(Panel):
    """A measurement on show: its cases open on the Bench, and it can be downloaded."""

    suite: Suite | None = None
    outcome: Measurement | None = None
    _chart: tuple[Measurement, str, go.Figure] | None = None

    def chart(self) -> go.Figure | None:
        if self.outcome and not (self._chart and self._chart[0] is self.outcome and self._chart[1] == language()):
            self._chart = self.outcome, language(), evals.chart_of(self.outcome)
        return self._chart[2] if self._chart else None

    def context(self) -> dict[str, Any]:
        return {"outcome": self.outcome, "as_html": evals.as_html}

    @action
    def open_run(self, run: str, case: str) -> None:
        expected = found.expected if self.suite and (found := self.suite.find(case)) else None
        described = expected.described if expected else say("suites.nothing_expected")
        self.desk.bench.open_case(Store().get(run), say("suites.case", id=case), described)

    @action
    def download(self, kind: str) -> None:
        if self.outcome and kind == "csv":
            self.desk.download("results.csv", "".join(csv_lines(reports_of(self.outcome))))
        elif self.outcome:
            self.desk.download("results.html", evals.as_report(self.outcome))


class Results(OutcomePanel):
    template = "suites/results"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "suites.results", rows="all", page="1")
        self.grid: Grid | None = None
        self._replies: dict[tuple[str, str], Markup] = {}
        """Those on the page that was last drawn, by run and language."""

    def fill(self, variants: list[Variant], choice: Choice, pace: Pace) -> None:
        def work(stop: threading.Event) -> Iterator[object]:
            grid = Grid(choice.load(), variants)
            yield grid
            yield from grid.fill(stop, pace)

        def take(event: object) -> None:
            if isinstance(event, Grid):
                self.grid, self.suite, self.outcome, self._home = event, event.suite, None, choice.home
                self.fields |= {"rows": "all", "page": "1"}
                self.desk.reveal("#side-by-side")

        self.notice = ""
        self.start(say("suites.running"), work, take, self._conclude)

    def changed(self, name: str) -> None:
        if name == "rows":
            self.fields["page"] = "1"

    @action
    def turn(self, to: int) -> None:
        self.fields["page"] = str(to)
        self.desk.reveal("#rows")

    @action
    def mark_right(self, run: str, position: int) -> None:
        """Makes a reply its case's right answer, in the saved suite too, and judges the row again."""
        grid = self.grid
        if self.busy or not grid or not any(isinstance(one, Result) and one.run == run for one in grid.cells(position)):
            raise InputError(say("page.stale_button"))
        case, home = grid.suite[position].model_copy(update={"expected": answer_of(Store().get(run))}), self._home

        def work(_: threading.Event) -> Iterator[str]:
            keep_answer(name := home(), case)
            grid.rescore(position, case)
            yield say("suites.marked", id=case.id, suite=name)

        def take(notice: str) -> None:
            self.notice = notice

        self.start(say("suites.marking"), work, take, self._conclude)

    @action
    def open_variant(self, column: int) -> None:
        if self.grid and 0 <= column < len(self.grid.variants):
            self.desk.bench.offer(self.grid.variants[column].preset)

    def context(self) -> dict[str, Any]:
        if not (grid := self.grid):
            return {"grid": None}
        filters = {name: grid.positions(name) for name in get_args(RowFilter)}
        positions = filters.get(self.text("rows"), filters["all"])
        pages = max(1, -(-len(positions) // ROWS))
        page = min(pages, max(1, int(typed))) if (typed := self.text("page").strip()[:9]).isdecimal() else 1
        rows = [(at, grid.suite[at], grid.cells(at)) for at in positions[(page - 1) * ROWS : page * ROWS]]
        keys = [(cell.run, language()) for *_, cells in rows for cell in cells if isinstance(cell, Result) and cell.run]
        self._replies = {key: self._replies.get(key) or _reply(Store().find(key[0])) for key in keys}
        return super().context() | {
            "grid": grid,
            "rows": rows,
            "counts": {name: len(own) for name, own in filters.items()},
            "page": page,
            "pages": pages,
            "has_figures": len(grid.suite) >= ENOUGH_CASES,
            "is_result": lambda cell: isinstance(cell, Result),
            "replies": {run: html for (run, _), html in self._replies.items()},
        }

    def _conclude(self) -> None:
        if self.grid and (comparison := self.grid.comparison):
            alone = len(self.grid.variants) == 1 and comparison.reports
            self.outcome = comparison.reports[0] if alone else comparison


def _reply(run: Run | None) -> Markup:
    return Markup(render("suites/reply", run=run))
