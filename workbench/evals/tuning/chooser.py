"""Tries one edit after another on the choosing half of a suite, within the budget, and keeps those that help."""

from collections.abc import Generator
from dataclasses import replace
from threading import Event

from workbench.backends.protocol import Progress
from workbench.evals.results import Result
from workbench.evals.runner import SuiteRunner
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.evals.tuning.budget import Budget, Cost
from workbench.evals.tuning.edits import Edit
from workbench.evals.tuning.evidence import Bar
from workbench.evals.tuning.outcome import StepStatus, Tried
from workbench.evals.tuning.trials import Side, Trier, is_example, paired
from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.errors import WorkbenchError
from workbench.types.preset import Preset

_BAD_REQUEST = (400, 422)


class Chooser:
    """Holds the best preset so far. It knows how many cases are held out, to leave enough for them, but not which."""

    def __init__(self, runner: SuiteRunner, halt: Event, budget: Budget, at_once: int) -> None:
        self._runner = runner
        self.halt = halt
        """It ends the step under way. It is the runner's own, and is cleared again unless the tuning has `ended`."""
        self.ended = False
        self.budget = budget
        self.steps: list[Tried] = []
        self.reserve = Cost()
        """What the held-out half will cost, before and after."""
        self._at_once = at_once
        self._trier = Trier(runner)

    def begin(self, preset: Preset, suite: Suite, held_out_count: int) -> Generator[Progress]:
        """Measures the preset as it was given."""
        self.suite = suite
        self._held_out_count = held_out_count
        self._first = yield from self.measure(preset, suite, say("tuning.status.baseline"))
        self.best = self._first
        self.model = self._runner.model
        """The best preset's model, which need not be the one that ran last."""
        if self.best.report.stopped:
            return
        self.reserve = self._proof_cost(self.best.report)
        pairing = paired(self.best, self.best, suite)
        if pairing.judged:
            self.steps.append(Tried.of(self.best.report.evaluation.label, "baseline", self.best, suite, pairing))

    def measure(self, preset: Preset, suite: Suite, label: str) -> Generator[Progress, None, Side]:
        """Runs an evaluation without which tuning cannot go on. Raises WorkbenchError if no case got an answer."""
        side = yield from self._trier.measure(preset, suite, label)
        if side.report.errors and not side.report.judged:
            raise WorkbenchError(say("tuning.no_answers", problem=side.report.first_error))
        return side

    def cost(self, cases: int, like: EvaluationReport | None = None) -> Cost:
        return Cost.of(cases, like or self.best.report, self._at_once)

    def faulty(self) -> list[Result]:
        """Returns the best preset's results that are wrong or badly formed, which are all that a step can improve."""
        results = zip(self.suite, self.best.report.evaluation.results(), strict=True)
        counted = (result for case, result in results if not result.error and not is_example(case, self.best.preset))
        return [result for result in counted if not (result.passed and result.format_ok)]

    def attempt(self, edit: Edit, bar: Bar) -> Generator[Progress]:
        """Tries an edit and keeps it if it clears the bar. Most do not, which the faulty cases alone can show."""
        name = edit.title
        faulty = {result.id for result in self.faulty()}
        if self.ended or len(faulty) < bar.least or not edit.fits(self.best.preset):
            return
        edited = edit.applied_to(self.best.preset)
        if not self.can_spend(name, self.cost(len(self.suite))):
            return
        if others := len(self.suite) - len(faulty):
            part = part_of(self.suite, faulty)
            before = yield from self._trier.measure(self.best.preset, part, name)
            first_look = yield from self.run_step(edited, part, name, say("tuning.on_wrong_cases", step=name))
            if not first_look:
                return
            pairing = paired(before, first_look, part).model_copy(update={"unrun": others})
            if not bar.is_in_reach(pairing):
                self.steps.append(Tried(name=name, status="no gain", pairing=pairing))
                return
            if not self.can_spend(name, self.cost(others, first_look.report)):
                self.steps[-1].pairing = pairing
                return
        side = yield from self.run_step(edited, self.suite, name, name)
        if side:
            self._judge(name, side, bar)

    def can_spend(self, name: str, cost: Cost) -> bool:
        """Says whether the budget has this much beside the reserve, and lists the step as over budget if not."""
        is_affordable = self.budget.affords(cost, self.reserve)
        if not is_affordable:
            self.steps.append(Tried(name=name, status="over budget"))
        return is_affordable

    def run_step(self, preset: Preset, suite: Suite, name: str, label: str) -> Generator[Progress, None, Side | None]:
        """Evaluates a step. If there is nothing to judge it by, this lists it as such and returns None."""
        side = yield from self._trier.measure(preset, suite, label)
        if self.was_halted(name):
            if not self.ended:
                self._runner.abandon(side.report)
            return None
        if all(map(_was_bad_request, side.report.evaluation.results())):
            # So does a server that takes no tools, or no grammar.
            self._runner.abandon(side.report)
            self.steps.append(Tried(name=name, status="refused"))
            return None
        if not side.report.judged:
            self.steps.append(Tried(name=name, status="no answer"))
            return None
        return side

    def was_halted(self, name: str) -> bool:
        """Says whether the step was cut short. If that was to spare the reserve, it is listed and tuning goes on."""
        if not self.halt.is_set():
            return False
        if not self.ended:
            self.halt.clear()
            self.steps.append(Tried(name=name, status="over budget"))
        return True

    def _judge(self, name: str, side: Side, bar: Bar) -> None:
        pairing = paired(self.best, side, self.suite)
        if not pairing.judged:
            self.steps.append(Tried(name=name, status="no answer", pairing=pairing))
            return
        status: StepStatus = "noise" if pairing.gain > 0 else "no gain"
        if bar.is_cleared_by(pairing):
            status = "kept"
            self.best = side
            self.model = self._runner.model
            self.reserve = self._proof_cost(side.report)
        self.steps.append(Tried.of(name, status, side, self.suite, pairing))

    def _proof_cost(self, best: EvaluationReport) -> Cost:
        before = self.cost(self._held_out_count, self._first.report)
        after = self.cost(self._held_out_count, best)
        return Cost(before.calls + after.calls, before.seconds + after.seconds)


def part_of(suite: Suite, ids: set[str]) -> Suite:
    """Returns these cases under a name of their own, so that their figures are never shown as the suite's."""
    part = suite.without({case.id for case in suite} - ids)
    return replace(part, name=say("tuning.part_of", suite=suite.name))


def _was_bad_request(result: Result) -> bool:
    if not result.error:
        return False
    run = Store().find(result.run or "")
    if not run:
        return False
    failure = run.rounds[-1].signals.failure
    return failure is not None and failure.status in _BAD_REQUEST
