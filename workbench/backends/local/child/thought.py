"""A `ThoughtWatch` follows the thought that opens a reply, and closes it when its budget is used up."""

from collections import deque
from typing import Literal

from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.child_protocol import Request, ThoughtRule

_MOST_EXTRA_TOKENS = 4
"""So many tokens past the budget may finish a character, or a closer that the model has begun itself."""


class ThoughtWatch:
    """It reads the reply token by token, so a continuation finds it in the state where the cut left it."""

    def __init__(self, vocabulary: Vocabulary, rule: ThoughtRule, request: Request) -> None:
        self.closed_at: int | None = None
        """The budget closed the thought at this many tokens."""
        self.forced_places: set[int] = set()
        """The places in the resumed tokens that the model did not choose."""
        self.shields = False
        """The latest token is part of the thought, or white space after it. No stop string may match there."""
        self._vocabulary = vocabulary
        self._rule = rule
        self._opener = rule.opener.encode()
        self._closer = rule.closer.encode()
        self._state: Literal["before", "inside", "after", "over"] = "inside" if rule.already_open else "before"
        self._recent = b""
        """Before the thought this is the reply so far, and inside it just enough to hold the closer."""
        self._tokens = 0
        self._to_force: deque[int] = deque()
        self._read(request.prefill.encode())
        for place, token in enumerate(request.resume_ids):
            if self.forced() is not None:
                self.forced_places.add(place)
            self.accept(token)

    def forced(self) -> int | None:
        """Returns the next token of the closer, if the thought is being closed."""
        return self._to_force[0] if self._to_force else None

    def accept(self, token: int) -> None:
        was_forced = bool(self._to_force)
        if was_forced:
            self._to_force.popleft()
        elif self._state == "inside":
            self._tokens += 1
        self._read(self._vocabulary.pieces[token])
        if not was_forced and self._is_due():
            self.closed_at = self._tokens
            self._to_force.extend(self._vocabulary.tokenize(f"\n{self._rule.closer}"))

    def _read(self, piece: bytes) -> None:
        if self._state == "before":
            piece = self._past_opener(piece)
        if self._state == "inside":
            piece = self._past_closer(piece)
        if self._state == "after" and piece.strip():
            self._state = "over"
        self.shields = self._state in ("inside", "after")

    def _past_opener(self, piece: bytes) -> bytes:
        """Returns what follows the opener, once that is whole. A reply that starts otherwise has no thought."""
        start = (self._recent + piece).lstrip()
        if start.startswith(self._opener):
            self._state = "inside"
            self._recent = b""
            return start.removeprefix(self._opener)
        if not self._opener.startswith(start):
            self._state = "over"
        self._recent = start
        return b""

    def _past_closer(self, piece: bytes) -> bytes:
        text = self._recent + piece
        _, closer, answer = text.partition(self._closer)
        if closer:
            self._state = "after"
        self._recent = text[-max(len(self._closer), 4) :]
        return answer

    def _is_due(self) -> bool:
        limit = self._rule.limit
        if self._state != "inside" or limit is None or self._tokens < limit or self.closed_at is not None:
            return False
        if self._tokens >= limit + _MOST_EXTRA_TOKENS:
            return True
        ends_in_half_a_character = self._recent.decode(errors="replace").endswith("\ufffd")
        begins_closer = any(self._recent.endswith(self._closer[:length]) for length in range(1, len(self._closer)))
        return not ends_in_half_a_character and not begins_closer
