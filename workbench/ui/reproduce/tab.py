"""The Reproduce tab takes one reported run through four steps: its paste, its diagnosis, its cause, and sharing it."""

import secrets
from functools import partial
from pathlib import Path
from typing import Any

from workbench.capture.answer import answer_to
from workbench.capture.as_preset import has_request
from workbench.capture.corrections import Corrections, RoleCorrections
from workbench.capture.paste import Paste
from workbench.capture.searches import has_same_facts
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.runs import saving
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.record import Run
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.reproduce.facts import FactsForm
from workbench.ui.reproduce.importing import MOST_LISTED, Imported, importing
from workbench.ui.reproduce.parts import PasteParts
from workbench.ui.reproduce.reruns import Reruns
from workbench.ui.run.exports import Exports
from workbench.ui.run.view import RunView

_MOST_CHARS_IN_THE_BOX = 100_000
"""A longer paste leaves the box once it is imported, since a browser is slow with so much text in one."""


class Reproduce(Panel):
    template = "reproduce/tab"

    def __init__(self, desk: Desk, bench: BenchAccess) -> None:
        super().__init__(desk, "reproduce", pasted="")
        self.subject: Run | None = None
        """The reported run that the tab works on. No rerun ever takes its place."""
        self.paste: Paste | None = None
        self.log: Imported | None = None
        """The log of many calls that was imported last, unless a ticket has come since."""
        self.replies: list[str] = []
        """The ids of the ticket's runs. It has several if it shows several replies."""
        self.view = RunView(desk, "reproduce.run", bench, share=False)
        self.form = FactsForm(desk, "reproduce.facts", self._correct)
        self.parts = PasteParts(desk, "reproduce.parts", self._subject, self._correct)
        self.reruns = Reruns(desk, "reproduce.reruns", bench, self._subject, self._reload)
        self.exports = Exports(desk, "reproduce.exports", self._subject, self._reload)

    def context(self) -> dict[str, Any]:
        run = self.subject
        return {
            "run": run,
            "has_request": has_request(run) if run else None,
            "answer": answer_to(run) if run else None,
            "log": self.log,
            "most_listed": MOST_LISTED,
        }

    @action
    def read(self) -> None:
        text = self.text("pasted")
        if not text.strip():
            raise InputError(about("pasted", say("reproduce.nothing_pasted")))
        # This removes the keys that are known by their shape. Others are known only from the header or setting that
        # holds them, so the box is scrubbed again after the import.
        self._scrub_the_box(Scrubber())
        self._import(text, "")

    @action
    def upload(self, files: list[Path]) -> None:
        # An upload is deleted when its action ends. The job reads on after that, so it takes the file over.
        upload = files[0]
        taken_over = upload.rename(upload.with_name(secrets.token_hex(8) + upload.suffix))
        self._import(taken_over, upload.name)

    @action
    def pick(self, run: str) -> None:
        """Shows one of the runs that the paste or the log holds."""
        self._show(Store().get(run))
        self.desk.reveal("#diagnosis .verdict")

    @action
    def replay(self) -> None:
        stored = self._subject()
        label = say("view.label.replay")
        self.view.play(label, lambda stop: saving.replay(stored, stop), label)

    def take(self, run: Run) -> None:
        """Works on a run from another tab."""
        self._forget_import()
        self._show(run)
        self.desk.go("reproduce")

    def _import(self, source: Path | str, name: str) -> None:
        in_the_box = self.text("pasted") if isinstance(source, str) else None

        def take(event: object) -> None:
            if not isinstance(event, Imported):
                return
            self._show_import(event)
            # The user may have typed on while the job ran.
            if in_the_box == self.text("pasted") and not event.summary.stopped:
                self._tidy_the_box()

        self.start(say("reproduce.reading"), partial(importing, source, name), take)

    def _show_import(self, imported: Imported) -> None:
        summary = imported.summary
        run = summary.first
        if run is None:
            self.remarks = [*imported.remarks, say("reproduce.nothing_imported")]
            return
        self._forget_import()
        self.remarks = imported.remarks
        self.paste = summary.paste
        self.parts.show(self.paste.text if self.paste else "")
        has_parts = bool(self.parts.paste and run.capture and run.capture.parts)
        if has_parts or (summary.calls == 1 and not summary.stopped):
            self.replies = summary.first_ids
        else:
            self.log = imported
        self._show(run)
        self.desk.reveal("#log" if self.log else "#diagnosis")

    def _forget_import(self) -> None:
        self.paste = None
        self.log = None
        self.replies = []
        self.remarks = []
        self.parts.show("")

    def _tidy_the_box(self) -> None:
        """Empties the box of a long text, and of a log whose records may each have had a key. Else it is scrubbed."""
        if self.paste and len(self.text("pasted")) <= _MOST_CHARS_IN_THE_BOX:
            self._scrub_the_box(self.paste.scrubber)
        else:
            self.fields["pasted"] = ""
            self.notice = say("reproduce.box_emptied")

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

    def _correct(self, corrections: Corrections, roles: RoleCorrections | None = None) -> None:
        """Stores the ticket again with the corrections. New roles may change how many runs it has."""
        if not (self.paste and self.replies):
            raise InputError(say("page.stale_button"))
        runs = self.paste.stored(corrections, roles)
        self.replies = [run.id for run in runs]
        shown_id = self._subject().id
        self.subject = next((run for run in runs if run.id == shown_id), runs[0])
        self.view.stop()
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
