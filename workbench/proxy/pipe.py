"""This module gets bytes to the recorder without holding the event loop: it packs runs in pieces, and queues them."""

import asyncio
import io
import math
import pickle
from collections import deque
from typing import Any, cast

PIECE_SIZE = 2**17
"""The most bytes or characters that are copied in one step. No other thread runs during such a step."""

_CHARS_AS_ONE_VALUE = 500
"""About this many characters take as long to pickle as one small value."""


class TooLargeError(Exception):
    """The value has more parts than `packed` was allowed to take."""


def packed(value: Any, most_values: float = math.inf) -> list[bytes]:
    """Pickles a value into pieces. Raises TooLargeError, or RecursionError for one that is nested too deeply."""
    pieces = _Pieces()
    _Packer(pieces, most_values).dump(value)
    return pieces.written


def unpacked(pieces: list[bytes]) -> Any:
    return _Unpacker(io.BytesIO(b"".join(pieces))).load()


class _Pieces:
    def __init__(self) -> None:
        self.written: list[bytes] = []

    def write(self, data: Any) -> None:
        self.written.append(bytes(data))


class _Packer(pickle.Pickler):
    """This pickler lets other threads run while it works, and gives up on a value with too many parts.

    Pickle's C code never lets another thread run. Its call of `persistent_id`, a Python method, for each value does.
    """

    def __init__(self, pieces: _Pieces, most_values: float) -> None:
        super().__init__(pieces)
        self._room = most_values
        # Without this, pickle keeps a table of every value, and copies the whole table whenever it grows.
        self.fast = True

    def persistent_id(self, value: Any) -> list[str] | None:
        """Returns a list of slices to pickle in place of a long text, or None for any other value."""
        length = len(value) if type(value) is str else 0
        self._room -= 1 + length // _CHARS_AS_ONE_VALUE
        if self._room < 0:
            raise TooLargeError
        if length <= PIECE_SIZE:
            return None
        return [value[start : start + PIECE_SIZE] for start in range(0, length, PIECE_SIZE)]


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, slices: list[str]) -> str:
        return "".join(slices)


class QueuedPipe(asyncio.BaseProtocol):
    """The writing end of a pipe. It queues what does not fit, since asyncio's buffer is copied whole as it grows."""

    def __init__(self) -> None:
        self.backlog_bytes = 0
        self.is_closed = False
        """Nothing more can be written: the reader has all of it, or is gone."""
        self._queue: deque[bytes] = deque()
        self._is_full = False
        self._close_when_empty = False
        self._transport: asyncio.WriteTransport

    def write(self, data: bytes) -> None:
        self._queue.append(data)
        self.backlog_bytes += len(data)
        self._flush()

    def close(self) -> None:
        """Closes the pipe once the queue is written."""
        self._close_when_empty = True
        self._flush()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True
        self._queue.clear()

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._is_full = False
        # The transport calls this in the middle of its own write, where it must not be closed.
        asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        while self._queue and not self._is_full and not self._transport.is_closing():
            data = self._queue.popleft()
            self.backlog_bytes -= len(data)
            self._transport.write(data)
        if self._close_when_empty and not self._queue:
            self._transport.close()
