"""Runs a preset with and without an edit, and pairs the results case by case: "mends 3, breaks 1".

Why's tried edits and every step of a tuning are counted here.
"""

import hashlib
from collections.abc import Generator
from typing import NamedTuple

from pydantic import BaseModel

from workbench.backends.choose import file_stamps
from workbench.backends.protocol import Progress
from workbench.evals.journal import Evaluation, open_journal
from workbench.evals.results import Result
from workbench.evals.runner import SuiteRunner
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.messages import say
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo


class Pairing(BaseModel):
    """What an edit did to the cases of a suite. The lists hold their ids."""

    mends: list[str] = []
    breaks: list[str] = []
    judged: int = 0
    """The cases that count: both presets answered them, and neither has them as an example."""
    examples: list[str] = []
    """The cases whose input is that of an example. They count on neither side."""
    no_answer: list[str] = []
    """The cases that got no answer with or without the edit. They count on neither side."""
    unreached: int = 0
    """How many of the judged cases send the same either way, as one with its own tools does after an edit of tools."""
    unrun: int = 0
    """The cases that were not run with the edit, so that it may mend or break more than is listed."""
    format_gain: int = 0
    """How many more of the judged replies are well formed."""

    @property
    def gain(self) -> int:
        return len(self.mends) - len(self.breaks)

    @property
    def sentence(self) -> str:
        if self.unrun:
            return say("edits.score_in_part", mends=len(self.mends), count=self.unrun)
        return say("edits.score", mends=len(self.mends), breaks=len(self.breaks))

    def details(self) -> list[str]:
        """Returns a sentence for the cases that were mended, those that were broken, and those that do not count."""
        listed = {"mends": self.mends, "breaks": self.breaks, "examples": self.examples, "no_answer": self.no_answer}
        lines: list[str] = [say(f"edits.cases.{name}", ids=ids) for name, ids in listed.items() if ids]
        if self.unreached:
            lines.append(say("edits.cases.unreached", count=self.unreached))
        return lines


class Side(NamedTuple):
    """A preset and how it did."""

    preset: Preset
    report: EvaluationReport


def paired(before: Side, after: Side, suite: Suite) -> Pairing:
    """Pairs two evaluations of this suite."""
    pairing = Pairing()
    with open_journal() as journal:
        for position, case in enumerate(suite):
            old = journal.result(before.report.evaluation, position)
            new = journal.result(after.report.evaluation, position)
            if is_example(case, before.preset) or is_example(case, after.preset):
                pairing.examples.append(case.id)
            elif not old or not new:
                pairing.unrun += 1
            elif old.error or new.error:
                pairing.no_answer.append(case.id)
            else:
                pairing.judged += 1
                pairing.unreached += not reaches(case, before.preset, after.preset)
                pairing.format_gain += new.format_ok - old.format_ok
                if new.passed != old.passed:
                    flipped = pairing.mends if new.passed else pairing.breaks
                    flipped.append(case.id)
    return pairing


def reaches(case: Case, preset: Preset, edited: Preset) -> bool:
    """Says whether an edit changes what a case runs with. It does not where the case replaces what was edited."""
    return _sent(case, preset) != _sent(case, edited)


def is_example(case: Case, preset: Preset) -> bool:
    """Says whether the preset shows the model this case's input as an example, whatever its capitals and spaces."""
    if not preset.prompt.examples:
        return False
    filled = case.applied_to(preset).filled()
    user_turns = [message.content for message in filled.prompt.messages if message.role == "user"]
    asked = filled.input or "".join(user_turns[-1:])
    # Where the tools are listed in the user's message, an example's input has them in front of the question.
    has_listing = filled.prompt.tools_in == "user"
    for example in filled.prompt.examples:
        question = _folded(example.input)
        is_the_same = question == _folded(asked) or (has_listing and question.endswith(" " + _folded(asked)))
        if example.enabled and is_the_same:
            return True
    return False


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _sent(case: Case, preset: Preset) -> bytes:
    """Returns a hash of everything that decides a case's reply."""
    settings = case.applied_to(preset).model_dump_json(exclude={"name", "description", "tool_results"})
    return hashlib.sha256(settings.encode()).digest()


class Trier:
    """Evaluates presets, and never sends a case again with settings under which it already has an answer."""

    def __init__(self, runner: SuiteRunner) -> None:
        self._runner = runner
        self._answered: dict[tuple[str, bytes], tuple[Evaluation, int]] = {}
        """Where each answer is kept, by its case's id and what was sent."""

    def measure(self, preset: Preset, suite: Suite, label: str) -> Generator[Progress, None, Side]:
        with open_journal() as journal:

            def known(case: Case) -> Result | None:
                place = self._answered.get((case.id, _sent(case, preset)))
                result = journal.result(*place) if place else None
                return result.judged_by(case) if result else None

            report = yield from self._runner.run(preset, suite, label, known=known)
        for position, result in report.evaluation.placed_results():
            if not result.error:
                case = suite[position]
                self._answered[case.id, _sent(case, preset)] = report.evaluation, position
        return Side(preset, report)

    def recall(self, preset: Preset, suite: Suite, model: ModelInfo) -> str:
        """Takes over the answers of earlier evaluations with just these settings. Says so, if there are any."""
        wanted: dict[str, list[int]] = {}
        for position, case in enumerate(suite):
            wanted.setdefault(f"{case.fingerprint} 0", []).append(position)
        recalled = 0
        oldest = None
        with open_journal() as journal:
            for evaluation in journal.of_preset(preset):
                if not _still_holds(evaluation, preset, suite, model):
                    continue
                questions = journal.questions(evaluation)
                for kept_at, result in journal.results(evaluation):
                    positions = [] if result.error else wanted.pop(questions[kept_at], [])
                    for case in map(suite.__getitem__, positions):
                        self._answered[case.id, _sent(case, preset)] = evaluation, kept_at
                        recalled += 1
                        oldest = evaluation
        return say("edits.recalled", count=recalled, age=oldest.age()) if oldest else ""


def _still_holds(evaluation: Evaluation, preset: Preset, suite: Suite, model: ModelInfo) -> bool:
    """Says whether an evaluation was of this model's file as it is now, and of this input where cases fill that."""
    written_at = max(map(int, file_stamps(preset.backend).split()), default=0) / 1e9
    has_same_input = not suite.fills_input or evaluation.preset.input == preset.input
    return evaluation.model == model.label and written_at < evaluation.began.timestamp() and has_same_input
