"""Where the window goes, and how much of it is left for output."""

from collections.abc import Mapping
from typing import Literal

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.record import Budget, Part


class NoBudget(InputError):
    """The prompt leaves no room for output."""


def plan_budget(
    counted: Mapping[Part, int], total: int, window: int | None, margin: int, cap: int | Literal["auto"] | None
) -> Budget:
    """`total` is the whole rendered prompt; what the parts do not explain is the chat template's."""
    parts = {part: tokens for part, tokens in counted.items() if tokens}
    spare = total - sum(parts.values())
    if spare > 0:
        parts["template"] = spare
    # Tokens merge where parts meet, and a template may drop the tools, so the parts can outweigh the whole.
    for part in sorted(parts, key=lambda part: (part != "tools", -parts[part])):
        taken = min(parts[part], max(0, -spare))
        parts[part] -= taken
        spare += taken
    if cap != "auto":
        return Budget(window=window, cap=cap, parts=parts)
    left = window - total - margin if window else 0
    return Budget(window=window, margin=margin, cap=left if left > 0 else None, auto=left > 0, parts=parts)


def room(budget: Budget) -> int | None:
    """Tokens left for output, if the window is known."""
    return budget.window and budget.window - budget.prompt - budget.margin


def require_room(budget: Budget) -> None:
    left = room(budget)
    if left is None or left > 0:
        return
    largest_first = sorted(budget.parts.items(), key=lambda part: -part[1])
    parts = [say("prompt.part_tokens", part=say(f"prompt.part.{part}"), count=n) for part, n in largest_first if n]
    tokens = say("prompt.tokens" if budget.exact else "prompt.about_tokens", count=budget.prompt)
    facts = {"tokens": tokens, "parts": parts, "window": budget.window}
    if budget.margin:
        raise NoBudget(about("prompt", say("prompt.no_budget_with_margin", margin=budget.margin, **facts)))
    raise NoBudget(about("prompt", say("prompt.no_budget", **facts)))
