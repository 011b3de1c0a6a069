"""This panel keeps the run on show: as a case of a suite, or as a scene of the tour."""

from collections.abc import Callable

from workbench.evals.suites.saving import add_run
from workbench.messages import say
from workbench.tour.scenes import add_scene
from workbench.types.record import Run
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.target import run_target


class Keeping(Panel):
    template = "run/keeping"

    def __init__(self, desk: Desk, name: str, run: Callable[[], Run]) -> None:
        super().__init__(desk, name, suite="my-cases", expect="", caption="")
        self._run = run

    def target(self) -> str:
        return run_target(self._run)

    @action
    def to_suite(self) -> None:
        self.notice = self.add_case(self._run(), self.text("expect"))

    def add_case(self, run: Run, expect: str = "") -> str:
        """Adds the run to the suite that the form names, and returns the notice for the user."""
        suite = self.text("suite").strip()
        case = add_run(suite, run, expect)
        return say("view.keep.added" if case.expected else "view.keep.added_unscored", suite=suite)

    @action
    def to_tour(self) -> None:
        add_scene(self._run(), self.text("caption"))
        self.notice = say("view.keep.added_scene")
