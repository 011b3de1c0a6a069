"""What the form shows while it is edited: token counts, lint notes, errors and the share of the window."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import gradio as gr

from workbench.backends.local import download_size
from workbench.backends.protocol import Backend
from workbench.engine.planner import Planner
from workbench.lint.notes import lint
from workbench.prompt.budget import require_room
from workbench.prompt.toolset import Toolset
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.ui.bench.editor import Editor
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values
from workbench.views.diff import line_changes
from workbench.views.html import render

_WEAK_IN_CHINESE = "The default model is weak in Chinese; for real work, choose one that was trained on it."


@dataclass(frozen=True)
class Preview:
    editor: Editor
    sessions: Sessions
    gauge: gr.HTML
    slimming: gr.HTML
    run_button: gr.Button

    @property
    def outputs(self) -> list[gr.HTML | gr.Button]:
        return [self.gauge, self.slimming, self.run_button, *(box for _, box in self.editor.form.headings.values())]

    def refresh(self, values: Values, request: gr.Request) -> Values:
        session = self.sessions.of(request)
        session.draft = {control: values[control] for control in self.editor.components}
        try:
            preset = self.editor.preset(values)
            backend = self.editor.backend(preset, values, session, to_run=False)
            shown = self._counted(preset, backend)
            button = _run_label(preset)
        except WorkbenchError as error:
            shown, button = self._refused(str(error)), "Run"
        return shown | {self.run_button: "Replay" if values[self.editor.model.kind] == "Replay" else button}

    def _counted(self, preset: Preset, backend: Backend) -> Values:
        toolset = Toolset.for_preset(preset)
        planner = Planner(preset, backend)
        ask = planner.first()
        (budget, rendered), parts = planner.measure(ask), ask.conversation.parts
        texts = {
            "input": [preset.input],
            "prompt.contract": [parts.get("contract", "")],
            "prompt.examples": [block.input + block.output for block in preset.prompt.examples if block.enabled],
            "prompt.tools": [parts.get("tools", "")],
            "prompt.schema": [parts.get("schema", "")],
            "prompt.messages": [parts.get("messages", "")],
        }
        notes = lint(preset, backend.model, backend.count)
        shown: Values = {}
        for path, (title, box) in self.editor.form.headings.items():
            counts = backend.count([text for text in texts.get(path, []) if text])
            own = [note for note in notes if self._place(note.field) == path]
            shown[box] = render("heading", title=title, tokens=counts.tokens, exact=counts.exact, problem="", notes=own)
        hints = [*_hints(preset), *rendered.warnings]
        try:
            require_room(budget)
        except InputError as error:
            hints.append(str(error))
        shown[self.gauge] = render("gauge", problem="", budget=budget, model=backend.model.label, hints=hints)
        return shown | {self.slimming: _slimming(toolset, backend) if toolset.slimmed and toolset.shown else ""}

    def _refused(self, problem: str) -> Values:
        place = self._place(problem.partition(":")[0])
        shown: Values = {
            box: render("heading", title=title, tokens=[], problem=problem * (path == place), notes=[])
            for path, (title, box) in self.editor.form.headings.items()
        }
        return shown | {self.gauge: render("gauge", problem=problem, hints=[])}

    def _place(self, field: str) -> str:
        """The heading that a field's notes go under."""
        fallback = "remedies" if field.startswith("recovery") else "prompt.contract" * field.startswith("prompt")
        return next((path for path in self.editor.form.headings if f"{field}.".startswith(f"{path}.")), fallback)


def _run_label(preset: Preset) -> str:
    size = download_size(preset.backend)
    if size is None:
        return "Run (downloads the model)"
    return f"Run (downloads {size / 1e9:.1f} GB)" if size else "Run"


def _hints(preset: Preset) -> Iterable[str]:
    default = preset.backend.model == DEFAULT_MODEL or "smollm2" in preset.backend.model.lower()
    if default and re.search(r"[\u4e00-\u9fff]", preset.prompt.contract + preset.input):
        yield _WEAK_IN_CHINESE


def _slimming(toolset: Toolset, backend: Backend) -> str:
    listings = Toolset.of(toolset.original).listing(), toolset.listing()
    counts = backend.count(listings)
    before, after = counts.tokens
    return render("slimming", before=before, after=after, exact=counts.exact, changes=line_changes(*listings))
