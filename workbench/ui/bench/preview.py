"""This module works out what the form shows while it is edited: token counts, lint notes, errors and the budget."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.backends.local import installation_problem
from workbench.backends.protocol import Backend
from workbench.engine.planner import Planner
from workbench.lint.notes import LintNote, lint
from workbench.messages import say
from workbench.prompt.budget import require_room
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Counts
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo
from workbench.types.rounds import Budget
from workbench.views.diff import TextChange, line_changes
from workbench.views.labels import labelled

_CHINESE = re.compile(r"[\u4e00-\u9fff]")


class Slimming(NamedTuple):
    """This is what the remedy `slim_tools` does to the tools' listing."""

    counts: Counts
    """The tokens of the tools as given, and as slimmed."""
    changes: list[TextChange]


@dataclass(frozen=True)
class Preview:
    problem: WorkbenchError | None = None
    model: ModelInfo = field(default_factory=ModelInfo)
    download: int | None = 0
    """The bytes that a run would fetch first. None where only the hub knows."""
    budget: Budget | None = None
    counts: dict[str, Counts] = field(default_factory=dict)
    """The tokens of each text, by the path of its control."""
    notes: list[LintNote] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    slimming: Slimming | None = None
    profile: str = "chat"
    """The decode profile that a run would use."""
    tool_names: list[str] = field(default_factory=list)

    def notes_under(self, *paths: str) -> list[LintNote]:
        """Returns the lint notes about these settings, or about any setting inside them."""
        prefixes = tuple(f"{path}." for path in paths)
        return [note for note in self.notes if f"{note.field}.".startswith(prefixes)]


def preview(preset: Preset, backend: Backend) -> Preview:
    """Returns the preview of the preset's first round. Nothing is loaded or run."""
    planner = Planner(preset, backend)
    filled = preset.filled()
    ask = planner.first()
    budget, rendered = planner.measure(ask)
    parts = ask.conversation.parts
    texts = {
        "input": [filled.input],
        "prompt.contract": [parts.get("contract", "")],
        "prompt.examples": [parts.get("few-shot", "")],
        "prompt.tools": [parts.get("tools", "")],
        "prompt.schema": [parts.get("schema", "")],
        "prompt.messages": [parts.get("messages", "")],
    }
    hints = list(rendered.warnings)
    if "smollm2" in preset.backend.model.lower() and _CHINESE.search(filled.prompt.contract + filled.input):
        hints.append(say("bench.weak_in_chinese"))
    if backend.capabilities.loads_weights and (missing := installation_problem()):
        hints.append(missing)
    try:
        require_room(budget)
    except InputError as error:
        hints.append(labelled(error))
    return Preview(
        model=backend.model,
        budget=budget,
        counts={path: backend.count(text) for path, text in texts.items() if any(text)},
        notes=lint(preset, backend.model, backend.count),
        hints=hints,
        profile=preset.profile_in_use(),
        tool_names=[tool["function"]["name"] for tool in preset.prompt.offered_tools()],
        slimming=_slimming(Toolset.for_preset(preset), backend),
    )


def _slimming(toolset: Toolset, backend: Backend) -> Slimming | None:
    if not (toolset.slimmed and toolset.shown):
        return None
    as_given = Toolset.of(toolset.original).listing()
    as_slimmed = toolset.listing()
    return Slimming(backend.count([as_given, as_slimmed]), line_changes(as_given, as_slimmed))
