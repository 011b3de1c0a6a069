"""A `StepBias` pushes the logits at the one step that decides how the reply starts, such as call or no call."""

import numpy as np
from numpy.typing import NDArray

from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.child_protocol import Push
from workbench.types.prefix import shared_length

_LEADING_SPACE = 64
"""When the reply's start is read, this many bytes more are taken, to allow for white space before it."""


class StepBias:
    """To push is to add the amount to the logits of the tokens that start the text `toward`.

    With a rival text `against`, the push waits for the fork, which is the first byte at which the two differ.
    """

    def __init__(self, vocabulary: Vocabulary, push: Push) -> None:
        self.margin: float | None = None
        """How far `toward` led, in logits, before the push. At temperature 0 it wins if margin + amount > 0."""
        self.calling: list[int] = []
        """The tokens that decide for `toward` at this step. There are none if the step leaves no choice."""
        self.lead = 0.0
        """How far the best of them led, before the push."""
        self._vocabulary = vocabulary
        self._push = push
        self._toward = push.toward.encode()
        self._against = (push.against or "").encode()
        self._shared = self._toward[: shared_length(self._toward, self._against)]
        # The two can part as tokens before they part as text: `[` `{"` against `[]`.
        toward_tokens = vocabulary.tokenize(push.toward)
        against_tokens = vocabulary.tokenize(push.against or "")
        after_fork = toward_tokens[shared_length(toward_tokens, against_tokens) :]
        self._parting = max(0, len(self._toward) - len(vocabulary.spell(after_fork)))
        """The byte of `toward` at which its tokens first differ from those of `against`. It may lie before the fork."""
        self._first_after_fork = after_fork[:1]
        """The token of `toward` that starts at `_parting`, in a list that is empty if there is none."""

    def apply(self, logits: NDArray[np.float32], written: bytearray) -> None:
        """`written` is the reply so far, prefill included. A constraint's mask must already be on the logits."""
        self.calling = []
        tokens, sign = self._pushed(written)
        if not tokens:
            return
        if not written.strip() and self._begins_to_reason(int(logits.argmax()), tokens):
            return
        best_pushed = float(logits[tokens].max())
        best_other = float(np.delete(logits, tokens).max())
        lead = sign * (best_pushed - best_other)
        if np.isfinite(lead):
            self.calling = tokens if sign > 0 else []
            self.lead = lead
            self._note(lead)
        logits[tokens] += sign * self._push.amount

    def weaken(self, penalty: float) -> None:
        """Counts a penalty against this step's lead, so that the margin still tells which amount would win."""
        self._note(self.lead - penalty)

    def is_call(self, written: bytearray) -> bool:
        """Whether the reply, after any reasoning, has started with `toward`."""
        reply = self._start_of_reply(written)
        return reply is not None and reply.lstrip().startswith(self._toward.lstrip())

    def _note(self, lead: float) -> None:
        self.margin = lead if self.margin is None else min(self.margin, lead)

    def _closer_awaited(self, written: bytearray) -> bytes:
        is_reasoning = written.lstrip().startswith(self._push.if_opened.encode())
        return self._push.after.encode() if is_reasoning else b""

    def _start_of_reply(self, written: bytearray) -> bytes | None:
        """Returns the first bytes after any reasoning, or None while that goes on."""
        closer = self._closer_awaited(written)
        if closer not in written:
            return None
        start = written.find(closer) + len(closer)
        return bytes(written[start : start + len(self._toward) + _LEADING_SPACE])

    def _begins_to_reason(self, best: int, pushed: list[int]) -> bool:
        """Whether the model's best token starts the opener of reasoning. The push then waits for the closer."""
        return best not in pushed and best in self._vocabulary.agreeing_with(self._push.if_opened.encode())

    def _pushed(self, written: bytearray) -> tuple[list[int], int]:
        """Returns the tokens to push at this step, with 1 if they lead to `toward` and -1 if away from it.

        At any step that does not decide there are no tokens, and the sign means nothing.
        """
        reply = self._start_of_reply(written)
        if reply is None:
            return [], 0
        if self._push.against is None:
            begun = reply.strip() if self._closer_awaited(written) else reply
            if begun:
                return [], 1
            return self._vocabulary.agreeing_with(self._toward), 1
        if not self._shared.startswith(reply):
            reply = reply.lstrip()
        if not self._shared.startswith(reply):
            return [], 0
        at = len(reply)
        if at < self._parting and self._push.amount >= 0:
            # Too early to push without forcing an odd tokenisation; just keep a long token from jumping the fork.
            return self._committing(self._against, at), -1
        toward = self._committing(self._toward, at)
        if at == self._parting:
            agreeing = set(self._vocabulary.agreeing_with(self._toward[at:]))
            toward = list({*toward, *self._first_after_fork} & agreeing)
        return toward, 1

    def _committing(self, side: bytes, at: int) -> list[int]:
        """Returns the tokens that continue `side` from byte `at` to beyond the fork, and so decide for that side."""
        agreeing = self._vocabulary.agreeing_with(side[at:])
        return [token for token in agreeing if at + len(self._vocabulary.pieces[token]) > len(self._shared)]
