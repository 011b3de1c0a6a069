"""This module finds the silent default behind a limit: one of a tool in the report, which equals a count in it."""

from typing import NamedTuple

from workbench.capture.answer.troubles import Ticket
from workbench.fixes.stack import Default, Knob, Tool
from workbench.prompt.estimate import estimate

_ESTIMATE_IS_WITHIN = 0.2


class DefaultMet(NamedTuple):
    tool: Tool
    value: int
    source: str


def default_of(tool: Tool, knob: Knob) -> Default | None:
    return next((default for default in tool.defaults if default.knob == knob), None)


def default_met(ticket: Ticket, knob: Knob) -> DefaultMet | None:
    """Returns the default cap or window that the run met. The tool nearest to the caller sets its own first."""
    sizes = _sizes_of_reply(ticket) if knob == "cap" else _sizes_of_window(ticket)
    for tool in ticket.stack.tools:
        for default in tool.defaults:
            if default.knob == knob and default.value in sizes:
                return DefaultMet(tool, default.value, default.source)
    return None


def _sizes_of_reply(ticket: Ticket) -> range | list[int]:
    cap = ticket.round.budget.cap
    if ticket.written:
        # A cap that the reporter set is theirs, whatever default it may equal.
        return [] if ticket.written == cap else [ticket.written]
    if stated := _stated_sizes(ticket):
        return [size for size in stated if size != cap]
    if cap or not ticket.round.text:
        return []
    tokens = estimate([ticket.round.text]).tokens[0]
    spread = int(tokens * _ESTIMATE_IS_WITHIN)
    return range(tokens - spread, tokens + spread + 1)


def _sizes_of_window(ticket: Ticket) -> list[int]:
    if window := ticket.round.budget.window:
        return [window]
    usage = ticket.round.signals.usage
    if not usage or not usage.prompt_tokens:
        return _stated_sizes(ticket)
    return [usage.prompt_tokens, usage.prompt_tokens + (usage.completion_tokens or 0)]


def _stated_sizes(ticket: Ticket) -> list[int]:
    return [int(size) for size in ticket.stated("size") if size.isdecimal()]
