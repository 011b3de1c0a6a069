"""Handing on the run that is on show: as a report or an export, into a suite, or into the tour."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr

from workbench.evals.suites.saving import add_run
from workbench.tour.scenes import add_scene
from workbench.types.errors import WorkbenchError
from workbench.ui.session import Session, Sessions
from workbench.ui.widgets import Values, complaint, file, on, panel, said
from workbench.views import exports
from workbench.views.report import run_report

_FORMS: dict[exports.ExportKind, str] = {"json": "JSON", "curl": "curl", "python": "Python", "pytest": "pytest"}


class Sharing:
    def __init__(self, sessions: Sessions, download: gr.HTML) -> None:
        self._sessions, self._download = sessions, download
        with gr.Row(equal_height=True):
            report = gr.Button("Download the report", variant="primary", size="sm", elem_id="report")
            self._private = gr.Checkbox(label="Leave out the prompt's text", container=False)
        with gr.Row():
            forms = {gr.Button(title, size="sm", min_width=70): form for form, title in _FORMS.items()}
        with gr.Row(equal_height=True):
            self._suite = gr.Textbox("my-cases", label="Suite", max_lines=1, min_width=100)
            hint = "This run's own. Or: no call, or calls as JSON"
            self._expect = gr.Textbox(label="Right answer", placeholder=hint, max_lines=1, scale=2)
            to_suite = gr.Button("Add to the suite", size="sm", min_width=100)
        with gr.Row(equal_height=True):
            self._caption = gr.Textbox(label="Caption", placeholder="The verdict", max_lines=1, scale=3)
            to_tour = gr.Button("Add to the tour", size="sm", min_width=100)
        self._status = panel()
        self._jobs: dict[Any, Callable[[Values, Session], Values]]
        self._jobs = {report: self._report, to_suite: self._to_suite, to_tour: self._to_tour}
        self._jobs |= {button: partial(self._export, form) for button, form in forms.items()}
        fields = [self._private, self._suite, self._expect, self._caption]
        on([button.click for button in self._jobs], self._share, fields, [download, self._status])

    def _share(self, values: Values, request: gr.Request, click: gr.EventData) -> Values:
        session = self._sessions.of(request)
        if session.cancel in session.streaming:
            return {self._status: complaint("Wait until the run has ended, or stop it.")}
        try:
            return {self._status: ""} | self._jobs[click.target](values, session)
        except WorkbenchError as error:
            return {self._status: complaint(error)}

    def _report(self, values: Values, session: Session) -> Values:
        html = run_report(session.run, with_prompt=not values[self._private], search=session.search)
        return {self._download: file(exports.file_name(session.run, "json").replace(".json", ".html"), html)}

    def _export(self, form: exports.ExportKind, _: Values, session: Session) -> Values:
        return {self._download: file(exports.file_name(session.run, form), exports.export_run(session.run, form))}

    def _to_suite(self, values: Values, session: Session) -> Values:
        name = (values[self._suite] or "").strip()
        case = add_run(name, session.run, values[self._expect] or "")
        ending = "." if case.expected else ", with no right answer: it is run but not scored."
        return {self._status: said(f"Added to {name}{ending}")}

    def _to_tour(self, values: Values, session: Session) -> Values:
        add_scene(session.run, values[self._caption] or "")
        return {self._status: said("Added as the tour's last scene.")}
