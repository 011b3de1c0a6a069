"""This module tracks which tokens the model's KV cache holds, and keeps copies for prompts that take turns."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

import llama_cpp

from workbench.types.prefix import shared_length

_WORTH_A_COPY = 32
"""This many tokens are worth a copy. Copying them is about a hundred times as fast as evaluating them."""
_MOST_COPIES = 4
_MOST_COPIED_BYTES = 512 * 2**20


@dataclass(frozen=True, eq=False)
class _Copy:
    tokens: list[int]
    state: ctypes.Array[ctypes.c_uint8]


class Cache:
    """A Cache keeps copies of earlier states, so that one different prompt does not evict a prefix that many share.

    A suite's cases share their start, but a round with another prompt may run between them. In the calls to llama.cpp,
    0 is the id of the only sequence, and -1 means to its end.
    """

    def __init__(self, context: llama_cpp.llama_context_p, *, copies: bool) -> None:
        self.tokens: list[int] = []
        self._context = context
        self._memory = llama_cpp.llama_get_memory(context)
        self._room = _MOST_COPIED_BYTES if copies else 0
        self._copies: list[_Copy] = []

    def recall(self, tokens: Sequence[int]) -> int:
        """Brings in the state that shares the longest start with the tokens, and returns that length."""
        shared = shared_length(self.tokens, tokens)
        best = max(self._copies, key=lambda copy: shared_length(copy.tokens, tokens), default=None)
        if best and shared_length(best.tokens, tokens) < shared + _WORTH_A_COPY:
            best = None
        if best:
            self._copies.remove(best)
        lost = len(self.tokens) - shared
        # The present state is copied if much of it is about to go: for a better copy, or because most of it differs.
        if lost >= _WORTH_A_COPY and (best or lost > shared):
            self._set_aside()
        if best:
            self.keep(0)
            if llama_cpp.llama_state_seq_set_data(self._context, best.state, len(best.state), 0):
                self.tokens = best.tokens
        return shared_length(self.tokens, tokens)

    def keep(self, length: int) -> None:
        """Drops all but the first tokens. A recurrent model cannot drop part of its state, and starts over."""
        if not llama_cpp.llama_memory_seq_rm(self._memory, 0, length, -1):
            llama_cpp.llama_memory_clear(self._memory, True)
            length = 0
        del self.tokens[length:]

    def _copied_bytes(self) -> int:
        return sum(len(copy.state) for copy in self._copies)

    def _set_aside(self) -> None:
        """Copies the present state, and drops the oldest copies to make room for it."""
        size = llama_cpp.llama_state_seq_get_size(self._context, 0)
        if size > self._room:
            return
        while len(self._copies) >= _MOST_COPIES or size + self._copied_bytes() > self._room:
            del self._copies[0]
        state = (ctypes.c_uint8 * size)()
        if llama_cpp.llama_state_seq_get_data(self._context, state, size, 0):
            self._copies.append(_Copy(self.tokens.copy(), state))
