"""This panel downloads the run that is on show: as a report, a record, a script or a regression test."""

from collections.abc import Callable

from workbench.types.record import Run
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.target import run_target
from workbench.views.exports import ExportKind, export_run, file_name
from workbench.views.report import run_report


class Exports(Panel):
    template = "run/exports"

    def __init__(self, desk: Desk, name: str, run: Callable[[], Run], catch_up: Callable[[], None]) -> None:
        """`catch_up` brings the run up to what is stored, since another tab or process may have found its cause."""
        super().__init__(desk, name, private=False)
        self._run = run
        self._catch_up = catch_up

    def target(self) -> str:
        return run_target(self._run)

    def forget_refusal(self) -> None:
        """Clears the reason why an export was refused. It may not hold for another run, or after a search."""
        self.problem = None
        self.remarks = []

    @action
    def report(self) -> None:
        self._catch_up()
        run = self._run()
        name = file_name(run, "json").removesuffix(".json") + ".html"
        report = run_report(run, with_prompt=not self.flag("private"))
        self.desk.download(name, report)

    @action
    def export(self, form: ExportKind) -> None:
        self._catch_up()
        run = self._run()
        exported = export_run(run, form, with_prompt=not self.flag("private"))
        self.desk.download(file_name(run, form), exported)
