"""This module sets a conversation against the window: how it has grown, and in which turn it will no longer fit."""

from collections.abc import Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from workbench.messages import say, shown
from workbench.types.record import Run
from workbench.views.charts import COLOURS, new_figure

_MOST_TURNS_AHEAD = 12


class Outlook(NamedTuple):
    """An outlook tells how much of the window a conversation has used, and when it will be full."""

    used: list[int]
    """These are the tokens of the prompt and the reply together, for each turn."""
    window: int | None

    @property
    def growth(self) -> float:
        """This is the average number of tokens that a turn adds."""
        return (self.used[-1] - self.used[0]) / (len(self.used) - 1)

    @property
    def fills_in(self) -> int | None:
        """This is the first turn that does not fit, if the conversation goes on as it has."""
        if self.window is None:
            return None
        room = self.window - self.used[-1]
        if room > 0 and self.growth <= 0:
            return None
        for number, used in enumerate(self.used, 1):
            if used >= self.window:
                return number
        turns_that_still_fit = int(room // self.growth)
        return len(self.used) + turns_that_still_fit + 1

    @property
    def sentence(self) -> str:
        if self.window is None:
            return say("chart.turns.no_window", growth=self.growth)
        turn = self.fills_in
        if turn is None:
            return say("chart.turns.steady")
        if turn <= len(self.used):
            return say("chart.turns.filled", window=self.window, turn=turn)
        return say("chart.turns.will_fill", growth=self.growth, window=self.window, turn=turn)


def outlook(turns: Sequence[Run]) -> Outlook | None:
    """Returns a conversation's outlook, or None until there are two turns to tell the growth from."""
    rounds = [run.rounds[-1] for run in turns if run.rounds]
    used = [(last.usage.prompt_tokens or last.budget.prompt) + (last.usage.completion_tokens or 0) for last in rounds]
    return Outlook(used, rounds[-1].budget.window) if len(rounds) > 1 else None


def conversation_chart(seen: Outlook) -> go.Figure:
    """Draws the turns so far and those to come. Of many, it shows the first few and the one that overflows."""
    figure = new_figure(seen.sentence, 250)
    count = len(seen.used)
    last = seen.fills_in or 0
    ahead = list(range(count + 1, min(last, count + _MOST_TURNS_AHEAD)))
    if last > count:
        ahead.append(last)
    expected = [round(seen.used[-1] + seen.growth * (turn - count)) for turn in ahead]
    series = (("so_far", range(1, count + 1), seen.used, "contract"), ("expected", ahead, expected, "margin"))
    for name, turns, tokens, colour in series:
        if tokens:
            figure.add_bar(
                name=shown(say(f"chart.turns.{name}")),
                x=[shown(say("bench.turn", number=turn)) for turn in turns],
                y=tokens,
                marker_color=COLOURS[colour],
                texttemplate="%{y:,}",
                textposition="outside",
                cliponaxis=False,
            )
    if seen.window:
        label = shown(say("chart.turns.window", window=seen.window))
        line = {"color": COLOURS["re-sent"], "width": 1}
        figure.add_hline(y=seen.window, line=line, annotation_text=label, annotation_position="top left")
    return figure.update_layout(barmode="stack", legend_traceorder="normal", xaxis_showgrid=False)
