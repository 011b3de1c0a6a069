"""This module writes the events of a Responses stream, and keeps track of the output that they add up to."""

from dataclasses import dataclass, field

from workbench.backends.apis.events import named_event
from workbench.backends.apis.responses.items import text_part
from workbench.backends.apis.values import count, string, table, tables, without
from workbench.types.schemas import Json

_STARTS_EMPTY: dict[str, Json] = {
    "message": {"content": [], "status": "in_progress"},
    "function_call": {"arguments": "", "status": "in_progress"},
}
_PART_EVENTS = {
    "response.output_text.delta": ("content", "output_text"),
    "response.reasoning_text.delta": ("content", "reasoning_text"),
    "response.reasoning_summary_text.delta": ("summary", "summary_text"),
}
"""For each kind of delta, this has the item's list of parts that it adds to, and the type of those parts."""
_REASONING_LISTS = {"reasoning_text": "content", "summary_text": "summary"}


@dataclass
class SentItem:
    """This is an item as far as the client has it."""

    index: int
    item: Json
    is_done: bool = False
    shows_index: bool = True
    """An item that the server announced without an index goes on so. The SDK would not find it under one."""
    pieces: dict[tuple[str, str, int], list[str]] = field(default_factory=dict)
    """The deltas of each part. A part is named by its list, its type and its place in that list."""
    ended_parts: set[tuple[str, int]] = field(default_factory=set)

    def follow(self, kind: str, event: Json) -> None:
        """Notes an event about this item that the client is sent."""
        place = count(event.get("summary_index", event.get("content_index"))) or 0
        if kind in _PART_EVENTS:
            self.pieces.setdefault((*_PART_EVENTS[kind], place), []).append(string(event.get("delta")))
        elif kind.endswith("_part.added"):
            self._begin_reasoning_part(string(table(event.get("part")).get("type")), place)
        elif kind == "response.content_part.done":
            self.ended_parts.add(("content", place))
        elif kind == "response.reasoning_summary_part.done":
            self.ended_parts.add(("summary", place))
        elif kind == "response.output_item.done":
            self.item = table(event.get("item"))
            self.is_done = True

    def _begin_reasoning_part(self, part_type: str, place: int) -> None:
        """Such a part has to be closed even if it gets no delta, as where a thinking budget ends the round."""
        if part_type in _REASONING_LISTS:
            self.pieces.setdefault((_REASONING_LISTS[part_type], part_type, place), [])

    def parts(self, name: str) -> list[Json]:
        """Returns the parts in `content` or `summary` that the deltas add up to."""
        return [{"type": key[1], "text": "".join(texts)} for key, texts in self.pieces.items() if key[0] == name]


class EventStream:
    """Every event that the client gets goes through here, whether the server or the proxy wrote it."""

    def __init__(self) -> None:
        self.items: list[SentItem] = []
        self.has_begun = False
        self._next_number = 0
        self._pending: list[bytes] = []

    def taken(self) -> bytes:
        """Returns the bytes that have been written since the last call."""
        data = b"".join(self._pending)
        self._pending = []
        return data

    def copy(self, event: Json, sent: SentItem | None) -> None:
        """Writes a server's event as it came. `sent` is the item that it is about."""
        number = count(event.get("sequence_number"))
        if number is not None and number < self._next_number:  # An event of the proxy's has taken its number.
            self.write(event, sent)
            return
        if sent and event.get("type") == "response.output_item.added":
            sent.shows_index = "output_index" in event
        self._next_number = (self._next_number if number is None else number) + 1
        self._send(event, sent)

    def write(self, event: Json, sent: SentItem | None = None) -> None:
        """Writes an event under the next number, and under its item's place in the output."""
        event = event | {"sequence_number": self._next_number}
        self._next_number += 1
        if sent and sent.shows_index:
            event["output_index"] = sent.index
        self._send(event, sent)

    def place(self, item: Json) -> SentItem:
        """Gives an item the next place in the output, and writes nothing."""
        sent = SentItem(len(self.items), item)
        self.items.append(sent)
        return sent

    def open(self, item: Json) -> SentItem:
        sent = self.place(item | _STARTS_EMPTY.get(string(item.get("type")), {}))
        self.write({"type": "response.output_item.added", "item": sent.item}, sent)
        return sent

    def about(self, sent: SentItem, kind: str, **fields: object) -> None:
        self.write({"type": f"response.{kind}", "item_id": sent.item.get("id"), **fields}, sent)

    def add_words(self, sent: SentItem, words: str) -> None:
        if not sent.pieces:
            self.about(sent, "content_part.added", content_index=0, part=text_part(""))
        last_part = max((place for _, _, place in sent.pieces), default=0)
        self.about(sent, "output_text.delta", content_index=last_part, delta=words, logprobs=[])

    def add_reasoning(self, sent: SentItem, text: str) -> None:
        if not sent.pieces:
            self.about(sent, "content_part.added", content_index=0, part={"type": "reasoning_text", "text": ""})
        self.about(sent, "reasoning_text.delta", content_index=0, delta=text)

    def add_whole(self, item: Json) -> None:
        """Writes all the events of an item of which the client has nothing yet."""
        if item.get("type") == "reasoning":
            sent = self.open(without(item, "encrypted_content") | {"summary": [], "content": []})
            self._add_reasoning_parts(sent, item)
        else:
            sent = self.open(item)
        if item.get("type") == "function_call":
            self.about(sent, "function_call_arguments.delta", delta=item["arguments"])
            self.about(sent, "function_call_arguments.done", name=item["name"], arguments=item["arguments"])
        self.close(sent, item)

    def close(self, sent: SentItem, item: Json) -> None:
        """Ends each part that is still open, and then the item, which is `item` in its finished form."""
        finished_parts = tables(item.get("content"))
        for (name, kind, place), texts in sent.pieces.items():
            if (name, place) in sent.ended_parts:
                continue
            text = "".join(texts)
            part = {"type": kind, "text": text}
            if name == "summary":
                self.about(sent, "reasoning_summary_text.done", summary_index=place, text=text)
                self.about(sent, "reasoning_summary_part.done", summary_index=place, part=part)
                continue
            probabilities: Json = {"logprobs": []} if kind == "output_text" else {}
            self.about(sent, f"{kind}.done", content_index=place, text=text, **probabilities)
            finished = finished_parts[place] if place < len(finished_parts) else part
            self.about(sent, "content_part.done", content_index=place, part=finished)
        for place, part in enumerate(finished_parts):
            if part.get("type") == "refusal":
                self.about(sent, "content_part.added", content_index=place, part=part | {"refusal": ""})
                self.about(sent, "refusal.delta", content_index=place, delta=part.get("refusal"))
                self.about(sent, "refusal.done", content_index=place, refusal=part.get("refusal"))
                self.about(sent, "content_part.done", content_index=place, part=part)
        self.write({"type": "response.output_item.done", "item": item}, sent)

    def _add_reasoning_parts(self, sent: SentItem, item: Json) -> None:
        for place, part in enumerate(tables(item.get("summary"))):
            self.about(sent, "reasoning_summary_part.added", summary_index=place, part=part | {"text": ""})
            self.about(sent, "reasoning_summary_text.delta", summary_index=place, delta=part.get("text"))
        for place, part in enumerate(tables(item.get("content"))):
            self.about(sent, "content_part.added", content_index=place, part=part | {"text": ""})
            self.about(sent, "reasoning_text.delta", content_index=place, delta=part.get("text"))

    def _send(self, event: Json, sent: SentItem | None) -> None:
        kind = string(event.get("type"))
        self.has_begun = True
        if sent:
            sent.follow(kind, event)
        self._pending.append(named_event(event))
