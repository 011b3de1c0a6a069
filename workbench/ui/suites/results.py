"""This panel of the Suites tab shows the grid of results and its figures. Only one page of rows is ever drawn."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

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
from workbench.ui.bench_access import BenchAccess, GridCell
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.suites.cases import Choice
from workbench.ui.suites.shelf import Kept, Shelf
from workbench.ui.why.cells import wrong_cells_odds
from workbench.ui.why.scales import Scales
from workbench.views import evals
from workbench.views.html import render

ROWS = 20
_PAGE_DIGITS = 9


class _Mark(BaseModel):
    """One press of Mark right."""

    answer: KeptAnswer
    before: Expected | None
    """What the row on show expected until then."""


class _Marks(Kept):
    marks: list[_Mark] = []


class _Chart(NamedTuple):
    """A figure, with the measurement and the language that it was drawn for."""

    outcome: Measurement
    language: str
    figure: go.Figure


class _ReplyKey(NamedTuple):
    """Everything on which the HTML of a cell's reply depends."""

    run_id: str
    correct: bool | None
    language: str


class OutcomePanel(Panel):
    """This panel shows a measurement, whose cases open on the Bench and which can be downloaded.

    `outcome` is that measurement here, and not the outcome of a run.
    """

    suite: Suite | None = None
    outcome: Measurement | None = None

    def __init__(self, desk: Desk, name: str, bench: BenchAccess, /, **fields: FieldValue) -> None:
        super().__init__(desk, name, **fields)
        self._bench = bench
        self._chart: _Chart | None = None

    def chart(self) -> go.Figure | None:
        """Returns the outcome's figure, which is drawn again only for another outcome or language."""
        last = self._chart
        is_current = last is not None and last.outcome is self.outcome and last.language == language()
        if self.outcome and not is_current:
            self._chart = _Chart(self.outcome, language(), evals.chart_of(self.outcome))
        return self._chart.figure if self._chart else None

    def context(self) -> dict[str, Any]:
        return {"outcome": self.outcome, "as_html": evals.as_html}

    @action
    def open_run(self, run: str, case: str) -> None:
        suite_case = self.suite.find(case) if self.suite else None
        expected = suite_case.expected if suite_case else None
        described = expected.described if expected else say("suites.nothing_expected")
        self._bench.open_case(Store().get(run), say("suites.case", id=case), described, expected)

    @action
    def download(self, kind: str) -> None:
        if not self.outcome:
            return
        if kind == "csv":
            lines = csv_lines(reports_of(self.outcome))
            self.desk.download("results.csv", "".join(lines))
        else:
            self.desk.download("results.html", evals.as_report(self.outcome))


class Results(OutcomePanel):
    template = "suites/results"

    def __init__(self, desk: Desk, bench: BenchAccess, keep_tab: Callable[[], None]) -> None:
        """`keep_tab` puts the whole tab's work on its shelf."""
        super().__init__(desk, "suites.results", bench, rows="all", page="1")
        self._keep_tab = keep_tab
        self.grid: Grid | None = None
        self._grids_shown = 0
        """It numbers the grids for `target`, so that a press on an earlier grid is refused."""
        self._replies: dict[_ReplyKey, Markup] = {}
        """The replies on the page that was last drawn."""
        self._marks: list[_Mark] = []
        self._pace = Pace()
        """That of the grid on show, which has the keys of its servers."""
        self.scales = Scales(desk, "suites.scales", lambda settings: self._pace.keys(settings))

    def resume(self, shelf: Shelf) -> None:
        self._marks = list(shelf.read("marks", _Marks()).marks)

    def keep(self, shelf: Shelf) -> None:
        shelf.write("marks", _Marks(marks=list(self._marks)))

    def fill(self, variants: list[Variant], choice: Choice, pace: Pace) -> None:
        """Starts the job that runs each variant on each case, and fills a new grid with the results."""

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
                self._pace = pace
                self._grids_shown += 1
                self.fields |= {"rows": "all", "page": "1"}
                self.desk.reveal("#side-by-side")

        self.notice = ""
        self.scales.stop()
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
        if self.busy or not grid or not _row_has_run(grid, position, run):
            raise InputError(say("page.stale_button"))
        unmarked = grid.suite[position]
        case = unmarked.model_copy(update={"expected": answer_of(Store().get(run))})
        home = self._home

        def work(_: threading.Event) -> Iterator[_Mark]:
            answer = keep_answer(home(), case)
            yield _Mark(answer=answer, before=unmarked.expected)
            grid.rescore(position, case)

        def take(mark: _Mark) -> None:
            self._marks.append(mark)
            self.notice = say("suites.marked", id=case.id, suite=mark.answer.suite)
            self._keep_tab()

        self.start(say("suites.marking"), work, take, self._conclude)

    @action
    def undo_mark(self, number: int) -> None:
        """Takes the last Mark right back, in the saved suite and in the grid.

        `number` is how many marks there were when the button was drawn. A mark whose answer is outdated cannot be taken
        back. It is dropped all the same, so that the one before it can be.
        """
        if self.busy or not self._marks or number != len(self._marks):
            raise InputError(say("page.stale_button"))
        mark = self._marks[-1]
        marked = mark.answer.case
        grid = self.grid

        def work(_: threading.Event) -> Iterator[str]:
            take_back(mark.answer)
            if grid:
                for position, case in enumerate(grid.suite):
                    if case == marked:
                        unmarked = case.model_copy(update={"expected": mark.before})
                        grid.rescore(position, unmarked)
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

    @action
    def weigh(self, run: str, position: int, column: int) -> None:
        cell = self._cell(run, position, column)
        if weighing := self.scales.of(run, lambda _: cell.run):
            self.scales.weigh([weighing])

    @action
    def explain(self, run: str, position: int, column: int) -> None:
        cell = self._cell(run, position, column)
        self._bench.explain_cell(cell)

    def context(self) -> dict[str, Any]:
        grid = self.grid
        if not grid:
            return {"grid": None, "marks": self._marks}
        filters = {name: grid.positions(name) for name in get_args(RowFilter)}
        positions = filters.get(self.text("rows"), filters["all"])
        pages = max(1, math.ceil(len(positions) / ROWS))
        page = self._page_asked_for(pages)
        on_the_page = positions[(page - 1) * ROWS : page * ROWS]
        rows = [(position, grid.suite[position], grid.cells(position)) for position in on_the_page]
        self._render_replies([cell for _, _, cells in rows for cell in cells])
        return super().context() | {
            "grid": grid,
            "marks": self._marks,
            "rows": rows,
            "odds": wrong_cells_odds(self.scales, [(case, cells) for _, case, cells in rows], may_weigh=not self.busy),
            "counts": {name: len(matching) for name, matching in filters.items()},
            "page": page,
            "pages": pages,
            "has_figures": len(grid.suite) >= ENOUGH_CASES,
            "is_result": lambda cell: isinstance(cell, Result),
            "replies": {key.run_id: html for key, html in self._replies.items()},
        }

    def _cell(self, run_id: str, position: int, column: int) -> GridCell:
        """Returns the cell that a button was drawn in. Raises InputError if another run is there now."""
        grid = self.grid
        cells = grid.cells(position) if grid else []
        result = cells[column] if 0 <= column < len(cells) else None
        if not grid or not isinstance(result, Result) or result.run != run_id:
            raise InputError(say("page.stale_button"))
        preset = grid.variants[column].preset
        return GridCell(Store().get(run_id), grid.suite[position], preset, grid.suite, self._pace.keys(preset.backend))

    def _page_asked_for(self, pages: int) -> int:
        """Returns the typed page number, held between 1 and `pages`."""
        typed = self.text("page").strip()[:_PAGE_DIGITS]
        if not typed.isdecimal():
            return 1
        return min(pages, max(1, int(typed)))

    def _render_replies(self, cells: list[object]) -> None:
        """Renders the replies of these cells, reusing those of the last drawing, and forgets all others."""
        replies = {}
        for cell in cells:
            if isinstance(cell, Result) and cell.run:
                key = _ReplyKey(cell.run, cell.correct, language())
                replies[key] = self._replies.get(key) or _reply(cell.run, cell.correct)
        self._replies = replies

    def _conclude(self) -> None:
        """Shows the grid's figures: a report for one variant, and a comparison for several."""
        if not self.grid:
            return
        comparison = self.grid.comparison
        if not comparison:
            return
        if len(self.grid.variants) == 1 and comparison.reports:
            self.outcome = comparison.reports[0]
        else:
            self.outcome = comparison


def _row_has_run(grid: Grid, position: int, run_id: str) -> bool:
    return any(isinstance(cell, Result) and cell.run == run_id for cell in grid.cells(position))


def _reply(run_id: str, correct: bool | None) -> Markup:
    return Markup(render("suites/reply", run=Store().find(run_id), correct=correct))
