"""This module turns a whole message into the events of a stream and back, so that one writer serves both forms."""

import json
from collections.abc import Iterable, Iterator

from workbench.backends.apis.values import count, string, table, tables, without
from workbench.types.schemas import Json

_ENDING_FIELDS = ("stop_reason", "stop_sequence", "stop_details")
_STREAMED_FIELDS = {"text": ("text",), "thinking": ("thinking", "signature")}
"""For each type of block, the texts that come in deltas. The delta of `thinking` has the type `thinking_delta`."""


def block_start(index: int, block: Json) -> Json:
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index: int, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": index, "delta": delta}


def block_stop(index: int) -> Json:
    return {"type": "content_block_stop", "index": index}


def piece(field: str, text: str) -> Json:
    """Returns the delta that adds to a block's `text` or `thinking`, or that gives its `signature`."""
    return {"type": f"{field}_delta", field: text}


def citing(citation: Json) -> Json:
    return {"type": "citations_delta", "citation": citation}


def arguments(text: str) -> Json:
    return {"type": "input_json_delta", "partial_json": text}


def in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """Returns the form in which a stream starts a block, and the deltas that complete it."""
    fields = [name for name in _STREAMED_FIELDS.get(string(block.get("type")), ()) if name in block]
    opening = block | dict.fromkeys(fields, "")
    deltas = [citing(citation) for citation in tables(block.get("citations"))]
    if deltas:
        opening["citations"] = []
    deltas += [piece(name, string(block[name])) for name in fields]
    if block.get("input"):
        opening["input"] = {}
        deltas.append(arguments(json.dumps(block["input"], ensure_ascii=False)))
    return opening, deltas


def as_events(bodies: Iterable[Json]) -> Iterator[Json]:
    """Yields a response's events. A whole message comes as the events that would have streamed it."""
    for body in bodies:
        if not isinstance(body.get("content"), list):
            yield body
            continue
        ending = {name: body[name] for name in _ENDING_FIELDS if name in body}
        yield {"type": "message_start", "message": body | dict.fromkeys(ending) | {"content": []}}
        for index, block in enumerate(tables(body["content"])):
            opening, deltas = in_pieces(block)
            yield block_start(index, opening)
            yield from (block_delta(index, delta) for delta in deltas)
        yield {"type": "message_delta", "delta": ending, "usage": table(body.get("usage"))}


def as_message(events: Iterable[Json]) -> Json:
    """Returns the message that these events add up to. Deltas of a block that they do not start are left out."""
    message: Json = {}
    blocks: dict[int | None, tuple[Json, list[Json]]] = {}
    for event in events:
        index = count(event.get("index"))
        match event.get("type"):
            case "message_start":
                message |= table(event.get("message"))
            case "content_block_start":
                blocks[index] = table(event.get("content_block")), []
            case "content_block_delta" if index in blocks:
                blocks[index][1].append(table(event.get("delta")))
            case "message_delta":
                counts = {name: value for name, value in table(event.get("usage")).items() if value is not None}
                message |= without(event, "type", "delta", "usage") | table(event.get("delta"))
                message["usage"] = table(message.get("usage")) | counts
    return message | {"content": [_completed(opening, deltas) for opening, deltas in blocks.values()]}


def _completed(opening: Json, deltas: list[Json]) -> Json:
    block = dict(opening)
    for name in ("text", "thinking", "signature"):
        pieces = [string(part[name]) for part in (opening, *deltas) if name in part]
        if pieces:
            block[name] = "".join(pieces)
    citations = [table(delta["citation"]) for delta in deltas if "citation" in delta]
    if citations:
        block["citations"] = tables(opening.get("citations")) + citations
    written = "".join(string(delta.get("partial_json")) for delta in deltas)
    if written:
        block["input"] = input_of(written)
    return block


def input_of(text: str) -> Json:
    """Returns a call's arguments as the object that the API demands. Any other text gives an empty one."""
    try:
        return table(json.loads(text))
    except (ValueError, RecursionError):
        return {}
