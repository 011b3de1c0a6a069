"""This module draws the monitor's charts: causes, rates and the cost of continuation over time."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from html import escape

import plotly.graph_objects as go
from plotly.colors import qualitative

from workbench.capture.monitor import Group, GroupBy, grouped
from workbench.messages import say, shown
from workbench.storage.store import Summary
from workbench.views.charts import new_figure

MEASURES = ("causes", "cut", "lost_prompt", "leaked", "degraded", "resent")

_MOST_GROUPS = 8
_MOST_LABELLED_POINTS = 24
_DASHES = ("solid", "dash", "dot", "dashdot")
_PATTERNS = ("", "/", "\\", "x", ".", "-", "|", "+")
_PERIODS = ((timedelta(hours=2), "%m-%d %H:%M"), (timedelta(days=4), "%m-%d %H:00"), (timedelta.max, "%Y-%m-%d"))
"""Each pair is the longest span of time for which runs are grouped by minute, hour or day, and that format."""


def local_time(created: str, zone: tzinfo | None) -> datetime:
    return datetime.fromisoformat(created).astimezone(zone)


def trend_chart(
    runs: Sequence[Summary], measure: str, by: GroupBy, zone: tzinfo | None = None, lost: Set[str] = frozenset()
) -> go.Figure:
    """Draws one of MEASURES over time, by the minute, the hour or the day. `lost` is `Group.lost_prompts`."""
    figure = new_figure(say(f"history.measure.{measure}"), 300).update_layout(colorway=qualitative.Safe)
    if not runs:
        return figure
    times = {created: local_time(created, zone) for created in sorted({run.created for run in runs})}
    span = max(times.values()) - min(times.values())
    time_format = next(time_format for longest, time_format in _PERIODS if span <= longest)
    period_of = {created: time.strftime(time_format) for created, time in times.items()}
    figure.update_xaxes(type="category", categoryarray=list(dict.fromkeys(period_of.values())), nticks=12)
    if measure == "causes":
        return _with_cause_bars(figure, runs, period_of)
    return _with_group_lines(figure, grouped(runs, by, lost)[:_MOST_GROUPS], measure, period_of)


def _with_cause_bars(figure: go.Figure, runs: Sequence[Summary], period_of: dict[str, str]) -> go.Figure:
    """Adds a bar for each period, stacked by why its runs ended."""
    for at, cause in enumerate(sorted({run.cause for run in runs})):
        counts = Counter(period_of[run.created] for run in runs if run.cause == cause)
        figure.add_bar(
            name=shown(say(f"view.cause.{cause}")),
            x=list(counts),
            y=list(counts.values()),
            marker_pattern_shape=_PATTERNS[at % len(_PATTERNS)],
            texttemplate="%{y}",
        )
    return figure.update_layout(barmode="stack")


def _with_group_lines(figure: go.Figure, groups: Sequence[Group], measure: str, period_of: dict[str, str]) -> go.Figure:
    """Adds a line for each group, with its measure in each period."""
    numbers = "," if measure == "resent" else ".0%"
    for at, group in enumerate(groups):
        periods = defaultdict(list)
        for run in sorted(group.runs, key=lambda run: run.created):
            periods[period_of[run.created]].append(run)
        figure.add_scatter(
            name=label(shown(group.name)),
            x=[*periods],
            y=[_value(replace(group, runs=members), measure) for members in periods.values()],
            mode="lines+markers+text" if len(periods) <= _MOST_LABELLED_POINTS else "lines+markers",
            texttemplate=f"%{{y:{numbers}}}",
            textposition="top center",
            cliponaxis=False,
            line={"dash": _DASHES[at % len(_DASHES)]},
        )
    return figure.update_yaxes(rangemode="tozero", tickformat=numbers)


def label(text: str) -> str:
    """Returns a text as a chart's label: short, and escaped, since Plotly reads tags in it."""
    if len(text) > 48:
        text = f"{text[:22]}…{text[-25:]}"
    return escape(text, quote=False)


def _value(group: Group, measure: str) -> float:
    return group.resent if measure == "resent" else group.share(measure)
