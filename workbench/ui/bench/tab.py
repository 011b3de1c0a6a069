"""The Bench: the drafts on the left, a run on the right, and the ways from one to the other."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.backends.choose import open_backend
from workbench.capture.as_preset import preset_of_run
from workbench.capture.own_backend import own_backend
from workbench.diagnosis.faults import is_clean, lacks_key, will_fail_again
from workbench.engine.events import Event, Finished
from workbench.evals.suites.case import Expected
from workbench.fixes.offers import Fix, fixes
from workbench.host.notices import notices_to
from workbench.messages import say
from workbench.prompt.budget import NoBudget
from workbench.runs import one_offs, saving
from workbench.runs.one_offs import is_left_to_chance
from workbench.runs.turns import thread
from workbench.storage.preset_versions import without_version
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.options import Options
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import Run
from workbench.ui.bench.asking import Asking, Batch, OpenCase, question_of, without_question
from workbench.ui.bench.download import DownloadSizes, UnannouncedDownload
from workbench.ui.bench.draft import Draft, Form, without_backend
from workbench.ui.bench.drafts import Drafts
from workbench.ui.bench.editor import Editor
from workbench.ui.bench.files import PresetFiles
from workbench.ui.bench.going_on import GoingOn
from workbench.ui.bench.model_card import ModelCard
from workbench.ui.bench.preview import Preview, preview
from workbench.ui.bench.versions import Versions
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.view import RunView
from workbench.views.html import macros

REPEATS = 10
_RUNS_REMEMBERED = 500


class _Fixed(NamedTuple):
    before: Run
    form: Form
    """The draft as the fix left it."""


class Bench(Panel):
    template = "bench/tab"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "bench")
        self.drafts = Drafts(desk.launch)
        self.files, self.editor, self.view = PresetFiles(self), Editor(self), RunView(desk, "bench.run")
        self.going_on = GoingOn(self)
        self.sizes = DownloadSizes(desk)
        self.versions, self.card = Versions(self), ModelCard(self)
        self._case: OpenCase | None = None
        self.batch: Batch | None = None
        self._asked: dict[str, Asking] = {}
        """By run, for those that were made here."""
        self._last = self._asking()
        self._fixed: _Fixed | None = None
        self._preview: tuple[object, Preview] = None, Preview()
        recorded = desk.launch.recorded
        self.view.show(recorded)
        if recorded.preset and recorded.preset.name == self.drafts.name:
            self._asked[recorded.id] = self._last

    @property
    def case(self) -> OpenCase | None:
        return self._case if self._case and self._case.draft is self.drafts.current else None

    def target(self) -> str:
        return self.drafts.name

    def return_to(self, target: str) -> bool:
        return self.drafts.return_to(target)

    def outlasts_restart(self) -> bool:
        return self.case is None and self.editor.outlasts_restart()

    def preset(self) -> Preset:
        """The draft, with no case, branch or conversation. Raises InputError."""
        return self.drafts.current.preset()

    def key(self, settings: BackendSettings) -> str | None:
        return self.editor.keys.key(settings)

    def local_options(self) -> Options:
        """The local model, whichever backend is chosen."""
        own = self.drafts.current.preset_with({"where.kind": "local"}).backend
        return {"base_url": "", "model": own.model, "settings": {"backend": own.model_dump()}}

    def preview(self) -> Preview:
        try:
            preset = self._asking().preset()
            key = self.editor.keys.key(preset.backend, to_send=False)
            backend = open_backend(preset.backend, key, to_run=False)
            if (subject := (preset, backend.model)) != self._preview[0]:
                self._preview = subject, preview(preset, backend)
        except WorkbenchError as error:
            return Preview(problem=error)
        return replace(self._preview[1], download=self.sizes.of(preset.backend))

    def offer(self, preset: Preset) -> None:
        """Opens a version or a variant of a preset."""
        self._open_under_its_name(preset)
        self.desk.go("bench")

    def open_run(self, run: Run) -> None:
        """Shows the run beside its preset, which is a new draft unless one still holds it."""
        run = one_offs.with_branch_told(run)
        if not self._is_as_asked(run):
            preset = self._preset_of(run)
            backend = None if run.id == self.desk.launch.recorded.id else own_backend(run, preset)
            if backend:
                self.drafts.add(preset.model_copy(update={"backend": backend}), keeps_backend=True)
            else:
                self.drafts.add(without_backend(preset))
            self._remember(run, Asking(self.drafts.current, earlier=tuple(thread(run)[:-1])))
        self.drafts.take_up(self._asked[run.id].draft)
        self.view.show(run)
        self.desk.go("bench")

    def open_case(self, run: Run, title: str, expected: str, right_answer: Expected | None = None) -> None:
        """The current draft stays. If another preset ran the case, a fix opens that one."""
        draft = self.drafts.current
        preset = self._preset_of(run)
        self._case = OpenCase(draft, title, expected, question_of(preset, draft), right_answer)
        own = draft if preset.name == draft.value("name") else Draft(preset, follows=False)
        self._remember(run, Asking(own, self._case.question))
        self.view.show(run, title)
        self.desk.go("bench")

    def mistake_in(self, run: Run | None) -> str:
        """Says why a run that asked the open case is wrong, or nothing."""
        if not run or not self._case or run.id not in self._asked:
            return ""
        result = self._case.result_of(run, self._asked[run.id])
        return result.problem if result and result.state == "wrong" else ""

    def is_good(self, run: Run) -> bool:
        """The run is clean, and not a wrong answer to the open case."""
        return is_clean(run) and not self.mistake_in(run)

    def good_runs(self) -> int:
        """Counts those of the last ×10."""
        return sum(map(self.is_good, self.batch.runs)) if self.batch else 0

    def asking_of(self, run: Run) -> Asking:
        """Takes up the draft that made the run, to ask something more of it."""
        self.view.refuse_while_busy()
        if self.desk.tab != "bench" or run.id not in self._asked:
            self.open_run(run)
        asking = self._asked[run.id]
        is_the_case = self._case is not None and self._case.question is asking.overlay
        if is_the_case and not self.drafts.holds(asking.draft):
            asking = self._asked[run.id] = self._open_preset_of_case(asking.draft.preset())
        self.drafts.take_up(asking.draft)
        if self._case and is_the_case:
            self._case = self._case._replace(draft=asking.draft, question=asking.overlay)
        return asking

    def turns_before(self, run: Run) -> tuple[Run, ...]:
        return self._asked[run.id].earlier if run.id in self._asked else ()

    def apply_fix(self, run: Run, fix: Fix) -> None:
        """Edits the draft and asks the same again, so that before and after differ in the fix alone."""
        asking = self.asking_of(run)
        earlier_question = asking.earlier_question(run)
        asking = asking.plus(earlier_question)
        edits = _keeping_later_edits(fix, run, asking)
        asking = asking.fixed(edits)
        if not any(path.endswith(".seed") for path in edits):
            asking = asking.with_seed_of(run)
        self._fixed = _Fixed(run, asking.draft.form)
        self._ask_beside(run, asking, say("bench.earlier_question") if earlier_question else "")

    def branch(self, run: Run, prefill: str) -> None:
        self._ask_beside(run, self.asking_of(run).plus({one_offs.PREFILL: prefill}), say("view.label.branch"))

    def ask(
        self,
        asking: Asking,
        *,
        parent: Run | None = None,
        label: str = "",
        send_anyway: bool = False,
        on_run: Callable[[Run], None] | None = None,
    ) -> None:
        """Only Run says what it downloads, so a run that follows from another may download nothing."""
        self._last = asking
        self.desk.reveal("#results .verdict")
        with self.view.reporting():
            if parent:
                self.sizes.refuse_any(asking.preset().backend)
            work = self._work(asking, parent, send_anyway=send_anyway)

            def take(event: Event) -> None:
                if isinstance(event, Finished):
                    self._remember(event.run, asking)
                    if on_run:
                        on_run(event.run)

            self.view.play(say("bench.running", name=self.drafts.name), work, label, take)

    @action
    def run(self) -> None:
        self.batch = None
        if not self.editor.replaying:
            self.ask(self._asking())
            return
        with self.view.reporting():
            stored = self.editor.run_to_replay()
            label = say("view.label.replay")
            self.view.play(label, lambda stop: saving.replay(stored, stop), label)

    @action
    def repeat(self) -> None:
        with self.view.reporting():
            askings = [self._asking().reseeded(step) for step in range(REPEATS)]
            works = [self._work(asking, None) for asking in askings]
            batch = self.batch = Batch(greedy=askings[0].preset().decode_in_use().temperature == 0)

            def work(stop: threading.Event) -> Iterator[Event]:
                for one in works:
                    if not (stop.is_set() or batch.gave_up):
                        yield from one(stop)

            def take(event: Event) -> None:
                if isinstance(event, Finished):
                    self._remember(event.run, askings[len(batch.runs)])
                    batch.gave_up = will_fail_again(event.run)
                    if not (self.view.job and self.view.job.stopped):
                        batch.runs.append(event.run)

            self._last = askings[0]
            self.view.play(say("bench.repeating", name=self.drafts.name, count=REPEATS), work, on_event=take)
            batch.job = self.view.job

    @action
    def stop(self) -> None:
        for panel in (self.view, self.editor):
            panel.stop()

    @action
    def send_anyway(self) -> None:
        self.ask(self._last, send_anyway=isinstance(self.view.problem, NoBudget))

    @action
    def show_cell(self, index: int) -> None:
        if self.batch and 0 <= index < len(self.batch.runs):
            self.view.show(self.batch.runs[index])

    @action
    def undo_fix(self) -> None:
        if self._fixed and self._fixed.form is self.drafts.current.form:
            self.drafts.current.undo()
            self.view.show(self._fixed.before)
            self._fixed = None

    @action
    def close_case(self) -> None:
        self._case = None

    def context(self) -> dict[str, Any]:
        return {
            "repeats": REPEATS,
            "batch": self._batch_on_show(),
            "may_be_luck": self._may_be_luck(),
            "wants_key": self._wants_key(),
            "editor_ui": macros("ui", panel=self.editor),
            "mismatch": self._mismatch(),
            "can_undo_fix": self._fixed and self._fixed.form is self.drafts.current.form,
            "can_send_anyway": isinstance(self.view.problem, NoBudget),
            "can_download": isinstance(self.view.problem, UnannouncedDownload),
        }

    def _asking(self) -> Asking:
        return Asking(self.drafts.current, self.case.question if self.case else {})

    def _ask_beside(self, before: Run, asking: Asking, label: str = "") -> None:
        def compare(_: Run) -> None:
            if self.view.following:
                self.view.previous = before
                self.view.fields["pane"] = "previous"

        self.ask(asking, parent=before, label=label, on_run=compare)

    def _work(
        self, asking: Asking, parent: Run | None, *, send_anyway: bool = False
    ) -> Callable[[threading.Event], Iterator[Event]]:
        preset = asking.preset()
        backend = open_backend(preset.backend, self.key(preset.backend))
        parent_id = parent.id if parent else None
        laid_over = asking.laid_over()
        return lambda stop: one_offs.start(preset, laid_over, backend, stop, send_anyway=send_anyway, parent=parent_id)

    def _preset_of(self, run: Run) -> Preset:
        """How it differs from a captured request is said beside the draft, whichever tab asked for it."""
        self.files.remarks = []
        with notices_to(self.files.remarks.append):
            return preset_of_run(run)

    def _open_under_its_name(self, preset: Preset) -> Draft:
        """In the draft of that name, as one step of Undo, so that saving it adds to the same versions."""
        preset = preset.model_copy(update={"name": without_version(preset.name)})
        draft = self.drafts.namesake(preset)
        if draft is None:
            self.drafts.add(preset, keeps_backend=True)
        elif not draft.holds(preset):
            draft.replace(preset)
            self.files.notice = say("bench.opened_in_draft", name=preset.name)
        return self.drafts.current

    def _open_preset_of_case(self, ran: Preset) -> Asking:
        """The case stays out of the draft, which keeps the question that it had."""
        home = self.drafts.namesake(ran) or self.drafts.current
        draft = self._open_under_its_name(without_question(ran, home))
        return Asking(draft, question_of(ran, draft))

    def _batch_on_show(self) -> Batch | None:
        """The strip stands only above its own runs."""
        batch = self.batch
        view = self.view
        if batch is None:
            return None
        if view.busy and view.following:
            return batch if view.job is batch.job else None
        is_under_way = view.busy and view.job is batch.job
        return batch if is_under_way or (view.run and view.run.id in {run.id for run in batch.runs}) else None

    def _may_be_luck(self) -> bool:
        """The run on show follows a fix of a run that no seed can repeat."""
        before = self._fixed and self._fixed.before
        run = self.view.run
        return bool(before and before.preset and run and run.parent == before.id and is_left_to_chance(before.preset))

    def _wants_key(self) -> bool:
        """The run was refused for its key, or came from an application, whose key was not kept."""
        run = self.view.run
        draft = self.drafts.current
        if run is None or draft.value("where.kind") != "server" or self.editor.fields["pane"] == "model":
            return False
        return lacks_key(run) or run.source == "proxy"

    def _remember(self, run: Run, asking: Asking) -> None:
        self._asked[run.id] = asking.as_in(run)
        for oldest in list(self._asked)[:-_RUNS_REMEMBERED]:
            del self._asked[oldest]

    def _is_as_asked(self, run: Run) -> bool:
        """It was made here, and its draft has not changed since."""
        asking = self._asked.get(run.id)
        with suppress(InputError):
            if asking and run.preset and self.drafts.holds(asking.draft):
                return asking.preset().model_copy(update={"name": run.preset.name}) == run.preset
        return False

    def _mismatch(self) -> str:
        """Says so where the run on the right does not belong to the form on the left."""
        run = self.view.run
        if run is None or run.preset is None or (run.source == "replay" and self.editor.replaying):
            return ""
        asking = self._asked.get(run.id)
        if asking.draft is not self.drafts.current if asking else run.preset.name != self.drafts.name:
            return say("bench.other_preset", name=run.preset.name)
        return (
            ""
            if not asking or self._is_as_asked(run) or run is self.desk.launch.recorded
            else say("bench.edited_since")
        )


def _keeping_later_edits(fix: Fix, run: Run, asking: Asking) -> Mapping[str, Any]:
    """A fix was worked out from the run's preset, so it is worked out again where it would overwrite newer text."""
    if run.preset and run.preset == asking.preset():
        return fix.edits
    for again in fixes(run.model_copy(update={"preset": asking.preset()})):
        if again.name == fix.name:
            return again.edits
    if asking.edited_since(run, fix.edits):
        raise InputError(say("bench.fix_is_outdated"))
    return fix.edits
