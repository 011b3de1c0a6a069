"""This module lays the parts of an explanation over the texts of the editors, for as long as those are unedited."""

import math
from typing import Any, NamedTuple

from workbench.messages import say
from workbench.types.preset import Preset
from workbench.ui.why.choices import choice_label
from workbench.why.values import Explanation, Part

_CLEAR_FROM = 1.5
_STRONG_FROM = 3.0
_MOST_TIMES = 1000
_NUMBERED = 9
"""So many of the strongest parts get their number in the editors."""


class Sway(NamedTuple):
    """This is a part that sways the choice, as the page shows it."""

    part: Part
    rank: int
    effect: float
    expected: str
    rival: str

    @property
    def is_numbered(self) -> bool:
        return self.rank <= _NUMBERED

    @property
    def direction(self) -> str:
        return "misleads" if self.effect > 0 else "helps"

    @property
    def strength(self) -> str:
        if abs(self.effect) >= _STRONG_FROM:
            return "strong"
        return "clear" if abs(self.effect) >= _CLEAR_FROM else "slight"

    @property
    def towards(self) -> str:
        favoured = self.rival if self.effect > 0 else self.expected
        return say("why_page.towards", choice=choice_label(favoured))

    @property
    def label(self) -> str:
        return say("why_page.label", rank=self.rank, towards=self.towards, size=abs(self.effect))

    @property
    def place(self) -> str:
        part = self.part
        if part.parameter:
            return say("why_page.place.parameter", tool=part.tool, parameter=part.parameter)
        return say(f"why_page.place.{part.kind}", tool=part.tool, number=(part.index or 0) + 1)

    @property
    def meaning(self) -> str:
        """Says what leaving the part out does, with the effect as a factor."""
        if abs(self.effect) > math.log(_MOST_TIMES):
            times: str = say("why_page.over", times=_MOST_TIMES)
        else:
            factor = math.exp(abs(self.effect))
            times = f"{factor:.1f}" if factor < 10 else f"{factor:.0f}"
        return say(f"why_page.without.{self.direction}", expected=choice_label(self.expected), times=times)


class Piece(NamedTuple):
    text: str
    sway: Sway | None = None


def sways_of(explanation: Explanation) -> list[Sway]:
    swaying = [part for part in explanation.parts if part.sways]
    return [
        Sway(part, rank, part.effect or 0, explanation.expected, explanation.rival)
        for rank, part in enumerate(swaying, 1)
    ]


class Colours:
    def __init__(self, measured: Preset | None = None, sways: list[Sway] | None = None) -> None:
        """`measured` is the preset whose parts the sways are. Without one, nothing is coloured."""
        self._measured = measured.model_dump() if measured else {}
        self._sways = sways or []

    def pieces(self, path: str, text: str) -> list[Piece]:
        """Cuts an editor's text at its swaying parts. It gives nothing if there are none, or the text was edited."""
        in_the_text = [sway for sway in self._sways if sway.part.path == path and sway.part.span]
        if not in_the_text or not self._was_measured(path, text):
            return []
        pieces = []
        position = 0
        for sway in sorted(in_the_text, key=lambda sway: sway.part.span or ()):
            start, end = sway.part.span or (0, 0)
            if end > len(text):
                break
            # The spans of two sentences of a description can share the space between them.
            start = max(start, position)
            pieces += [Piece(text[position:start]), Piece(text[start:end], sway)]
            position = end
        return [*pieces, Piece(text[position:])] if pieces else []

    def row(self, blocks: str, index: int, row: dict[str, Any]) -> Sway | None:
        """Returns the sway of an example or a message, unless another row than the measured one is there."""
        for sway in self._sways:
            if sway.part.path == f"prompt.{blocks}" and sway.part.index == index:
                return sway if self._measured["prompt"][blocks][index] == row else None
        return None

    def _was_measured(self, path: str, text: str) -> bool:
        measured: str = self._measured["input"] if path == "input" else self._measured["prompt"][path.split(".")[1]]
        # A suite's case may add its own system prompt to the contract, after an empty line.
        is_its_start = path == "prompt.contract" and measured.startswith(text + "\n\n")
        return measured == text or is_its_start
