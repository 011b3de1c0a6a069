"""Reduces one case's run to the result that an evaluation keeps. The whole run is in the history, under `run`."""

from itertools import takewhile
from typing import Any, Literal, Self

from pydantic import computed_field

from workbench.diagnosis.faults import got_no_answer, is_well_formed, was_cut
from workbench.engine.reader import AnswerReader
from workbench.evals.scoring import mistake
from workbench.evals.suites.case import Case, Expected
from workbench.host.scrubber import scrubbed
from workbench.messages.stored import ModelWithMessages
from workbench.storage.store import Store
from workbench.types.diagnosis import Call
from workbench.types.findings import Code
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.vocabulary import Outcome

CaseState = Literal["right", "wrong", "no_answer"]

_REPAIRS = ("lenient_json", "symbols", "broken_tags", "code_fence", "bare_json", "reasoning", "exact_tags")
"""The parser stages that can rescue a reply, the last resort first."""


class Result(ModelWithMessages):
    """How one case went: what the model answered, whether that was right, and what it cost."""

    id: str
    outcome: Outcome = "failed"
    calls: list[Call] = []
    data: Any = None
    correct: bool | None = None
    """It is None where the case states no right answer."""
    format_ok: bool = False
    """The first attempt was well formed: usable, with nothing leaked and no syntax to repair."""
    parsed: bool = False
    """The final answer was usable and whole, if need be after repairs, continuations or retries."""
    cut: bool = False
    """A round was cut, even if a later one made up for it."""
    rescued_by: str = ""
    """The retry, continuation or parser stage without which it would not have parsed."""
    findings: list[Code] = []
    problem: str = ""
    """Why the case failed or got no answer. It is empty for a case that passed."""
    error: bool = False
    """The request failed, by an error, a drop or a time-out, so there is no reply to judge."""
    retries: int = 0
    model_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    tokens_exact: bool = True
    seconds: float = 0
    input: str = ""
    text: str = ""
    language: str = ""
    category: str = ""
    run: str | None = None
    """The run's id in the history."""
    expected: Expected | None = None
    """The right answer by which it was judged. Earlier releases did not keep it."""

    @property
    def passed(self) -> bool:
        """A case passes if its reply is correct or, where it states no right answer, usable."""
        return self.parsed if self.correct is None else self.correct

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> CaseState:
        if self.error:
            return "no_answer"
        return "right" if self.passed else "wrong"

    @property
    def is_empty(self) -> bool:
        """The model ended its reply with nothing in it. One that was cut before its first word is `truncated`."""
        return "empty_output" in self.findings and self.outcome != "truncated"

    @property
    def fits_schema(self) -> bool | None:
        """Says whether the calls or data fit the schema. It is None where no whole call or data was written."""
        if {"schema_violation", "unknown_tool"}.intersection(self.findings):
            return False
        if self.outcome in ("calls", "data"):
            return True
        return None

    def judged_by(self, case: Case) -> Self | None:
        """Judges the same reply by a case that asks the same. Returns None if that needs a run that was deleted."""
        # A stored result has had its keys blanked, so its right answer may equal the case's only in that form.
        if self.expected == case.expected or self.expected == scrubbed(case.expected):
            return self.model_copy(update=case.model_dump(include={"id", "language", "category"}))
        run = Store().find(self.run or "")
        return self.of(case, run, self.seconds) if run else None

    @classmethod
    def unanswered(cls, case: Case, problem: str) -> Self:
        """Returns the result of a case that could not be run."""
        case_fields = case.model_dump(include={"id", "input", "language", "category"})
        correct = False if case.expected else None
        return cls(**case_fields, correct=correct, problem=problem, error=True, expected=case.expected)

    @classmethod
    def of(cls, case: Case, run: Run, seconds: float) -> Self:
        """Judges a run as the answer to a case."""
        error = got_no_answer(run)
        problem = "" if run.whole else run.verdict
        if case.expected and not error:
            tools = run.preset.prompt.offered_tools() if run.preset else []
            problem = mistake(case.expected, run, tools)
        correct = None
        if case.expected:
            correct = not problem and not error
        parsed = run.whole and not run.degraded
        format_ok = not error and is_well_formed(first_attempt(run))
        return cls(
            **case.model_dump(include={"id", "language", "category"}),
            input=run.asked,
            outcome=run.outcome,
            calls=run.calls,
            data=run.data,
            correct=correct,
            format_ok=format_ok,
            parsed=parsed,
            cut=was_cut(run),
            rescued_by=_rescuer(run, format_ok) if parsed else "",
            findings=list(dict.fromkeys(finding.code for finding in run.findings)),
            problem=problem,
            error=error,
            retries=run.rounds[-1].attempt - 1 if run.rounds else 0,
            model_calls=len(run.rounds),
            prompt_tokens=sum(round_.usage.prompt_tokens or 0 for round_ in run.rounds),
            completion_tokens=sum(round_.usage.completion_tokens or 0 for round_ in run.rounds),
            tokens_exact=all(round_.usage.exact for round_ in run.rounds),
            seconds=round(seconds, 4),
            text=run.text,
            run=run.id,
            expected=case.expected,
        )


def first_attempt(run: Run) -> Run:
    """Returns the run as it stood after its first attempt.

    That leaves out the retries, and the round that asks for words after the model declined to call a tool.
    """
    first_rounds = list(takewhile(_is_of_first_attempt, run.rounds))
    if len(first_rounds) == len(run.rounds):
        return run
    first = run.model_copy(update={"rounds": first_rounds})
    AnswerReader.for_run(first).read(first)
    return first


def _is_of_first_attempt(round_: Round) -> bool:
    return round_.attempt <= 1 and round_.kind != "answer"


def _rescuer(run: Run, format_ok: bool) -> str:
    """Names the retry, continuation or parser stage that made a run usable. Returns "" if it needed none."""
    retries = run.rounds[-1].attempt - 1
    if retries:
        return f"retry {retries}"
    if any(round_.kind == "continue" for round_ in run.rounds):
        return "continuation"
    if format_ok:
        return ""
    passed_stages = {stage.name for stage in run.stages if stage.status == "passed"}
    for name in _REPAIRS:
        if name in passed_stages:
            return f"stage {name}"
    return "parser"
