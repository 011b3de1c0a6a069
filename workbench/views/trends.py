"""The monitor's charts: causes, rates and the cost of continuation over time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from html import escape

import plotly.graph_objects as go
from plotly.colors import qualitative

from workbench.capture.monitor import Group, GroupBy, grouped
from workbench.storage.store import Summary
from workbench.views.charts import new_figure

MEASURES = {
    "causes": "How rounds ended",
    "cut": "Truncation rate",
    "leaked": "Leak rate",
    "degraded": "Degraded replies",
    "resent": "Tokens re-sent to continue",
}

_MOST_GROUPS = 8
_DASHES = ("solid", "dash", "dot", "dashdot")
_PATTERNS = ("", "/", "\\", "x", ".", "-", "|", "+")
_PERIODS = ((timedelta(hours=2), 16, ""), (timedelta(days=4), 13, ":00"), (timedelta.max, 10, ""))
"""Up to which span of time how much of a timestamp names a period: its minute, hour or day."""


def trend_chart(runs: Sequence[Summary], measure: str, by: GroupBy) -> go.Figure:
    figure = new_figure(f"{MEASURES[measure]} (times in UTC)", 280).update_layout(colorway=qualitative.Safe)
    if not runs:
        return figure
    times = [run.created for run in runs]
    span = datetime.fromisoformat(max(times)) - datetime.fromisoformat(min(times))
    chars, suffix = next((chars, suffix) for longest, chars, suffix in _PERIODS if span <= longest)
    if measure == "causes":
        for at, cause in enumerate(sorted({run.cause for run in runs})):
            counts = Counter(run.created[:chars] + suffix for run in runs if run.cause == cause)
            figure.add_bar(name=cause, x=[*counts], y=[*counts.values()], marker_pattern_shape=_PATTERNS[at % 8])
        return figure.update_layout(barmode="stack").update_xaxes(type="category", categoryorder="category ascending")
    for at, group in enumerate(grouped(runs, by)[:_MOST_GROUPS]):
        periods = defaultdict(list)
        for run in sorted(group.runs, key=lambda run: run.created):
            periods[run.created[:chars] + suffix].append(run)
        values = [_value(Group("", members), measure) for members in periods.values()]
        line = {"dash": _DASHES[at % len(_DASHES)]}
        figure.add_scatter(name=label(group.name), x=[*periods], y=values, mode="lines+markers", line=line)
    return figure.update_yaxes(rangemode="tozero", tickformat="," if measure == "resent" else ".0%")


def label(text: str) -> str:
    """Plotly reads tags in a label."""
    return escape(text if len(text) <= 48 else f"{text[:22]}…{text[-25:]}", quote=False)


def _value(group: Group, measure: str) -> float:
    return group.resent if measure == "resent" else group.share(measure)
