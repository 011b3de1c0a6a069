"""This module estimates the size of each part of a prompt, and from that infers which parts a server left out."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.prompt.estimate import estimate
from workbench.types.prompt_fit import PromptFit
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

TOKENS_A_TURN = 4
"""This estimates how many tokens a chat template adds around each message."""
INSTRUCTING_ROLES = ("system", "developer")

_ESTIMATE_MARGIN = 1.25
_REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")


def texts_of(message: Json) -> list[str]:
    """Returns a message's text and calls, without media and earlier reasoning, which chat templates leave out."""
    texts = [text_of(message.get("content"))]
    for call in tables(message.get("tool_calls")):
        function = table(call.get("function"))
        texts += map(string, function.values())
    return texts


def thoughts_in(messages: list[Json]) -> tuple[int, int]:
    """Returns the estimated tokens of the reasoning in these messages: that in their text, and that beside it."""
    in_text = []
    beside = []
    for message in messages:
        thought, closed, _ = texts_of(message)[0].rpartition("</think>")
        if closed and message.get("role") == "assistant":
            in_text.append(thought + closed)
        beside += [string(message.get(name)) for name in _REASONING_FIELDS]
    return sum(estimate(in_text).tokens), sum(estimate(beside).tokens)


def tools_text(request: Json, shape: ApiShape) -> str:
    tools = shape.setting(request, "tools")
    return json.dumps(tools, ensure_ascii=False) if tools else ""


def tokens_seen(usage: Usage | None) -> int | None:
    """Returns the server's own count of the prompt, with the tokens from its cache. Zero is only a placeholder."""
    if not usage or not usage.exact or not usage.prompt_tokens:
        return None
    cached = usage.cached_tokens or 0
    leaves_out_the_cache = cached > usage.prompt_tokens
    return usage.prompt_tokens + cached if leaves_out_the_cache else usage.prompt_tokens


def as_ranges(indexes: Iterable[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for index in sorted(set(indexes)):
        follows_on = bool(ranges) and ranges[-1][1] == index
        start = ranges.pop()[0] if follows_on else index
        ranges.append((start, index + 1))
    return ranges


@dataclass(frozen=True)
class PromptSizes:
    """These are a request's messages, with the estimated tokens of each and of its tools."""

    messages: list[Json]
    tokens: list[int]
    tools: int

    @classmethod
    def of(cls, request: Json, shape: ApiShape) -> Self:
        messages = shape.messages(request)
        tokens = [TOKENS_A_TURN + sum(estimate(texts_of(message)).tokens) for message in messages]
        return cls(messages, tokens, estimate([tools_text(request, shape)]).tokens[0])

    @property
    def total(self) -> int:
        return sum(self.tokens) + self.tools

    @property
    def droppable(self) -> list[int]:
        """The messages that a server drops to make room, oldest first. It keeps the system prompt and the last one."""
        earlier = enumerate(self.messages[:-1])
        return [index for index, message in earlier if message.get("role") not in INSTRUCTING_ROLES]

    @property
    def always_kept(self) -> int:
        """The tokens that are left when all that can be dropped is gone."""
        return self.total - sum(self.tokens[index] for index in self.droppable)

    def plainly_exceeds(self, window: int) -> bool:
        """Says whether the prompt is too long even for a tokenizer that is good at its language."""
        texts = [text for message in self.messages for text in texts_of(message)]
        other_chars = sum(len(text) - len(text.encode("ascii", errors="ignore")) for text in texts)
        discount = min(other_chars, sum(self.tokens)) / 2
        fewest_tokens = self.total - discount - thoughts_in(self.messages)[0]
        return fewest_tokens > window * _ESTIMATE_MARGIN

    def with_inferred_loss(self, fit: PromptFit) -> PromptFit:
        """Returns the fit with the messages whose size best explains the gap between `sent` and `seen`."""
        kept_share = (fit.seen or fit.window or 0) / (fit.sent or self.total)
        excess = self.total * (1 - kept_share)
        lost: list[int] = []
        for index in self.droppable:
            if lost and excess < self.tokens[index] / 2:
                break
            lost.append(index)
            excess -= self.tokens[index]
        fit = fit.model_copy(update={"lost": as_ranges(lost), "exact": False})
        fills_the_window = bool(fit.seen and fit.window and fit.seen >= fit.window)
        margin = 0 if fills_the_window else self.always_kept / 4
        is_still_too_long = len(lost) == len(self.droppable) and excess > margin
        return self.with_start_cut(fit, excess) if is_still_too_long or not lost else fit

    def with_start_cut(self, fit: PromptFit, excess: float) -> PromptFit:
        """Returns the fit after about `excess` more tokens were cut from the start of what it has left."""
        lost = set(fit.lost_indexes)
        left = [index for index in range(len(self.messages)) if index not in lost]
        lost_tools = False
        for index in left:
            # Chat templates put the tools after the system prompt, and before the first turn.
            if self.tools and not lost_tools and self.messages[index].get("role") not in INSTRUCTING_ROLES:
                lost_tools = True
                excess -= self.tools
                if excess <= 0:
                    break
            if excess < self.tokens[index] or index == left[-1]:
                return fit.model_copy(update={"lost": as_ranges(lost), "cut_inside": index, "lost_tools": lost_tools})
            lost.add(index)
            excess -= self.tokens[index]
        return fit.model_copy(update={"lost": as_ranges(lost), "lost_tools": lost_tools})
