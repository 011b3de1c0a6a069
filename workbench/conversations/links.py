"""This module reads the names by which an application or a server ties one exchange to others."""

import re
from collections.abc import Mapping

from workbench.backends.apis.values import string, table
from workbench.types.record import Links, Run

CONVERSATION_HEADER = "x-workbench-conversation"

_TRACEPARENT = re.compile(
    r"""
    [0-9a-f]{2} -                           # 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01
    (?! 0{32}) (?P<trace> [0-9a-f]{32}) -   # a trace's id of all zeros means that there is none
    [0-9a-f]{16} - [0-9a-f]{2}
    """,
    re.VERBOSE,
)
_RESPONSE_ID = re.compile(
    r"""
    "id" \s* : \s* "(?P<id> [^"\\]{1,2000})"    # "id": "resp_68a1"
    """,
    re.VERBOSE,
)
_PREFIX_OF_IDS = "resp"


def links_in(request_headers: Mapping[str, str]) -> Links:
    """Returns the conversation and the trace that a request's headers name."""
    headers = {name.lower(): value.strip() for name, value in request_headers.items()}
    traceparent = _TRACEPARENT.match(headers.get("traceparent", ""))
    trace = traceparent["trace"] if traceparent else ""
    return Links(conversation=headers.get(CONVERSATION_HEADER, ""), trace=trace)


def response_id(run: Run) -> str:
    """Returns the id under which a server may have kept the reply, for a later request to go on from."""
    if run.links.response:
        return run.links.response
    if not run.capture or run.capture.api != "responses" or not run.rounds:
        return ""
    # A repaired stream has the id of the round that opened it.
    ids = (found["id"] for found in _RESPONSE_ID.finditer(run.rounds[0].raw))
    first = next(ids, "")
    if first.startswith(_PREFIX_OF_IDS):
        return first
    return next((other for other in ids if other.startswith(_PREFIX_OF_IDS)), first)


def previous_response_id(run: Run) -> str:
    """Returns the id of the reply that the request goes on from, where the server holds the earlier messages."""
    return string(run.rounds[0].request.get("previous_response_id")) if run.rounds else ""


def server_conversation(run: Run) -> str:
    """Returns the id of a conversation that the server keeps, as the Responses API can."""
    named = run.rounds[0].request.get("conversation") if run.rounds else None
    return string(named) or string(table(named).get("id"))
