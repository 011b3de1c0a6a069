"""Where the token budget went. No model or user text enters a chart, since Plotly reads tags in labels."""

from itertools import accumulate
from typing import get_args

import plotly.graph_objects as go

from workbench.types.record import Part, Round, Run
from workbench.views.cost import actual_and_uncut, cache_is_known, is_exact

_COLOURS = {
    "contract": "#3b6fd4",
    "few-shot": "#8659c9",
    "tools": "#11887f",
    "schema": "#4d8f31",
    "messages": "#9a6b3f",
    "input": "#c2548b",
    "re-sent": "#c43d3d",
    "template": "#64748b",
    "output": "#d97706",
    "margin": "rgba(148,163,184,.6)",
    "free": "rgba(148,163,184,.18)",
}
_LABEL_COLOURS = {"output": "#111", "margin": "#111", "free": "#7b889c"}
_GRID = "rgba(148,163,184,.25)"
_MOST_POINTS = 60


def exactness(exact: bool) -> str:
    return "exact" if exact else "estimated"


def window_chart(run: Run) -> go.Figure:
    """The window by part, for each round. A window that would dwarf the parts is shown in part."""
    rounds = run.rounds
    shares = [_shares(round_) for round_ in rounds]
    names = [f"{number} {round_.kind}" for number, round_ in enumerate(rounds, 1)]
    window = rounds[-1].budget.window if rounds else None
    exact = all(round_.budget.exact and round_.usage.exact for round_ in rounds)
    title = f"Window of {window:,} tokens" if window else "Tokens (the window is unknown)"
    figure = new_figure(f"{title}, by part ({exactness(exact)})", 130 + 30 * len(rounds))
    for part in (*get_args(Part), "output", "margin", "free"):
        if any(tokens := [share.get(part, 0) for share in shares]):
            figure.add_bar(
                name=part,
                x=tokens,
                y=names,
                orientation="h",
                marker_color=_COLOURS[part],
                texttemplate=f"{part} %{{x:,}}",
                textposition="inside",
                textangle=0,
                textfont_color=_LABEL_COLOURS.get(part, "#fff"),
                insidetextanchor="start",
                hovertemplate=f"{part}: %{{x:,}} tokens<extra></extra>",
            )
    used = max((sum(share.values()) - share.get("free", 0) for share in shares), default=0)
    figure.update_layout(barmode="stack", uniformtext={"mode": "hide", "minsize": 10}, legend_traceorder="normal")
    figure.update_yaxes(autorange="reversed", showgrid=False)
    return figure.update_xaxes(range=[0, max(used, min(window or 0, used * 1.3))])


def growth_chart(run: Run) -> go.Figure:
    """Output over time, as a share of each round's cap and, with its prompt, of the window."""
    lines: dict[str, list[tuple[float | None, float | None, int | None]]] = {"of the cap": [], "of the window": []}
    for round_, began in zip(run.rounds, accumulate((r.seconds for r in run.rounds), initial=0.0), strict=False):
        budget, points = round_.budget, _growth(round_, max(2, _MOST_POINTS // len(run.rounds)))
        prompt = round_.usage.prompt_tokens or budget.prompt
        for name, limit, base in (("of the cap", budget.cap, 0), ("of the window", budget.window, prompt)):
            if limit:
                lines[name] += [(round(began + at, 2), round((base + n) / limit, 4), base + n) for at, n in points]
                lines[name].append((None, None, None))
    exact = all(round_.usage.exact and round_.usage.completion_tokens is not None for round_ in run.rounds)
    known = "exact at each round's end" if exact else "estimated"
    figure = new_figure(f"Output against its limits ({known if any(lines.values()) else 'none is known'})", 240)
    for (name, line), part, dash in zip(lines.items(), ("output", "contract"), ("solid", "dash"), strict=True):
        if line:
            seconds, shares, tokens = zip(*line, strict=True)
            hover = f"%{{customdata:,}} tokens, %{{y:.0%}} {name}<extra></extra>"
            style = {"color": _COLOURS[part], "dash": dash}
            figure.add_scatter(
                name=name, x=seconds, y=shares, customdata=tokens, mode="lines", line=style, hovertemplate=hover
            )
    figure.add_hline(y=1, line={"color": _COLOURS["re-sent"], "width": 1})
    return figure.update_yaxes(tickformat=".0%", rangemode="tozero").update_xaxes(ticksuffix=" s", rangemode="tozero")


def cost_chart(run: Run) -> go.Figure:
    figure = new_figure(f"Tokens beside one uncut call ({exactness(is_exact(run))})", 240)
    if not run.rounds:
        return figure
    measures = ["sent", "evaluated" if cache_is_known(run) else "evaluated, at most", "written"]
    names = f"{len(run.rounds)} round{'s' * (len(run.rounds) > 1)}", "one uncut call"
    for name, cost, part, pattern in zip(names, actual_and_uncut(run), ("output", "template"), ("", "/"), strict=True):
        figure.add_bar(
            name=name if cost.money is None else f"{name}: costs {cost.money:.6f}",
            x=measures,
            y=cost[:3],
            marker={"color": _COLOURS[part], "pattern_shape": pattern},
            texttemplate="%{y:,}",
            textposition="outside",
            cliponaxis=False,
        )
    return figure


def new_figure(title: str, height: int) -> go.Figure:
    """Transparent and without a template: it suits light and dark, and is small to send."""
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True}
    return go.Figure(
        layout={
            "template": "none",
            "title": {"text": title, "x": 0.01, "font": {"size": 13}},
            "height": height,
            "margin": {"l": 8, "r": 8, "t": 44, "b": 8},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "font": {"size": 11, "family": "system-ui, sans-serif"},
            "showlegend": True,
            "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
            "xaxis": axis,
            "yaxis": axis,
        }
    )


def _shares(round_: Round) -> dict[str, int]:
    budget = round_.budget
    shares = {str(part): tokens for part, tokens in budget.parts.items()}
    shares["output"] = round_.usage.completion_tokens or 0
    left = max(0, (budget.window or 0) - sum(shares.values()))
    return shares | {"margin": min(budget.margin, left), "free": max(0, left - budget.margin)}


def _growth(round_: Round, most: int) -> list[tuple[float, int]]:
    """The round's tokens, spread evenly over its chunks. While it streams, a chunk counts as one token."""
    chunks = round_.chunks
    tokens = round_.usage.completion_tokens or len(chunks)
    picked = sorted({round(step * (len(chunks) - 1) / (most - 1)) for step in range(most)}) if chunks else []
    points = [(chunks[index].seconds, round(tokens * (index + 1) / len(chunks))) for index in picked]
    return [(0, 0), *points, (round_.seconds, tokens)]
