"""What an evaluation, a comparison and a tuning have in common."""

from collections import defaultdict
from collections.abc import Mapping

from workbench.evals.compare import Comparison
from workbench.evals.journal import open_journal
from workbench.evals.summary import TITLES, EvaluationReport, Figures, report, shown_share
from workbench.evals.tuning.tune import Tuning
from workbench.messages import say
from workbench.types.errors import about
from workbench.types.preset import Preset

Measurement = EvaluationReport | Comparison | Tuning


def reports_of(outcome: Measurement) -> list[EvaluationReport]:
    if isinstance(outcome, Tuning):
        return [one for one in (outcome.before, outcome.after) if one]
    return outcome.reports if isinstance(outcome, Comparison) else [outcome]


def answered_every_case(outcome: Measurement) -> bool:
    """Whether it ran to its end and got a reply, not empty, to every case. Exit status 0 needs this.

    Empty replies are a fault that tuning may mend, so there only the tuned preset's count.
    """
    reports = reports_of(outcome)
    counted = reports[-1:] if isinstance(outcome, Tuning) else reports
    return outcome.complete and not any(one.empty for one in counted)


def columns_of(outcome: Measurement) -> dict[str, Figures]:
    """One evaluation is split by language; several stand side by side."""
    reports = reports_of(outcome)
    if isinstance(outcome, Tuning):
        return dict(zip((say("tuning.before"), say("tuning.after")), reports, strict=False))
    if len(reports) == 1:
        languages = reports[0].languages
        return {say("evals.all"): reports[0], **(languages if len(languages) > 1 else {})}
    return {one.evaluation.label: one for one in reports}


def notes_on(outcome: Measurement) -> list[str]:
    """What a reader must know before trusting the figures."""
    reports = reports_of(outcome)
    own = [about(one.evaluation.label, note) if reports[1:] else note for one in reports for note in one.notes()]
    return list(dict.fromkeys(own + (outcome.notes() if isinstance(outcome, Comparison) else [])))


def remarks_on(outcome: Measurement) -> list[str]:
    """Each once, with the variants that it holds for unless it holds for all."""
    reports = reports_of(outcome)
    holders = defaultdict[str, list[str]](list)
    for one in reports:
        for remark in one.remarks():
            holders[remark].append(one.evaluation.label)
    return [
        remark if len(labels) == len(reports) else about(say("common.clauses", clauses=labels), remark)
        for remark, labels in holders.items()
    ]


def figure_table(columns: Mapping[str, Figures]) -> list[list[str]]:
    """Rows of cells, the headings first. A figure that no column has is left out."""
    every = columns.values()
    rows = [[say("evals.figure.heading"), *columns], [say("evals.figure.cases"), *(f"{one.cases:,}" for one in every)]]
    if any(one.left_out for one in every):
        rows.append([say("evals.figure.errors"), *(f"{one.errors:,}" for one in every)])
        rows.append([say("evals.figure.judged"), *(f"{one.judged:,}" for one in every)])
    known = [name for name in TITLES if any(name in one.estimates for one in every)]
    return rows + [[TITLES[name], *(one.shown(name) for one in every)] for name in known]


def step_table(tuning: Tuning) -> list[list[str]]:
    """Rows of cells, the headings first."""
    headings = ("step", "result", "passed", "gain", "format", "tokens", "seconds")
    rows: list[list[str]] = [[say(f"tuning.column.{name}") for name in headings]]
    for step in tuning.steps:
        passed = shown_share(step.passed * step.judged_share, is_a_bound=step.judged_share < 1)
        format_ok = shown_share(step.format_ok * step.judged_share, is_a_bound=step.judged_share < 1)
        shares = [passed, f"{100 * step.gain:+.1f}", format_ok]
        figures = [*shares, f"{step.tokens:.0f}", f"{step.seconds:.2f}"]
        rows.append([step.name, step.result, *(figure if step.calls else "" for figure in figures)])
    return rows


def figures_for(preset: Preset) -> list[str]:
    """What a preset with just these settings got: a line for each suite, from its latest complete evaluation."""
    lines: dict[str, str] = {}
    with open_journal() as journal:
        for evaluation in journal.of_preset(preset):
            if evaluation.suite not in lines and (found := report(evaluation)).complete:
                counts = {"passed": found.passed, "cases": found.cases, "share": found.passed / found.cases}
                lines[evaluation.suite] = say("evals.got", suite=evaluation.suite, **counts)
    return list(lines.values())
