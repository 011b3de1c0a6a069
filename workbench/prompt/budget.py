"""This module works out where the window goes, and how much of it is left for output."""

from collections.abc import Mapping, Sequence
from typing import Literal

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.measured import MeasuredFact
from workbench.types.preset import Decode
from workbench.types.rounds import Budget, Part

_LEAST_FOR_AN_ANSWER = 16
"""A thinking budget must leave this many tokens, for the markers and the start of an answer."""


class NoBudget(InputError):
    """The prompt leaves no room for output."""


def plan_budget(
    counted: Mapping[Part, int], total: int, window: int | None, margin: int, cap: int | Literal["auto"] | None
) -> Budget:
    """Returns the round's budget. A cap of "auto" becomes all that the window has left.

    `total` counts the whole prompt. The tokens that the `counted` parts do not explain are the chat template's.
    """
    parts = {part: tokens for part, tokens in counted.items() if tokens}
    unexplained = total - sum(parts.values())
    if unexplained > 0:
        parts["template"] = unexplained
    else:
        _take_off(parts, -unexplained)
    if cap != "auto":
        return Budget(window=window, cap=cap, parts=parts)
    left = window - total - margin if window else 0
    has_room = left > 0
    return Budget(window=window, margin=margin, cap=left if has_room else None, auto=has_room, parts=parts)


def _take_off(parts: dict[Part, int], excess: int) -> None:
    """Takes the excess off the tools first, and then off the largest parts.

    Tokens merge where parts meet, and a template may drop the tools, so the parts can outweigh the whole.
    """
    for part in sorted(parts, key=lambda part: (part != "tools", -parts[part])):
        taken = min(parts[part], excess)
        parts[part] -= taken
        excess -= taken


def room(budget: Budget) -> int | None:
    """Returns the tokens that are left for output, if the window is known."""
    if not budget.window:
        return budget.window
    return budget.window - budget.prompt - budget.margin


def with_room_to_answer(decode: Decode, output: int | None) -> Decode:
    """Returns the parameters with a thinking budget of half the `output`, if their own would use all of it up."""
    limit = decode.thought_limit
    if not limit or output is None or limit + _LEAST_FOR_AN_ANSWER <= output:
        return decode
    return decode.model_copy(update={"thinking": max(1, min(limit, output // 2))})


def require_room(budget: Budget, measured: Sequence[MeasuredFact] = ()) -> None:
    """Raises NoBudget, with the size of each part, if the prompt leaves no room for output."""
    left = room(budget)
    if left is None or left > 0:
        return
    parts = []
    for part in sorted(budget.parts, key=lambda part: -budget.parts[part]):
        if size := budget.parts[part]:
            parts.append(say("prompt.part_tokens", part=say(f"prompt.part.{part}"), count=size))
    tokens = say("prompt.tokens" if budget.exact else "prompt.about_tokens", count=budget.prompt)
    facts = {"tokens": tokens, "parts": parts, "window": budget.window}
    if budget.margin:
        problem = say("prompt.no_budget_with_margin", margin=budget.margin, **facts)
    else:
        problem = say("prompt.no_budget", **facts)
    for fact in measured:
        if fact.name == "window":
            problem = say("measured.no_budget", problem=problem, age=fact.age())
    raise NoBudget(about("prompt", problem))
