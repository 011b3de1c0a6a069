"""This module draws where a run's tokens went. No model or user text enters a chart, since Plotly reads tags."""

from typing import NamedTuple, get_args

import plotly.graph_objects as go

from workbench.diagnosis.reasoning_share import reasoning_share
from workbench.messages import say, shown
from workbench.types.record import Run
from workbench.types.rounds import Part, Round
from workbench.views.cost import actual_and_uncut, cache_is_known, is_exact
from workbench.views.labels import exactness
from workbench.views.marks import round_name

COLOURS = {
    "contract": "#3b6fd4",
    "few-shot": "#8659c9",
    "tools": "#11887f",
    "schema": "#4d8f31",
    "messages": "#9a6b3f",
    "input": "#c2548b",
    "re-sent": "#c43d3d",
    "template": "#64748b",
    "reasoning": "#f2c879",
    "output": "#d97706",
    "margin": "rgba(148,163,184,.6)",
    "free": "rgba(148,163,184,.18)",
}
_LABEL_COLOURS = {"reasoning": "#111", "output": "#111", "margin": "#111", "free": "#7b889c"}
"""These are the colours of the numbers on a bar, for the parts where they are not white."""
_GRID = "rgba(148,163,184,.25)"
_MOST_POINTS = 60
_MOST_LABELS = 4
"""The growth chart labels the end of each round's line only in a run of at most so many rounds."""


class _Point(NamedTuple):
    """A point of the growth chart. Plotly breaks a line at one that has no values."""

    seconds: float | None = None
    share: float | None = None
    label: str = ""


def run_charts(run: Run) -> list[go.Figure]:
    """Returns a run's charts. The cost chart sets the rounds against one uncut round, so it needs several."""
    charts = [window_chart(run), growth_chart(run)]
    if len(run.rounds) > 1:
        charts.append(cost_chart(run))
    return charts


def window_chart(run: Run) -> go.Figure:
    """Draws the window by part, for each round. A window that would dwarf the parts is shown in part."""
    rounds = run.rounds
    shares = [_shares(round_) for round_ in rounds]
    names = [shown(round_name(round_, number)) for number, round_ in enumerate(rounds, 1)]
    window = rounds[-1].budget.window if rounds else None
    counted = exactness(all(map(_is_counted_exactly, rounds)))
    title = say("chart.window", window=window, counted=counted) if window else say("chart.no_window", counted=counted)
    figure = new_figure(title, 140 + 30 * len(rounds))
    for part in (*get_args(Part), "reasoning", "output", "margin", "free"):
        tokens = [share.get(part, 0) for share in shares]
        if any(tokens):
            _add_part(figure, part, tokens, names)
    used = max((sum(share.values()) - share.get("free", 0) for share in shares), default=0)
    # The axis shows at most 30% more than what is used.
    visible_window = min(window or 0, used * 1.3)
    figure.update_layout(barmode="stack", uniformtext={"mode": "hide", "minsize": 10}, legend_traceorder="normal")
    figure.update_yaxes(autorange="reversed", showgrid=False)
    return figure.update_xaxes(range=[0, max(used, visible_window)])


def _is_counted_exactly(round_: Round) -> bool:
    return round_.budget.exact and round_.usage.exact and reasoning_share(round_).exact


def _add_part(figure: go.Figure, part: str, tokens: list[int], round_names: list[str]) -> None:
    """Adds one part's bar to each round. A bar may be too narrow for its number, so the legend has it too."""
    name = shown(say(f"chart.part.{part}"))
    least = min(count for count in tokens if count)
    most = max(tokens)
    figure.add_bar(
        name=f"{name} {most:,}" if least == most else f"{name} {least:,}–{most:,}",
        x=tokens,
        y=round_names,
        orientation="h",
        marker_color=COLOURS[part],
        text=[f"{count:,}" if count else "" for count in tokens],
        textposition="inside",
        textangle=0,
        textfont_color=_LABEL_COLOURS.get(part, "#fff"),
        insidetextanchor="start",
        hovertemplate=f"{name}: %{{x:,}}<extra></extra>",
    )


def growth_chart(run: Run) -> go.Figure:
    """Draws the output over time, as a share of each round's cap and, with its prompt, of the window."""
    lines: dict[str, list[_Point]] = {"cap": [], "window": []}
    latest: dict[str, str] = {}
    began = 0.0
    for round_ in run.rounds:
        budget = round_.budget
        growth = _growth(round_, max(2, _MOST_POINTS // len(run.rounds)))
        _, written = growth[-1]
        prompt = round_.usage.prompt_tokens or budget.prompt
        for name, limit, base in (("cap", budget.cap, 0), ("window", budget.window, prompt)):
            if not limit:
                continue
            line = [_Point(round(began + at, 2), round((base + tokens) / limit, 4)) for at, tokens in growth]
            latest[name] = f"{base + written:,} / {limit:,}"
            # Labels of both lines would cover each other, so the legend has the window's.
            if name == "cap" and len(run.rounds) <= _MOST_LABELS:
                line[-1] = line[-1]._replace(label=latest[name])
            lines[name] += [*line, _Point()]
        began += round_.seconds
    exact = all(round_.usage.exact and round_.usage.completion_tokens is not None for round_ in run.rounds)
    title = say("chart.growth", counted=exactness(exact)) if any(lines.values()) else say("chart.no_limit")
    figure = new_figure(title, 240)
    # A `part` here only picks a colour.
    for name, part, dash in (("cap", "output", "solid"), ("window", "contract", "dash")):
        if points := lines[name]:
            figure.add_scatter(
                name=shown(say(f"chart.share_of.{name}", latest=latest[name])),
                x=[point.seconds for point in points],
                y=[point.share for point in points],
                text=[point.label for point in points],
                textposition="top left",
                cliponaxis=False,
                mode="lines+text",
                line={"color": COLOURS[part], "dash": dash},
                hovertemplate="%{y:.0%}<extra></extra>",
            )
    figure.add_hline(y=1, line={"color": COLOURS["re-sent"], "width": 1})
    return figure.update_yaxes(tickformat=".0%", rangemode="tozero").update_xaxes(ticksuffix=" s", rangemode="tozero")


def cost_chart(run: Run) -> go.Figure:
    """Draws the tokens that a run's rounds took, beside those of one uncut round."""
    figure = new_figure(say("chart.cost", counted=exactness(is_exact(run))), 240)
    measures = ["sent", "evaluated" if cache_is_known(run) else "evaluated_at_most", "written"]
    actual, uncut = actual_and_uncut(run)
    series = (
        (say("view.rounds", count=len(run.rounds)), actual, "output", ""),
        (say("chart.uncut"), uncut, "template", "/"),
    )
    for name, cost, part, pattern in series:
        figure.add_bar(
            name=shown(name if cost.money is None else say("chart.costs", name=name, money=cost.money)),
            x=[shown(say(f"chart.measure.{measure}")) for measure in measures],
            y=[cost.sent, cost.evaluated, cost.written],
            marker={"color": COLOURS[part], "pattern_shape": pattern},
            texttemplate="%{y:,}",
            textposition="outside",
            cliponaxis=False,
        )
    return figure


def new_figure(title: str, height: int) -> go.Figure:
    """Returns an empty figure. It is transparent and has no template, so it suits both themes and is small."""
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "ticklabelstandoff": 4}
    return go.Figure(
        layout={
            "template": "none",
            "title": {"text": shown(title), "x": 0.01, "font": {"size": 13}},
            "height": height,
            "margin": {"l": 8, "r": 8, "t": 44, "b": 8},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "font": {"size": 12, "family": "IBM Plex Sans, system-ui, sans-serif"},
            "showlegend": True,
            "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
            "xaxis": axis,
            "yaxis": axis,
        }
    )


def _shares(round_: Round) -> dict[str, int]:
    """Returns how many tokens of the window each part of a round takes."""
    budget = round_.budget
    shares = {str(part): tokens for part, tokens in budget.parts.items()}
    shares["reasoning"] = reasoning_share(round_).tokens
    shares["output"] = (round_.usage.completion_tokens or 0) - shares["reasoning"]
    left = max(0, (budget.window or 0) - sum(shares.values()))
    return shares | {"margin": min(budget.margin, left), "free": max(0, left - budget.margin)}


def _growth(round_: Round, most: int) -> list[tuple[float, int]]:
    """Returns how many tokens a round had written by when, at up to `most` of its chunks and at both ends.

    The tokens are spread evenly over the chunks. While the round streams, a chunk counts as one token.
    """
    chunks = round_.chunks
    tokens = round_.usage.completion_tokens or len(chunks)
    picked = sorted({round(step * (len(chunks) - 1) / (most - 1)) for step in range(most)}) if chunks else []
    times = [seconds for seconds, _, _ in chunks]
    points = [(times[index], round(tokens * (index + 1) / len(chunks))) for index in picked]
    return [(0, 0), *points, (round_.seconds, tokens)]
