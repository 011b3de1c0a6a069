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
    if not round_.reasoning:
        return ReasoningShare(0, exact=True)
    call_chars = sum(len(call.name) + len(call.arguments) for call in round_.tool_calls)
    all_chars = len(round_.reasoning) + len(round_.text) + call_chars
    return ReasoningShare(round(written * len(round_.reasoning) / all_chars), exact=False)
