"""This module is the outermost panel, which draws the header and the open tab under it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.messages import Language, say
from workbench.types.errors import InputError
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action

_TONES = {"loaded": "good", "answered": "good", "download": "fair", "unset": "bad", "silent": "bad"}


class BackendStatus(NamedTuple):
    """This is what the header says of the model in use."""

    model: str
    state: str
    """The end of a message's code, `page.backend.STATE`."""


class Shell(Panel):
    template = "frame/shell"

    def __init__(self, desk: Desk, backend_status: Callable[[], BackendStatus]) -> None:
        super().__init__(desk, "shell")
        self._backend_status = backend_status

    def context(self) -> dict[str, Any]:
        model, state = self._backend_status()
        jobs = [(job, self._is_own(job.id)) for job in self.desk.jobs.running]
        return {"model": model, "state": state, "tone": _TONES.get(state, ""), "jobs": jobs}

    def outlasts_restart(self) -> bool:
        return True

    @action
    def open(self, tab: str) -> None:
        if tab in self.desk.tabs:
            self.desk.tab = tab

    @action
    def speak(self, language: Language) -> None:
        self.desk.speak(language)

    @action
    def stop_job(self, job: str, confirmed: bool = False) -> None:
        """Ends a job. One that another browser tab started is ended only once the user has confirmed it."""
        if not (confirmed or self._is_own(job)):
            raise InputError(say("page.stale_button"))
        self.desk.jobs.stop(job)

    @action
    def dismiss(self) -> None:
        self.desk.unplaced_texts.clear()

    def _is_own(self, job_id: str) -> bool:
        return any(panel.job and panel.job.id == job_id for panel in self.desk.panels.values())
