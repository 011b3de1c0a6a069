"""This module starts the Bench's runs: a single one, a batch of repeats, a fix and a branch."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.backends.choose import open_backend
from workbench.capture.rerun.repeats import repeat_until
from workbench.diagnosis.faults import will_fail_again
from workbench.engine.events import Event, Finished
from workbench.fixes.offers import Fix, fixes
from workbench.messages import say
from workbench.runs import one_offs
from workbench.runs.jobs import Job
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.ui.bench.draft import Form
from workbench.ui.bench.run_setup import RunSetup
from workbench.ui.bench.workspace import Workspace
from workbench.ui.run.view import RunView

REPEATS = 10


@dataclass
class Batch:
    """These are the runs of one press of ×10."""

    greedy: bool
    """The temperature is 0, so another seed changes nothing."""
    runs: list[Run] = field(default_factory=list)
    job: Job | None = None

    @property
    def gave_up(self) -> bool:
        """Says whether the last run failed in a way in which all the others would."""
        return bool(self.runs) and will_fail_again(self.runs[-1])

    def is_done(self) -> bool:
        return len(self.runs) >= REPEATS or self.gave_up

    def keep(self, choices: list[Run]) -> None:
        """Keeps a reply's first choice, which is the one that the Bench shows."""
        self.runs.append(choices[0])


class AppliedFix(NamedTuple):
    """This is what Undo of a fix needs: the run that was fixed, and the draft's form just after the fix."""

    run_before: Run
    form_after: Form


class Runner:
    def __init__(self, workspace: Workspace, view: RunView) -> None:
        self._workspace = workspace
        self._view = view
        self.batch: Batch | None = None
        self.last_fix: AppliedFix | None = None
        self.last_setup = workspace.next_setup()
        """What was tried last, which Send anyway tries again."""

    def ask(
        self,
        setup: RunSetup,
        *,
        parent: Run | None = None,
        label: str = "",
        send_anyway: bool = False,
        on_run: Callable[[], None] | None = None,
    ) -> None:
        """Starts one run. `on_run` is called when it has finished.

        A run with a `parent` comes from a fix, a branch or a next turn. Unlike Run, those buttons announce no download,
        so such a run is refused if it needs one.
        """

        def take(event: Event) -> None:
            if isinstance(event, Finished):
                self._workspace.remember(event.run, setup)
                if on_run:
                    on_run()

        self.last_setup = setup
        self._view.desk.reveal("#results .verdict")
        with self._view.reporting():
            if parent:
                self._workspace.download_sizes.refuse_any(setup.preset().backend)
            work = self._work(setup, parent, send_anyway=send_anyway)
            self._view.play(say("bench.running", name=self._workspace.drafts.name), work, label, take)

    def repeat(self) -> None:
        """Starts a batch of runs that differ in their seed alone. Raises InputError."""
        first_setup = self._workspace.next_setup()
        setups = [first_setup.reseeded(step) for step in range(REPEATS)]
        works = [self._work(setup, None) for setup in setups]
        batch = Batch(greedy=first_setup.preset().decode_in_use().temperature == 0)
        unfinished_setups = iter(setups)

        def send_next(stop: threading.Event) -> Iterator[Event]:
            next_work = works[len(batch.runs)]
            return next_work(stop)

        def work(stop: threading.Event) -> Iterator[Event]:
            return repeat_until(batch.is_done, send_next, batch.keep, stop)

        def take(event: Event) -> None:
            if isinstance(event, Finished):
                self._workspace.remember(event.run, next(unfinished_setups))

        self.batch = batch
        self.last_setup = setups[0]
        self._view.play(say("bench.repeating", name=self._workspace.drafts.name, count=REPEATS), work, on_event=take)
        batch.job = self._view.job

    def apply_fix(self, run: Run, setup: RunSetup, fix: Fix) -> None:
        """Edits the draft and asks the same again, so that before and after differ in the fix alone."""
        earlier_question = setup.earlier_question(run)
        setup = setup.plus(earlier_question)
        edits = _edits_for_the_draft(fix, run, setup)
        setup = setup.apply_edits(edits)
        changes_the_seed = any(path.endswith(".seed") for path in edits)
        if not changes_the_seed:
            setup = setup.with_seed_of(run)
        self.last_fix = AppliedFix(run, setup.draft.form)
        label = say("bench.earlier_question") if earlier_question else ""
        self._ask_beside(run, setup, label)

    @property
    def can_undo_fix(self) -> bool:
        """Says whether the last fix is still the last thing that was done to the current draft."""
        return self.last_fix is not None and self.last_fix.form_after is self._workspace.drafts.current.form

    def undo_fix(self) -> None:
        if self.last_fix and self.can_undo_fix:
            self._workspace.drafts.current.undo()
            self._view.show(self.last_fix.run_before)
            self.last_fix = None

    def branch(self, run: Run, setup: RunSetup, prefill: str) -> None:
        self._ask_beside(run, setup.plus({one_offs.PREFILL: prefill}), say("view.label.branch"))

    def _ask_beside(self, before: Run, setup: RunSetup, label: str) -> None:
        """Starts a run, and compares it with `before` once it has ended."""

        def compare() -> None:
            if self._view.following:
                self._view.previous = before
                self._view.fields["pane"] = "previous"

        self.ask(setup, parent=before, label=label, on_run=compare)

    def _work(
        self, setup: RunSetup, parent: Run | None, *, send_anyway: bool = False
    ) -> Callable[[threading.Event], Iterator[Event]]:
        """Returns the work of one run. The draft is read now, so later edits do not reach the run."""
        preset = setup.preset()
        backend = open_backend(preset.backend, self._workspace.keys.key(preset.backend))
        parent_id = parent.id if parent else None
        replaced = setup.values_replaced_by_one_offs()
        return lambda stop: one_offs.start(preset, replaced, backend, stop, send_anyway=send_anyway, parent=parent_id)


def _edits_for_the_draft(fix: Fix, run: Run, setup: RunSetup) -> Mapping[str, Any]:
    """Returns the fix's edits. If the draft has changed since the run, they are worked out again to keep newer text."""
    preset = setup.preset()
    if run.preset == preset:
        return fix.edits
    for fresh_fix in fixes(run.model_copy(update={"preset": preset})):
        if fresh_fix.name == fix.name:
            return fresh_fix.edits
    if setup.old_values_of_edited(run, fix.edits):
        raise InputError(say("bench.fix_is_outdated"))
    return fix.edits
