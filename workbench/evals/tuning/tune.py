"""Tries the remedies in order on one half of a suite, keeps what helps, and reports on the half that it never saw."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event
from time import monotonic
from typing import Literal

from workbench.backends.choose import capabilities_of
from workbench.backends.protocol import Progress
from workbench.evals.compare import Difference, comparison_of
from workbench.evals.results import Result
from workbench.evals.runner import CaseNews, Pace, SuiteRunner
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.evals.tuning import margins, steps
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.storage.preset_files import find_preset, save_beside
from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset, StoredPreset

MOST_CALLS = 2000

_LEAST_CASES = 8
_SPARE_CASES = 3
"""At most this many cases are set aside to serve as few-shot examples. They are not scored."""
_LEAST_PASSES = 8
"""The allowance must be enough to run one half of the suite this many times. A half that is too large is sampled."""
_GOOD = 0.85
"""Below this share of well-formed or correct replies, the advice says what to try next."""
_BAD_REQUEST = (400, 422)

StepStatus = Literal["baseline", "kept", "no gain", "over budget", "no answer", "refused"]


@dataclass(frozen=True)
class Allowance:
    """What a tuning may spend."""

    calls: int = MOST_CALLS
    """The most calls to the model. Throughout this module, `calls` are these and not tool calls."""
    minutes: float | None = None
    quantise: bool = False
    """Also try 8-bit weights, which have to be made first."""


class Tried(ModelWithMessages):
    """One remedy that was tried, and how it did."""

    name: str
    status: StepStatus
    passed: float = 0
    """The share that passed, of the cases that both this step and the best one before it answered."""
    judged_share: float = 1
    """The share of all cases that both of them answered."""
    format_ok: float = 0
    gain: float = 0
    """How far `passed` is above that of the best step before it."""
    tokens: float = 0
    """The mean number of tokens sent and written for a case."""
    seconds: float = 0
    calls: int = 0

    @property
    def result(self) -> str:
        return say(f"tuning.status.{self.status.replace(' ', '_')}")


class Tuning(ModelWithMessages):
    """The result of tuning: the best preset, the steps that were tried, and the proof on the held-out half."""

    preset: StoredPreset
    steps: list[Tried]
    chosen_on: int
    """The number of cases on which the steps were tried."""
    calls: int = 0
    complete: bool = False
    """It ran to its end, and every case got an answer."""
    left_out: int = 0
    """The cases that got no answer in some step."""
    taken_over: str = ""
    """Says how many of the steps' results come from an earlier start, if any do."""
    before: EvaluationReport | None = None
    """`before` and `after` are measured on the held-out half. They are None if tuning was stopped."""
    after: EvaluationReport | None = None
    difference: Difference | None = None

    def advice(self) -> list[str]:
        lines = [self.taken_over] if self.taken_over else []
        if self.left_out:
            lines.append(say("tuning.left_out", count=self.left_out))
        after = self.after
        if not after or not self.difference:
            return [*lines, say("tuning.nothing_proved")]
        lines.append(say("tuning.held_out", count=after.judged, difference=self.difference.sentence))
        if self.complete and after.format_ok < _GOOD * after.cases:
            lines.append(say("tuning.format_low", share=_GOOD))
        elif self.complete and after.correct < _GOOD * after.scored:
            lines.append(say("tuning.answers_low", share=_GOOD))
        return lines

    def save(self, name: str) -> str:
        """Saves the preset without replacing another, renames it to match its file, and says what became of it."""
        if not self.after:
            return say("tuning.not_saved", name=name)
        if not self.complete and find_preset(name):
            return say("tuning.not_saved", name=name)
        path = save_beside(self.preset, name)
        self.preset = self.preset.model_copy(update={"name": path.stem})
        if path.stem.casefold() != name.casefold():
            return say("tuning.saved_beside", taken=name, name=path.stem, path=str(path))
        return say("tuning.saved", name=name, path=str(path))


def tune(preset: Preset, suite: Suite, cancel: Event, pace: Pace, allowance: Allowance) -> Generator[Progress | Tuning]:
    """Yields progress, and last the result. Raises WorkbenchError where no case is left to judge by."""
    if len(suite) < _LEAST_CASES:
        raise InputError(about("suite", say("tuning.too_few_cases", least=_LEAST_CASES)))
    if allowance.calls < 2 * _LEAST_CASES:
        raise InputError(about("max-calls", say("tuning.too_few_calls", least=2 * _LEAST_CASES)))
    choosing, held_out = suite.halves()
    spare = _spare_cases(choosing)
    size = max(_LEAST_CASES // 2, allowance.calls // _LEAST_PASSES)
    choosing = choosing.without({case.id for case in spare}).narrowed(sample=size)
    tuner = _Tuner(preset, choosing, held_out.narrowed(sample=size), pace, allowance)
    with closing(tuner.run(spare)) as events:
        for event in events:
            if cancel.is_set() or tuner.spent():
                tuner.stop.set()
            yield event


def _spare_cases(suite: Suite) -> list[Case]:
    """Picks a few cases to serve as examples, each of another category or kind of answer. A small suite spares none."""
    case_by_kind = {}
    for case in suite:
        if case.expected and not case.messages:
            case_by_kind[case.category, case.expected.kind] = case
    affordable = min(_SPARE_CASES, len(suite) // _LEAST_CASES)
    return list(case_by_kind.values())[:affordable]


class _Tuner:
    """One tuning under way. It picks remedies on the `choosing` cases, and proves them on the `held_out` ones."""

    def __init__(self, preset: Preset, choosing: Suite, held_out: Suite, pace: Pace, allowance: Allowance) -> None:
        self.stop = Event()
        self._first = preset
        self._preset = preset
        self._choosing = choosing
        self._held_out = held_out
        self._allowance = allowance
        self._runner = SuiteRunner(self.stop, replace(pace, watch=self._count))
        self._began = monotonic()
        self._calls = 0
        self._steps: list[Tried] = []
        calling_cases = (case for case in choosing if case.expected and case.expected.wants_call)
        # The steps see the preset with this case in it, which shows them whether there are tools or a schema.
        self._typical = next(calling_cases, choosing[0])

    def run(self, spare: list[Case]) -> Generator[Progress | Tuning]:
        with self._runner as runner:
            self._best = yield from self._measure(self._preset, self._choosing, say("tuning.status.baseline"))
            if not self._best.stopped:
                self._steps.append(_tried(self._best.evaluation.label, "baseline", self._best, self._best))
                remedies = steps.in_order(spare, runner.model, quantise=self._allowance.quantise)
                for name, step in remedies.items():
                    edits = step(self._typical.applied_to(self._preset))
                    yield from self._try(say(f"tuning.step.{name}"), edits)
                yield from self._bias()
            tuning = Tuning(preset=self._preset, steps=self._steps, chosen_on=len(self._choosing))
            resumed = [report.evaluation for report in runner.reports if report.evaluation.resumed]
            if resumed:
                results_taken_over = sum(evaluation.resumed for evaluation in resumed)
                tuning.taken_over = resumed[0].taken_over(results_taken_over)
            if not self.stop.is_set():
                yield from self._prove(tuning)
        tuning.calls = self._calls
        tuning.left_out = self._left_out()
        yield tuning

    def spent(self, more_calls: float = 0, more_seconds: float = 0) -> bool:
        """Says whether the allowance is overdrawn, or would be after this many more calls and seconds."""
        minutes = self._allowance.minutes
        late = minutes is not None and monotonic() - self._began + more_seconds > 60 * minutes
        return late or self._calls + more_calls > self._allowance.calls

    def _left_out(self) -> int:
        """Counts the cases that got no answer in some step."""
        unanswered: set[str] = set()
        for report in self._runner.reports:
            unanswered.update(result.id for result in report.evaluation.results() if result.error)
        return len(unanswered)

    def _prove(self, tuning: Tuning) -> Generator[Progress]:
        """Measures the first and the tuned preset on the held-out half, and writes the comparison into `tuning`."""
        before = yield from self._measure(self._first, self._held_out, say("tuning.before"))
        after = before
        if self._preset != self._first:
            after = yield from self._measure(self._preset, self._held_out, say("tuning.after"))
        if before.stopped or after.stopped:
            return
        comparison = comparison_of([before.evaluation, after.evaluation], len(self._held_out))
        if not comparison.judged:
            raise WorkbenchError(say("tuning.no_answers", problem=after.first_error))
        tuning.before, tuning.after = comparison.reports
        # Where no step was kept, one evaluation stands for both.
        tuning.after.evaluation = after.evaluation.model_copy(update={"label": say("tuning.after")})
        names = {"label": say("tuning.tuned"), "baseline": self._first.name or say("evals.unnamed")}
        tuning.difference = comparison.differences[0].model_copy(update=names)
        tuning.complete = not self._left_out()
        self._runner.finish()

    def _measure(self, preset: Preset, suite: Suite, label: str) -> Generator[Progress, None, EvaluationReport]:
        """Runs an evaluation without which tuning cannot go on. Raises WorkbenchError if no case got an answer."""
        report = yield from self._runner.run(preset, suite, label)
        if report.errors and not report.judged:
            raise WorkbenchError(say("tuning.no_answers", problem=report.first_error))
        return report

    def _try(self, name: str, edits: steps.Changes) -> Generator[Progress]:
        """Measures the preset with these edits, and keeps them if it does better than the best so far."""
        changed = self._preset.edited(edits)
        best = self._best
        is_flawless = best.passed == best.judged and best.format_ok == best.judged
        if changed == self._preset or is_flawless:
            return
        report = yield from self._run_if_affordable(changed, name)
        if not report:
            return
        before, after = comparison_of([self._best.evaluation, report.evaluation], len(self._choosing)).reports
        if _was_refused(report):
            self._runner.abandon(report)
            self._steps.append(Tried(name=name, status="refused"))
        elif not after.judged:
            self._steps.append(Tried(name=name, status="no answer"))
        elif _score(after) > _score(before):
            self._steps.append(_tried(name, "kept", after, before))
            self._preset = changed
            self._best = report
        else:
            self._steps.append(_tried(name, "no gain", after, before))

    def _bias(self) -> Generator[Progress]:
        """Tries the best call-or-decline bias. It forces every case to call, which shows how far calling led."""
        preset = self._preset
        model = self._runner.model
        can_push = capabilities_of(preset.backend).one_step_bias
        has_declines = any(case.expected and case.expected.kind == "no_call" for case in self._choosing)
        if not (can_push and has_declines):
            return
        if not self._typical.applied_to(preset).expects_call():
            return
        forcing = preset.edited(steps.bias(model, margins.FORCING))
        forced = yield from self._run_if_affordable(forcing, say("tuning.step.bias"))
        if not forced:
            return
        if case_margins := margins.margins(forced, self._choosing):
            amount = margins.best_amount(case_margins)
            yield from self._try(say("tuning.step.bias_of", amount=amount), steps.bias(model, amount))

    def _run_if_affordable(self, preset: Preset, name: str) -> Generator[Progress, None, EvaluationReport | None]:
        """Evaluates a step, and returns None if it was stopped or is over budget.

        What is left of the allowance must also pay for the held-out half, before and after.
        """
        if self.stop.is_set():
            return None
        held_out_ratio = len(self._held_out) / len(self._choosing)
        first = self._runner.reports[0]
        best = self._best
        proof_calls = held_out_ratio * (first.model_calls + best.model_calls)
        calls = best.model_calls + proof_calls
        proof_seconds = held_out_ratio * (first.evaluation.wall_seconds + best.evaluation.wall_seconds)
        seconds = best.evaluation.wall_seconds + proof_seconds
        if self.spent(calls, seconds):
            self._steps.append(Tried(name=name, status="over budget"))
            return None
        report = yield from self._runner.run(preset, self._choosing, name)
        if not report.stopped:
            return report
        if self.spent(1):
            self._steps.append(Tried(name=name, status="over budget"))
        return None

    def _count(self, update: CaseNews) -> None:
        """Counts each new result's model calls, and stops the tuning once they use up the allowance."""
        result = update.news
        if isinstance(result, Result) and not update.taken_over:
            self._calls += result.model_calls
            if self.spent(1):
                self.stop.set()


def _was_refused(report: EvaluationReport) -> bool:
    """Says whether the server called every request of a step bad, as one does that takes no tools or no grammar."""
    return all(_was_bad_request(result) for result in report.evaluation.results())


def _was_bad_request(result: Result) -> bool:
    if not result.error:
        return False
    run = Store().find(result.run or "")
    if not run:
        return False
    failure = run.rounds[-1].signals.failure
    return failure is not None and failure.status in _BAD_REQUEST


def _score(report: EvaluationReport) -> tuple[int, int]:
    """Returns what steps are ranked by: the cases passed, and then the well-formed replies."""
    return report.passed, report.format_ok


def _tried(name: str, status: StepStatus, report: EvaluationReport, before: EvaluationReport) -> Tried:
    """Returns a step's figures. `before` is the report of the best step before it, on the same cases."""
    means = report.estimates
    return Tried(
        name=name,
        status=status,
        passed=report.passed / report.judged,
        judged_share=report.judged / report.cases,
        format_ok=report.format_ok / report.judged,
        gain=(report.passed - before.passed) / report.judged,
        tokens=means["prompt_tokens"].value + means["completion_tokens"].value,
        seconds=means["seconds"].value,
        calls=report.model_calls,
    )
