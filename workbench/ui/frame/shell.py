"""The header, and the open tab under it."""

from typing import Any

from workbench.messages import Language
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action


class Shell(Panel):
    template = "frame/shell"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "shell")

    def context(self) -> dict[str, Any]:
        return {
            "preview": self.desk.bench.preview(),
            "where": self.desk.bench.drafts.current.form["where"],
            "jobs": self.desk.jobs.running,
        }

    @action
    def open(self, tab: str) -> None:
        if tab in self.desk.tabs:
            self.desk.tab = tab

    @action
    def speak(self, language: Language) -> None:
        self.desk.language = language

    @action
    def stop_job(self, job: str) -> None:
        """Also one that another browser tab started."""
        self.desk.jobs.stop(job)
