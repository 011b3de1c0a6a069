"""This module carries out a server check, and shows it on the Bench's right, where it stands in front of the run."""

from contextlib import suppress
from typing import Any

from workbench.checking.runner import Plan, check_server
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.runs.contacts import note_round
from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.server_check import Check, CheckName, ServerCheck
from workbench.ui.bench.workspace import Workspace
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.view import RunView
from workbench.views.server_check import check_report, summary


class CheckView(Panel):
    template = "check/view"

    def __init__(self, desk: Desk, workspace: Workspace, bench: BenchAccess) -> None:
        super().__init__(desk, "bench.check")
        self._workspace = workspace
        self.is_in_front = False
        self.result: ServerCheck | None = None
        """While the job runs, it has only the checks that are made so far, and no verdict."""
        self.plan: Plan | None = None
        """The plan of the job, until the whole result has come."""
        self.run_view = RunView(desk, "bench.check.run", bench)
        """A check's runs have a view of their own, so the Bench's run is still there afterwards."""
        self.opened_check: CheckName | None = None
        """The check whose run is on show in place of the result."""

    def carry_out(self, plan: Plan) -> None:
        """Starts the check as a job. Raises InputError."""
        self._refuse_while_busy()
        settings = plan.settings
        key = self._workspace.keys.key(settings)
        so_far = ServerCheck(base_url=settings.base_url, model=settings.model)

        def take(event: object) -> None:
            if isinstance(event, Check):
                so_far.checks.append(event)
                _note_contact(settings.base_url, event)
            elif isinstance(event, ServerCheck):
                self.result = event
                self.plan = None

        self.show(so_far)
        self.plan = plan
        self.start(say("bench.check.running", model=settings.model), lambda stop: check_server(plan, key, stop), take)

    def show(self, result: ServerCheck) -> None:
        """Brings a result to the front. Raises InputError while another is being made."""
        self._refuse_while_busy()
        self.result = result
        self.plan = None
        self.problem = None
        self.back()

    def context(self) -> dict[str, Any]:
        assert self.result, "The panel is drawn only once it has been shown a result."
        checks = {check.name: check for check in self.result.checks}
        return {
            "result": self.result,
            "summary": summary(self.result),
            "waiting": [name for name in self.plan.names if name not in checks] if self.plan else [],
            "opened": checks.get(self.opened_check) if self.opened_check else None,
            "mismatch": self._mismatch(self.result),
        }

    @action
    def back(self) -> None:
        """Shows the result, in place of one of its runs or of the Bench's run."""
        self.is_in_front = self.result is not None
        self.desk.reveal(f"#server-check [data-check={self.opened_check}]" if self.opened_check else "#server-check")
        self.opened_check = None

    @action
    def close(self) -> None:
        """Uncovers the Bench's run. A check that is under way goes on."""
        self.is_in_front = False
        self.opened_check = None

    @action
    def open_run(self, run: str) -> None:
        checks = self.result.checks if self.result else []
        check = next((check for check in checks if run in check.runs), None)
        if check is None:
            raise InputError(say("page.stale_button"))
        self.desk.reveal("#server-check")
        stored = Store().find(run)
        if stored is None:
            raise InputError(say("bench.check.run_is_gone", id=run))
        self.run_view.show(stored, say("bench.check.run_of", name=check.name, number=check.runs.index(run) + 1))
        self.opened_check = check.name

    @action
    def report(self, check: str) -> None:
        if self.result is None or self.result.id != check:
            raise InputError(say("page.stale_button"))
        self.desk.download(f"{self.result.id}.html", check_report(self.result))

    def _refuse_while_busy(self) -> None:
        if self.busy:
            raise InputError(say("bench.check.still_runs"))

    def _mismatch(self, result: ServerCheck) -> str:
        """Returns a warning unless the form on the left would run the same server and model."""
        with suppress(InputError):
            settings = self._workspace.preset().backend
            if scrubbed([settings.base_url, settings.model]) == scrubbed([result.base_url, result.model]):
                return ""
        return say("bench.check.other_server", model=result.model, base_url=result.base_url)


def _note_contact(base_url: str, check: Check) -> None:
    """Tells the page's header whether the server answered the check's last request."""
    with suppress(WorkbenchError):  # A history that cannot be read must not end the check.
        for run in Store().find_each(check.runs[-1:]):
            note_round(base_url, run.rounds[-1])
