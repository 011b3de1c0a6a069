"""What one run is asked with: a draft, and what lies over it for that run alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Self

from workbench.diagnosis.faults import is_clean
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.ui.bench.draft import Draft

_QUESTION = ("input", "variables", "prompt.messages", "prompt.tools", "prompt.schema", "prompt.tool_choice")
"""What a case or a later turn brings along. All the rest is the draft's."""


@dataclass(frozen=True)
class Asking:
    draft: Draft
    overlay: Mapping[str, Any] = field(default_factory=dict)
    """Values at dotted paths: a case, a conversation, a branch or a seed."""
    earlier: tuple[Run, ...] = ()
    """The turns before it."""

    def preset(self) -> Preset:
        return self.draft.preset_with(self.overlay)

    def plus(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, overlay={**self.overlay, **changes})

    def fixed(self, edits: Mapping[str, Any]) -> Self:
        """Makes the edits in the draft, apart from those to a question that lies over it."""
        to_question = {path: value for path, value in edits.items() if path in _QUESTION and path in self.overlay}
        self.draft.edit({path: value for path, value in edits.items() if path not in to_question})
        return replace(
            self, overlay={path: value for path, value in self.overlay.items() if path not in edits} | to_question
        )

    def reseeded(self, step: int) -> Self:
        """One seed would write the same text each time."""
        preset = self.preset()
        seed = preset.decode_in_use().seed
        return self if seed is None or seed < 0 else self.plus({f"decode.{preset.profile_in_use()}.seed": seed + step})


@dataclass
class Batch:
    """The runs of one press of ×10."""

    greedy: bool
    runs: list[Run] = field(default_factory=list)

    @property
    def clean(self) -> int:
        return sum(map(is_clean, self.runs))


class OpenCase(NamedTuple):
    """A suite's case, which Run asks in place of the draft's own input."""

    draft: Draft
    title: str
    expected: str
    question: dict[str, Any]


def question_of(preset: Preset, draft: Draft, only: Collection[str] = _QUESTION) -> dict[str, Any]:
    """The preset's input, and whatever else of its question differs from the draft's."""
    values = preset.model_dump()
    question = {path: _at(values, path) for path in _QUESTION if path in ("input", *only)}
    return {path: value for path, value in question.items() if path == "input" or value != _at(draft.form, path)}


def without_question(preset: Preset, draft: Draft) -> Draft:
    """A new draft of the preset, which asks what `draft` asks."""
    own = Draft(preset, follows=False)
    own.edit({path: _at(draft.form, path) for path in _QUESTION})
    return own


def _at(values: Any, path: str) -> Any:
    return reduce(lambda table, key: table[key], path.split("."), values)
