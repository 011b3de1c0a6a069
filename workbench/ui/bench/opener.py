"""This module brings a preset, a run or a suite's case onto the Bench, and finds the draft that each belongs in."""

from workbench.capture.as_preset import preset_of_run
from workbench.capture.own_backend import own_backend
from workbench.evals.suites.case import Expected
from workbench.host.notices import notices_to
from workbench.messages import say
from workbench.runs import one_offs
from workbench.runs.turns import thread
from workbench.storage.preset_versions import without_version
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.ui.bench.draft import Draft, without_backend
from workbench.ui.bench.files import PresetFiles
from workbench.ui.bench.run_setup import RunSetup, question_of, with_question_of
from workbench.ui.bench.workspace import OpenCase, Workspace
from workbench.ui.run.view import RunView


class Opener:
    def __init__(self, workspace: Workspace, view: RunView, files: PresetFiles) -> None:
        """Runs are shown in `view`. What there is to say about a draft is said in `files`."""
        self._desk = view.desk
        self._workspace = workspace
        self._drafts = workspace.drafts
        self._view = view
        self._files = files

    def open_preset(self, preset: Preset) -> None:
        """Opens a version or a variant of a preset."""
        self._open_under_its_name(preset)
        self._desk.go("bench")

    def open_run(self, run: Run) -> None:
        """Shows the run beside its preset, which is a new draft unless one still holds it."""
        run = one_offs.with_branch_told(run)
        if not self._workspace.is_unedited_since(run):
            self._add_draft_of(run)
            # The thread ends with the run itself.
            earlier_turns = tuple(thread(run)[:-1])
            self._workspace.remember(run, RunSetup(self._drafts.current, earlier_turns=earlier_turns))
        self._drafts.take_up(self._workspace.setups[run.id].draft)
        self._view.show(run)
        self._desk.go("bench")

    def open_case(
        self, run: Run, title: str, expected: str, right_answer: Expected | None, variant: Preset | None = None
    ) -> None:
        """Lays the case over the current draft. If another preset ran the case, a later fix opens that one.

        Given the `variant` that ran the case, it lays the case over that at once.
        """
        if variant:
            self._open_beside(variant)
        draft = self._drafts.current
        preset = self._preset_of(run)
        question = question_of(preset, draft)
        self._workspace.last_case = OpenCase(draft, title, expected, question, right_answer)
        if variant is None and preset.name != draft.value("name"):
            draft = Draft(preset, follows=False)
        self._workspace.remember(run, RunSetup(draft, question))
        self._view.show(run, title)
        self._desk.go("bench")

    def take_up(self, run: Run) -> RunSetup:
        """Goes to the draft that made the run, to ask something more of it. Returns the run's setup."""
        workspace = self._workspace
        self._view.refuse_while_busy()
        if self._desk.tab != "bench" or run.id not in workspace.setups:
            self.open_run(run)
        setup = workspace.setups[run.id]
        case = workspace.last_case
        # The very same object means that `open_case` made this setup, or that Run asked that case.
        if case and case.question is setup.overlay:
            if not self._drafts.holds(setup.draft):
                setup = self._open_preset_of_case(setup.draft.preset())
                workspace.setups[run.id] = setup
            workspace.last_case = case._replace(draft=setup.draft, question=setup.overlay)
        self._drafts.take_up(setup.draft)
        return setup

    def _add_draft_of(self, run: Run) -> None:
        """The new draft keeps the run's backend only if the user chose that backend."""
        preset = self._preset_of(run)
        is_recorded = run.id == self._desk.launch.recorded.id
        backend = None if is_recorded else own_backend(run, preset)
        if backend:
            self._drafts.add(preset.model_copy(update={"backend": backend}), keeps_backend=True)
        else:
            self._drafts.add(without_backend(preset))

    def _preset_of(self, run: Run) -> Preset:
        """Returns the run's preset. How that differs from a captured request is said beside the draft."""
        self._files.remarks = []
        with notices_to(self._files.remarks.append):
            return preset_of_run(run)

    def _open_under_its_name(self, preset: Preset) -> Draft:
        """Puts the preset in the draft of its name, as one step of Undo, so that a save adds to the same versions."""
        preset = preset.model_copy(update={"name": without_version(preset.name)})
        draft = self._drafts.namesake(preset)
        if draft is None:
            self._drafts.add(preset, keeps_backend=True)
        elif not draft.holds(preset):
            draft.replace(preset)
            self._files.notice = say("bench.opened_in_draft", name=preset.name)
        return self._drafts.current

    def _open_beside(self, preset: Preset) -> None:
        """Goes to a draft that holds the variant. If none does, it gets a new one, and the others stay as they are."""
        holding = [draft for draft in self._drafts.by_name.values() if _holds_under_any_name(draft, preset)]
        if self._drafts.current in holding:
            return
        if holding:
            self._drafts.take_up(holding[0])
            return
        unversioned = preset.model_copy(update={"name": without_version(preset.name)})
        namesake = self._drafts.namesake(unversioned)
        if namesake is None or not namesake.holds(unversioned):
            self._drafts.add(unversioned, keeps_backend=True)

    def _open_preset_of_case(self, preset: Preset) -> RunSetup:
        """Opens the preset that ran a case. The case stays out of the draft, which keeps the question that it had."""
        earlier_draft = self._drafts.namesake(preset) or self._drafts.current
        draft = self._open_under_its_name(with_question_of(earlier_draft, preset))
        return RunSetup(draft, question_of(preset, draft))


def _holds_under_any_name(draft: Draft, preset: Preset) -> bool:
    return draft.holds(preset.model_copy(update={"name": draft.value("name")}))
