"""This module writes one JSON object as an event of a stream, in each of the three forms that the APIs use."""

import json

from workbench.backends.apis.values import string
from workbench.types.schemas import Json

EVENT_STREAM = b"text/event-stream"
JSON_LINES = b"application/x-ndjson"


def data_event(body: Json) -> bytes:
    return f"data: {json.dumps(body)}\n\n".encode()


def named_event(body: Json) -> bytes:
    """Returns an event that is named after the body's `type`. Anthropic's SDK skips one that has no name."""
    name = string(body.get("type")) or ("error" if "error" in body else "")
    # A line break in the name would start another field.
    if not name or not name.isprintable():
        return data_event(body)
    return f"event: {name}\n".encode() + data_event(body)


def json_line(body: Json) -> bytes:
    return f"{json.dumps(body)}\n".encode()
