"""Constrained decoding: llguidance's masks and forced tokens."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.grammar import first_line
from workbench.backends.local.wire import Request
from workbench.errors import InputError, WorkbenchError


class Guide:
    def __init__(self, vocabulary: Vocabulary, request: Request) -> None:
        """Starts where the prefill and the resumed tokens end. Raises InputError if the grammar refuses them."""
        tokenizer = vocabulary.for_grammars
        began = time.perf_counter()
        self._matcher = LLMatcher(tokenizer, request.grammar, log_level=0, limits=LLParserLimits(verbose_errors=False))
        if self._matcher.is_error():
            raise InputError(f"remedies.constrain: {first_line(self._matcher.get_error())}")
        prefill = tokenizer.tokenize_str(request.prefill, parse_special=True)
        for field, tokens in (("remedies.prefill", prefill), ("resume_ids", request.resume_ids)):
            if (fitting := self._matcher.try_consume_tokens(tokens)) < len(tokens):
                refused = vocabulary.spell(tokens[fitting:]).decode(errors="replace")
                raise InputError(f"{field}: the constraint does not allow {refused[:40]!r} at this place")
        self.seconds = time.perf_counter() - began
        """Spent on the grammar so far."""

    @property
    def finished(self) -> bool:
        """Nothing but an end token may follow."""
        return self._matcher.is_stopped()

    def forced(self) -> list[int]:
        """The only tokens that can come next, less any whose bytes could merge with what follows."""
        with self._working():
            return self._matcher.compute_ff_tokens()

    def mask(self, logits: NDArray[np.float32]) -> None:
        with self._working():
            bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
            np.putmask(logits, np.unpackbits(~bits, count=len(logits), bitorder="little").view(bool), -np.inf)

    def accept(self, token: int) -> None:
        with self._working():
            self._matcher.consume_token(token)

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began
        # A failed matcher allows only the end token, which would pass for a finished answer.
        if self._matcher.is_error():
            raise WorkbenchError(f"the constraint failed: {first_line(self._matcher.get_error())}")
