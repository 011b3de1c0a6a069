"""A `Guide` holds the token loop to a grammar, with llguidance's masks and forced tokens."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.child_protocol import Request
from workbench.backends.local.grammar import first_line
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError, about

# What to add to eight logits for each byte of a bit mask: several times as fast as unpacking the bits.
_MASK_OF_BYTE = np.array([[0 if byte >> bit & 1 else -np.inf for bit in range(8)] for byte in range(256)], np.float32)


class Guide:
    def __init__(self, vocabulary: Vocabulary, request: Request) -> None:
        """Starts where the prefill and the resumed tokens end. Raises InputError if the grammar refuses them."""
        tokenizer = vocabulary.for_grammars
        self._matcher = LLMatcher(tokenizer, request.grammar, log_level=0, limits=LLParserLimits(verbose_errors=False))
        if self._matcher.is_error():
            raise InputError(about("remedies.constrain", first_line(self._matcher.get_error())))
        self.seconds = 0.0
        """The time spent on masks, forced tokens and following the reply."""
        self._vocabulary = vocabulary
        self._follow("remedies.prefill", tokenizer.tokenize_str(request.prefill, parse_special=True))
        self.chosen: list[int] = []
        """The places in the resumed tokens where the model had a choice, and the grammar did not force the token."""
        # These are the tokens that the grammar forces from the current place on.
        ahead: list[int] = []
        for place, token in enumerate(request.resume_ids):
            ahead = ahead[1:] or self.forced()
            if ahead[:1] != [token]:
                self.chosen.append(place)
                ahead = []
            self._follow("resume_ids", [token])

    @property
    def finished(self) -> bool:
        """Nothing but an end token may follow."""
        return self._matcher.is_stopped()

    def copy(self) -> Self:
        """Returns a guide at the same place, which goes on by itself."""
        other = copy.copy(self)
        other._matcher = self._matcher.deep_copy()
        return other

    def forced(self) -> list[int]:
        """Returns the only tokens that can come next, less any whose bytes could merge with what follows."""
        with self._working():
            return self._matcher.compute_ff_tokens()

    def mask(self, logits: NDArray[np.float32]) -> None:
        """Sets the logit of each token that the grammar forbids to minus infinity, in place."""
        with self._working():
            bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
            logits += _MASK_OF_BYTE.take(bits, axis=0).ravel()[: len(logits)]

    def accept(self, token: int) -> None:
        with self._working():
            self._matcher.consume_token(token)

    def _follow(self, field: str, tokens: list[int]) -> None:
        """Moves the grammar past tokens that are already written. If it refuses them, the error blames `field`."""
        fitting = self._matcher.try_consume_tokens(tokens)
        if fitting < len(tokens):
            refused = self._vocabulary.spell(tokens[fitting:]).decode(errors="replace")
            raise InputError(about(field, say("local.constraint_refuses", text=repr(refused[:40]))))

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Times a call to the matcher, and raises WorkbenchError if that call left the matcher failed."""
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began
        # A failed matcher allows only the end token, which would pass for a finished answer.
        if self._matcher.is_error():
            raise WorkbenchError(say("local.constraint_failed", cause=first_line(self._matcher.get_error())))
