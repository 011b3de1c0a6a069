"""The Reproduce tab takes one reported run through four steps: its paste, its diagnosis, its cause, and sharing it."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.capture.as_preset import has_request
from workbench.capture.corrections import Corrections
from workbench.capture.notes import letter
from workbench.capture.paste import MAX_BYTES, Paste, read_paste
from workbench.capture.searches import has_same_facts
from workbench.diagnosis.faults import all_codes
from workbench.host.files import read_text
from workbench.host.notices import notices_to
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.runs import saving
from workbench.storage.store import Store, Summary
from workbench.types.errors import InputError, about
from workbench.types.record import Run
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.reproduce.facts import FactsForm
from workbench.ui.reproduce.reruns import Reruns
from workbench.ui.run.exports import Exports
from workbench.ui.run.view import RunView
from workbench.views.paste import stretches

_LISTED = 50


class Reproduce(Panel):
    template = "reproduce/tab"

    def __init__(self, desk: Desk, bench: BenchAccess) -> None:
        super().__init__(desk, "reproduce", pasted="")
        self.subject: Run | None = None
        """The reported run that the tab works on. No rerun ever takes its place."""
        self.paste: Paste | None = None
        self.imported: list[Summary] = []
        self.lost_prompts: set[str] = set()
        """The ids of the imported runs that lost part of their prompt."""
        self.remarks: list[str] = []
        self.view = RunView(desk, "reproduce.run", bench, share=False)
        self.form = FactsForm(desk, "reproduce.facts", self._correct)
        self.reruns = Reruns(desk, "reproduce.reruns", bench, self._subject, self._reload)
        self.exports = Exports(desk, "reproduce.exports", self._subject, self._reload)

    def context(self) -> dict[str, Any]:
        run = self.subject
        facts = run.capture.facts if run and run.capture else []
        pasted = self.paste.text if self.paste else ""
        marked = list(stretches(pasted, facts)) if pasted else []
        return {
            "run": run,
            "has_request": has_request(run) if run else None,
            "marked": marked,
            "letter": letter(run) if run else None,
            "listed": self.imported[:_LISTED],
        }

    @action
    def read(self) -> None:
        text = self.text("pasted")
        if not text.strip():
            raise InputError(about("pasted", say("reproduce.nothing_pasted")))
        # This removes the keys that are known by their shape. Others are known only from the header or setting that
        # holds them, so the box is scrubbed again after the import.
        self._scrub_the_box(Scrubber())
        self._import(text, "", [])

    @action
    def upload(self, files: list[Path]) -> None:
        remarks: list[str] = []
        with notices_to(remarks.append):
            self._import(read_text(files[0], MAX_BYTES), files[0].name, remarks)

    @action
    def pick(self, run: str) -> None:
        """Shows one of the runs that the paste holds."""
        self._show(Store().get(run))

    @action
    def replay(self) -> None:
        stored = self._subject()
        label = say("view.label.replay")
        self.view.play(label, lambda stop: saving.replay(stored, stop), label)

    def take(self, run: Run) -> None:
        """Works on a run from another tab."""
        self.paste = None
        self.imported = []
        self.remarks = []
        self._show(run)
        self.desk.go("reproduce")

    def _import(self, text: str, name: str, remarks: list[str]) -> None:
        def work(_: threading.Event) -> Iterator[tuple[Paste, list[Run]]]:
            with notices_to(remarks.append):
                paste = read_paste(text, name)
            yield paste, paste.stored()

        def take(result: tuple[Paste, list[Run]]) -> None:
            self.paste, runs = result
            self.imported = [Summary.of(run) for run in runs]
            self.lost_prompts = {run.id for run in runs if "prompt_dropped" in all_codes(run)}
            self.remarks = remarks
            self._scrub_the_box(self.paste.scrubber)
            self._show(runs[0])
            self.desk.reveal("#diagnosis")

        self.start(say("reproduce.reading"), work, take)

    def _scrub_the_box(self, scrubber: Scrubber) -> None:
        """Removes keys from the text in the paste box."""
        scrubber.learn(self.text("pasted"))
        self.fields["pasted"] = scrubber.text(self.text("pasted"))

    def _show(self, run: Run) -> None:
        self.subject = run
        self.view.stop()
        self.view.show(run)
        self.view.previous = None
        self.view.fields["pane"] = ""  # The details stay closed, so that the steps are in view.
        self.form.fill(run)
        self.reruns.reset(run)
        self.exports.forget_refusal()

    def _correct(self, corrections: Corrections) -> None:
        """Stores the paste again with the corrections. Only a paste that holds a single run can be corrected."""
        if self.paste and len(self.imported) == 1:
            (self.subject,) = self.paste.stored(corrections)
            self.view.show(self.subject)
            self.form.fill(self.subject)
            self.reruns.reset(self.subject)
            self._reload()

    def _reload(self) -> None:
        """Reads the stored run again in every tab that shows it, since a search or a correction has changed it."""
        stored = Store().find(self.subject.id) if self.subject else None
        if self.subject and stored:
            if not has_same_facts(stored, self.subject):
                self.form.fill(stored)
            self.subject = stored
        self.exports.forget_refusal()
        for panel in self.desk.panels.values():
            if isinstance(panel, RunView):
                panel.catch_up()

    def _subject(self) -> Run:
        if self.subject is None:
            raise InputError(say("page.stale_button"))
        return self.subject
