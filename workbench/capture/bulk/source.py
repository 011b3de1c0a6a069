"""This module gives a file or a pasted text to an import: first its start to look at, and then all of it in pieces."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from workbench.backends.apis.values import string
from workbench.host.files import opened
from workbench.host.notices import notice
from workbench.messages import say
from workbench.types.errors import InputError, about

MAX_LOG_BYTES = 16 * 2**30
MEGABYTE = 2**20

_PIECE_CHARS = 2**16
_LOST_CHARACTER = "\ufffd"


class Source:
    """A source is read once, so it may be a pipe. Its errors give the cause without the name."""

    def __init__(self, file: TextIO, name: str, size: int) -> None:
        self.name = name
        self.head = ""
        """This is the start of the text, as far as it was looked at."""
        self.is_all_seen = False
        self.size = size
        self._file = file
        self.taken = 0

    @property
    def share(self) -> float | None:
        return min(self.taken / self.size, 1) if self.size else None

    def look_at(self, chars: int) -> None:
        """Makes the head so long, if the text is."""
        self.head += self._file.read(max(0, chars - len(self.head)))
        self.is_all_seen = len(self.head) < chars

    def whole(self, most_bytes: int) -> str:
        """Returns all the text, for a paste."""
        if self.size <= most_bytes:
            self.look_at(most_bytes + 1)
        if not self.is_all_seen:
            raise too_large(most_bytes)
        if _LOST_CHARACTER in self.head:
            self._notice_lost_character(self.head.count("\n", 0, self.head.index(_LOST_CHARACTER)) + 1)
        return self.head

    def pieces(self) -> Iterator[tuple[int, str]]:
        """Yields the text from its start, each piece with the number of its line. No piece goes past a line's end."""
        number = 1
        has_noticed = False
        for piece in self._pieces():
            self.taken += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
            if self.taken > MAX_LOG_BYTES:
                raise too_large(MAX_LOG_BYTES)
            if not has_noticed and _LOST_CHARACTER in piece:
                self._notice_lost_character(number)
                has_noticed = True
            yield number, piece
            number += piece.endswith("\n")

    def _pieces(self) -> Iterator[str]:
        for file in (io.StringIO(self.head), self._file):
            while piece := file.readline(_PIECE_CHARS):
                yield piece

    def _notice_lost_character(self, number: int) -> None:
        notice(about(self.name, say("files.lost_character", number=number)))


@contextmanager
def source_of(given: Path | str, name: str) -> Iterator[Source]:
    if isinstance(given, str):
        text = string(given).removeprefix("\ufeff").replace("\r\n", "\n")
        yield Source(io.StringIO(text), name, len(text))
        return
    with opened(given, "replace") as file:
        size = given.stat().st_size
        if size > MAX_LOG_BYTES:
            raise too_large(MAX_LOG_BYTES)
        yield Source(file, name, size)


def too_large(most_bytes: int) -> InputError:
    return InputError(say("files.too_large", megabytes=most_bytes // MEGABYTE))
