"""This module gives a walk the odds of each next token, under the grammar and the bias that a round would have."""

import time
from collections.abc import Callable
from functools import lru_cache
from threading import Event

import numpy as np

from workbench.backends.local.child import sampler
from workbench.backends.local.child.bias import StepBias
from workbench.backends.local.child.guide import Guide
from workbench.backends.local.child.model import Logits, Model
from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.child_protocol import ChildAnswer, Request
from workbench.backends.scoring import Candidate, NextTokens, Path, Stopped, squeezed
from workbench.messages import say
from workbench.types.errors import InputError, about

_LIKELIEST = 256
"""These many are listed besides the tokens that start a wanted text, to catch those that go past its end."""
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 0.2


@lru_cache(maxsize=1)
def _by_squeezed_piece(vocabulary: Vocabulary) -> dict[bytes, list[int]]:
    tokens: dict[bytes, list[int]] = {}
    for token, piece in enumerate(vocabulary.pieces):
        tokens.setdefault(squeezed(piece), []).append(token)
    return tokens


class ModelOdds:
    def __init__(self, model: Model, request: Request, send: Callable[[ChildAnswer], None], cancelled: Event) -> None:
        self._model = model
        self._vocabulary = model.vocabulary
        self._request = request
        self._send = send
        self._cancelled = cancelled
        self._prompt = model.vocabulary.tokenize(request.prompt + request.prefill)
        self._last_message = 0.0

    def next_tokens(self, path: Path, wanted: set[bytes]) -> NextTokens:
        request = self._request
        written = [token.id for token in path]
        guide = Guide(self._vocabulary, request.model_copy(update={"resume_ids": written})) if request.grammar else None
        if guide and (forced := guide.forced()):
            return NextTokens([Candidate(self._vocabulary.pieces[forced[0]], 0, forced[0])])
        tokens = self._prompt + written
        logits = self._logits_after(tokens)
        sampler.penalise(logits, tokens, request.repetition_penalty)
        if guide:
            guide.mask(logits)
        if request.bias:
            reply = bytearray(request.prefill.encode() + self._vocabulary.spell(written))
            StepBias(self._vocabulary, request.bias).apply(logits, reply)
        return self._listed(logits, wanted)

    def _logits_after(self, tokens: list[int]) -> Logits:
        model = self._model
        if len(tokens) >= model.window:
            problem = say("why.window_full", tokens=len(tokens), window=model.window)
            raise InputError(about("backend.context", problem))
        held = model.cache.recall(tokens[:-1])
        # llama.cpp rounds a lone token differently, so the prompt's last one goes in a batch, as in a round.
        is_prompt = len(tokens) == len(self._prompt)
        model.cache.keep(max(0, min(held, len(tokens) - 2)) if is_prompt else held)
        if self._give_up() or not model.evaluate(tokens[len(model.cache.tokens) :], self._give_up):
            raise Stopped
        return model.logits().copy()

    def _listed(self, logits: Logits, wanted: set[bytes]) -> NextTokens:
        weights = np.exp(logits.astype(np.float64) - logits.max())
        weights /= weights.sum()
        index = _by_squeezed_piece(self._vocabulary)
        listed = set(np.argsort(weights)[-_LIKELIEST:].tolist())
        for text in wanted:
            for length in range(1, len(text) + 1):
                listed.update(index.get(text[:length], []))
        possible = [token for token in sorted(listed) if weights[token] > 0]
        pieces = self._vocabulary.pieces
        candidates = [Candidate(pieces[token], float(np.log(weights[token])), token) for token in possible]
        rest = float(np.delete(weights, possible).sum())
        return NextTokens(candidates, float(np.log(rest)) if rest else -np.inf)

    def _give_up(self) -> bool:
        """Whether to stop. It is asked all through a long evaluation, so it also sends a sign of life."""
        if time.perf_counter() - self._last_message >= _SECONDS_BETWEEN_SIGNS_OF_LIFE:
            self._last_message = time.perf_counter()
            self._send(ChildAnswer())
        return self._cancelled.is_set()
