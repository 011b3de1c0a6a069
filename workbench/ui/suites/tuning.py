"""This panel of the Suites tab tunes the Bench's draft on the chosen cases."""

import threading
from collections.abc import Callable, Iterator

from workbench.evals.runner import Pace
from workbench.evals.suites.suite import Suite
from workbench.evals.tuning.budget import MOST_CALLS, Allowance
from workbench.evals.tuning.outcome import Tuning
from workbench.evals.tuning.tune import tune
from workbench.messages import say
from workbench.storage.preset_files import check_name
from workbench.types.preset import Preset
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import action
from workbench.ui.suites.cases import Choice
from workbench.ui.suites.results import OutcomePanel

DraftWork = Callable[[], tuple[Preset, Choice, Pace]]
"""Gives the draft, the cases and the pace as they are now."""


class Tuner(OutcomePanel):
    template = "suites/tuning"

    def __init__(self, desk: Desk, bench: BenchAccess, draft_work: DraftWork) -> None:
        super().__init__(desk, "suites.tuning", bench, name="my-tuned", minutes="", **{"max-calls": str(MOST_CALLS)})
        self._draft_work = draft_work

    @action
    def tune(self) -> None:
        name = check_name(self.text("name").strip())
        minutes = self.number("minutes", 0, 10**5) if self.text("minutes").strip() else 0
        allowance = Allowance(self.number("max-calls", 1, 10**8), minutes or None)
        preset, choice, pace = self._draft_work()

        def work(stop: threading.Event) -> Iterator[object]:
            suite = choice.load()
            yield suite
            yield from tune(preset, suite, stop, pace, allowance)

        def take(event: object) -> None:
            if isinstance(event, Suite):
                self.suite = event
                self.outcome = None
            elif isinstance(event, Tuning):
                self.outcome = event
                self.notice = event.save(name)

        if not self.busy:
            self.start(say("suites.tuning"), work, take, lambda: self.desk.reveal("#tuned"))
            self.desk.reveal("#tuned")

    @action
    def open_tuned(self) -> None:
        if isinstance(self.outcome, Tuning):
            self._bench.offer(self.outcome.preset)
