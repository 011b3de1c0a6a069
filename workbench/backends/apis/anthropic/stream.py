"""This module keeps a client's stream of Messages events in a valid order, whoever wrote each event.

A stream has one `message_start`. Its blocks are numbered from 0, and each is started once and stopped once.
"""

from workbench.backends.apis.anthropic.events import block_delta, block_start, block_stop, citing, in_pieces, piece
from workbench.backends.apis.values import count, string, table
from workbench.types.schemas import Json

_WRITTEN_TYPES = ("text", "thinking")


class ClientStream:
    """The methods add events, and `taken` hands them out."""

    def __init__(self, message: Json) -> None:
        """`message` opens the stream if the server has sent no `message_start`."""
        self.has_begun = False
        self._message = message
        self._events: list[Json] = []
        self._blocks = 0
        self._open: dict[int, str] = {}
        """The type of each open block, by its index. llama-server leaves all its blocks open until the end."""
        self._unsigned: set[int] = set()
        self._places: dict[int | None, int] = {}
        """For the index of a block in the server's present reply, its index in this stream."""
        self._own_thinking: int | None = None
        self._blank = ""
        """This white space waits for words. A text block that has none is refused in the next turn."""

    def taken(self) -> list[Json]:
        events = self._events
        self._events = []
        return events

    def add(self, event: Json) -> None:
        """Adds an event as it is, and notes what it starts or stops."""
        self._events.append(event)
        index = count(event.get("index")) or 0
        match event.get("type"):
            case "message_start":
                self.has_begun = True
            case "content_block_start":
                self._blocks += 1
                self._open[index] = string(table(event.get("content_block")).get("type"))
                self._unsigned.add(index)
            case "content_block_delta" if "signature" in table(event.get("delta")):
                self._unsigned.discard(index)
            case "content_block_stop":
                self._open.pop(index, None)

    def relay(self, event: Json) -> None:
        """Adds a server's event while the stream is still the server's own, with the same indexes."""
        if event.get("type") == "content_block_start":
            index = count(event.get("index"))
            self._places[index] = index or 0
        self.add(event)

    def carry_over(self, event: Json) -> None:
        """Adds a server's event under this stream's indexes, unless it is about text, a call or the ending."""
        block = table(event.get("content_block"))
        match event.get("type"):
            case "message_start":
                self._places = {}
                if not self.has_begun:
                    self.add(event)
            case "content_block_start" if block.get("type") not in ("text", "tool_use"):
                self._places[count(event.get("index"))] = self._start(block)
            case _:
                self.complete(event)

    def complete(self, event: Json) -> None:
        """Adds a server's event only if it goes on with an open block, such as the signature of a thinking block."""
        index = self._places.get(count(event.get("index")), -1)
        is_open = self._open.get(index) not in (None, "text")
        if is_open and event.get("type") in ("content_block_delta", "content_block_stop"):
            self.add(event | {"index": index})

    def write_text(self, words: str) -> None:
        text = self._blank + words
        self._blank = ""
        if text.isspace() and not self.is_in_text:
            self._blank = text
        elif text:
            self.add(block_delta(self._text_block(), piece("text", text)))

    def write_cited(self, block: Json, words: str) -> None:
        """Adds a text block with its citations, and with these words as its text."""
        self.write_block(block | {"text": self._blank + words})
        self._blank = ""

    def write_thinking(self, reasoning: str) -> None:
        """Adds reasoning that was taken out of the text. It has its own block, since no signature covers it."""
        if not reasoning:
            return
        if self._own_thinking is None or self._own_thinking not in self._open:
            self._own_thinking = self._start({"type": "thinking", "thinking": "", "signature": ""})
        self.add(block_delta(self._own_thinking, piece("thinking", reasoning)))

    def cite(self, citation: Json) -> None:
        """Adds a citation to the latest text, if that is still open."""
        if self.is_in_text:
            self.add(block_delta(self._blocks - 1, citing(citation)))

    def write_block(self, block: Json, *more_deltas: Json) -> None:
        """Adds a whole block, from its start to its stop."""
        opening, deltas = in_pieces(block)
        index = self._start(opening)
        for delta in (*deltas, *more_deltas):
            self.add(block_delta(index, delta))
        self.add(block_stop(index))

    def add_nothing(self) -> None:
        """Adds an event that changes nothing. An SDK hands an empty delta to its caller, but swallows a `ping`."""
        index = self._blocks - 1
        kind = self._open.get(index)
        if kind in _WRITTEN_TYPES:
            self.add(block_delta(index, piece(kind, "")))
        else:
            # No other event is valid here. A block of our own could stay empty, and be refused in the next turn.
            self.add({"type": "ping"})

    def stop_blocks(self) -> None:
        """Stops every open block. It begins the stream first, if nothing has."""
        if not self.has_begun:
            self.add({"type": "message_start", "message": self._message})
        for index, kind in list(self._open.items()):
            if kind == "thinking" and index in self._unsigned:  # Typed clients require the field.
                self.add(block_delta(index, piece("signature", "")))
            self.add(block_stop(index))

    @property
    def is_in_text(self) -> bool:
        return self._open.get(self._blocks - 1) == "text"

    def _text_block(self) -> int:
        return self._blocks - 1 if self.is_in_text else self._start({"type": "text", "text": ""})

    def _start(self, block: Json) -> int:
        self.stop_blocks()
        index = self._blocks
        self.add(block_start(index, block))
        return index
