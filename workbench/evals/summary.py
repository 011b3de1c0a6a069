"""An evaluation's figures, worked out in one pass over its results."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal, get_args

from pydantic import BaseModel

from workbench.evals.journal import Evaluation
from workbench.evals.results import Result
from workbench.evals.stats import Estimate, Mean, share
from workbench.parsing.findings import KINDS

Rate = Literal["format_ok", "parsed", "correct", "cut", "truncated"]
Average = Literal["retries", "prompt_tokens", "completion_tokens", "seconds"]

TITLES: dict[Rate | Average, str] = {
    "format_ok": "Format right at the first try",
    "parsed": "Parsed in the end",
    "correct": "Correct",
    "cut": "Cut in any round",
    "truncated": "Still truncated at the end",
    "retries": "Retries a case",
    "prompt_tokens": "Prompt tokens a case",
    "completion_tokens": "Output tokens a case",
    "seconds": "Seconds a case",
}
CASES_LISTED = 25
_MOST_GROUPS = 30


class Figures(BaseModel):
    cases: int
    scored: int
    """The cases that state a right answer. `correct` is a share of these."""
    format_ok: int
    parsed: int
    correct: int
    passed: int
    """Correct, or parsed where the case states no right answer."""
    cut: int
    truncated: int
    errors: int
    model_calls: int
    estimates: dict[Rate | Average, Estimate]
    """Each with its 95% interval."""

    def shown(self, name: Rate | Average) -> str:
        if not (found := self.estimates.get(name)):
            return "–"
        if name in get_args(Rate):
            return f"{found.value:.1%} ({found.low * 100:.0f}–{found.high * 100:.0f})"
        places = 0 if name.endswith("tokens") else 2
        return f"{found.value:,.{places}f} ({found.low:,.{places}f}–{found.high:,.{places}f})"


class Failed(BaseModel):
    id: str
    problem: str
    run: str | None


class FailureGroup(BaseModel):
    cause: str
    """A finding's code, `wrong_answer` or `error`. A case with several findings is in several groups."""
    count: int = 0
    cases: list[Failed] = []
    """The first few."""


class EvaluationReport(Figures):
    evaluation: Evaluation
    complete: bool
    tokens_exact: bool
    languages: dict[str, Figures]
    categories: dict[str, Figures]
    rescued: dict[str, int]
    failures: list[FailureGroup]

    def missed(self, gates: Mapping[Rate, float | None]) -> list[str]:
        """A gate is the least share, or for `truncated` the most. One on a share that was not measured is missed."""
        lines = []
        for name, gate in gates.items():
            found, sign = self.estimates.get(name), -1 if name == "truncated" else 1
            if gate is not None and (not found or sign * found.value < sign * gate):
                lines.append(f"Gate missed. {TITLES[name]}: {self.shown(name)}, against {gate:.1%}.")
        return lines

    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        evaluation, unscored = self.evaluation, self.cases - self.scored
        notes = {
            f"Stopped after {self.cases:,} of {evaluation.planned:,} cases. Start again to resume.": not self.complete,
            f"{evaluation.resumed:,} results were taken over from an interrupted start.": evaluation.resumed,
            f"{self.errors:,} of the cases ended in an error, and count as failed.": self.errors,
            f"{unscored:,} of the cases state no right answer, and are left out of Correct.": unscored,
            "Token counts are estimated.": not self.tokens_exact,
        }
        return [note for note, holds in notes.items() if holds] + evaluation.warnings


class _Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.means: dict[Average, Mean] = {name: Mean() for name in get_args(Average)}

    def add(self, result: Result) -> None:
        self.counts.update(
            cases=1,
            scored=int(result.correct is not None),
            format_ok=int(result.format_ok),
            parsed=int(result.parsed),
            correct=int(bool(result.correct)),
            passed=int(result.passed),
            cut=int(result.cut),
            truncated=int(result.outcome == "truncated"),
            errors=int(result.error),
            model_calls=result.model_calls,
        )
        for name, mean in self.means.items():
            mean.add(getattr(result, name))

    def figures(self) -> Figures:
        counts = self.counts
        rates = {
            name: share(counts[name], counts["scored" if name == "correct" else "cases"]) for name in get_args(Rate)
        }
        found = rates | {name: mean.estimate() for name, mean in self.means.items()}
        estimates = {name: estimate for name, estimate in found.items() if estimate}
        return Figures.model_validate({name: counts[name] for name in Figures.model_fields} | {"estimates": estimates})


def report(evaluation: Evaluation) -> EvaluationReport:
    whole, exact = _Tally(), True
    languages: dict[str, _Tally] = defaultdict(_Tally)
    categories: dict[str, _Tally] = defaultdict(_Tally)
    rescued: Counter[str] = Counter()
    failures: dict[str, FailureGroup] = {}
    for result in evaluation.results():
        whole.add(result)
        for groups, name in ((languages, result.language), (categories, result.category or "other")):
            groups[name if name in groups or len(groups) < _MOST_GROUPS else "other"].add(result)
        exact = exact and result.tokens_exact
        rescued.update([result.rescued_by] if result.rescued_by else [])
        for cause in [] if result.passed else _causes(result):
            group = failures.setdefault(cause, FailureGroup(cause=cause))
            group.count += 1
            if group.count <= CASES_LISTED:
                group.cases.append(Failed(id=result.id, problem=result.problem, run=result.run))
    return EvaluationReport(
        **dict(whole.figures()),
        evaluation=evaluation,
        complete=whole.counts["cases"] == evaluation.planned,
        tokens_exact=exact,
        languages={name: tally.figures() for name, tally in sorted(languages.items())},
        categories={name: tally.figures() for name, tally in categories.items()},
        rescued=dict(rescued.most_common()),
        failures=sorted(failures.values(), key=lambda group: -group.count),
    )


def _causes(result: Result) -> list[str]:
    if result.error:
        return ["error"]
    if result.parsed:
        return ["wrong_answer"]
    return [code for code in result.findings if KINDS[code].family != "seam"] or [result.outcome]
