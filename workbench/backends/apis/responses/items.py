"""These functions build the items of the Responses API, and find them in a server's reply."""

import secrets
from collections.abc import Sequence

from workbench.backends.apis.values import count, string, table, tables
from workbench.types.schemas import Json


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"


def kind_of(item: Json) -> str:
    """Returns an item's type. A message in a request may leave it out, and so may a reference."""
    return string(item.get("type")) or ("message" if "role" in item else "item_reference")


def input_of(request: Json) -> list[Json]:
    """Returns a request's input as items. A plain string stands for one message of the user's."""
    given = request.get("input")
    return [turn_item("user", given)] if isinstance(given, str) else tables(given)


def turn_item(role: str, text: str) -> Json:
    """Returns a message for a request. llama-server knows an assistant's only in this long form."""
    if role == "assistant":
        return {"type": "message", "role": role, "status": "completed", "content": [text_part(text)]}
    return {"type": "message", "role": role, "content": text}


def text_part(text: str, annotations: Sequence[Json] = ()) -> Json:
    return {"type": "output_text", "text": text, "annotations": list(annotations)}


def new_message() -> Json:
    return {"id": new_id("msg"), "type": "message", "role": "assistant", "status": "in_progress", "content": []}


def new_reasoning(text: str) -> Json:
    """Returns an item for reasoning that the proxy took out of the text. Servers read it back from `content`."""
    content = [{"type": "reasoning_text", "text": text}] if text else []
    return {"id": new_id("rs"), "type": "reasoning", "summary": [], "content": content}


def response_in(bodies: Sequence[Json]) -> Json:
    """Returns the latest state of the response that these events, or this one whole body, describe."""
    for body in reversed(bodies):
        if table(body.get("response")):
            return table(body["response"])
        if "output" in body:
            return body
    return {}


def output_in(bodies: Sequence[Json]) -> list[Json]:
    """Returns a reply's finished items. Some servers leave them out of the last event, having streamed them."""
    done = [table(body.get("item")) for body in bodies if body.get("type") == "response.output_item.done"]
    return tables(response_in(bodies).get("output")) or done


def item_key(event: Json) -> int | str | None:
    """Returns what tells an event's item from the others of its reply, or None if the event is about no item.

    llama-server sends no `output_index`, so there the item's id serves.
    """
    index = count(event.get("output_index"))
    if index is not None:
        return index
    return string(event.get("item_id") or table(event.get("item")).get("id")) or None
