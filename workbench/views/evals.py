"""An evaluation, a comparison or a tuning: as HTML with a chart, and as a report."""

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
from workbench.evals.tuning.tune import Tuning
from workbench.messages import say, shown
from workbench.storage.store import Store
from workbench.views.charts import new_figure
from workbench.views.html import render
from workbench.views.report import page_of
from workbench.views.trends import label

_BARS: dict[Rate, str] = {"format_ok": "#3b6fd4", "parsed": "#8659c9", "correct": "#11887f"}


FigurePart = Literal["all", "counts", "headline", "detail"]
"""`counts` has the warnings and how many cases passed. `headline` adds the conclusions and each share."""


def as_html(outcome: Measurement, *, can_act: bool, part: FigurePart = "all") -> Markup:
    """With `can_act`, a case is a button that opens its run."""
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
    return _waterfall(outcome) if isinstance(outcome, Tuning) else _rates(list(columns_of(outcome).items()))


def as_report(outcome: Measurement) -> str:
    """One HTML file. With too few cases for figures to mean much, it also holds every reply."""
    evaluations = [report.evaluation for report in reports_of(outcome)]
    html = as_html(outcome, can_act=False)
    title = say("figures.report", suite=evaluations[0].suite if evaluations else "")
    if evaluations and evaluations[0].planned < ENOUGH_CASES:
        columns = {one.label: dict(one.placed_results()) for one in evaluations}
        html = Markup(render("suites/replies", columns=columns, cases=evaluations[0].planned, find=Store().find)) + html
    return page_of(title, html, [chart_of(outcome)])


def _rates(columns: Sequence[tuple[str, Figures]]) -> go.Figure:
    figure = new_figure(shown(say("figures.rates")), 280)
    for rate, colour in _BARS.items():
        known = [(at, one.estimates[rate]) for at, (_, one) in enumerate(columns) if rate in one.estimates]
        above = [e.high - e.value for _, e in known]
        below = [e.value - e.low for _, e in known]
        figure.add_bar(
            name=shown(TITLES[rate]),
            x=[at for at, _ in known],
            y=[estimate.value for _, estimate in known],
            text=[f"{estimate.value:.0%}" for _, estimate in known],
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
    if kept := [step for step in tuning.steps if step.status in ("baseline", "kept")]:
        # As in the table, a case that was not judged counts as failed.
        gains = [step.gain * step.judged_share for step in kept[1:]]
        shares = [kept[0].passed * kept[0].judged_share, *gains, kept[-1].passed * kept[-1].judged_share]
        figure.add_waterfall(
            x=[*(label(shown(step.name)) for step in kept), shown(say("figures.tuned"))],
            y=shares,
            measure=["absolute", *["relative"] * (len(kept) - 1), "total"],
            text=[
                shown(say("figures.step", share=share, seconds=step.seconds))
                for share, step in zip(shares, [*kept, kept[-1]], strict=True)
            ],
            textposition="outside",
            cliponaxis=False,
            totals={"marker": {"color": _BARS["format_ok"]}},
            increasing={"marker": {"color": _BARS["correct"]}},
            connector={"line": {"color": "#94a3b8"}},
        )
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.05])
