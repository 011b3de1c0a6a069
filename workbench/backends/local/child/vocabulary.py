"""A `Vocabulary` holds the model's tokens. It is read-only, so any thread may use it."""

import ctypes
from collections.abc import Iterable, Sequence
from functools import cached_property

import llama_cpp
from llguidance import LLTokenizer
from llguidance.llamacpp import lltokenizer_from_vocab

from workbench.messages import say
from workbench.types.errors import InputError, about

_LONGEST_PIECE = 16 * 1024


def _is_in_angle_brackets(piece: bytes) -> bool:
    return piece.startswith(b"<") and piece.endswith(b">")


class Vocabulary:
    def __init__(self, pointer: llama_cpp.llama_vocab_p, more_ends: Iterable[int]) -> None:
        self._pointer = pointer
        ids = range(llama_cpp.llama_vocab_n_tokens(pointer))
        buffer = ctypes.create_string_buffer(_LONGEST_PIECE)
        self.pieces: list[bytes] = []
        """Each token's bytes, by its id."""
        for token in ids:
            length = llama_cpp.llama_token_to_piece(pointer, token, buffer, len(buffer), 0, True)
            self.pieces.append(ctypes.string_at(buffer, max(0, length)))
        self.ends = {token for token in ids if llama_cpp.llama_vocab_is_eog(pointer, token) or token in more_ends}
        self.bos: int = llama_cpp.llama_vocab_bos(pointer)
        self.eos: int = llama_cpp.llama_vocab_eos(pointer)
        self.adds_bos: bool = llama_cpp.llama_vocab_get_add_bos(pointer)
        kinds = [llama_cpp.llama_vocab_get_attr(pointer, token) for token in ids]
        self.controls = [token for token in ids if kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_CONTROL]
        added = [token for token in ids if kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED]
        bracketed = [token for token in added if _is_in_angle_brackets(self.pieces[token])]
        self.markers = self.controls + bracketed
        """The tokens that a grammar must name by id: control tokens, and added ones such as `<tool_call>`."""

    def tokenize(self, text: str) -> list[int]:
        """Returns the text's tokens. Control tokens in the text count as such, and nothing is added to it."""
        data = text.encode()

        def into(size: int) -> tuple[ctypes.Array[ctypes.c_int32], int]:
            tokens = (llama_cpp.llama_token * size)()
            return tokens, llama_cpp.llama_tokenize(self._pointer, data, len(data), tokens, size, False, True)

        tokens, count = into(len(data) + 1)
        if count < 0:
            # The array was too small, and llama.cpp has said how large it must be.
            tokens, count = into(-count)
        return list(tokens[:count])

    def spell(self, ids: Sequence[int]) -> bytes:
        """Returns the bytes that the tokens stand for. Raises InputError for an id that this model does not have."""
        if not all(0 <= token < len(self.pieces) for token in ids):
            raise InputError(about("resume_ids", say("local.foreign_tokens")))
        return b"".join(self.pieces[token] for token in ids)

    def name(self, token: int) -> str:
        """Returns a token's text, with the bytes of a partial character as escapes.

        llama.cpp gives -1 for a special token that the model lacks, and its name is empty.
        """
        return self.pieces[token].decode(errors="backslashreplace") if token >= 0 else ""

    def agreeing_with(self, text: bytes) -> list[int]:
        """Returns the tokens that are a start of the text, or that start with it."""
        candidates = self._by_first_byte.get(text[:1], [])
        return [token for token in candidates if text.startswith(self.pieces[token][: len(text)])]

    @cached_property
    def _by_first_byte(self) -> dict[bytes, list[int]]:
        groups: dict[bytes, list[int]] = {}
        for token, piece in enumerate(self.pieces):
            if piece:
                groups.setdefault(piece[:1], []).append(token)
        return groups

    @cached_property
    def for_grammars(self) -> LLTokenizer:
        eos_first = sorted(self.ends, key=lambda end: end != self.eos)
        return lltokenizer_from_vocab(self._pointer, eos_token=eos_first)
