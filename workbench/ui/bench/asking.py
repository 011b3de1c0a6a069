"""What one run is asked with: a draft, and what lies over it for that run alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Self

from workbench.evals.results import Result
from workbench.evals.suites.case import Case, Expected
from workbench.host.scrubber import scrubbed
from workbench.runs.jobs import Job
from workbench.runs.one_offs import seed_of, seed_path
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
        seed = seed_of(preset)
        return self if seed is None else self.plus({seed_path(preset): seed + step})

    def laid_over(self) -> dict[str, Any]:
        """The draft's own values beneath a branch or a seed."""
        paths = [path for path in self.overlay if path not in _QUESTION]
        question = {path: value for path, value in self.overlay.items() if path in _QUESTION}
        own = self.draft.preset_with(question).model_dump()
        return {path: _at(own, path) for path in paths}

    def as_in(self, run: Run) -> Self:
        """With the values that held for that run alone."""
        values = run.preset.model_dump() if run.preset else {}
        return self.plus({path: _at(values, path) for path in run.laid_over}) if values and run.laid_over else self

    def edited_since(self, run: Run, paths: Collection[str]) -> dict[str, Any]:
        """The run's values at those of the paths where this now asks something else."""
        then = (run.preset or self.preset()).model_dump()
        now = scrubbed(self.preset()).model_dump()  # As a stored run is.
        return {path: _at(then, path) for path in paths if _at(then, path) != _at(now, path)}

    def earlier_question(self, run: Run) -> dict[str, Any]:
        """Those parts of the run's question that were edited after it."""
        return self.edited_since(run, _QUESTION)

    def with_seed_of(self, run: Run) -> Self:
        seed = seed_of(run.preset) if run.preset else None
        preset = self.preset()
        return self if seed in (None, seed_of(preset)) else self.plus({seed_path(preset): seed})


@dataclass
class Batch:
    """The runs of one press of ×10."""

    greedy: bool
    runs: list[Run] = field(default_factory=list)
    job: Job | None = None
    gave_up: bool = False
    """A run failed in a way in which all the others would."""


class OpenCase(NamedTuple):
    """A suite's case, which Run asks in place of the draft's own input."""

    draft: Draft
    title: str
    expected: str
    question: Mapping[str, Any]
    right_answer: Expected | None = None

    def result_of(self, run: Run, asking: Asking) -> Result | None:
        """Judges a run that asked this case. None for any other, and where no right answer is known."""
        is_asked = all(asking.overlay.get(path) == value for path, value in self.question.items())
        if not self.right_answer or not is_asked or asking.earlier:
            return None
        return Result.of(Case(id="", input="", expected=self.right_answer), run, seconds=0)


def question_of(preset: Preset, draft: Draft, only: Collection[str] = _QUESTION) -> dict[str, Any]:
    """The preset's input, and whatever else of its question differs from the draft's."""
    values = preset.model_dump()
    question = {path: _at(values, path) for path in _QUESTION if path in ("input", *only)}
    return {path: value for path, value in question.items() if path == "input" or value != _at(draft.form, path)}


def without_question(preset: Preset, draft: Draft) -> Preset:
    """The preset, asking what `draft` asks. Raises InputError."""
    values = draft.preset().model_dump()
    return preset.edited({path: _at(values, path) for path in _QUESTION})


def _at(values: Any, path: str) -> Any:
    """None where the path leads nowhere, as it does into a profile that is not set."""
    return reduce(lambda table, key: table.get(key) if isinstance(table, dict) else None, path.split("."), values)
