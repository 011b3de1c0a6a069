"""This module lists the answer token by token, with probabilities, for the page's token view."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from workbench.diagnosis.answer import answer_rounds
from workbench.types.record import Run
from workbench.types.rounds import Token


class TokenView(NamedTuple):
    text: str
    chance: float | None
    alternatives: list[tuple[str, float]]
    start: int
    """This is where the token starts in the answer."""


def token_views(run: Run) -> Iterator[TokenView]:
    for placed in answer_rounds(run.rounds):
        round_ = placed.round
        # The tokens may start before the kept text, as with those of the reasoning, so that text is looked for in them
        # and earlier tokens are skipped. An echoed prefill has no tokens.
        written = "".join(token.text for token in round_.tokens)
        at = placed.start - max(0, written.rfind(round_.kept_text))
        for token in round_.tokens:
            if at >= placed.start:
                yield _view(token, at)
            at += len(token.text)


def _view(token: Token, start: int) -> TokenView:
    chance = None if token.logprob is None else _chance(token.logprob)
    alternatives = [(text, _chance(logprob)) for text, logprob in token.alternatives if text and text != token.text]
    return TokenView(token.text, chance, alternatives, start)


def _chance(logprob: float) -> float:
    return math.exp(min(0, logprob))
