"""This module says how much of a round's output was reasoning, for the charts, the terminal and the fixes."""

from typing import NamedTuple

from workbench.types.rounds import Round


class ReasoningShare(NamedTuple):
    tokens: int
    exact: bool


def reasoning_share(round_: Round) -> ReasoningShare:
    """Returns the round's reasoning tokens. Where a server gave no count of them, their share of the text stands in."""
    usage = round_.usage
    written = usage.completion_tokens or 0
    if usage.reasoning_tokens:
        return ReasoningShare(min(usage.reasoning_tokens, written), usage.exact)
    if round_.kind == "think":
        return ReasoningShare(written, usage.exact)
    reasoning_chars = len(round_.reasoning) - len(prefilled_thought(round_))
    if not reasoning_chars:
        return ReasoningShare(0, exact=True)
    call_chars = sum(len(call.name) + len(call.arguments) for call in round_.tool_calls)
    all_chars = reasoning_chars + len(round_.text) + call_chars
    return ReasoningShare(round(written * reasoning_chars / all_chars), exact=False)


def prefilled_thought(round_: Round) -> str:
    """Returns the closed thought that the round was sent. It was there at second 0, and is no output."""
    if not round_.thought_closed_at or not round_.chunks:
        return ""
    second, channel, chars = round_.chunks[0]
    return round_.reasoning[:chars] if second == 0 and channel == "reasoning" else ""
