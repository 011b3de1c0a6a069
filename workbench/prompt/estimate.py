"""This module estimates token counts where no tokenizer is at hand."""

import re
from collections.abc import Sequence

from workbench.messages import say
from workbench.prompt.turn import Counts

# Common tokenizers spend about one token on a short word, a few digits, a pair of symbols or a CJK character.
_PIECE = re.compile(
    r"""
      [A-Za-z]{1,8}             # a short word, or a part of a long one
    | [Ѐ-ӿͰ-Ͽ]{1,3}             # Cyrillic or Greek letters
    | \d{1,3}
    | [!-/:-@\[-`{-~]{1,2}      # ASCII punctuation
    | \s{2,16}                  # an indent; a single space goes with the next word
    | [^ ]                      # any other character, such as a Chinese one
    """,
    re.VERBOSE,
)
_MOST_REMEMBERED = 50_000

_counted: dict[tuple[int, int], int] = {}
"""An agent resends its turns at each step. Their counts are kept by length and hash, so that no text is held."""


def estimate(texts: Sequence[str]) -> Counts:
    return Counts([_tokens_in(text) for text in texts], exact=False, counter=say("prompt.rule_of_thumb"))


def _tokens_in(text: str) -> int:
    name = len(text), hash(text)
    tokens = _counted.get(name)
    if tokens is None:
        # On a long text, `findall` would let no other thread run.
        tokens = sum(1 for _ in _PIECE.finditer(text))
        if len(_counted) >= _MOST_REMEMBERED:
            _counted.clear()
        _counted[name] = tokens
    return tokens
