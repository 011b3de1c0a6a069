"""Token counts where no tokenizer is at hand."""

import re
from collections.abc import Sequence

from workbench.messages import say
from workbench.prompt.turn import Counts

# Common tokenizers spend about one token on a short word, a few digits, a pair of symbols or a CJK character.
_PIECE = re.compile(r"[A-Za-z]{1,8}|[Ѐ-ӿͰ-Ͽ]{1,3}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\s{2,16}|[^ ]")


def estimate(texts: Sequence[str]) -> Counts:
    return Counts([len(_PIECE.findall(text)) for text in texts], False, say("prompt.rule_of_thumb"))
