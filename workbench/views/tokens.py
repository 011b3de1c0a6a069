"""The answer token by token, with probabilities."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from workbench.diagnosis.answer import answer_rounds
from workbench.types.record import Run


class TokenView(NamedTuple):
    text: str
    chance: float | None
    alternatives: list[tuple[str, float]]
    start: int
    """Where it starts in the answer."""


def token_views(run: Run) -> Iterator[TokenView]:
    for placed in answer_rounds(run.rounds):
        round_ = placed.round
        # A server gives no probabilities for an echoed prefill, and may give them for reasoning.
        written = "".join(token.text for token in round_.tokens)
        at = placed.start - max(0, written.rfind(round_.kept_text))
        for token in round_.tokens:
            if at >= placed.start:
                chance = None if token.logprob is None else math.exp(min(0, token.logprob))
                others = [(text, math.exp(min(0, logprob))) for text, logprob in token.alternatives if text]
                yield TokenView(token.text, chance, [other for other in others if other[0] != token.text], at)
            at += len(token.text)
