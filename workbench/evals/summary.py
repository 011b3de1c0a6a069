"""An evaluation's figures, worked out in one pass over its results."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Literal, get_args

from pydantic import BaseModel

from workbench.evals.journal import Evaluation
from workbench.evals.results import Result
from workbench.evals.stats import Estimate, Mean, share
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.types.findings import KINDS, finding_label

Rate = Literal["format_ok", "parsed", "correct", "schema_ok", "cut", "truncated"]
Average = Literal["retries", "prompt_tokens", "completion_tokens", "seconds"]

TITLES: dict[Rate | Average, str] = {name: say(f"evals.figure.{name}") for name in get_args(Rate) + get_args(Average)}
CASES_LISTED = 25
_MOST_GROUPS = 30
_FAULT_RATES: tuple[Rate, ...] = ("cut", "truncated")
"""Of these, less is better."""


def shown_share(value: float, *, is_a_bound: bool, sign: str = "≥") -> str:
    """A share is only a bound where some of its cases were not judged, and were counted the worst way."""
    return f"{sign} {value:.1%}" if is_a_bound else f"{value:.1%}"


class Figures(BaseModel):
    """The counts from `empty` on, and the means, are of the cases that were judged. The shares are of all."""

    cases: int
    scored: int
    """The cases that state a right answer."""
    errors: int
    """The cases that got no answer."""
    left_out: int = 0
    """The cases that were not judged: those with no answer, here or from a variant that this is compared with."""
    model_calls: int
    empty: int = 0
    """The model ended its reply with nothing in it."""
    format_ok: int
    parsed: int
    correct: int
    passed: int
    """Correct, or parsed where the case states no right answer."""
    schema_ok: int = 0
    """Wrote calls or data that fit the schema."""
    cut: int
    truncated: int
    estimates: dict[Rate | Average, Estimate]
    """Each with its 95% interval. In a share, a case that was not judged goes the worst way."""

    @property
    def judged(self) -> int:
        return self.cases - self.left_out

    @property
    def shown_passed(self) -> str:
        return shown_share(self.passed / self.cases, is_a_bound=self.left_out > 0)

    def shown(self, name: Rate | Average) -> str:
        if not (found := self.estimates.get(name)):
            return "–"
        if name in get_args(Rate):
            value = shown_share(found.value, is_a_bound=self.left_out > 0, sign="≤" if name in _FAULT_RATES else "≥")
            return f"{value} ({found.low * 100:.0f}–{found.high * 100:.0f})"
        places = 0 if name.endswith("tokens") else 2
        return f"{found.value:,.{places}f} ({found.low:,.{places}f}–{found.high:,.{places}f})"


class FailedCase(ModelWithMessages):
    id: str
    problem: str
    run: str | None


class FailureGroup(BaseModel):
    cause: str
    """A finding's code, an outcome, `wrong_answer` or `error`. A case with several findings is in several groups."""
    count: int = 0
    cases: list[FailedCase] = []
    """The first few."""

    @property
    def title(self) -> str:
        if self.cause in ("wrong_answer", "error"):
            return say(f"evals.failed.{self.cause}", count=self.count)
        label = finding_label(self.cause) if self.cause in KINDS else self.cause
        return say("evals.failed.unusable", count=self.count, cause=label)


class EvaluationReport(Figures):
    evaluation: Evaluation
    complete: bool
    """Every case got an answer."""
    tokens_exact: bool
    languages: dict[str, Figures]
    categories: dict[str, Figures]
    rescued: dict[str, int]
    failures: list[FailureGroup]

    @property
    def stopped(self) -> bool:
        return self.cases < self.evaluation.planned

    @property
    def first_error(self) -> str:
        """Why the first case that got no answer got none."""
        return next((group.cases[0].problem for group in self.failures if group.cause == "error"), "")

    def missed(self, gates: Mapping[Rate, float]) -> list[str]:
        """A gate is the least share, or for `truncated` the most. A case with no answer goes the worst way."""
        lines: list[str] = []
        unrun = self.evaluation.planned - self.cases
        for name, gate in gates.items():
            total = (self.scored if name == "correct" else self.cases) + unrun
            hits = self.truncated + self.left_out + unrun if name == "truncated" else getattr(self, name)
            if not total:
                lines.append(say("evals.gate_unmeasured", figure=TITLES[name]))
            elif hits / total > gate if name == "truncated" else hits / total < gate:
                lines.append(say("evals.gate_missed", figure=TITLES[name], share=hits / total, gate=gate))
        return lines

    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        evaluation = self.evaluation
        notes = {
            say("evals.stopped", count=self.cases, planned=evaluation.planned): self.stopped,
            say("evals.unanswered", count=self.errors, cases=self.cases, problem=self.first_error): self.errors,
            say("evals.empty", count=self.empty, cases=self.cases): self.empty,
            evaluation.taken_over(evaluation.resumed): evaluation.resumed,
        }
        return [note for note, holds in notes.items() if holds]

    def remarks(self) -> list[str]:
        """Lesser notes, on the suite and the set-up. Variants mostly share them."""
        unscored = self.cases - self.scored
        remarks = {
            say("evals.unscored", count=unscored): unscored and self.scored,
            say("evals.none_scored"): self.cases and not self.scored,
            say("evals.estimated"): not self.tokens_exact,
        }
        return [remark for remark, holds in remarks.items() if holds] + self.evaluation.warnings

    def rescues(self) -> list[str]:
        """How many cases each retry, continuation or parser stage made usable."""
        split = [(*how.partition(" ")[::2], count) for how, count in self.rescued.items()]
        return [say(f"evals.rescued.{kind}", count=count, which=which) for kind, which, count in split]


class _Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.totals: Counter[str] = Counter()
        self.means: dict[Average, Mean] = {name: Mean() for name in get_args(Average)}

    def add(self, result: Result, *, judged: bool) -> None:
        self.counts.update(
            cases=1,
            scored=int(result.correct is not None),
            errors=int(result.error),
            left_out=int(not judged),
            scored_left_out=int(not judged and result.correct is not None),
            model_calls=result.model_calls,
        )
        if not judged:
            return
        holds = {
            "empty": result.is_empty,
            "format_ok": result.format_ok,
            "parsed": result.parsed,
            "correct": result.correct,
            "passed": result.passed,
            "schema_ok": result.fits_schema,
            "cut": result.cut,
            "truncated": result.outcome == "truncated",
        }
        self.counts.update(name for name, value in holds.items() if value)
        self.totals.update(name for name, value in holds.items() if value is not None)
        for name, mean in self.means.items():
            mean.add(getattr(result, name))

    def _rate(self, name: Rate) -> Estimate | None:
        """The cases that were not judged go the worst way. The interval reaches to their going the best way."""
        if not self.totals[name]:
            return None
        unjudged = self.counts["scored_left_out" if name == "correct" else "left_out"]
        total = self.totals[name] + unjudged
        least = share(self.counts[name], total)
        most = share(self.counts[name] + unjudged, total)
        assert least and most
        worst = most if name in _FAULT_RATES else least
        return Estimate(value=worst.value, low=least.low, high=most.high)

    def figures(self) -> Figures:
        rates = {name: self._rate(name) for name in get_args(Rate)}
        found = rates | {name: mean.estimate() for name, mean in self.means.items()}
        estimates = {name: estimate for name, estimate in found.items() if estimate}
        counts = {name: self.counts[name] for name in Figures.model_fields}
        return Figures.model_validate(counts | {"estimates": estimates})


def report(evaluation: Evaluation, only: Collection[int] | None = None) -> EvaluationReport:
    """`only` names the positions to judge. Without it, every case that got an answer is."""
    whole = _Tally()
    exact = True
    languages: dict[str, _Tally] = defaultdict(_Tally)
    categories: dict[str, _Tally] = defaultdict(_Tally)
    rescued: Counter[str] = Counter()
    failures: dict[str, FailureGroup] = {}
    for position, result in evaluation.placed_results():
        judged = not result.error and (only is None or position in only)
        whole.add(result, judged=judged)
        for groups, name in ((languages, result.language), (categories, result.category or "other")):
            groups[name if name in groups or len(groups) < _MOST_GROUPS else "other"].add(result, judged=judged)
        if judged:
            exact = exact and result.tokens_exact
            rescued.update(filter(None, [result.rescued_by]))
        for cause in _causes(result) if judged or result.error else []:
            group = failures.setdefault(cause, FailureGroup(cause=cause))
            group.count += 1
            if group.count <= CASES_LISTED:
                group.cases.append(FailedCase(id=result.id, problem=result.problem, run=result.run))
    return EvaluationReport(
        **dict(whole.figures()),
        evaluation=evaluation,
        complete=whole.counts["cases"] - whole.counts["errors"] == evaluation.planned,
        tokens_exact=exact,
        languages={name: tally.figures() for name, tally in sorted(languages.items())},
        categories={name: tally.figures() for name, tally in categories.items()},
        rescued=dict(rescued.most_common()),
        failures=sorted(failures.values(), key=lambda group: -group.count),
    )


def _causes(result: Result) -> list[str]:
    if result.state != "wrong":
        return ["error"] if result.error else []
    if result.parsed:
        return ["wrong_answer"]
    return [code for code in result.findings if KINDS[code].family != "seam"] or [result.outcome]
