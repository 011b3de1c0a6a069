"""This table lists the checks, each with the most that it may use. A new check is a module and a row."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.checking.long_texts import prefill, window
from workbench.checking.parsers import reasoning, tool_result, tools
from workbench.checking.replies import answers, cap, schema, stop
from workbench.checking.replies.asking import ROOM_TO_THINK
from workbench.checking.session import OVERRUN, Session
from workbench.types.server_check import CheckName, Conclusion, Spending

_TEMPLATE_TOKENS = 300
"""A chat template may add this much to each prompt, as with a system prompt of its own."""


@dataclass(frozen=True)
class Row:
    check: Callable[[Session], Conclusion]
    requests: int
    tokens: int
    """Its own prompts and caps together. What a template adds is allowed for besides."""
    long_prompts: int = 0
    """It may also send this many times `Session.long_prompt` tokens."""
    more_alone: int = 0
    """It may send this many requests more where `answers` is left out, to learn what that would have shown."""

    def most(self, long_prompt: int, *, is_alone: bool = False) -> Spending:
        requests = self.requests + (self.more_alone if is_alone else 0)
        besides = requests * (_TEMPLATE_TOKENS + OVERRUN) + self.long_prompts * long_prompt
        return Spending(requests=requests, tokens=self.tokens + besides)


# They run in the order of `CHECK_NAMES`.
CHECKS: dict[CheckName, Row] = {
    "answers": Row(answers.check, requests=4, tokens=3 * ROOM_TO_THINK + 500),
    "cap": Row(cap.check, requests=4, tokens=cap.LONG_REPLY + 200),
    "stop": Row(stop.check, requests=2, tokens=2 * ROOM_TO_THINK + 300, more_alone=2),
    "schema": Row(schema.check, requests=1, tokens=ROOM_TO_THINK + 200, more_alone=1),
    "tools": Row(tools.check, requests=tools.REQUESTS, tokens=tools.TOKENS),
    "tool_result": Row(tool_result.check, requests=tool_result.REQUESTS, tokens=tool_result.TOKENS),
    "reasoning": Row(reasoning.check, requests=reasoning.REQUESTS, tokens=reasoning.TOKENS),
    "window": Row(window.check, requests=window.REQUESTS, tokens=window.TOKENS, long_prompts=1),
    "prefill": Row(prefill.check, requests=prefill.REQUESTS, tokens=prefill.TOKENS),
}
