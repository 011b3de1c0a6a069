"""This module weighs the choices of the runs on show, and keeps their odds.

It does so unasked only on a model that this process has loaded. A server is never called without a press.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from workbench.backends.choose import capabilities_of_run, open_backend
from workbench.backends.local import download_size
from workbench.backends.protocol import Backend, Progress
from workbench.capture.as_question import question_of
from workbench.messages import say
from workbench.runs.jobs import as_problem
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import BackendSettings
from workbench.types.record import Run
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel
from workbench.views.labels import labelled
from workbench.why.odds import missing, weigh
from workbench.why.values import Odds, Question

KeyFor = Callable[[BackendSettings], str | None]
_RUNS_KEPT = 500


@dataclass(eq=False)
class Weighing:
    """This is what is known of one run's odds."""

    question: Question
    odds: Odds | None = None
    lack: str = ""
    """What the backend lacks to give the odds."""
    failure: str = ""
    """Why the last try failed. Another may work."""
    was_tried: bool = False


class Scales(Panel):
    """This is a panel only so that it can own the job that weighs. Others draw its odds."""

    def __init__(self, desk: Desk, name: str, key_for: KeyFor) -> None:
        super().__init__(desk, name)
        self._key_for = key_for
        self._by_run: dict[str, Weighing | None] = {}
        self._waiting: list[Weighing] = []

    def of(self, run_id: str, find: Callable[[str], Run | None]) -> Weighing | None:
        """Returns what is known of a run's odds. It is None if the run had no tools to choose from."""
        if run_id not in self._by_run:
            self._by_run[run_id] = _weighing_of(find(run_id))
            for oldest in list(self._by_run)[:-_RUNS_KEPT]:
                del self._by_run[oldest]
        return self._by_run[run_id]

    def is_weighing(self, weighing: Weighing) -> bool:
        return self.busy and weighing in self._waiting

    def backend(self, question: Question) -> Backend:
        """Opens the backend that answered the question. Raises InputError rather than download a model."""
        settings = question.preset.backend
        if download_size(settings) != 0:
            raise InputError(say("view.model_is_gone", model=settings.model))
        return open_backend(settings, self._key_for(settings))

    def weigh_if_cheap(self, weighings: Iterable[Weighing]) -> None:
        if self.busy:
            return
        untried = [weighing for weighing in weighings if not (weighing.was_tried or weighing.lack or weighing.odds)]
        if cheap := [weighing for weighing in untried if _is_loaded(weighing.question)]:
            self.weigh(cheap)

    def weigh(self, weighings: list[Weighing]) -> None:
        """Starts the job that weighs these, after any that are still waiting."""
        waiting = self._waiting if self.busy else []
        queue = list(dict.fromkeys([*waiting, *weighings]))
        for weighing in queue:
            weighing.was_tried = True
            weighing.failure = ""

        def work(stop: threading.Event) -> Iterator[Progress | tuple[Weighing, Odds | WorkbenchError]]:
            for weighing in queue:
                try:
                    odds = yield from weigh(weighing.question, self.backend(weighing.question), stop)
                except Exception as error:
                    yield weighing, as_problem(error)
                    continue
                if odds is None or stop.is_set():
                    return
                yield weighing, odds

        def take(event: Progress | tuple[Weighing, Odds | WorkbenchError]) -> None:
            if isinstance(event, Progress):
                return
            weighing, outcome = event
            self._waiting.remove(weighing)
            if isinstance(outcome, Odds):
                weighing.odds = outcome
            else:
                weighing.failure = labelled(outcome)

        self._waiting = list(queue)
        self.start(say("why_page.weighing"), work, take)


def _weighing_of(run: Run | None) -> Weighing | None:
    if run is None or run.preset is None or not run.rounds:
        return None
    question = Question.of(run, run.preset)
    try:
        if not run.preset.prompt.offered_tools():
            return None
        question = question_of(run)
        # The run knows its kind of server. A backend that is opened now may not have asked yet.
        could_score = capabilities_of_run(run).scores
        lack = "" if could_score else missing(question, open_backend(question.preset.backend, to_run=False))
    except WorkbenchError as error:
        lack = labelled(error)
    return Weighing(question, lack=lack)


def _is_loaded(question: Question) -> bool:
    backend = open_backend(question.preset.backend, to_run=False)
    # A local model's template is taken as the sign that it is loaded.
    return backend.capabilities.loads_weights and bool(backend.model.template)
