"""This module lays out the growth chart: the prompt at each step against the window, stacked by its parts.

`thread/chart.html` draws it as SVG, with one path for each part. Unlike a Plotly figure it needs no script, so it is on
screen with the thread, takes the theme's colours, and holds the names of tools as plain text.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from workbench.conversations.wording import part_label
from workbench.messages import say, shown
from workbench.types.conversation import Conversation, PromptPart, Step
from workbench.views.conversation.outlook import outlook

_MOST_BARS = 300
"""In a longer conversation, a bar stands for several steps."""
_FEW_BARS = 24
"""Up to so many bars, each has its number and its total."""
_MOST_BARS_APART = 100
"""More bars than this touch each other, since a gap would be thinner than a pixel."""
_LEAST_SLOTS = 6
_TOOL_COLOURS = 6
"""The stylesheet has colours for so many tools. The results of all smaller ones share one more."""
_MOST_STEPS_AHEAD = 12
_FARTHEST_WINDOW = 4
"""A window of more than so many times the largest prompt would flatten the bars, and is only named."""


class Series(NamedTuple):
    colour: str
    """A class of the stylesheet."""
    label: str
    path: str


class Bar(NamedTuple):
    number: int
    """The number of the step that it shows."""
    tokens: int
    is_expected: bool = False
    has_lost: bool = False
    about: str = ""
    """Its figures, a line each."""


@dataclass(frozen=True)
class GrowthChart:
    """In its paths, a bar's slot is 1 wide, and the height is in tokens, from 0 up to `top`."""

    bars: list[Bar]
    slots: int
    top: int
    series: list[Series]
    colours: dict[PromptPart, str]
    lost_path: str
    window_path: str
    window: int | None
    steps_per_bar: int
    is_counted: bool

    @property
    def is_sparse(self) -> bool:
        return len(self.bars) <= _FEW_BARS

    @property
    def token_ticks(self) -> range:
        return range(0, self.top, _round_interval(self.top / 5))

    @property
    def step_ticks(self) -> range:
        """These are the indexes of the bars whose numbers stand on the axis."""
        if self.is_sparse:
            return range(len(self.bars))
        interval = _round_interval(len(self.bars) / 12)
        return range(interval - 1, len(self.bars), interval)


def growth_chart(conversation: Conversation) -> GrowthChart:
    per_bar = math.ceil(len(conversation.steps) / _MOST_BARS)
    steps = _standing_for(conversation.steps, per_bar)
    colours = _colours(conversation.parts, steps)
    names = {part: shown(part_label(part)) for part in conversation.parts}
    bars = [_bar(step, names) for step in steps]
    expected = _expected_bars(conversation)
    bars += expected
    gap = 0.14 if len(bars) <= _MOST_BARS_APART else 0
    series = _stacked(steps, colours, gap)
    if expected:
        boxes = (_box(slot, 0, bar.tokens, gap) for slot, bar in enumerate(expected, len(steps)))
        series.append(Series("expected", say("thread.chart.expected"), "".join(boxes)))
    slots = max(len(bars), _LEAST_SLOTS)
    largest = max(1, *(bar.tokens for bar in bars))
    windows = [step.window or conversation.window for step in steps]
    windows += [conversation.window] * (slots - len(steps))
    near_windows = [window for window in windows if window and window <= _FARTHEST_WINDOW * largest]
    top = math.ceil(1.12 * max([largest, *near_windows]))
    return GrowthChart(
        bars=bars,
        slots=slots,
        top=top,
        series=series,
        colours=colours,
        lost_path="".join(_box(slot, 0, top, 0) for slot, step in enumerate(steps) if step.loss),
        window_path=_window_line(windows, top),
        window=conversation.window,
        steps_per_bar=per_bar,
        is_counted=all(step.is_counted for step in conversation.steps),
    )


def _standing_for(steps: Sequence[Step], per_bar: int) -> list[Step]:
    """Returns one step of each group: the first that lost something, or else the one with the largest prompt."""
    chosen = []
    for start in range(0, len(steps), per_bar):
        group = steps[start : start + per_bar]
        first_to_lose = next((step for step in group if step.loss), None)
        chosen.append(first_to_lose or max(group, key=lambda step: step.prompt_tokens))
    return chosen


def _colours(parts: Sequence[PromptPart], steps: Sequence[Step]) -> dict[PromptPart, str]:
    """Returns each part's colour, in the order of the stack."""
    results: Counter[PromptPart] = Counter()
    for step in steps:
        results.update({part: tokens for part, tokens in step.parts.items() if part.kind == "result"})
    largest = {part for part, _ in results.most_common(_TOOL_COLOURS)}
    colours: dict[PromptPart, str] = {part: part.kind for part in parts if part.kind != "result"}
    own_colour = [part for part in parts if part in largest]
    colours |= {part: f"result-{number}" for number, part in enumerate(own_colour, 1)}
    return colours | {part: "other-results" for part in parts if part not in colours}


def _labels(colours: dict[PromptPart, str]) -> dict[str, str]:
    labels = {colour: part_label(part) for part, colour in colours.items() if colour != "other-results"}
    if "other-results" in colours.values():
        labels["other-results"] = say("thread.chart.other_results")
    return labels


def _by_colour(step: Step, colours: dict[PromptPart, str]) -> Counter[str]:
    tokens: Counter[str] = Counter()
    for part, count in step.parts.items():
        tokens[colours.get(part, "other-results")] += count
    return tokens


def _stacked(steps: Sequence[Step], colours: dict[PromptPart, str], gap: float) -> list[Series]:
    labels = _labels(colours)
    boxes: dict[str, list[str]] = {colour: [] for colour in labels}
    for slot, step in enumerate(steps):
        tokens = _by_colour(step, colours)
        base = 0
        for colour in labels:
            if tokens[colour]:
                boxes[colour].append(_box(slot, base, tokens[colour], gap))
                base += tokens[colour]
    return [Series(colour, label, "".join(boxes[colour])) for colour, label in labels.items() if boxes[colour]]


def _bar(step: Step, names: dict[PromptPart, str]) -> Bar:
    lines = [shown(say("thread.chart.bar", number=step.number, tokens=step.prompt_tokens))]
    if step.loss:
        lines.append(shown(step.loss))
    for part, tokens in Counter(step.parts).most_common(_TOOL_COLOURS):
        if tokens:
            lines.append(f"{tokens:,}  {names[part]}")
    return Bar(step.number, step.prompt_tokens, has_lost=bool(step.loss), about="\n".join(lines))


def _expected_bars(conversation: Conversation) -> list[Bar]:
    """Returns the steps to come in a short conversation. Of many, it has the first few and the one that overflows."""
    seen = outlook(conversation)
    count = len(conversation.steps)
    last = seen.fills_in if seen else None
    if not seen or not last or last <= count or count > _MOST_STEPS_AHEAD:
        return []
    numbers = list(range(count + 1, min(last, count + _MOST_STEPS_AHEAD)))
    # A far window is left out of the chart, and so is the step that would reach it.
    if (seen.window or 0) <= _FARTHEST_WINDOW * seen.used[-1] or last <= count + _MOST_STEPS_AHEAD:
        numbers.append(last)
    sizes = {number: round(seen.used[-1] + seen.growth * (number - count)) for number in numbers}
    return [Bar(number, tokens, is_expected=True) for number, tokens in sizes.items()]


def _window_line(windows: Sequence[int | None], top: int) -> str:
    """Returns a level line for each stretch of steps that have the same window."""
    lines = []
    start = 0
    for window, same in groupby(windows):
        length = len(list(same))
        if window and window <= top:
            lines.append(f"M{start} {window}h{length}")
        start += length
    return "".join(lines)


def _box(slot: int, base: int, height: int, gap: float) -> str:
    width = 1 - 2 * gap
    return f"M{slot + gap:g} {base}h{width:g}v{height}h-{width:g}z"


def _round_interval(least: float) -> int:
    """Returns the first of 1, 2, 5, 10, 20 and so on that is no smaller than `least`."""
    power = int(10 ** math.floor(math.log10(max(least, 1))))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
