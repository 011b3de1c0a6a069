"""This module holds the server's response to one round: its bytes, and the events that the client has not had yet."""

from collections import deque
from dataclasses import dataclass, field

from workbench.backends.apis.failures import is_error
from workbench.backends.apis.reader import ResponseReader
from workbench.backends.apis.repairing import ServerEvent
from workbench.backends.protocol import Delta
from workbench.proxy.client import Fields
from workbench.types.schemas import Json

SLICE_BYTES = 4096
"""So much of a stream is read at a time, and then the other streams get their turn."""


@dataclass
class UpstreamReply:
    """This is one round's response. Its status is None until the head has come."""

    status: int | None = None
    fields: Fields = field(default_factory=list)
    is_stream: bool = False
    body: bytearray = field(default_factory=bytearray)
    read_bytes: int = 0
    """The reader has had this much of the body."""
    chars: int = 0
    """The reply has this many characters so far, in its text, reasoning and calls together."""
    first: Json = field(default_factory=dict)
    """The response's first JSON object."""
    events: deque[ServerEvent] = field(default_factory=deque)
    """The client has not had these events yet."""
    is_too_large: bool = False
    calls_another_tool: bool = False
    """The server's own calls include one to a tool that is left alone."""

    @property
    def is_accepted(self) -> bool:
        return self.status is not None and self.status < 300

    def next_lines(self) -> bytes:
        """Returns a stream's next whole lines, about `SLICE_BYTES` of them, and counts them as read.

        It returns nothing for a body that is no stream, because that is read in one piece at its end.
        """
        start = self.read_bytes
        last_newline = self.body.rfind(b"\n", start, start + SLICE_BYTES)
        if last_newline < 0:  # The line is longer than a slice, or has not ended yet.
            last_newline = self.body.find(b"\n", start)
        if not self.is_stream or last_newline < 0:
            return b""
        end = last_newline + 1
        self.read_bytes = end
        return bytes(self.body[start:end])

    def note(self, reader: ResponseReader, body: Json, deltas: list[Delta]) -> None:
        """Adds one JSON object of the response to the reply's events, with what the reader found in it."""
        text_chars = 0
        reasoning = ""
        is_an_error = is_error(body)
        must_wait = reader.has_reasons or is_an_error
        for delta in deltas:
            self.chars += len(delta.text)
            if delta.channel == "text":
                text_chars += len(delta.text)
            elif delta.channel == "reasoning":
                reasoning += delta.text
            else:
                must_wait = True
        self.first = self.first or body
        self.events.append(ServerEvent(body, text_chars, reasoning, is_an_error, must_wait))
