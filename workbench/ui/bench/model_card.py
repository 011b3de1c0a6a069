"""What the model's chat template teaches, and where the draft contradicts it."""

from typing import TYPE_CHECKING, Any

from workbench.backends.local import chat_template
from workbench.messages import say
from workbench.prompt.inspection import FormatReport, inspect_format
from workbench.types.record import ModelInfo
from workbench.ui.frame.panel import Panel, action

if TYPE_CHECKING:
    from workbench.ui.bench.tab import Bench


class ModelCard(Panel):
    template = "bench/model_card"

    def __init__(self, bench: "Bench") -> None:
        super().__init__(bench.desk, "bench.card")
        self._bench = bench
        self._templates: dict[str, str | None] = {}
        """By model, for those whose template was read without loading them."""

    def report(self) -> FormatReport | None:
        """None until a template is known."""
        preview = self._bench.preview()
        if preview.problem:
            return None
        preset = self._bench.preset()
        model = preview.model
        if model.template or preset.prompt.template:
            return inspect_format(preset, model)
        if model.name in self._templates:
            return inspect_format(preset, ModelInfo(template=self._templates[model.name]))
        return None

    def context(self) -> dict[str, Any]:
        return {"report": self.report(), "is_local": self._bench.drafts.current.value("where.kind") == "local"}

    @action
    def read_template(self) -> None:
        """It needs none of the weights."""
        name = self._bench.preset().backend.model
        self.start(say("bench.card.reading"), lambda _: [{name: chat_template(name)}], self._templates.update)

    @action
    def use_own_format(self) -> None:
        if report := self.report():
            self._bench.drafts.current.edit(report.edits)
            self.notice = say("bench.card.in_use")
