"""Marks the place where a round was cut short."""

from workbench.parsing.findings import finding
from workbench.types.record import Ending, Finding
from workbench.types.vocabulary import UNREACHABLE, Cause, Code, Layer

_CUTS: dict[Cause, tuple[Code, Layer, str]] = {
    "max_tokens": ("cut_by_length", "budget", "The reply was cut here by max_tokens."),
    "context_full": ("cut_by_length", "budget", "The reply was cut here because the context window was full."),
    "server_limit": ("cut_by_length", "server", "The reply was cut here by a limit of the server's own."),
    "dropped": ("interrupted", "transport", "The stream was dropped here."),
    "cancelled": ("interrupted", "transport", "The reply was stopped here on purpose."),
    "filtered": ("interrupted", "server", "A content filter or a refusal ended the reply here."),
    "error": ("interrupted", "server", "An error ended the reply here."),
    "unknown": ("interrupted", "server", "The reply ended here for an unknown reason, and may be unfinished."),
}


def cut_finding(ending: Ending, channel: str, at: int) -> Finding | None:
    """The mark for the place where a round was cut short. None if it was not, or if the text was pasted."""
    if ending.cause not in _CUTS or (ending.cause == "unknown" and ending.raw is None):
        return None
    code, layer, message = _CUTS[ending.cause]
    if ending.raw == UNREACHABLE:
        layer, message = "transport", "No answer came from the server."
    elif ending.by == "server":
        layer = "server"
    return finding(code, message, ending.evidence, (at, at), channel=channel, layer=layer)
