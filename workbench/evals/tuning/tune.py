"""Tries the remedies in order on one half of a suite, keeps what helps, and reports on the half that it never saw."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from threading import Event
from time import monotonic
from typing import Literal

from pydantic import BaseModel

from workbench.backends.protocol import Progress
from workbench.evals.compare import Difference, difference
from workbench.evals.evaluate import Pace, finish, run_cases
from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.evals.tuning import margins, steps
from workbench.types.errors import InputError
from workbench.types.preset import Preset

MOST_CALLS = 2000

_LEAST_CASES = 8
_SPARE_CASES = 3
_LEAST_PASSES = 8
"""The budget is to pay for this many passes over a half, so a large suite is sampled."""
_GOOD = 0.85


@dataclass(frozen=True)
class Allowance:
    calls: int = MOST_CALLS
    minutes: float | None = None
    quantise: bool = False
    """Also try 8-bit weights, which have to be made first."""


class Tried(BaseModel):
    name: str
    status: Literal["baseline", "kept", "no gain", "over budget"]
    passed: float = 0
    """The share of the cases that tuning chooses on."""
    format_ok: float = 0
    gain: float = 0
    tokens: float = 0
    """Sent and written, for a case."""
    seconds: float = 0
    calls: int = 0


class Tuning(BaseModel):
    preset: Preset
    steps: list[Tried]
    chosen_on: int
    calls: int
    before: EvaluationReport | None = None
    """On the held-out half, like `after`. None if tuning was stopped."""
    after: EvaluationReport | None = None
    difference: Difference | None = None

    def advice(self) -> list[str]:
        if not self.after or not self.difference:
            return ["Tuning ended before the held-out cases were run, so nothing is proved. Start it again to resume."]
        after, lines = self.after, [f"On {self.after.cases} held-out cases, {self.difference.sentence}"]
        if after.format_ok < _GOOD * after.cases:
            lines.append("The format is still under 85%. The rest needs training: see `workbench pairs` and `train`.")
        elif after.scored and after.correct < _GOOD * after.scored:
            lines.append(
                "The format is right, but under 85% of answers are. The rest needs a larger model, or training."
            )
        return lines


def tune(preset: Preset, suite: Suite, cancel: Event, pace: Pace, allowance: Allowance) -> Generator[Progress | Tuning]:
    """Yields progress, and last the result."""
    if len(suite) < _LEAST_CASES:
        raise InputError(f"suite: tuning needs at least {_LEAST_CASES} cases, half of them to report on")
    if allowance.calls < 2 * _LEAST_CASES:
        raise InputError(f"max-calls: tuning needs at least {2 * _LEAST_CASES}")
    choosing, held_out = suite.halves()
    spare = _spare_cases(choosing)
    size = max(_LEAST_CASES // 2, allowance.calls // _LEAST_PASSES)
    choosing = choosing.without({case.id for case in spare}).narrowed(sample=size)
    yield from _Tuner(preset, choosing, held_out.narrowed(sample=size), cancel, pace, allowance).run(spare)


def _spare_cases(suite: Suite) -> list[Case]:
    """One of each kind of answer, where the suite can afford to lose them."""
    kinds = {(case.category, case.expected.kind): case for case in suite if case.expected and not case.messages}
    return list(kinds.values())[: min(_SPARE_CASES, len(suite) // _LEAST_CASES)]


class _Tuner:
    def __init__(
        self, preset: Preset, choosing: Suite, held_out: Suite, cancel: Event, pace: Pace, allowance: Allowance
    ) -> None:
        self._first = self._preset = preset
        self._choosing, self._held_out, self._cancel, self._allowance = choosing, held_out, cancel, allowance
        self._pace, self._began, self._calls = replace(pace, on_result=self._count), monotonic(), 0
        self._reports: list[EvaluationReport] = []
        self._steps: list[Tried] = []
        cases = list(choosing)
        self._typical = next((case for case in cases if case.expected and case.expected.wants_call), cases[0])

    def run(self, spare: list[Case]) -> Generator[Progress | Tuning]:
        self._best = yield from self._measure(self._preset, self._choosing, "baseline")
        if self._best.complete:
            self._steps.append(_tried("baseline", "baseline", self._best, self._best))
            for name, step in steps.in_order(spare, quantise=self._allowance.quantise).items():
                yield from self._try(name, step(self._typical.applied_to(self._preset)))
            yield from self._bias()
        tuning = Tuning(preset=self._preset, steps=self._steps, chosen_on=len(self._choosing), calls=0)
        if self._best.complete and not self._cancel.is_set():
            before = after = yield from self._measure(self._first, self._held_out, "before")
            if self._preset != self._first:
                after = yield from self._measure(self._preset, self._held_out, "after")
            if before.complete and after.complete:
                tuning.before, tuning.after, tuning.difference = before, after, difference(before, after)
                tuning.difference.label = "the tuned preset"
                tuning.difference.baseline = self._first.name or "the first"
                finish(self._reports)
        tuning.calls = self._calls
        yield tuning

    def _try(self, name: str, edits: steps.Changes) -> Generator[Progress]:
        changed = self._preset.edited(edits)
        flawless = _score(self._best) == (self._best.cases, self._best.cases)
        if changed == self._preset or flawless or not (report := (yield from self._afford(changed, name))):
            return
        helps = _score(report) > _score(self._best)
        self._steps.append(_tried(name, "kept" if helps else "no gain", report, self._best))
        if helps:
            self._preset, self._best = changed, report

    def _bias(self) -> Generator[Progress]:
        """Only a local model shows its logits, and takes a push on one step."""
        preset, name = self._preset, "call-or-decline bias"
        declines = any(case.expected and case.expected.kind == "no_call" for case in self._choosing)
        if preset.backend.base_url or not declines or not self._typical.applied_to(preset).expects_call():
            return
        kind = "call_or_decline" if preset.prompt.call.as_list else "first_token"
        model = self._best.evaluation.model
        edits = {"remedies.bias": kind, "remedies.bias_model": model, "remedies.bias_per_doubling": 0}
        forced = yield from self._afford(preset.edited(edits | {"remedies.bias_amount": margins.FORCING}), name)
        if forced and (seen := margins.margins(forced, self._choosing)):
            amount = margins.best_amount(seen)
            yield from self._try(f"{name} of {amount:+g}", edits | {"remedies.bias_amount": amount})

    def _afford(self, preset: Preset, name: str) -> Generator[Progress, None, EvaluationReport | None]:
        """What is left must also pay for the held-out half, before and after."""
        if self._cancel.is_set():
            return None
        share, first, best = len(self._held_out) / len(self._choosing), self._reports[0], self._best
        calls = best.model_calls + share * (first.model_calls + best.model_calls)
        seconds = best.evaluation.wall_seconds + share * (first.evaluation.wall_seconds + best.evaluation.wall_seconds)
        report = None if self._spent(calls, seconds) else (yield from self._measure(preset, self._choosing, name))
        if report and report.complete:
            return report
        self._steps += [Tried(name=name, status="over budget")] * (not self._cancel.is_set())
        return None

    def _measure(self, preset: Preset, suite: Suite, label: str) -> Generator[Progress, None, EvaluationReport]:
        self._stop = Event()
        work = run_cases(preset, suite, self._stop, self._pace, label)
        try:
            while True:
                if self._cancel.is_set() or self._spent(0, 0):
                    self._stop.set()
                yield next(work)
        except StopIteration as end:
            self._reports.append(end.value)
            return self._reports[-1]
        finally:
            work.close()

    def _count(self, result: Result) -> None:
        self._calls += result.model_calls
        if self._spent(1, 0):
            self._stop.set()

    def _spent(self, more_calls: float, more_seconds: float) -> bool:
        minutes = self._allowance.minutes
        late = minutes is not None and monotonic() - self._began + more_seconds > 60 * minutes
        return late or self._calls + more_calls > self._allowance.calls


def _score(report: EvaluationReport) -> tuple[int, int]:
    return report.passed, report.format_ok


def _tried(
    name: str, status: Literal["baseline", "kept", "no gain"], report: EvaluationReport, before: EvaluationReport
) -> Tried:
    means = report.estimates
    return Tried(
        name=name,
        status=status,
        passed=report.passed / report.cases,
        format_ok=report.format_ok / report.cases,
        gain=(report.passed - before.passed) / report.cases,
        tokens=means["prompt_tokens"].value + means["completion_tokens"].value,
        seconds=means["seconds"].value,
        calls=report.model_calls,
    )
