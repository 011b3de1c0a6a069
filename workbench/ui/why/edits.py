"""This panel tries the edits that an explanation suggests on a suite, lists their results, and applies one."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.backends.choose import capabilities_of
from workbench.backends.local import download_size
from workbench.evals.runner import Pace
from workbench.evals.suites.suite import Suite, find_suite, load_suite, suite_names
from workbench.evals.tuning.tried_edits import TriedEdit, TriedEdits, try_edits
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.why.scales import KeyFor
from workbench.ui.why.workspace_access import DraftAccess, WorkspaceAccess
from workbench.why.values import Explanation, Question

_NO_SUITE = ""
_OF_THE_GRID = "grid/"
"""In the list of suites, this stands for the cases of the grid. No saved suite's name has a slash."""


@dataclass
class Trial:
    """These are the edits that were tried for one explanation."""

    draft: DraftAccess
    preset: Preset
    """The draft as it was when they were tried."""
    suite: str
    results: TriedEdits = field(default_factory=TriedEdits)
    forms_after: dict[int, object] = field(default_factory=dict)
    """The draft's form just after each edit was applied, by the edit's number."""

    @property
    def is_stale(self) -> bool:
        return not self.draft.holds(self.preset)

    def can_undo(self, tried: TriedEdit) -> bool:
        """Says whether applying this edit is still the last thing that was done to the draft."""
        return self.forms_after.get(tried.number) is self.draft.form

    def can_apply(self, tried: TriedEdit) -> bool:
        try:
            return tried.edit.fits(self.draft.preset())
        except InputError:
            return False


@dataclass
class Explained:
    """This is a run with its explanation, and with the edits that were tried for it."""

    run: Run
    question: Question
    explanation: Explanation
    trial: Trial | None = None


class _Row(NamedTuple):
    tried: TriedEdit
    can_apply: bool
    can_undo: bool
    was_applied: bool


class Edits(Panel):
    template = "why/edits"

    def __init__(
        self, desk: Desk, workspace: WorkspaceAccess, key_for: KeyFor, explained: Callable[[], Explained | None]
    ) -> None:
        """`explained` returns the explanation on show."""
        super().__init__(desk, "bench.why.edits", suite=_NO_SUITE)
        self._workspace = workspace
        self._key_for = key_for
        self._explained = explained
        self._grid_suite: Suite | None = None
        self._trials_begun = 0

    def target(self) -> str:
        explained = self._explained()
        return f"{explained.run.id} {explained.explanation.expected} {self._trials_begun}" if explained else ""

    def use_grid(self, suite: Suite) -> None:
        """Picks the cases of the Suites tab's grid, which may be a sample, typed or uploaded."""
        self._grid_suite = suite
        self.fields["suite"] = _OF_THE_GRID

    def try_if_free(self, explained: Explained) -> None:
        """Tries the edits on a model of this machine. A whole suite goes to a server only at a press of its own."""
        settings = self._workspace.draft_of(explained.run).preset().backend
        if not capabilities_of(settings).transport:
            self._try(explained)

    @action
    def try_again(self) -> None:
        self._try(self._on_show())

    @action
    def apply(self, number: int) -> None:
        trial, tried = self._pressed_on(number)
        if not trial.can_apply(tried):
            raise InputError(say("edits.no_longer_fits", edit=tried.edit.title))
        self._workspace.go_to_draft_of(self._on_show().run)
        trial.draft.edit(tried.edit.changes(trial.draft.preset()))
        trial.forms_after[number] = trial.draft.form

    @action
    def take_back(self, number: int) -> None:
        trial, tried = self._pressed_on(number)
        if not trial.can_undo(tried):
            raise InputError(say("page.stale_button"))
        trial.draft.undo()

    def context(self) -> dict[str, Any]:
        suites: list[str | tuple[str, str]] = [(_NO_SUITE, say("why_page.edits.no_suite"))]
        if self._grid_suite is not None:
            label = say("why_page.edits.grid", suite=self._grid_suite.name, count=len(self._grid_suite))
            suites.append((_OF_THE_GRID, label))
        explained = self._explained()
        trial = explained.trial if explained else None
        return {"suites": [*suites, *suite_names()], "trial": trial, "rows": _rows(trial) if trial else []}

    def _try(self, explained: Explained) -> None:
        draft = self._workspace.draft_of(explained.run)
        preset = draft.preset()
        if download_size(preset.backend) != 0:
            raise InputError(say("view.model_is_gone", model=preset.backend.model))
        key = self._key_for(preset.backend)
        name = self.text("suite")
        grid_suite = self._grid_suite if name == _OF_THE_GRID else None
        # By name alone: a path here would let a visitor read files.
        is_saved = bool(name) and grid_suite is None
        if is_saved and not find_suite(name):
            raise InputError(about("suite", say("suites.no_such_suite", name=name)))
        trial = Trial(draft, preset, name)

        def work(stop: threading.Event) -> Iterator[object]:
            suite = load_suite(name, presets=[preset]) if is_saved else grid_suite
            pace = Pace(keys=lambda _: key)
            yield from try_edits(explained.explanation, explained.question.preset, preset, suite, stop, pace)

        def take(event: object) -> None:
            if isinstance(event, TriedEdits):
                trial.results = event

        explained.trial = trial
        self._trials_begun += 1
        self.start(say("why_page.edits.trying"), work, take)

    def _on_show(self) -> Explained:
        explained = self._explained()
        if explained is None:
            raise InputError(say("page.stale_button"))
        return explained

    def _pressed_on(self, number: int) -> tuple[Trial, TriedEdit]:
        if trial := self._on_show().trial:
            for tried in trial.results.edits:
                if tried.number == number:
                    return trial, tried
        raise InputError(say("page.stale_button"))


def _rows(trial: Trial) -> list[_Row]:
    return [
        _Row(tried, trial.can_apply(tried), trial.can_undo(tried), tried.number in trial.forms_after)
        for tried in trial.results.edits
    ]
