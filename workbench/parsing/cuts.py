"""This module marks the place where a round was cut short, and names the layer that cut it."""

from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Finding
from workbench.types.findings import Code, Layer
from workbench.types.rounds import Ending
from workbench.types.vocabulary import UNREACHABLE, Cause

_CUTS: dict[Cause, tuple[Code, Layer]] = {
    "max_tokens": ("cut_by_length", "budget"),
    "context_full": ("cut_by_length", "budget"),
    "server_limit": ("cut_by_length", "server"),
    "dropped": ("interrupted", "transport"),
    "cancelled": ("interrupted", "transport"),
    "filtered": ("interrupted", "server"),
    "error": ("interrupted", "server"),
    "unknown": ("interrupted", "server"),
}


def cut_finding(ending: Ending, channel: str, at: int) -> Finding | None:
    """Returns the mark for the place where a round was cut short, or None if it was not or the text was pasted."""
    if ending.cause not in _CUTS or (ending.cause == "unknown" and ending.raw is None):
        return None
    code, layer = _CUTS[ending.cause]
    message = say(f"parser.cut.{ending.cause}")
    if ending.raw == UNREACHABLE:
        layer = "transport"
        message = say("parser.cut.unreachable")
    elif ending.by == "server":
        layer = "server"
    return finding(code, message, ending.evidence, (at, at), channel=channel, layer=layer)
