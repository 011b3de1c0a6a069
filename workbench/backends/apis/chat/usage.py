"""This module adds up the `usage` of a chat completion that took several rounds."""

from collections.abc import Sequence

from workbench.backends.apis.repairing import ServerReply
from workbench.backends.apis.values import table
from workbench.types.rounds import Usage
from workbench.types.schemas import Json


def usage_field(replies: Sequence[ServerReply]) -> Json:
    """Returns the sum over all rounds, or nothing if no round had counts. A round without them is estimated."""
    reported = [_reported(reply) for reply in replies]
    total: Json = {}
    for reply, usage in zip(replies, reported, strict=True):
        total = summed(total, usage or _estimated(reply.estimate))
    return {"usage": total} if any(reported) else {}


def _reported(reply: ServerReply) -> Json:
    for body in reversed(reply.bodies):
        usage = table(body.get("usage"))
        if usage:
            return usage
    return {}


def _estimated(usage: Usage) -> Json:
    prompt = usage.prompt_tokens or 0
    completion = usage.completion_tokens or 0
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def summed(total: Json, more: Json) -> Json:
    """Adds two `usage` objects field by field, at any depth. A field that is no number keeps its first value."""
    added = dict(total)
    for name, value in more.items():
        if isinstance(value, dict):
            added[name] = summed(table(total.get(name)), value)
        elif type(value) in (int, float) and type(total.get(name)) in (int, float):
            added[name] += value
        elif total.get(name) is None:
            added[name] = value
    return added
