"""Evaluating, comparing and tuning the preset that is on the Bench."""

import threading
from collections.abc import Callable, Generator, Iterator

import gradio as gr

from workbench.backends.protocol import Progress
from workbench.evals.compare import compare
from workbench.evals.evaluate import evaluate
from workbench.evals.export import csv_lines
from workbench.evals.measurements import Measurement, reports_of
from workbench.evals.tuning.tune import MOST_CALLS, Allowance, Tuning, tune
from workbench.evals.variants import Variant, variants
from workbench.storage.preset_files import check_name, find_preset, load_preset, preset_names, save_preset
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import Preset
from workbench.ui.bench.editor import Editor
from workbench.ui.session import Session, Sessions
from workbench.ui.suites.pairs import PairReview
from workbench.ui.suites.picker import SuitePicker
from workbench.ui.widgets import Values, complaint, file, on, panel, said
from workbench.views import evals


class Suites:
    def __init__(self, tab: gr.Tab, editor: Editor, sessions: Sessions, download: gr.HTML) -> None:
        self._editor, self._sessions, self._download = editor, sessions, download
        self._picker = picker = SuitePicker(tab, editor, sessions)
        with gr.Tabs(elem_id="suite-jobs"):
            with gr.Tab("Evaluate"):
                start = gr.Button("Run the Bench's preset on the suite", variant="primary", elem_id="evaluate")
            with gr.Tab("Compare"):
                with gr.Row():
                    self._others = gr.Dropdown(preset_names(), label="Beside these presets", multiselect=True, value=[])
                    hint = "temperature=0,0.7 or constrain=off,on or examples=0,3"
                    self._vary = gr.Textbox(label="Or vary a field", placeholder=hint, max_lines=1, scale=2)
                side_by_side = gr.Button("Compare with the Bench's preset", variant="primary", elem_id="compare")
            with gr.Tab("Tune"):
                with gr.Row():
                    self._name = gr.Textbox("my-tuned", label="Save it as", max_lines=1)
                    self._calls = gr.Number(MOST_CALLS, label="Most model calls", precision=0)
                    self._minutes = gr.Number(0, label="Most minutes (0 for no limit)")
                tuner = gr.Button("Tune the Bench's preset", variant="primary", elem_id="tune")
            with gr.Tab("Pairs", elem_id="pairs"):
                PairReview(picker, download)
        with gr.Column(elem_id="outcome"):
            self._chart = gr.Plot(show_label=False, container=False)
            self.outcome = panel()
            with gr.Row():
                as_csv, as_html = gr.Button("Download CSV", size="sm"), gr.Button("Download HTML", size="sm")
        shown = [picker.status, self._chart, self.outcome]
        on([start.click], self._evaluate, picker.inputs, shown)
        on([side_by_side.click], self._compare, [*picker.inputs, self._others, self._vary], shown)
        on([tuner.click], self._tune, [*picker.inputs, self._name, self._calls, self._minutes], shown)
        on([as_csv.click], self._csv, [], [download])
        on([as_html.click], self._html, [], [download])
        on([tab.select], lambda: gr.update(choices=preset_names()), [], [self._others])

    def _evaluate(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session, picker = self._sessions.of(request), self._picker
        yield from self._show(
            session,
            lambda cancel: evaluate(
                self._editor.preset(values), picker.suite(values, session), cancel, picker.pace(values, session)
            ),
        )

    def _compare(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session, picker = self._sessions.of(request), self._picker

        def job(cancel: threading.Event) -> Generator[Progress | Measurement]:
            chosen = variants(_lined_up(self._editor.preset(values), values[self._others]), values[self._vary] or "")
            return compare(chosen, picker.suite(values, session), cancel, picker.pace(values, session))

        yield from self._show(session, job)

    def _tune(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session, picker, name = self._sessions.of(request), self._picker, (values[self._name] or "").strip()

        def job(cancel: threading.Event) -> Generator[Progress | Measurement]:
            check_name(name)
            allowance = Allowance(values[self._calls] or 0, values[self._minutes] or None)
            suite, pace = picker.suite(values, session), picker.pace(values, session)
            return tune(self._editor.preset(values), suite, cancel, pace, allowance)

        result = yield from self._show(session, job)
        if isinstance(result, Tuning) and result.after:
            try:
                save_preset(result.preset, name)
                yield {picker.status: said(f"Saved as the preset {name}.")}
            except WorkbenchError as error:
                yield {picker.status: complaint(error)}

    def _show(
        self, session: Session, job: Callable[[threading.Event], Generator[Progress | Measurement]]
    ) -> Generator[Values, None, Measurement | None]:
        outcome: Measurement | None = yield from self._picker.working(session, job)
        if outcome:
            session.outcome = outcome
            html = evals.as_html(outcome, can_act=True)
            yield {self._picker.status: "", self._chart: evals.chart_of(outcome), self.outcome: html}
        return outcome

    def _csv(self, request: gr.Request) -> object:
        outcome = self._sessions.of(request).outcome
        return {self._download: file("results.csv", "".join(csv_lines(reports_of(outcome))))} if outcome else gr.skip()

    def _html(self, request: gr.Request) -> object:
        outcome = self._sessions.of(request).outcome
        return {self._download: file("results.html", evals.as_report(outcome))} if outcome else gr.skip()


def _lined_up(own: Preset, names: list[str]) -> list[Preset | Variant]:
    """The first is the baseline: the Bench's preset, unless the one that it was edited from is there."""
    others = [_beside(own, name) for name in sorted(names, key=lambda name: name != own.name)]
    return [others[0], Variant(f"{own.name} on the Bench", own), *others[1:]] if own.name in names else [own, *others]


def _beside(own: Preset, name: str) -> Preset:
    """A preset that names no backend runs on the Bench's."""
    if not (path := find_preset(name)):
        raise InputError(f"preset: none is named {name!r}")
    other = load_preset(path)
    named = other.backend.model_fields_set & {"model", "base_url"}
    return other if named else other.model_copy(update={"backend": own.backend})
