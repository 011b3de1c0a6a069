"""This module divides a paste at the facts that were read from it, so that the page can mark them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.messages import say
from workbench.types.record import Fact

_MOST_MARKS = 400
_CHARS_AROUND = 1500
_TONES = {
    "good": ("reply", "piece", "reasoning", "call", "parsed_call"),
    "seam": ("cap", "window", "stop", "matched_stop", "model", "server", "json_wanted"),
    "syntax": ("prompt_tokens", "output_tokens", "reasoning_tokens", "total_tokens"),
    "leak": ("reason", "elision", "excerpt"),
}
"""These give each kind of fact a colour. The names are borrowed for their colours, and say nothing of the fact."""


class Stretch(NamedTuple):
    text: str
    kind: str = ""
    """This is the kind of the fact that it states, if any."""

    @property
    def label(self) -> str:
        return say(f"reproduce.fact.{self.kind}")

    @property
    def tone(self) -> str:
        return next((tone for tone, kinds in _TONES.items() if self.kind in kinds), "cut")


def stretches(paste: str, facts: Sequence[Fact]) -> Iterator[Stretch]:
    """Yields the paste in stretches. Of facts that overlap, the first is marked."""
    placed = sorted((fact.start, fact.end, fact.kind) for fact in facts if fact.start is not None and fact.end)
    at = 0
    for start, end, kind in placed[:_MOST_MARKS]:
        if at <= start < end:
            yield Stretch(_shortened(paste[at:start]))
            yield Stretch(_shortened(paste[start:end]), kind)
            at = end
    yield Stretch(_shortened(paste[at:]))


def _shortened(text: str) -> str:
    """Returns a text without its middle, if it is very long."""
    if len(text) < 3 * _CHARS_AROUND:
        return text
    return f"{text[:_CHARS_AROUND]}\n⋯\n{text[-_CHARS_AROUND:]}"
