"""Handing on the run that is on show: as a report or an export, into a suite, or into the tour."""

import gradio as gr

from workbench.errors import WorkbenchError
from workbench.lab.suites.saving import add_run
from workbench.tour.scenes import add_scene
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values, complaint, file, on, panel, said
from workbench.views import exports
from workbench.views.report import run_report

_FORMS: dict[exports.Form, str] = {"json": "JSON", "curl": "curl", "python": "Python", "pytest": "pytest"}


class Sharing:
    def __init__(self, sessions: Sessions, download: gr.HTML) -> None:
        self._sessions, self._download = sessions, download
        with gr.Row(equal_height=True):
            report = gr.Button("Download the report", variant="primary", size="sm", elem_id="report")
            self._private = gr.Checkbox(label="Leave out the prompt's text", container=False)
        with gr.Row():
            self._forms: Values = {gr.Button(title, size="sm", min_width=70): form for form, title in _FORMS.items()}
        with gr.Row(equal_height=True):
            self._suite = gr.Textbox("my-cases", label="Suite", max_lines=1, min_width=100)
            hint = "This run's own. Or: no call, or calls as JSON"
            self._expect = gr.Textbox(label="Right answer", placeholder=hint, max_lines=1, scale=2)
            to_suite = gr.Button("Add to the suite", size="sm", min_width=100)
        with gr.Row(equal_height=True):
            self._caption = gr.Textbox(label="Caption", placeholder="The verdict", max_lines=1, scale=3)
            to_tour = gr.Button("Add to the tour", size="sm", min_width=100)
        self._status = panel()
        on([report.click], self._report, [self._private], [download])
        on([button.click for button in self._forms], self._export, [], [download, self._status])
        on([to_suite.click], self._to_suite, [self._suite, self._expect], [self._status])
        on([to_tour.click], self._to_tour, [self._caption], [self._status])

    def _report(self, values: Values, request: gr.Request) -> Values:
        run = self._sessions.of(request).run
        name = exports.file_name(run, "json").replace(".json", ".html")
        return {self._download: file(name, run_report(run, with_prompt=not values[self._private]))}

    def _export(self, request: gr.Request, click: gr.EventData) -> Values:
        run, form = self._sessions.of(request).run, self._forms[click.target]
        try:
            return {self._download: file(exports.file_name(run, form), exports.export_run(run, form)), self._status: ""}
        except WorkbenchError as error:
            return {self._status: complaint(error)}

    def _to_suite(self, values: Values, request: gr.Request) -> str:
        name = (values[self._suite] or "").strip()
        try:
            case = add_run(name, self._sessions.of(request).run, values[self._expect] or "")
        except WorkbenchError as error:
            return complaint(error)
        return said(
            f"Added to {name}" + ("." if case.expected else ", with no right answer: it is run but not scored.")
        )

    def _to_tour(self, values: Values, request: gr.Request) -> str:
        try:
            add_scene(self._sessions.of(request).run, values[self._caption] or "")
        except WorkbenchError as error:
            return complaint(error)
        return said("Added as the tour's last scene.")
