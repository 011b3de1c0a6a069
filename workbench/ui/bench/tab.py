"""This module is the Bench tab. It puts the drafts on the left and a run or a server check on the right."""

from typing import Any

from workbench.diagnosis.faults import lacks_key
from workbench.evals.suites.case import Expected
from workbench.fixes.offers import Fix
from workbench.messages import say
from workbench.prompt.budget import NoBudget
from workbench.runs import saving
from workbench.runs.contacts import has_answered
from workbench.runs.one_offs import is_left_to_chance
from workbench.types.options import Options
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import Run
from workbench.ui.bench.check_view import CheckView
from workbench.ui.bench.download import UnannouncedDownload
from workbench.ui.bench.editor import Editor
from workbench.ui.bench.files import PresetFiles
from workbench.ui.bench.going_on import GoingOn
from workbench.ui.bench.opener import Opener
from workbench.ui.bench.runner import REPEATS, Batch, Runner
from workbench.ui.bench.workspace import Workspace
from workbench.ui.bench_access import GridCell
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.frame.shell import BackendStatus
from workbench.ui.run.view import RunView
from workbench.ui.why.panel import Why
from workbench.views.html import macros


class Bench(Panel):
    """The other tabs know this panel only as a `BenchAccess`, which documents the methods that they call."""

    template = "bench/tab"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "bench")
        self.workspace = Workspace(desk)
        self.drafts = self.workspace.drafts
        self.files = PresetFiles(desk, self.workspace)
        self.check = CheckView(desk, self.workspace, self)
        self.view = RunView(desk, "bench.run", self, on_the_bench=True)
        self.why = Why(self.view, self.workspace)
        self.editor = Editor(desk, self.workspace, self.check, self.why.colours)
        self.runner = Runner(self.workspace, self.view)
        self._opener = Opener(self.workspace, self.view, self.files)
        self.going_on = GoingOn(self.workspace, self.view, self._opener, self.runner)
        self.show_first_screen()

    def show_first_screen(self) -> None:
        recorded = self.desk.launch.recorded
        self.view.show(recorded)
        self.view.previous = None
        if recorded.preset and recorded.preset.name == self.drafts.name:
            self.workspace.setups[recorded.id] = self.workspace.next_setup()

    def is_untouched(self) -> bool:
        """Says whether the Bench still shows the recorded run, beside the draft that it opened with."""
        launch = self.desk.launch
        if self.view.busy or self.view.run is not launch.recorded or self.view.previous:
            return False
        return self.drafts.name == launch.preset.name and not self.drafts.current.unsaved

    def target(self) -> str:
        return self.drafts.name

    def return_to(self, target: str) -> bool:
        return self.drafts.return_to(target)

    def outlasts_restart(self) -> bool:
        return self.workspace.case is None and self.editor.outlasts_restart()

    def preset(self) -> Preset:
        return self.workspace.preset()

    def key(self, settings: BackendSettings) -> str | None:
        return self.workspace.key(settings)

    def local_options(self) -> Options:
        local = self.drafts.current.preset_with({"where.kind": "local"}).backend
        return {"base_url": "", "model": local.model, "settings": {"backend": local.model_dump()}}

    def offer(self, preset: Preset) -> None:
        self._opener.open_preset(preset)

    def open_run(self, run: Run) -> None:
        self.check.close()
        self._opener.open_run(run)

    def open_case(self, run: Run, title: str, expected: str, right_answer: Expected | None = None) -> None:
        self.check.close()
        self._opener.open_case(run, title, expected, right_answer)

    def explain_cell(self, cell: GridCell) -> None:
        self.view.refuse_while_busy()
        self.check.close()
        right_answer = cell.case.expected
        expected = right_answer.described if right_answer else say("suites.nothing_expected")
        self._opener.open_case(cell.run, say("suites.case", id=cell.case.id), expected, right_answer, cell.preset)
        self.editor.fields["pane"] = "prompt"
        self.why.explain_cell(cell)

    def apply_fix(self, run: Run, fix: Fix) -> None:
        setup = self._opener.take_up(run)
        self.check.close()
        self.runner.apply_fix(run, setup, fix)

    def branch(self, run: Run, prefill: str) -> None:
        setup = self._opener.take_up(run)
        self.check.close()
        self.runner.branch(run, setup, prefill)

    def backend_status(self) -> BackendStatus:
        """Returns the draft's model for the page's header, and what is known of it without asking."""
        kind = self.drafts.current.value("where.kind")
        preview = self.workspace.preview()
        if kind == "replay":
            return BackendStatus("", "replay")
        if preview.problem:
            return BackendStatus("", "unset")
        model = preview.model
        if kind == "server":
            answered = has_answered(self.preset().backend.base_url)
            if answered is None:
                return BackendStatus(model.label, "not_contacted")
            return BackendStatus(model.label, "answered" if answered else "silent")
        if preview.download != 0:
            return BackendStatus(model.label, "download")
        # A local model's template is taken as the sign that it is loaded.
        return BackendStatus(model.label, "loaded" if model.template else "on_disk")

    def good_runs(self) -> int:
        """Counts the good runs of the last ×10."""
        batch = self.runner.batch
        return sum(map(self.workspace.is_good, batch.runs)) if batch else 0

    @action
    def run(self) -> None:
        self.check.close()
        self.runner.batch = None
        if not self.editor.replaying:
            self.runner.ask(self.workspace.next_setup())
            return
        with self.view.reporting():
            stored = self.editor.run_to_replay()
            label = say("view.label.replay")
            self.view.play(label, lambda stop: saving.replay(stored, stop), label)

    @action
    def repeat(self) -> None:
        self.check.close()
        with self.view.reporting():
            self.runner.repeat()

    @action
    def stop(self) -> None:
        self.view.stop()
        self.editor.stop()
        self.check.stop()
        self.why.stop_all()

    @action
    def explain(self) -> None:
        """Finds out why the run on show chose as it did, with the editors of its draft in view."""
        if run := self.view.run:
            self._opener.take_up(run)
        self.editor.fields["pane"] = "prompt"
        self.why.explain()

    @action
    def show_part(self, rank: int) -> None:
        """Scrolls the editors to a part that sways the choice."""
        self.editor.fields["pane"] = "prompt"
        self.desk.reveal(f'#work [data-sway="{rank}"]')

    @action
    def send_anyway(self) -> None:
        """Tries again what was refused, either for a prompt that leaves no room or for an unannounced download."""
        self.runner.ask(self.runner.last_setup, send_anyway=isinstance(self.view.problem, NoBudget))

    @action
    def show_cell(self, index: int) -> None:
        """Shows one run of the last ×10."""
        batch = self.runner.batch
        if batch and 0 <= index < len(batch.runs):
            self.view.show(batch.runs[index])

    @action
    def undo_fix(self) -> None:
        self.runner.undo_fix()

    @action
    def close_case(self) -> None:
        self.workspace.last_case = None

    def context(self) -> dict[str, Any]:
        return {
            "workspace": self.workspace,
            "repeats": REPEATS,
            "batch": self._batch_on_show(),
            "may_be_luck": self._may_be_luck(),
            "wants_key": self._wants_key(),
            "editor_ui": macros("ui", panel=self.editor),
            "mismatch": self._mismatch(),
            "can_undo_fix": self.runner.can_undo_fix,
            "can_send_anyway": isinstance(self.view.problem, NoBudget),
            "can_download": isinstance(self.view.problem, UnannouncedDownload),
        }

    def _batch_on_show(self) -> Batch | None:
        """Returns the last batch, unless the view has gone on to a run that is not one of its own."""
        batch = self.runner.batch
        view = self.view
        if batch is None:
            return None
        if view.busy and view.job is batch.job:
            return batch
        shows_another_job = view.busy and view.following
        if shows_another_job or view.run is None:
            return None
        run_ids = {run.id for run in batch.runs}
        return batch if view.run.id in run_ids else None

    def _may_be_luck(self) -> bool:
        """Says whether the run on show follows a fix of a run that no seed can repeat."""
        fix = self.runner.last_fix
        run = self.view.run
        if fix is None or run is None or run.parent != fix.run_before.id:
            return False
        preset = fix.run_before.preset
        return preset is not None and is_left_to_chance(preset)

    def _wants_key(self) -> bool:
        """Says whether the run was refused for its key, or came from an application, whose key was not kept."""
        run = self.view.run
        is_on_a_server = self.drafts.current.value("where.kind") == "server"
        key_box_is_on_show = self.editor.fields["pane"] == "model"
        if run is None or not is_on_a_server or key_box_is_on_show:
            return False
        return lacks_key(run) or run.source == "proxy"

    def _mismatch(self) -> str:
        """Returns a warning if the run on the right does not belong to the form on the left, or else nothing."""
        run = self.view.run
        if run is None or run.preset is None:
            return ""
        if run.source == "replay" and self.editor.replaying:
            return ""
        setup = self.workspace.setups.get(run.id)
        is_of_this_draft = setup.draft is self.drafts.current if setup else run.preset.name == self.drafts.name
        if not is_of_this_draft:
            return say("bench.other_preset", name=run.preset.name)
        if setup is None or run is self.desk.launch.recorded or self.workspace.is_unedited_since(run):
            return ""
        return say("bench.edited_since")
