"""This module turns tokens' bytes into whole characters, and watches them for stop strings."""

import codecs
from collections import deque
from collections.abc import Sequence

from workbench.types.rounds import Token


class Text:
    """Collects a reply, and releases its text once that cannot be the start of a stop string."""

    def __init__(self, stops: Sequence[str], resumed: bytes = b"", streamed: int = 0) -> None:
        """`resumed` is what earlier rounds wrote, and `streamed` is how many of its characters were released."""
        self.matched: str | None = None
        self._stops = stops
        self._reach = max(map(len, stops), default=1) - 1
        """The most characters of a stop string that can be there before it is complete."""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        earlier = self._decoder.decode(resumed)
        self._length = len(earlier)
        self._released = min(streamed, len(earlier))
        self._tail = earlier[max(0, self._released - self._reach) :]
        """The end of the text: what is held back, and enough before it to match a stop across rounds."""
        self._first_watched = 0
        """A stop string counts only if it starts at this place of the reply, or later."""
        self._tokens: deque[tuple[int, Token]] = deque()
        """Tokens not yet released, each with the place where its text starts."""

    @property
    def held(self) -> str:
        """The end of the text, which has not been released yet."""
        held_length = self._length - self._released
        return self._tail[len(self._tail) - held_length :]

    def add(self, piece: bytes, token: Token | None = None, *, last: bool = False, shielded: bool = False) -> None:
        """Adds one token's bytes to the reply, and cuts the reply at a stop string that they complete.

        `token`, if given, gets the characters as its text. With `last`, half a character becomes U+FFFD.
        No stop string matches in a `shielded` piece, or in the text before it.
        """
        new = self._decoder.decode(piece, last)
        if token:
            token.text = new
            self._tokens.append((self._length, token))
        old_length = len(self._tail)
        self._tail += new
        self._length += len(new)
        if shielded:
            self._first_watched = self._length
        first_watched = max(0, len(self._tail) - (self._length - self._first_watched))
        matches = []
        for stop in self._stops:
            # Only a match that reaches into the new text counts.
            at = self._tail.find(stop, max(first_watched, old_length - len(stop) + 1))
            if at >= 0:
                matches.append((at, stop))
        if matches:
            at, self.matched = min(matches)
            self._length = max(self._released, self._length - (len(self._tail) - at))
            self._tail = self._tail[:at]
            for start, waiting in self._tokens:
                waiting.text = waiting.text[: max(0, self._length - start)]

    def release(self, *, everything: bool = False) -> tuple[str, list[Token]]:
        """Returns the text that can no longer start a stop string, and the tokens that it completes."""
        held = self.held
        withheld = 0
        if not everything and not self.matched:
            withheld = min(len(held), self._possible_stop())
        text = held[: len(held) - withheld]
        self._released += len(text)
        self._tail = self._tail[max(0, len(self._tail) - withheld - self._reach) :]
        tokens = []
        while self._tokens:
            start, token = self._tokens[0]
            if start + len(token.text) > self._released:
                break
            self._tokens.popleft()
            tokens.append(token)
        return text, tokens

    def remaining_tokens(self) -> list[Token]:
        """Returns the tokens left at the round's end: those of a stop string, and those still held back."""
        return [token for _, token in self._tokens]

    def _possible_stop(self) -> int:
        """Returns the length of the longest end of the text that a stop string starts with."""
        for length in range(min(self._reach, len(self._tail)), 0, -1):
            if any(stop.startswith(self._tail[-length:]) for stop in self._stops):
                return length
        return 0
