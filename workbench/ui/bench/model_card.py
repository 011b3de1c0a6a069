"""This module shows what a check measured, what the model's template teaches, and where the draft contradicts it."""

from typing import Any

from workbench.backends.local import chat_template
from workbench.backends.server import measured
from workbench.messages import say
from workbench.prompt.inspection import FormatReport, inspect_format
from workbench.types.errors import InputError
from workbench.types.measured import MeasuredFact
from workbench.types.record import ModelInfo
from workbench.ui.bench.workspace import Workspace
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action


class ModelCard(Panel):
    template = "bench/model_card"

    def __init__(self, desk: Desk, workspace: Workspace) -> None:
        super().__init__(desk, "bench.card")
        self._workspace = workspace
        self._templates: dict[str, str | None] = {}
        """The templates that were read without loading their model, by its name."""

    def report(self) -> FormatReport | None:
        """Returns what the template teaches, or None until a template is known."""
        preview = self._workspace.preview()
        if preview.problem:
            return None
        preset = self._workspace.preset()
        model = preview.model
        if model.template or preset.prompt.template:
            return inspect_format(preset, model)
        if model.name in self._templates:
            return inspect_format(preset, ModelInfo(template=self._templates[model.name]))
        return None

    def context(self) -> dict[str, Any]:
        is_local = self._workspace.drafts.current.value("where.kind") == "local"
        return {"report": self.report(), "is_local": is_local}

    def measured_facts(self) -> list[MeasuredFact]:
        """Returns what checks measured of the draft's server and model."""
        try:
            settings = self._workspace.preset().backend
        except InputError:
            return []
        return measured.recall(settings) if settings.base_url else []

    @action
    def forget_measured(self) -> None:
        measured.forget(self._workspace.preset().backend)
        self.notice = say("bench.card.forgotten")

    @action
    def read_template(self) -> None:
        """Fetches the model's chat template, which needs none of its weights."""
        name = self._workspace.preset().backend.model
        self.start(say("bench.card.reading"), lambda _: [{name: chat_template(name)}], self._templates.update)

    @action
    def use_own_format(self) -> None:
        if report := self.report():
            self._workspace.drafts.current.edit(report.edits)
            self.notice = say("bench.card.in_use")
