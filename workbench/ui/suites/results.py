"""The grid and its figures. Only one page of rows is ever drawn."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, get_args

import plotly.graph_objects as go
from markupsafe import Markup
from pydantic import BaseModel

from workbench.evals.compare import ENOUGH_CASES
from workbench.evals.export import csv_lines
from workbench.evals.grid import Grid, RowFilter
from workbench.evals.measurements import Measurement, reports_of
from workbench.evals.results import Result
from workbench.evals.runner import Pace
from workbench.evals.suites.case import Expected
from workbench.evals.suites.saving import KeptAnswer, OutdatedAnswer, answer_of, keep_answer, take_back
from workbench.evals.suites.suite import Suite
from workbench.evals.variants import Variant
from workbench.messages import language, say
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.suites.cases import Choice
from workbench.ui.suites.shelf import Kept, Shelf
from workbench.views import evals
from workbench.views.html import render

ROWS = 20


class _Mark(BaseModel):
    """One press of Mark right."""

    answer: KeptAnswer
    before: Expected | None
    """What the row on show expected until then."""


class _Marks(Kept):
    marks: list[_Mark] = []


class OutcomePanel(Panel):
    """A measurement on show: its cases open on the Bench, and it can be downloaded."""

    suite: Suite | None = None
    outcome: Measurement | None = None

    def __init__(self, desk: Desk, name: str, bench: BenchAccess, /, **fields: FieldValue) -> None:
        super().__init__(desk, name, **fields)
        self._bench = bench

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
        self._bench.open_case(Store().get(run), say("suites.case", id=case), described, expected)

    @action
    def download(self, kind: str) -> None:
        if self.outcome and kind == "csv":
            self.desk.download("results.csv", "".join(csv_lines(reports_of(self.outcome))))
        elif self.outcome:
            self.desk.download("results.html", evals.as_report(self.outcome))


class Results(OutcomePanel):
    template = "suites/results"

    def __init__(self, desk: Desk, bench: BenchAccess, keep_tab: Callable[[], None]) -> None:
        """`keep_tab` puts the whole tab's work on its shelf."""
        super().__init__(desk, "suites.results", bench, rows="all", page="1")
        self._keep_tab = keep_tab
        self.grid: Grid | None = None
        self._grids_shown = 0
        self._replies: dict[tuple[str, bool | None, str], Markup] = {}
        """Those on the page that was last drawn, by run, correctness and language."""
        self._marks: list[_Mark] = []

    def resume(self, shelf: Shelf) -> None:
        self._marks = list(shelf.read("marks", _Marks()).marks)

    def keep(self, shelf: Shelf) -> None:
        shelf.write("marks", _Marks(marks=list(self._marks)))

    def fill(self, variants: list[Variant], choice: Choice, pace: Pace) -> None:
        def work(stop: threading.Event) -> Iterator[object]:
            grid = Grid(choice.load(), variants)
            yield grid
            yield from grid.fill(stop, pace)

        def take(event: object) -> None:
            if isinstance(event, Grid):
                self.grid = event
                self.suite = event.suite
                self.outcome = None
                self._home = choice.home
                self._grids_shown += 1
                self.fields |= {"rows": "all", "page": "1"}
                self.desk.reveal("#side-by-side")

        self.notice = ""
        self.start(say("suites.running"), work, take, self._conclude)

    def target(self) -> str:
        return f"grid {self._grids_shown}" if self.grid else ""

    def changed(self, name: str) -> None:
        if name == "rows":
            self.fields["page"] = "1"

    @action
    @repeatable
    def turn(self, to: int) -> None:
        self.fields["page"] = str(to)
        self.desk.reveal("#rows")

    @action
    def mark_right(self, run: str, position: int) -> None:
        """Makes a reply its case's right answer, in the saved suite too, and judges the row again."""
        grid = self.grid
        if self.busy or not grid or not any(isinstance(one, Result) and one.run == run for one in grid.cells(position)):
            raise InputError(say("page.stale_button"))
        unmarked = grid.suite[position]
        case = unmarked.model_copy(update={"expected": answer_of(Store().get(run))})
        home = self._home

        def work(_: threading.Event) -> Iterator[_Mark]:
            yield _Mark(answer=keep_answer(home(), case), before=unmarked.expected)
            grid.rescore(position, case)

        def take(mark: _Mark) -> None:
            self._marks.append(mark)
            self.notice = say("suites.marked", id=case.id, suite=mark.answer.suite)
            self._keep_tab()

        self.start(say("suites.marking"), work, take, self._conclude)

    @action
    def undo_mark(self, number: int) -> None:
        """Takes the last mark back, in the saved suite and in the grid. One that is refused frees the one before."""
        if self.busy or not self._marks or number != len(self._marks):
            raise InputError(say("page.stale_button"))
        mark = self._marks[-1]
        marked = mark.answer.case
        grid = self.grid

        def work(_: threading.Event) -> Iterator[str]:
            take_back(mark.answer)
            for position, case in enumerate(grid.suite if grid else []):
                if grid and case == marked:
                    grid.rescore(position, case.model_copy(update={"expected": mark.before}))
            yield say("suites.unmarked", id=marked.id, suite=mark.answer.suite)

        def take(notice: str) -> None:
            self.notice = notice

        def end() -> None:
            # A suite that could not be written, as on a full disk, may be tried again.
            if not self.problem or isinstance(self.problem, OutdatedAnswer):
                self._marks.pop()
                self._keep_tab()
            self._conclude()

        self.start(say("suites.marking"), work, take, end)

    @action
    def open_variant(self, column: int) -> None:
        if self.grid and 0 <= column < len(self.grid.variants):
            self._bench.offer(self.grid.variants[column].preset)

    def context(self) -> dict[str, Any]:
        if not (grid := self.grid):
            return {"grid": None, "marks": self._marks}
        filters = {name: grid.positions(name) for name in get_args(RowFilter)}
        positions = filters.get(self.text("rows"), filters["all"])
        pages = max(1, -(-len(positions) // ROWS))
        page = min(pages, max(1, int(typed))) if (typed := self.text("page").strip()[:9]).isdecimal() else 1
        rows = [(at, grid.suite[at], grid.cells(at)) for at in positions[(page - 1) * ROWS : page * ROWS]]
        results = [cell for *_, cells in rows for cell in cells if isinstance(cell, Result)]
        keys = [(result.run, result.correct, language()) for result in results if result.run]
        self._replies = {key: self._replies.get(key) or _reply(*key[:2]) for key in keys}
        return super().context() | {
            "grid": grid,
            "marks": self._marks,
            "rows": rows,
            "counts": {name: len(own) for name, own in filters.items()},
            "page": page,
            "pages": pages,
            "has_figures": len(grid.suite) >= ENOUGH_CASES,
            "is_result": lambda cell: isinstance(cell, Result),
            "replies": {run: html for (run, *_), html in self._replies.items()},
        }

    def _conclude(self) -> None:
        if self.grid and (comparison := self.grid.comparison):
            alone = len(self.grid.variants) == 1 and comparison.reports
            self.outcome = comparison.reports[0] if alone else comparison


def _reply(run_id: str, correct: bool | None) -> Markup:
    return Markup(render("suites/reply", run=Store().find(run_id), correct=correct))
