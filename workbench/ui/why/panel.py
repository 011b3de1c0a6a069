"""This panel stands under the Bench's output. It shows the run's odds, and its Why? finds the parts that sway them."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings
from workbench.types.record import Run
from workbench.ui.bench_access import GridCell
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.view import RunView
from workbench.ui.why.choices import bars, choice_label, expected_choice
from workbench.ui.why.colours import Colours, sways_of
from workbench.ui.why.edits import Edits, Explained
from workbench.ui.why.scales import Scales, Weighing
from workbench.ui.why.workspace_access import WorkspaceAccess
from workbench.why.explaining import explain
from workbench.why.odds import choices_of
from workbench.why.values import Explanation

_EXPLANATIONS_KEPT = 50
_PARTS_ON_SHOW = 3


class _Asked(NamedTuple):
    """An explanation is of one run, for one expected choice."""

    run_id: str
    expected: str


class Why(Panel):
    """Its field for the expected choice is named by the run's id, so each run keeps what was picked."""

    template = "why/panel"

    def __init__(self, view: RunView, workspace: WorkspaceAccess) -> None:
        super().__init__(view.desk, "bench.why")
        self._view = view
        self._workspace = workspace
        self.scales = Scales(view.desk, "bench.why.scales", self._key)
        self.edits = Edits(view.desk, workspace, self._key, self._on_show)
        self._explained: dict[_Asked, Explained] = {}
        self._last_asked: _Asked | None = None
        self._expected_for: dict[str, str] = {}
        """The choice that was last expected for each input. It holds for a rerun, and after its case is closed."""
        self._keys_of_grid: dict[str, str] = {}
        """The keys that were typed into a variant's card, by the server's address."""

    def target(self) -> str:
        run = self._view.run
        return run.id if run else ""

    def value(self, name: str) -> Any:
        weighing = self._weighing()
        if name == self._expected_field() and name not in self.fields and weighing:
            return self._known_choice(weighing) or _own_choice(weighing)
        return super().value(name)

    def changed(self, name: str) -> None:
        if weighing := self._weighing():
            self._expected_for[weighing.question.preset.input] = self._asked().expected

    def colours(self) -> Colours:
        """Returns the editors' colours, which are those of the explanation on show."""
        explained = self._on_show()
        return Colours(explained.question.preset, sways_of(explained.explanation)) if explained else Colours()

    @action
    def weigh(self) -> None:
        _, weighing = self._subject()
        self.scales.weigh([weighing])

    def explain_cell(self, cell: GridCell) -> None:
        """Explains a cell of the grid, whose run is on show, and tries the edits on the grid's cases."""
        if cell.key:
            self._keys_of_grid[cell.preset.backend.base_url] = cell.key
        self.edits.use_grid(cell.suite)
        self.fields.pop(self._expected_field(), None)
        self.explain()

    def explain(self) -> None:
        """Starts the job that explains the run on show. What goes wrong is this panel's problem."""
        with self.reporting():
            self._start_explaining(*self._subject())

    def stop_all(self) -> None:
        for panel in (self, self.scales, self.edits):
            panel.stop()

    def context(self) -> dict[str, Any]:
        run = self._view.run
        weighing = self._weighing()
        asked = self._asked()
        explained = self._on_show()
        if run is None or weighing is None:
            return {"weighing": None}
        if not (self._view.busy or self.busy):
            self.scales.weigh_if_cheap([weighing])
        was_named = self._expected_field() in self.fields or self._known_choice(weighing)
        expected = asked.expected if was_named else ""
        return {
            "weighing": weighing,
            "bars": bars(weighing.odds, weighing.question, expected) if weighing.odds else [],
            "expected_field": self._expected_field(),
            "choices": [(choice, choice_label(choice)) for choice in choices_of(weighing.question.preset)],
            "explanation": explained.explanation if explained else None,
            "sways": sways_of(explained.explanation) if explained else [],
            "on_show": _PARTS_ON_SHOW,
            "is_explaining": self.busy and self._last_asked == asked,
            "is_edited": not self._workspace.is_unedited_since(run),
            "choice_label": choice_label,
        }

    def _start_explaining(self, run: Run, weighing: Weighing) -> None:
        asked = self._asked()
        question = weighing.question
        if asked.expected not in choices_of(question.preset):
            raise InputError(say("why_page.pick_expected"))
        backend = self.scales.backend(question)

        def work(stop: threading.Event) -> Iterator[object]:
            return explain(question, asked.expected, backend, stop)

        def take(event: object) -> None:
            if isinstance(event, Explanation):
                weighing.odds = event.odds
                weighing.failure = ""
                self._explained[asked] = Explained(run, question, event)

        def end() -> None:
            explained = self._explained.get(asked)
            if explained and not explained.explanation.stopped and not self.problem:
                with self.edits.reporting():
                    self.edits.try_if_free(explained)

        self.stop_all()
        self.edits.problem = None
        weighing.was_tried = True
        self._last_asked = asked
        if self._known_choice(weighing):
            self._expected_for[question.preset.input] = asked.expected
        self._explained.pop(asked, None)
        for oldest in list(self._explained)[:-_EXPLANATIONS_KEPT]:
            del self._explained[oldest]
        self.start(say("why_page.explaining"), work, take, end)

    def _key(self, settings: BackendSettings) -> str | None:
        return self._keys_of_grid.get(settings.base_url) or self._workspace.key(settings)

    def _weighing(self) -> Weighing | None:
        run = self._view.run
        return self.scales.of(run.id, lambda _: run) if run else None

    def _subject(self) -> tuple[Run, Weighing]:
        run = self._view.run
        weighing = self._weighing()
        if run is None or weighing is None:
            raise InputError(say("why_page.no_tools"))
        if weighing.lack:
            raise InputError(weighing.lack)
        return run, weighing

    def _expected_field(self) -> str:
        return f"expected {self.target()}"

    def _asked(self) -> _Asked:
        return _Asked(self.target(), self.text(self._expected_field()))

    def _on_show(self) -> Explained | None:
        return self._explained.get(self._asked())

    def _known_choice(self, weighing: Weighing) -> str:
        """Returns the choice that the open case expects, or that was expected for the same input before, if any."""
        run = self._view.run
        question = weighing.question
        of_the_case = expected_choice(self._workspace.right_answer_to(run), question) if run else ""
        earlier = self._expected_for.get(question.preset.input, "")
        return of_the_case or (earlier if earlier in choices_of(question.preset) else "")


def _own_choice(weighing: Weighing) -> str:
    """Returns the choice that the run made. Until the user picks another, Why? explains that one."""
    on_offer = choices_of(weighing.question.preset)
    made = [choice for choice in weighing.question.made if choice in on_offer]
    return next(iter(made + on_offer))
