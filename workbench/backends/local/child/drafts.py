"""A `Drafter` lets the token loop see what the model would write next, before any of it is part of the reply."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from workbench.backends.local.child import sampler
from workbench.backends.local.child.guide import Guide
from workbench.backends.local.child.model import Logits, Model
from workbench.types.prefix import shared_length

_MOST_CHOICES = 32
"""A draft ends after so many chosen tokens, since the reply waits for it."""


Draw = Callable[[Logits, list[int]], int]
"""It picks the token that follows the given ones, from logits that the grammar has masked. It leaves them unchanged."""


class Drafted(NamedTuple):
    """One token of a draft, together with those that the grammar forces after it."""

    chosen: bytes
    probability: float
    """The model's odds for the chosen token, among those that the grammar allows. The draft's first token has 1."""
    forced: bytes


class Drafter:
    """It keeps a draft's logits, so a reply that follows the draft does not go through the model a second time."""

    def __init__(self, model: Model, guide: Guide, evaluate: Callable[[list[int]], bool]) -> None:
        """`evaluate` brings the cache up to the given tokens, and returns False if it was stopped."""
        self._model = model
        self._guide = guide
        self._evaluate = evaluate
        self._kept: dict[int, Logits] = {}
        """The logits at each choice of the draft, by the number of tokens before it."""

    def draft(self, tokens: list[int], first: int, draw: Draw | None = None) -> Iterator[Drafted]:
        """Yields the way on from `first`, for as long as the caller reads. `tokens` lead up to `first`.

        Without `draw` it takes the likeliest way.
        Its batches are those that the loop itself would run, so the logits are the same.
        """
        vocabulary = self._model.vocabulary
        guide = self._guide.copy()
        tokens = tokens.copy()
        token = first
        probability = 1.0
        for _ in range(_MOST_CHOICES):
            guide.accept(token)
            forced = _take_forced(guide)
            tokens += [token, *forced]
            yield Drafted(vocabulary.pieces[token], probability, vocabulary.spell(forced))
            if guide.finished or len(tokens) >= self._model.window:
                return
            if (raw_logits := self._logits_after(tokens)) is None:
                return
            logits = raw_logits.copy()
            guide.mask(logits)
            token = draw(logits, tokens) if draw else int(logits.argmax())
            if token in vocabulary.ends:
                return
            probability = sampler.probability(logits, token)

    def recall(self, tokens: list[int]) -> Logits | None:
        """Returns the logits after the reply's tokens, if a draft has them. The loop asks before each evaluation."""
        logits = self._drafted_logits(tokens)
        self._kept = {length: kept for length, kept in self._kept.items() if length > len(tokens)}
        return logits

    def _drafted_logits(self, tokens: list[int]) -> Logits | None:
        """Returns what is kept for the tokens. Where they leave the last draft, the rest of that is dropped."""
        if not self._kept:
            return None
        cache = self._model.cache
        shared = shared_length(cache.tokens, tokens)
        if shared == len(tokens) and shared in self._kept:
            return self._kept[shared]
        # The last token is always evaluated, because its logits are needed.
        held = min(shared, len(tokens) - 1)
        if held < len(cache.tokens):
            cache.keep(held)
        self._kept = {length: kept for length, kept in self._kept.items() if length <= held}
        return None

    def _logits_after(self, tokens: list[int]) -> Logits | None:
        logits = self._drafted_logits(tokens)
        if logits is None and self._evaluate(tokens):
            logits = self._model.logits().copy()
            self._kept[len(tokens)] = logits
        return logits


def _take_forced(guide: Guide) -> list[int]:
    taken = []
    while forced := guide.forced():
        for token in forced:
            guide.accept(token)
        taken += forced
    return taken
