"""The result of a tuning: each step with its figures, the proof on the held-out half, and the preset to save."""

from pathlib import Path
from typing import Literal, Self

from workbench.evals.compare import Difference
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport, report
from workbench.evals.tuning.trials import Pairing, Side
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.storage.preset_files import find_preset, save_beside
from workbench.types.preset import StoredPreset

_GOOD = 0.85
"""Below this share of well-formed or correct replies, the advice says what to try next."""

StepStatus = Literal["baseline", "kept", "no gain", "noise", "over budget", "no answer", "refused"]


class Tried(ModelWithMessages):
    """One remedy that was tried, and how it did."""

    name: str
    status: StepStatus
    pairing: Pairing | None = None
    """The cases that it mends and breaks, against the best step before it."""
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

    @classmethod
    def of(cls, name: str, status: StepStatus, side: Side, suite: Suite, pairing: Pairing) -> Self:
        """Returns the figures of a step that ran on every case, counted on those that `pairing` judged."""
        uncounted = {*pairing.examples, *pairing.no_answer}
        counted = {position for position, case in enumerate(suite) if case.id not in uncounted}
        figures = report(side.report.evaluation, counted)
        means = figures.estimates
        return cls(
            name=name,
            status=status,
            pairing=None if status == "baseline" else pairing,
            passed=figures.passed / pairing.judged,
            judged_share=pairing.judged / (pairing.judged + len(pairing.no_answer)),
            format_ok=figures.format_ok / pairing.judged,
            gain=pairing.gain / pairing.judged,
            tokens=means["prompt_tokens"].value + means["completion_tokens"].value,
            seconds=means["seconds"].value,
            calls=figures.model_calls,
        )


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
    notes: list[str] = []
    """What was left out to fit the budget or the backend."""
    before: EvaluationReport | None = None
    """`before` and `after` are measured on the held-out half. They are None if tuning was stopped."""
    after: EvaluationReport | None = None
    difference: Difference | None = None

    def advice(self) -> list[str]:
        lines = [self.taken_over] if self.taken_over else []
        lines += self.notes
        if self.left_out:
            lines.append(say("tuning.left_out", count=self.left_out))
        after = self.after
        if not after or not self.difference:
            return [*lines, say("tuning.nothing_proved")]
        lines.append(say("tuning.held_out", count=after.judged, difference=self.difference.sentence))
        if self.difference.lost > self.difference.gained:
            lines.append(say("tuning.worse"))
        statuses = [step.status for step in self.steps]
        if untried := statuses.count("over budget"):
            lines.append(say("tuning.untried", count=untried))
        elif "kept" not in statuses:
            lines.append(say("tuning.unchanged"))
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
        return where_saved(path, name)


def where_saved(path: Path, name: str) -> str:
    """Says where a preset went that was to be saved under this name, which another may have had."""
    if path.stem.casefold() != name.casefold():
        return say("tuning.saved_beside", taken=name, name=path.stem, path=str(path))
    return say("tuning.saved", name=name, path=str(path))
