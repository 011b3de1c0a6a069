"""This module reads an SDK's reply for `diagnose`, whole or as chunks, with the same reader as a server's bytes."""

import json
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from workbench.backends.apis.reader import ResponseReader
from workbench.backends.protocol import Delta
from workbench.engine.transcript import Transcript
from workbench.messages import say
from workbench.standalone.arguments import as_json
from workbench.types.rounds import Round, Signals


def is_message(reply: object) -> bool:
    """Says whether the reply is a choice's `message` alone, which does not say how it ended."""
    return isinstance(reply, BaseModel) and hasattr(reply, "role") and hasattr(reply, "tool_calls")


def first_choice(reply: object) -> Round:
    """Returns the reply's first choice as a round. Raises ValueError for anything that is no reply of a known API."""
    response = ResponseReader()
    transcript = Transcript(Round())
    for body in _bodies(reply):
        event = f"data: {json.dumps(body, default=str)}\n\n"
        for delta in response.feed(event.encode()):
            if delta.choice == 0:
                transcript.add(delta, 0)
    if not response.api:
        raise ValueError(say("diagnose.not_a_reply", kind=type(reply).__name__))
    for item in response.close():
        if item.choice != 0:
            continue
        if isinstance(item, Delta):
            transcript.add(item, 0)
        else:
            transcript.close(item, 0)
    if is_message(reply):
        transcript.round.signals = Signals()
    return transcript.round


def _bodies(reply: object) -> Iterator[object]:
    """Yields the reply as a server would have sent it: one body, or one for each chunk."""
    if is_message(reply):
        yield {"choices": [{"message": as_json(reply)}]}
        return
    chunks: Iterable[object] = [reply]
    if isinstance(reply, Iterable) and not isinstance(reply, BaseModel | dict | bytes):
        chunks = reply
    for body in map(as_json, chunks):
        is_one_choice = isinstance(body, dict) and "finish_reason" in body
        yield {"choices": [body]} if is_one_choice else body
