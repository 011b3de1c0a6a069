"""This module gives images, sounds and files a name in words, since a request's messages are read without them."""

import hashlib
import json
import re
from typing import Any

from workbench.backends.apis.values import text_of
from workbench.types.schemas import Json

NAME = re.compile(
    r"""
    \ufffc [0-9a-f]{16}     # Unicode's stand-in for an object, and a digest: 3f9a0c1b7d2e4a56
    """,
    re.VERBOSE,
)

_LISTS_OF_TURNS = frozenset({"messages", "input", "contents"})
_LISTS_OF_PARTS = frozenset({"content", "parts", "output"})
_PAYLOADS = frozenset(
    {"image_url", "audio_url", "video_url", "input_audio", "file", "file_id", "file_url", "file_data", "source"}
    | {"inline_data", "inlineData", "fileData"}
)
_DEEPEST = 3
"""The deepest part is one in a tool's result, in a turn."""


def with_media_named(request: Json) -> Json:
    """Returns the request, in any API, with a text that matches `NAME` in place of each part that is not text."""
    return _with_parts_named(request, _LISTS_OF_TURNS, 0)


def _with_parts_named(holder: Json, lists: frozenset[str], depth: int) -> Json:
    for field in lists.intersection(holder):
        value = holder[field]
        if isinstance(value, list):
            holder = holder | {field: [_named(item, depth + 1) for item in value]}
        elif isinstance(value, dict):
            holder = holder | {field: _named(value, depth + 1)}
    if holder.get("images"):  # Ollama keeps them beside the text.
        field = "content" if depth else "prompt"
        holder = holder | {field: text_of(holder.get(field)) + _name(holder["images"])}
    return holder


def _named(item: Any, depth: int) -> Any:
    if not isinstance(item, dict) or depth > _DEEPEST:
        return item
    payload = [] if "role" in item else [item[field] for field in sorted(_PAYLOADS.intersection(item)) if item[field]]
    if payload and not item.get("text"):
        return {"type": "text", "text": _name(payload)}
    return _with_parts_named(item, _LISTS_OF_PARTS, depth)


def _name(payload: Any) -> str:
    digest = hashlib.blake2b(json.dumps(payload, sort_keys=True).encode(), digest_size=8)
    return f"\ufffc{digest.hexdigest()}"
