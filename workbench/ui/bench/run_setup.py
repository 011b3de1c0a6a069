"""This module says what one run is started with: a draft, and the values that lie over it for that run alone.

These values are the overlay. They never change the draft, and are of two kinds:

- The question, which a suite's case or a later turn brings along.
- One-offs: a branch's prefill, or a seed. The run stores the draft's values that they replaced in `Run.laid_over`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from workbench.host.scrubber import scrubbed
from workbench.runs.one_offs import seed_of, seed_path
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.ui.bench.draft import Draft

_QUESTION = ("input", "variables", "prompt.messages", "prompt.tools", "prompt.schema", "prompt.tool_choice")
"""These settings make up the question, which a case or a later turn brings along. All others are the draft's."""


@dataclass(frozen=True)
class RunSetup:
    draft: Draft
    overlay: Mapping[str, Any] = field(default_factory=dict)
    """The values that lie over the draft, by dotted path."""
    earlier_turns: tuple[Run, ...] = ()

    def preset(self) -> Preset:
        return self.draft.preset_with(self.overlay)

    def plus(self, changes: Mapping[str, Any]) -> Self:
        """Returns the setup with more values in its overlay."""
        return replace(self, overlay={**self.overlay, **changes})

    def apply_edits(self, edits: Mapping[str, Any]) -> Self:
        """Makes the edits, and returns the new setup.

        An edit to a part of the question that the overlay holds is made in the overlay. Any other is made in the draft.
        """
        # The edited paths leave the overlay first, since an old value there would hide an edit to the draft.
        overlay = {path: value for path, value in self.overlay.items() if path not in edits}
        draft_edits = {}
        for path, value in edits.items():
            if path in _QUESTION and path in self.overlay:
                overlay[path] = value
            else:
                draft_edits[path] = value
        self.draft.edit(draft_edits)
        return replace(self, overlay=overlay)

    def reseeded(self, step: int) -> Self:
        """Returns the setup with its seed raised by `step`, since one seed would write the same text each time."""
        preset = self.preset()
        seed = seed_of(preset)
        if seed is None:
            return self
        return self.plus({seed_path(preset): seed + step})

    def values_replaced_by_one_offs(self) -> dict[str, Any]:
        """Returns the draft's own values at the paths of the one-offs. They are stored as `Run.laid_over`."""
        question = {path: value for path, value in self.overlay.items() if path in _QUESTION}
        draft_values = self.draft.preset_with(question).model_dump()
        return {path: _value_at(draft_values, path) for path in self.overlay if path not in _QUESTION}

    def with_one_offs_of(self, run: Run) -> Self:
        """Returns the setup with that run's one-offs added to its overlay."""
        if not run.preset or not run.laid_over:
            return self
        run_values = run.preset.model_dump()
        return self.plus({path: _value_at(run_values, path) for path in run.laid_over})

    def old_values_of_edited(self, run: Run, paths: Collection[str]) -> dict[str, Any]:
        """Returns the values that the run had, for those of the paths that have been edited since."""
        then = (run.preset or self.preset()).model_dump()
        # A stored run holds no keys, so they must not count as a difference.
        now = scrubbed(self.preset()).model_dump()
        return {path: _value_at(then, path) for path in paths if _value_at(then, path) != _value_at(now, path)}

    def earlier_question(self, run: Run) -> dict[str, Any]:
        """Returns the run's own values for those parts of its question that were edited after it."""
        return self.old_values_of_edited(run, _QUESTION)

    def with_seed_of(self, run: Run) -> Self:
        """Returns the setup with the run's seed, if the run had one."""
        seed = seed_of(run.preset) if run.preset else None
        preset = self.preset()
        if seed is None or seed == seed_of(preset):
            return self
        return self.plus({seed_path(preset): seed})


def question_of(preset: Preset, draft: Draft, only: Collection[str] = _QUESTION) -> dict[str, Any]:
    """Returns an overlay with the preset's input, and whatever else of its question differs from the draft's.

    `only` limits which paths are compared. The input is always included.
    """
    values = preset.model_dump()
    question = {"input": values["input"]}
    for path in _QUESTION:
        value = _value_at(values, path)
        if path in only and value != _value_at(draft.form, path):
            question[path] = value
    return question


def with_question_of(draft: Draft, preset: Preset) -> Preset:
    """Returns the preset with the draft's question in place of its own. Raises InputError."""
    values = draft.preset().model_dump()
    return preset.edited({path: _value_at(values, path) for path in _QUESTION})


def _value_at(values: Any, path: str) -> Any:
    """Returns the value at a dotted path, or None if the path leads nowhere, as into a profile that is not set."""
    for key in path.split("."):
        if not isinstance(values, dict):
            return None
        values = values.get(key)
    return values
