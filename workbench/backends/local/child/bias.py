"""A push on the step that decides how the reply starts."""

import numpy as np
from numpy.typing import NDArray

from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.prefix import shared_length
from workbench.backends.local.wire import Push


class Bias:
    def __init__(self, vocabulary: Vocabulary, push: Push) -> None:
        self._vocabulary, self._push = vocabulary, push
        self._toward, self._against = push.toward.encode(), (push.against or "").encode()
        self._shared = self._toward[: shared_length(self._toward, self._against)]
        # The two can part as tokens before they part as text: `[` `{"` against `[]`.
        ours, theirs = vocabulary.tokenize(push.toward), vocabulary.tokenize(push.against or "")
        own = ours[shared_length(ours, theirs) :]
        self._parting = max(0, len(self._toward) - len(vocabulary.spell(own)))
        self._first_own = own[:1]

    def apply(self, logits: NDArray[np.float32], written: bytearray) -> None:
        """`written` is the reply so far, prefill included."""
        amount, closer = self._push.amount, self._push.after.encode()
        if closer not in written:
            return
        start = written.find(closer) + len(closer)
        reply = bytes(written[start : start + len(self._toward) + 64])
        if self._push.against is None:
            if not (reply.strip() if closer else reply):
                logits[self._vocabulary.agreeing_with(self._toward)] += amount
            return
        reply = reply if self._shared.startswith(reply) else reply.lstrip()
        if not self._shared.startswith(reply):
            return
        at = len(reply)
        toward = self._committing(self._toward, at)
        if at == self._parting:
            toward = list({*toward, *self._first_own} & {*self._vocabulary.agreeing_with(self._toward[at:])})
        if at >= self._parting or amount < 0:
            logits[toward] += amount
        else:
            # Too early to push without forcing an odd tokenisation; just keep a long token from jumping the fork.
            logits[self._committing(self._against, at)] -= amount

    def _committing(self, side: bytes, at: int) -> list[int]:
        """The tokens that go on along this side to beyond the fork."""
        agreeing = self._vocabulary.agreeing_with(side[at:])
        return [token for token in agreeing if at + len(self._vocabulary.pieces[token]) > len(self._shared)]
