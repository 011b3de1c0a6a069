"""This module finds the client's turns in a request that a preset composed, so that they can go back as written."""

from typing import NamedTuple

from workbench.backends.apis.values import string, tables, text_of
from workbench.types.schemas import Json

SYSTEM_ROLES = ("system", "developer")


class Layout(NamedTuple):
    """A layout is a composed conversation, divided around the client's turns. Its turns are chat messages."""

    system: str
    """This is the whole system prompt. It includes the system messages that open the client's conversation."""
    before: list[Json]
    """These turns come first, such as a preset's examples."""
    has_own_turns: bool
    """The client's turns come next, all of them, apart from its opening system messages.

    It is false where the preset has reworded or left out any. `before` then has the whole conversation.
    """
    after: list[Json]
    """These turns come last, such as feedback. A last one of the assistant's is a prefill."""


def layout_of(composed: list[Json], clients: list[Json]) -> Layout:
    """`composed` has the messages of the preset's request, and `clients` is what `ApiShape.messages` gives."""
    system, turns = _apart_from_system(composed)
    _, own_turns = _apart_from_system(clients)
    wanted = [identity(turn) for turn in own_turns]
    present = [identity(turn) for turn in turns]
    # The search starts at the end, because a preset's examples come first and may read like the client's turns.
    for start in range(len(turns) - len(wanted), -1, -1):
        end = start + len(wanted)
        if present[start:end] == wanted:
            return Layout(system, turns[:start], True, turns[end:])
    return Layout(system, turns, False, [])


def identity(turn: Json) -> tuple[str, ...]:
    """Returns the key by which a client's turn is matched with its copy in a composed request."""
    role = string(turn.get("role"))
    call_ids = [string(call.get("id")) for call in tables(turn.get("tool_calls"))]
    text = text_of(turn.get("content"))
    return "system" if role in SYSTEM_ROLES else role, text, string(turn.get("tool_call_id")), *call_ids


def _apart_from_system(turns: list[Json]) -> tuple[str, list[Json]]:
    """Returns the text of the opening system messages, and the turns after them."""
    opening = 0
    while opening < len(turns) and turns[opening].get("role") in SYSTEM_ROLES:
        opening += 1
    return "\n\n".join(text_of(turn.get("content")) for turn in turns[:opening]), turns[opening:]
