"""The header, and the open tab under it."""

from typing import Any

from workbench.messages import Language, say
from workbench.runs.contacts import has_answered
from workbench.types.errors import InputError
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action

_TONES = {"loaded": "good", "answered": "good", "download": "fair", "unset": "bad", "silent": "bad"}


class Shell(Panel):
    template = "frame/shell"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "shell")

    def context(self) -> dict[str, Any]:
        model, state = self._backend()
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
        self.desk.language = language

    @action
    def stop_job(self, job: str, confirmed: bool = False) -> None:
        """One that another browser tab started is ended only once the user has been asked."""
        if not (confirmed or self._is_own(job)):
            raise InputError(say("page.stale_button"))
        self.desk.jobs.stop(job)

    @action
    def dismiss(self) -> None:
        self.desk.unplaced_texts.clear()

    def _is_own(self, job_id: str) -> bool:
        return any(panel.job and panel.job.id == job_id for panel in self.desk.panels.values())

    def _backend(self) -> tuple[str, str]:
        """The Bench's model, and what is known of it without asking."""
        bench = self.desk.bench
        kind = bench.drafts.current.value("where.kind")
        preview = bench.preview()
        if kind == "replay" or preview.problem:
            return "", "replay" if kind == "replay" else "unset"
        if kind == "server":
            answered = has_answered(bench.preset().backend.base_url)
            return preview.model.label, {True: "answered", False: "silent", None: "not_contacted"}[answered]
        if preview.download != 0:
            return preview.model.label, "download"
        return preview.model.label, "loaded" if preview.model.template else "on_disk"
