"""This module is Check this server under Model: what the check would use, its button, and the way to the last one."""

from contextlib import suppress
from typing import Any

from workbench.checking.runner import Plan
from workbench.storage import server_checks
from workbench.types.errors import InputError
from workbench.types.server_check import LONG_PROMPT
from workbench.ui.bench.check_view import CheckView
from workbench.ui.bench.workspace import Workspace
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.views.labels import labelled
from workbench.views.server_check import summary


class CheckButton(Panel):
    template = "check/button"

    def __init__(self, desk: Desk, workspace: Workspace, view: CheckView) -> None:
        super().__init__(desk, "bench.check_button", long_prompt=str(LONG_PROMPT))
        self._workspace = workspace
        self.view = view

    def outlasts_restart(self) -> bool:
        """A restart forgets a typed bound, so the check would use more than the page had announced."""
        return self.text("long_prompt") == str(LONG_PROMPT) and not self._workspace.keys.holds_a_key

    def context(self) -> dict[str, Any]:
        latest = None
        with suppress(InputError):
            settings = self._workspace.preset().backend
            latest = server_checks.latest(settings.base_url, settings.model)
        values = {"latest": latest, "latest_state": summary(latest).state if latest else ""}
        try:
            return values | {"plan": self._plan(), "hindrance": ""}
        except InputError as error:
            return values | {"plan": None, "hindrance": labelled(error)}

    @action
    def check(self) -> None:
        self.view.carry_out(self._plan())

    @action
    def open_stored(self, check: str) -> None:
        self.view.show(server_checks.get(check))

    def _plan(self) -> Plan:
        settings = self._workspace.preset().backend
        return Plan.of(settings, long_prompt=self.number("long_prompt", 256, 2**24))
