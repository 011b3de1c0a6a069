"""Works out an evaluation's figures, in one pass over its results."""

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
"""The rates of which less is better."""


def shown_share(value: float, *, is_a_bound: bool, sign: str = "≥") -> str:
    """Writes a share in percent. With `is_a_bound` it gets the sign, since unjudged cases were counted as failures."""
    return f"{sign} {value:.1%}" if is_a_bound else f"{value:.1%}"


class Figures(BaseModel):
    """Figures are the counts, shares and means of a group of cases.

    A case is scored if it states a right answer. It is judged if it got an answer, and so did every variant that it is
    compared with. `cases`, `scored`, `errors`, `left_out` and `model_calls` count every case. The other counts, and the
    means, are of the judged cases. A share also takes in the unjudged ones, as failures.
    """

    cases: int
    scored: int
    """The cases that state a right answer."""
    errors: int
    """The cases that got no answer."""
    left_out: int = 0
    """The cases that were not judged, because they got no answer.

    Variants are compared on the same cases, so a case that one of them got no answer to is left out of all.
    """
    model_calls: int
    empty: int = 0
    """The model ended its reply with nothing in it."""
    format_ok: int
    parsed: int
    correct: int
    passed: int
    """Correct, or parsed where the case states no right answer."""
    schema_ok: int = 0
    """The number of replies whose calls or data fit the schema."""
    cut: int
    """Some round was cut, even if a later one made up for it."""
    truncated: int
    """The reply was still cut at the end, so its outcome is `truncated`."""
    estimates: dict[Rate | Average, Estimate]
    """The shares and means, each with its 95% interval. In a share, a case that was not judged counts as a failure."""

    @property
    def judged(self) -> int:
        return self.cases - self.left_out

    @property
    def shown_passed(self) -> str:
        return shown_share(self.passed / self.cases, is_a_bound=self.left_out > 0)

    def shown(self, name: Rate | Average) -> str:
        """Writes a figure with its interval, or a dash if it was not measured."""
        estimate = self.estimates.get(name)
        if not estimate:
            return "–"
        if name in get_args(Rate):
            sign = "≤" if name in _FAULT_RATES else "≥"
            value = shown_share(estimate.value, is_a_bound=self.left_out > 0, sign=sign)
            return f"{value} ({estimate.low * 100:.0f}–{estimate.high * 100:.0f})"
        places = 0 if name.endswith("tokens") else 2
        return f"{estimate.value:,.{places}f} ({estimate.low:,.{places}f}–{estimate.high:,.{places}f})"


class FailedCase(ModelWithMessages):
    id: str
    problem: str
    run: str | None


class FailureGroup(BaseModel):
    """The cases that failed for one cause."""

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
    """The figures of a whole evaluation, also split by language and category, with its failures by cause."""

    evaluation: Evaluation
    complete: bool
    """Every case got an answer."""
    tokens_exact: bool
    languages: dict[str, Figures]
    categories: dict[str, Figures]
    rescued: dict[str, int]
    """How many cases each retry, continuation or parser stage made usable, by its `Result.rescued_by`."""
    failures: list[FailureGroup]

    @property
    def stopped(self) -> bool:
        return self.cases < self.evaluation.planned

    @property
    def first_error(self) -> str:
        """Why the first case that got no answer got none."""
        return next((group.cases[0].problem for group in self.failures if group.cause == "error"), "")

    def missed(self, gates: Mapping[Rate, float]) -> list[str]:
        """Returns a line for each gate that was missed.

        A gate is the lowest share that the user accepts, or for `truncated` the highest. `cut` is the one other rate of
        which less is better, and the command offers no gate for it. A case that got no answer, or was never run, counts
        against the gate.
        """
        lines: list[str] = []
        unrun = self.evaluation.planned - self.cases
        for name, gate in gates.items():
            counted = self.scored if name == "correct" else self.cases
            total = counted + unrun
            if not total:
                lines.append(say("evals.gate_unmeasured", figure=TITLES[name]))
                continue
            if name == "truncated":
                rate = (self.truncated + self.left_out + unrun) / total
                is_missed = rate > gate
            else:
                rate = getattr(self, name) / total
                is_missed = rate < gate
            if is_missed:
                lines.append(say("evals.gate_missed", figure=TITLES[name], share=rate, gate=gate))
        return lines

    def notes(self) -> list[str]:
        """Returns the notes on missing, empty and resumed results, which decide how far the figures can be trusted."""
        evaluation = self.evaluation
        notes: list[str] = []
        if self.stopped:
            notes.append(say("evals.stopped", count=self.cases, planned=evaluation.planned))
        if self.errors:
            notes.append(say("evals.unanswered", count=self.errors, cases=self.cases, problem=self.first_error))
        if self.empty:
            notes.append(say("evals.empty", count=self.empty, cases=self.cases))
        if evaluation.resumed:
            notes.append(evaluation.taken_over(evaluation.resumed))
        return notes

    def remarks(self) -> list[str]:
        """Returns the remarks on the suite and the set-up. Unlike `notes`, they are mostly alike for all variants."""
        remarks: list[str] = []
        unscored = self.cases - self.scored
        if unscored and self.scored:
            remarks.append(say("evals.unscored", count=unscored))
        if self.cases and not self.scored:
            remarks.append(say("evals.none_scored"))
        if not self.tokens_exact:
            remarks.append(say("evals.estimated"))
        return remarks + self.evaluation.warnings

    def rescues(self) -> list[str]:
        """Says how many cases each retry, continuation or parser stage made usable."""
        lines: list[str] = []
        for rescuer, count in self.rescued.items():
            kind, _, which = rescuer.partition(" ")  # Such as "retry 2" or "stage code_fence".
            lines.append(say(f"evals.rescued.{kind}", count=count, which=which))
        return lines


class _Tally:
    """Adds up a group's results. For each rate, `counts` has the cases where it holds, `totals` where it applies."""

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
        """Returns a rate with unjudged cases counted as failures. Its interval allows that they all went well."""
        if not self.totals[name]:
            return None
        unjudged = self.counts["scored_left_out"] if name == "correct" else self.counts["left_out"]
        total = self.totals[name] + unjudged
        least = share(self.counts[name], total)
        most = share(self.counts[name] + unjudged, total)
        assert least and most
        worst = most if name in _FAULT_RATES else least
        return Estimate(value=worst.value, low=least.low, high=most.high)

    def figures(self) -> Figures:
        rates = {name: self._rate(name) for name in get_args(Rate)}
        means = {name: mean.estimate() for name, mean in self.means.items()}
        estimates = {name: estimate for name, estimate in (rates | means).items() if estimate}
        counts = {name: self.counts[name] for name in Figures.model_fields}
        return Figures.model_validate(counts | {"estimates": estimates})


def report(evaluation: Evaluation, only: Collection[int] | None = None) -> EvaluationReport:
    """Sums up an evaluation. It judges every case that got an answer, or those of them at the positions in `only`."""
    overall = _Tally()
    tokens_exact = True
    languages: dict[str, _Tally] = defaultdict(_Tally)
    categories: dict[str, _Tally] = defaultdict(_Tally)
    rescued: Counter[str] = Counter()
    failures: dict[str, FailureGroup] = {}
    for position, result in evaluation.placed_results():
        judged = not result.error and (only is None or position in only)
        overall.add(result, judged=judged)
        _tally_for(result.language, languages).add(result, judged=judged)
        _tally_for(result.category or "other", categories).add(result, judged=judged)
        if judged:
            tokens_exact = tokens_exact and result.tokens_exact
            if result.rescued_by:
                rescued[result.rescued_by] += 1
        if judged or result.error:
            _add_failure(result, failures)
    return EvaluationReport(
        **dict(overall.figures()),
        evaluation=evaluation,
        complete=overall.counts["cases"] - overall.counts["errors"] == evaluation.planned,
        tokens_exact=tokens_exact,
        languages={name: tally.figures() for name, tally in sorted(languages.items())},
        categories={name: tally.figures() for name, tally in categories.items()},
        rescued=dict(rescued.most_common()),
        failures=sorted(failures.values(), key=lambda group: -group.count),
    )


def _tally_for(name: str, tallies: dict[str, _Tally]) -> _Tally:
    """Returns the tally of a language or category. Once there are too many, new names share the tally of "other"."""
    if name not in tallies and len(tallies) >= _MOST_GROUPS:
        return tallies["other"]
    return tallies[name]


def _add_failure(result: Result, failures: dict[str, FailureGroup]) -> None:
    for cause in _causes(result):
        group = failures.setdefault(cause, FailureGroup(cause=cause))
        group.count += 1
        if group.count <= CASES_LISTED:
            group.cases.append(FailedCase(id=result.id, problem=result.problem, run=result.run))


def _causes(result: Result) -> list[str]:
    """Returns the causes under which a case is listed as failed. A case that passed has none."""
    if result.error:
        return ["error"]
    if result.passed:
        return []
    if result.parsed:
        return ["wrong_answer"]
    codes: list[str] = [code for code in result.findings if KINDS[code].family not in ("seam", "suspicion")]
    return codes or [result.outcome]
