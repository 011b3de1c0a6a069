"""This module writes chat messages as the turns of the Messages API, which has rules of its own for their order."""

from collections.abc import Iterable

from workbench.backends.apis.anthropic.events import input_of
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.types.schemas import Json

_THINKING = ("thinking", "redacted_thinking")


def blocks_of(content: object) -> list[Json]:
    """Returns a turn's content, or a system prompt, as a list of blocks."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content.strip() else []
    return tables(content)


def turn_of(message: Json) -> Json:
    """Returns a chat message as a turn. A tool's result is a block in a turn of the user's."""
    text = text_of(message.get("content"))
    if message.get("role") == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": text}
        return {"role": "user", "content": [result]}
    uses = [_tool_use(call) for call in tables(message.get("tool_calls"))]
    role = "assistant" if message.get("role") == "assistant" else "user"
    return {"role": role, "content": blocks_of(text) + uses if uses else text}


def followed_by(turns: list[Json], more: Iterable[Json]) -> list[Json]:
    """Returns the turns with more after them. Roles must alternate, and no turn may be empty."""
    joined = list(turns)
    for turn in more:
        blocks = blocks_of(turn.get("content"))
        if blocks and joined and joined[-1].get("role") == turn.get("role"):
            joined[-1] = joined[-1] | {"content": blocks_of(joined[-1].get("content")) + blocks}
        elif blocks:
            joined.append(turn)
    return joined


def without_foreign_thinking(turns: list[Json]) -> list[Json]:
    """Returns the turns without the thinking that a repair may have left in them, for a server that checks it.

    That is a block with no signature, and the thinking of a replaced attempt, which stands before the retry's own.
    """
    return followed_by([], map(_with_last_thinking_only, turns))


def _with_last_thinking_only(turn: Json) -> Json:
    blocks = tables(turn.get("content"))
    signed = [block for block in blocks if block.get("type") in _THINKING and _is_signed(block)]
    others = [block for block in blocks if block.get("type") not in _THINKING]
    if len(others) == len(blocks):
        return turn
    readable = [place for place, block in enumerate(signed) if block["type"] == "thinking"]
    last_attempt = signed[max(readable, default=0) :]
    return turn | {"content": last_attempt + others}


def _is_signed(block: Json) -> bool:
    return bool(block.get("signature") or block.get("data"))


def _tool_use(call: Json) -> Json:
    function = table(call.get("function"))
    arguments = input_of(string(function.get("arguments")))
    return {"type": "tool_use", "id": call.get("id"), "name": function.get("name"), "input": arguments}
