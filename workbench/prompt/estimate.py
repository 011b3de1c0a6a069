"""Token counts where no tokenizer is at hand."""

import re
from collections.abc import Sequence

from workbench.messages import say
from workbench.prompt.turn import Counts

# Common tokenizers spend about one token on a short word, a few digits, a pair of symbols or a CJK character.
_PIECE = re.compile(r"[A-Za-z]{1,8}|[Ѐ-ӿͰ-Ͽ]{1,3}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\s{2,16}|[^ ]")


def estimate(texts: Sequence[str]) -> Counts:
    # On a long text, `findall` would let no other thread run.
    counts = [sum(1 for _ in _PIECE.finditer(text)) for text in texts]
    return Counts(counts, False, say("prompt.rule_of_thumb"))
