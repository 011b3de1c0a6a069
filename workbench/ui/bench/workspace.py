"""This module holds the state that the Bench's panels share: the drafts, the key, the open case and past setups."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.backends.choose import open_backend
from workbench.diagnosis.faults import is_clean
from workbench.evals.results import Result
from workbench.evals.suites.case import Case, Expected
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import ModelInfo, Run
from workbench.ui.bench.download import DownloadSizes
from workbench.ui.bench.draft import Draft
from workbench.ui.bench.drafts import Drafts
from workbench.ui.bench.preview import Preview, preview
from workbench.ui.bench.run_setup import RunSetup
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.keys import KeyBox

_RUNS_REMEMBERED = 500


class OpenCase(NamedTuple):
    """This is a suite's case, which Run asks in place of the draft's own input."""

    draft: Draft
    title: str
    expected: str
    """The right answer in words, for display. Replies are judged by `right_answer`."""
    question: Mapping[str, Any]
    """The case's input, tools and so on, by dotted path. They are the overlay of its runs."""
    right_answer: Expected | None = None

    def is_asked_by(self, setup: RunSetup) -> bool:
        has_the_question = all(setup.overlay.get(path) == value for path, value in self.question.items())
        return has_the_question and not setup.earlier_turns

    def result_of(self, run: Run, setup: RunSetup) -> Result | None:
        """Judges a run that asked this case. Returns None for any other run, and where no right answer is known."""
        if not self.right_answer or not self.is_asked_by(setup):
            return None
        return Result.of(Case(id="", input="", expected=self.right_answer), run, seconds=0)


class Workspace:
    def __init__(self, desk: Desk) -> None:
        self.drafts = Drafts(desk.launch)
        self.keys = KeyBox(desk, "bench.key", self._address)
        self.download_sizes = DownloadSizes(desk)
        self.last_case: OpenCase | None = None
        """The case that was opened last. It is on show only while its draft is the current one."""
        self.setups: dict[str, RunSetup] = {}
        """What each run was started with, by its id, for the runs that were made or opened here."""
        self._preview = Preview()
        self._previewed: tuple[Preset, ModelInfo] | None = None

    @property
    def case(self) -> OpenCase | None:
        """Returns the case that is open over the current draft."""
        if self.last_case and self.last_case.draft is self.drafts.current:
            return self.last_case
        return None

    def preset(self) -> Preset:
        """Returns the current draft, with no case, branch or conversation. Raises InputError."""
        return self.drafts.current.preset()

    def key(self, settings: BackendSettings) -> str | None:
        return self.keys.key(settings)

    def next_setup(self) -> RunSetup:
        """Returns what Run would start with now."""
        question = self.case.question if self.case else {}
        return RunSetup(self.drafts.current, question)

    def preview(self) -> Preview:
        """Returns the preview of the next run. It is worked out again only for another preset or model."""
        try:
            preset = self.next_setup().preset()
            key = self.keys.key(preset.backend, to_send=False)
            backend = open_backend(preset.backend, key, to_run=False)
            subject = (preset, backend.model)
            if subject != self._previewed:
                self._preview = preview(preset, backend)
                self._previewed = subject
        except WorkbenchError as error:
            return Preview(problem=error)
        return replace(self._preview, download=self.download_sizes.of(preset.backend))

    def remember(self, run: Run, setup: RunSetup) -> None:
        self.setups[run.id] = setup.with_one_offs_of(run)
        for oldest in list(self.setups)[:-_RUNS_REMEMBERED]:
            del self.setups[oldest]

    def is_unedited_since(self, run: Run) -> bool:
        """Says whether the run was made here, from a draft that has not changed since."""
        setup = self.setups.get(run.id)
        if not setup or not run.preset or not self.drafts.holds(setup.draft):
            return False
        try:
            preset = setup.preset()
        except InputError:
            return False
        return preset.model_copy(update={"name": run.preset.name}) == run.preset

    def draft_of(self, run: Run) -> Draft:
        """Returns the draft that the run was made from or opened in, or else the current one."""
        setup = self.setups.get(run.id)
        return setup.draft if setup else self.drafts.current

    def go_to_draft_of(self, run: Run) -> None:
        self.drafts.take_up(self.draft_of(run))

    def right_answer_to(self, run: Run) -> Expected | None:
        """Returns the open case's right answer, if the run asked that case."""
        case = self.last_case
        setup = self.setups.get(run.id)
        return case.right_answer if case and setup and case.is_asked_by(setup) else None

    def turns_before(self, run: Run) -> tuple[Run, ...]:
        setup = self.setups.get(run.id)
        return setup.earlier_turns if setup else ()

    def mistake_in(self, run: Run | None) -> str:
        """Says why a run that asked the open case is wrong, or nothing."""
        if not run or not self.last_case or run.id not in self.setups:
            return ""
        result = self.last_case.result_of(run, self.setups[run.id])
        if result and result.state == "wrong":
            return result.problem
        return ""

    def is_good(self, run: Run) -> bool:
        """Says whether the run is clean, and not a wrong answer to the open case."""
        return is_clean(run) and not self.mistake_in(run)

    def _address(self) -> str:
        return str(self.drafts.current.value("backend.base_url"))
