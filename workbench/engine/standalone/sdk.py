"""An SDK's reply, whole or as chunks, read by the same reader as a server's bytes."""

import json
from collections.abc import Iterable

from pydantic import BaseModel

from workbench.backends.apis.reader import ResponseReader
from workbench.backends.protocol import Delta
from workbench.engine.standalone.arguments import plain
from workbench.engine.transcript import Transcript
from workbench.messages import say
from workbench.types.record import Round, Signals


def is_message(reply: object) -> bool:
    """Whether it is a choice's `message` alone, which does not say how it ended."""
    return isinstance(reply, BaseModel) and hasattr(reply, "role") and hasattr(reply, "tool_calls")


def first_choice(reply: object) -> Round:
    """Raises ValueError for anything that is no reply of a known API."""
    is_stream = isinstance(reply, Iterable) and not isinstance(reply, BaseModel | dict | bytes)
    response = ResponseReader()
    transcript = Transcript(Round())
    for body in map(plain, reply if isinstance(reply, Iterable) and is_stream else [reply]):
        if is_message(reply):
            body = {"choices": [{"message": body}]}
        elif isinstance(body, dict) and "finish_reason" in body:  # One entry of `choices`.
            body = {"choices": [body]}
        for delta in response.feed(f"data: {json.dumps(body, default=str)}\n\n".encode()):
            if delta.choice == 0:
                transcript.add(delta, 0)
    if not response.api:
        raise ValueError(say("diagnose.not_a_reply", kind=type(reply).__name__))
    for item in response.close():
        if item.choice == 0 and isinstance(item, Delta):
            transcript.add(item, 0)
        elif item.choice == 0 and not isinstance(item, Delta):
            transcript.close(item, 0)
    return transcript.round.model_copy(update={"signals": Signals()}) if is_message(reply) else transcript.round
