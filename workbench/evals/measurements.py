"""Turns an evaluation, a comparison or a tuning into the tables and notes that the page and the commands show."""

from collections import defaultdict
from collections.abc import Mapping

from workbench.evals.compare import Comparison
from workbench.evals.journal import open_journal
from workbench.evals.summary import TITLES, EvaluationReport, Figures, report, shown_share
from workbench.evals.tuning.outcome import Tuning
from workbench.messages import say
from workbench.types.errors import about
from workbench.types.preset import Preset

Measurement = EvaluationReport | Comparison | Tuning


def reports_of(outcome: Measurement) -> list[EvaluationReport]:
    if isinstance(outcome, Tuning):
        return [side for side in (outcome.before, outcome.after) if side]
    return outcome.reports if isinstance(outcome, Comparison) else [outcome]


def answered_every_case(outcome: Measurement) -> bool:
    """Says whether it ran to its end and got a reply, not empty, to every case. Exit status 0 needs this.

    Empty replies are a fault that tuning may mend, so in a tuning only those of the tuned preset count.
    """
    reports = reports_of(outcome)
    counted = reports[-1:] if isinstance(outcome, Tuning) else reports
    return outcome.complete and not any(variant_report.empty for variant_report in counted)


def columns_of(outcome: Measurement) -> dict[str, Figures]:
    """Returns the figures by column heading. One evaluation is split by language; several stand side by side."""
    reports = reports_of(outcome)
    if isinstance(outcome, Tuning):
        return dict(zip((say("tuning.before"), say("tuning.after")), reports, strict=False))
    if len(reports) != 1:
        return {variant_report.evaluation.label: variant_report for variant_report in reports}
    only_report = reports[0]
    columns: dict[str, Figures] = {say("evals.all"): only_report}
    if len(only_report.languages) > 1:
        columns |= only_report.languages
    return columns


def notes_on(outcome: Measurement) -> list[str]:
    """Returns what a reader must know before trusting the figures, each note once."""
    reports = reports_of(outcome)
    notes = []
    for variant_report in reports:
        for note in variant_report.notes():
            notes.append(about(variant_report.evaluation.label, note) if len(reports) > 1 else note)
    if isinstance(outcome, Comparison):
        notes += outcome.notes()
    return list(dict.fromkeys(notes))


def remarks_on(outcome: Measurement) -> list[str]:
    """Returns the remarks on the suite and the set-up, each once. One that holds for only some variants names them."""
    reports = reports_of(outcome)
    labels_by_remark = defaultdict[str, list[str]](list)
    for variant_report in reports:
        for remark in variant_report.remarks():
            labels_by_remark[remark].append(variant_report.evaluation.label)
    remarks = []
    for remark, labels in labels_by_remark.items():
        if len(labels) == len(reports):
            remarks.append(remark)
        else:
            remarks.append(about(say("common.clauses", clauses=labels), remark))
    return remarks


def figure_table(columns: Mapping[str, Figures]) -> list[list[str]]:
    """Returns the figures as rows of cells, the headings first. A figure that no column has is left out."""
    figures = columns.values()
    rows = [[say("evals.figure.heading"), *columns]]
    rows.append([say("evals.figure.cases"), *(f"{column.cases:,}" for column in figures)])
    if any(column.left_out for column in figures):
        rows.append([say("evals.figure.errors"), *(f"{column.errors:,}" for column in figures)])
        rows.append([say("evals.figure.judged"), *(f"{column.judged:,}" for column in figures)])
    for name, title in TITLES.items():
        if any(name in column.estimates for column in figures):
            rows.append([title, *(column.shown(name) for column in figures)])
    return rows


def step_table(tuning: Tuning) -> list[list[str]]:
    """Returns a tuning's steps as rows of cells, the headings first."""
    headings = ("step", "result", "turned", "passed", "gain", "format", "tokens", "seconds")
    rows: list[list[str]] = [[say(f"tuning.column.{name}") for name in headings]]
    for step in tuning.steps:
        # A step's shares are of the judged cases. Here they become shares of all, with the unjudged counted as
        # failures.
        is_a_bound = step.judged_share < 1
        passed = shown_share(step.passed * step.judged_share, is_a_bound=is_a_bound)
        format_ok = shown_share(step.format_ok * step.judged_share, is_a_bound=is_a_bound)
        figures = [passed, f"{100 * step.gain:+.1f}", format_ok, f"{step.tokens:.0f}", f"{step.seconds:.2f}"]
        if not step.calls:
            figures = ["" for _ in figures]
        turned = step.pairing.sentence if step.pairing else ""
        rows.append([step.name, step.result, turned, *figures])
    return rows


def figures_for(preset: Preset) -> list[str]:
    """Says how a preset with just these settings did: a line for each suite, from its latest complete evaluation."""
    lines: dict[str, str] = {}
    with open_journal() as journal:
        for evaluation in journal.of_preset(preset):
            if evaluation.suite in lines:
                continue
            figures = report(evaluation)
            if figures.complete:
                counts = {"passed": figures.passed, "cases": figures.cases, "share": figures.passed / figures.cases}
                lines[evaluation.suite] = say("evals.got", suite=evaluation.suite, **counts)
    return list(lines.values())
