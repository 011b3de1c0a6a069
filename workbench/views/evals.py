"""This module shows an evaluation, a comparison or a tuning: as HTML with a chart, and as a report."""

from collections.abc import Sequence
from typing import Literal

import plotly.graph_objects as go
from markupsafe import Markup

from workbench.evals.compare import ENOUGH_CASES, Comparison
from workbench.evals.measurements import (
    Measurement,
    columns_of,
    figure_table,
    notes_on,
    remarks_on,
    reports_of,
    step_table,
)
from workbench.evals.summary import TITLES, Figures, Rate
from workbench.evals.tuning.outcome import Tuning
from workbench.messages import say, shown
from workbench.storage.store import Store
from workbench.views.charts import new_figure
from workbench.views.html import render
from workbench.views.report import page_of
from workbench.views.trends import label

_BARS: dict[Rate, str] = {"format_ok": "#3b6fd4", "parsed": "#8659c9", "correct": "#11887f"}


FigurePart = Literal["all", "counts", "headline", "detail"]
"""This picks how much of the figures is shown.

`counts` has the warnings and how many cases passed. `headline` adds the conclusions and each share.
"""


def as_html(outcome: Measurement, *, can_act: bool, part: FigurePart = "all") -> Markup:
    """Returns the figures as HTML. With `can_act`, a case is a button that opens its run."""
    tuning = outcome if isinstance(outcome, Tuning) else None
    differences = []
    conclusions = []
    if isinstance(outcome, Comparison):
        differences = outcome.differences
        conclusions = outcome.conclusions()
    elif tuning:
        differences = [tuning.difference] if tuning.difference else []
        conclusions = tuning.advice()
    html = render(
        "suites/figures",
        conclusions=conclusions,
        differences=differences,
        notes=notes_on(outcome),
        remarks=remarks_on(outcome),
        reports=reports_of(outcome),
        columns=columns_of(outcome),
        tuning=tuning,
        figure_table=figure_table,
        step_table=step_table,
        can_act=can_act,
        part=part,
    )
    return Markup(html)


def chart_of(outcome: Measurement) -> go.Figure:
    """Draws what each step of a tuning gained, or else the rates of each column."""
    if isinstance(outcome, Tuning):
        return _waterfall(outcome)
    return _rates(list(columns_of(outcome).items()))


def as_report(outcome: Measurement) -> str:
    """Returns one HTML file. With too few cases for figures to mean much, it also holds every reply."""
    evaluations = [report.evaluation for report in reports_of(outcome)]
    html = as_html(outcome, can_act=False)
    title = say("figures.report", suite=evaluations[0].suite if evaluations else "")
    if evaluations and evaluations[0].planned < ENOUGH_CASES:
        columns = {evaluation.label: dict(evaluation.placed_results()) for evaluation in evaluations}
        replies = render("suites/replies", columns=columns, cases=evaluations[0].planned, find=Store().find)
        html = Markup(replies) + html
    return page_of(title, html, [chart_of(outcome)])


def _rates(columns: Sequence[tuple[str, Figures]]) -> go.Figure:
    figure = new_figure(shown(say("figures.rates")), 280)
    all_figures = [figures for _, figures in columns]
    for rate, colour in _BARS.items():
        places = [at for at, figures in enumerate(all_figures) if rate in figures.estimates]
        estimates = [all_figures[at].estimates[rate] for at in places]
        above = [estimate.high - estimate.value for estimate in estimates]
        below = [estimate.value - estimate.low for estimate in estimates]
        figure.add_bar(
            name=shown(TITLES[rate]),
            x=places,
            y=[estimate.value for estimate in estimates],
            text=[f"{estimate.value:.0%}" for estimate in estimates],
            textposition="auto",
            insidetextanchor="start",
            error_y={"array": above, "arrayminus": below, "color": "#94a3b8"},
            marker={"color": colour},
        )
    figure.update_xaxes(
        tickvals=list(range(len(columns))), ticktext=[label(shown(name)) for name, _ in columns], showgrid=False
    )
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.05])


def _waterfall(tuning: Tuning) -> go.Figure:
    figure = new_figure(shown(say("figures.gains")), 300).update_layout(showlegend=False)
    kept = [step for step in tuning.steps if step.status in ("baseline", "kept")]
    if kept:
        baseline, *improvements = kept
        tuned = kept[-1]
        # As in the table, a case that was not judged counts as failed.
        gains = [step.gain * step.judged_share for step in improvements]
        shares = [baseline.passed * baseline.judged_share, *gains, tuned.passed * tuned.judged_share]
        figure.add_waterfall(
            x=[*(label(shown(step.name)) for step in kept), shown(say("figures.tuned"))],
            y=shares,
            measure=["absolute", *("relative" for _ in improvements), "total"],
            text=[
                shown(say("figures.step", share=share, seconds=step.seconds))
                for share, step in zip(shares, [*kept, tuned], strict=True)
            ],
            textposition="outside",
            cliponaxis=False,
            totals={"marker": {"color": _BARS["format_ok"]}},
            increasing={"marker": {"color": _BARS["correct"]}},
            connector={"line": {"color": "#94a3b8"}},
        )
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.05])
