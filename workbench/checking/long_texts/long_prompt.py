"""This module writes a conversation of a chosen length, whose size in tokens can be foretold for any tokenizer."""

import random
import secrets
from dataclasses import dataclass, field

from workbench.types.schemas import Json

TOKENS_A_TURN = 16
"""A turn of filler takes at most this many tokens besides its words, with its answer and the template's markers."""

_WORDS = (
    "cat",
    "sun",
    "day",
    "red",
    "big",
    "old",
    "new",
    "dog",
    "car",
    "sea",
    "air",
    "box",
    "map",
    "top",
    "bed",
    "oil",
)
"""Each is one token in the usual vocabularies."""
_SMALLEST_TURN = 24
_GROWTH = 0.12
_QUESTION = "Reply with only the first code and the second code."


def _new_code() -> str:
    return str(100_000 + secrets.randbelow(900_000))


@dataclass(frozen=True)
class LongPrompt:
    """It opens with a new code, so no cache holds it. A second code stands in its middle, and its end asks for both."""

    turns: list[int]
    """The number of filler words in each user turn, oldest first."""
    codes: tuple[str, str] = field(default_factory=lambda: (_new_code(), _new_code()))

    @property
    def words(self) -> int:
        return sum(self.turns)

    def messages(self) -> list[Json]:
        words = random.Random(0).choices(_WORDS, k=self.words)
        texts = []
        start = 0
        for size in self.turns:
            own_words = words[start : start + size]
            if start <= self.words // 2 < start + size:
                own_words.insert(self.words // 2 - start, f"(The second code is {self.codes[1]}.)")
            texts.append(" ".join(own_words))
            start += size
        texts[0] = f"{self.codes[0]} is the first code. {texts[0]}"
        messages: list[Json] = []
        for text in texts:
            messages += [{"role": "user", "content": text}, {"role": "assistant", "content": "OK"}]
        return [*messages, {"role": "user", "content": _QUESTION}]


def graded_turns(tokens: int, tokens_a_word: float) -> list[int]:
    """Returns turns that take at most `tokens` together, and grow with their age.

    A server that drops whole turns then keeps nearly all that its window holds, whatever the window's size is.
    """
    turns: list[int] = []
    left = float(tokens)
    while (room := int((left - TOKENS_A_TURN) / tokens_a_word)) > 0:
        size = min(max(_SMALLEST_TURN, int(sum(turns) * _GROWTH)), room)
        turns.append(size)
        left -= size * tokens_a_word + TOKENS_A_TURN
    return turns[::-1]
