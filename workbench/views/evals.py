"""An evaluation, a comparison or a tuning: as HTML with a chart, and as a report."""

from collections.abc import Sequence
from typing import get_args

import plotly.graph_objects as go

from workbench.evals.compare import Comparison
from workbench.evals.measurements import Measurement, columns_of, reports_of
from workbench.evals.summary import TITLES, Figures, Rate
from workbench.evals.tuning.tune import Tuning
from workbench.views.charts import new_figure
from workbench.views.html import render
from workbench.views.report import page_of
from workbench.views.trends import label

_BARS: dict[Rate, tuple[str, str]] = {
    "format_ok": ("#3b6fd4", "/"),
    "parsed": ("#8659c9", "."),
    "correct": ("#11887f", ""),
}


def as_html(outcome: Measurement, *, can_act: bool) -> str:
    return render(
        "lab",
        reports=reports_of(outcome),
        columns=columns_of(outcome),
        titles=TITLES,
        rates=get_args(Rate),
        comparison=outcome if isinstance(outcome, Comparison) else None,
        tuning=outcome if isinstance(outcome, Tuning) else None,
        can_act=can_act,
    )


def chart_of(outcome: Measurement) -> go.Figure:
    return _waterfall(outcome) if isinstance(outcome, Tuning) else _rates(list(columns_of(outcome).items()))


def as_report(outcome: Measurement) -> str:
    suite = next((report.evaluation.suite for report in reports_of(outcome)), "")
    return page_of(f"Suite {suite}", as_html(outcome, can_act=False), [chart_of(outcome)])


def _rates(columns: Sequence[tuple[str, Figures]]) -> go.Figure:
    figure = new_figure("Share of cases, with 95% intervals", 280)
    for rate, (colour, pattern) in _BARS.items():
        known = [(at, one.estimates[rate]) for at, (_, one) in enumerate(columns) if rate in one.estimates]
        above, below = [e.high - e.value for _, e in known], [e.value - e.low for _, e in known]
        figure.add_bar(
            name=TITLES[rate],
            x=[at for at, _ in known],
            y=[estimate.value for _, estimate in known],
            error_y={"array": above, "arrayminus": below, "color": "#94a3b8"},
            marker={"color": colour, "pattern": {"shape": pattern, "fillmode": "overlay", "solidity": 0.15}},
        )
    figure.update_xaxes(
        tickvals=list(range(len(columns))), ticktext=[label(name) for name, _ in columns], showgrid=False
    )
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.05])


def _waterfall(tuning: Tuning) -> go.Figure:
    figure = new_figure("What each kept step gained, on the cases that chose it", 300).update_layout(showlegend=False)
    if kept := [step for step in tuning.steps if step.status in ("baseline", "kept")]:
        shares = [kept[0].passed, *(step.gain for step in kept[1:]), kept[-1].passed]
        figure.add_waterfall(
            x=[*(label(step.name) for step in kept), "tuned"],
            y=shares,
            measure=["absolute", *["relative"] * (len(kept) - 1), "total"],
            text=[f"{share:.0%}, {step.seconds:.1f} s" for share, step in zip(shares, [*kept, kept[-1]], strict=True)],
            textposition="outside",
            cliponaxis=False,
        )
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.05])
