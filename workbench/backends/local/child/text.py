"""Turning tokens' bytes into whole characters, and watching them for stop strings."""

import codecs
from collections import deque
from collections.abc import Sequence

from workbench.types.record import Token


class Text:
    """Collects a reply, and releases its text once that cannot be the start of a stop string."""

    def __init__(self, stops: Sequence[str], resumed: bytes = b"", streamed: int = 0) -> None:
        self.matched: str | None = None
        self._stops = stops
        self._reach = max(map(len, stops), default=1) - 1
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        earlier = self._decoder.decode(resumed)
        self._length = len(earlier)
        self._released = min(streamed, len(earlier))
        self._tail = earlier[max(0, self._released - self._reach) :]
        """The end of the text: what is held back, and enough before it to match a stop across rounds."""
        self._tokens: deque[tuple[int, Token]] = deque()
        """Tokens not yet released, each with the place where its text starts."""

    @property
    def held(self) -> str:
        return self._tail[len(self._tail) - (self._length - self._released) :]

    def add(self, piece: bytes, token: Token | None = None, *, last: bool = False) -> None:
        """Gives the token its text. With `last`, half a character becomes U+FFFD."""
        new = self._decoder.decode(piece, last)
        if token:
            token.text = new
            self._tokens.append((self._length, token))
        old = len(self._tail)
        self._tail += new
        self._length += len(new)
        places = ((self._tail.find(stop, max(0, old - len(stop) + 1)), stop) for stop in self._stops)
        if found := [(at, stop) for at, stop in places if at >= 0]:
            at, self.matched = min(found)
            self._length = max(self._released, self._length - (len(self._tail) - at))
            self._tail = self._tail[:at]
            for start, waiting in self._tokens:
                waiting.text = waiting.text[: max(0, self._length - start)]

    def release(self, *, everything: bool = False) -> tuple[str, list[Token]]:
        held = self.held
        text = held if everything or self.matched else held[: max(0, len(held) - self._possible_stop())]
        self._released += len(text)
        self._tail = self._tail[max(0, len(self._tail) - (len(held) - len(text)) - self._reach) :]
        tokens = []
        while self._tokens and self._tokens[0][0] + len(self._tokens[0][1].text) <= self._released:
            tokens.append(self._tokens.popleft()[1])
        return text, tokens

    def remaining_tokens(self) -> list[Token]:
        """At the round's end: those of a stop string, and those whose text is still held back."""
        return [token for _, token in self._tokens]

    def _possible_stop(self) -> int:
        """The length of the longest end of the text that a stop string starts with."""
        for length in range(min(self._reach, len(self._tail)), 0, -1):
            if any(stop.startswith(self._tail[-length:]) for stop in self._stops):
                return length
        return 0
