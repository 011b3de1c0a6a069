"""This table lists the checks, each with the most that it may use. A new check is a module and a row."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.checking import prefill, reasoning, tool_result, tools, window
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

    def most(self, long_prompt: int) -> Spending:
        besides = self.requests * (_TEMPLATE_TOKENS + OVERRUN) + self.long_prompts * long_prompt
        return Spending(requests=self.requests, tokens=self.tokens + besides)


# They run in the order of `CHECK_NAMES`.
CHECKS: dict[CheckName, Row] = {
    "tools": Row(tools.check, requests=tools.REQUESTS, tokens=tools.TOKENS),
    "tool_result": Row(tool_result.check, requests=tool_result.REQUESTS, tokens=tool_result.TOKENS),
    "reasoning": Row(reasoning.check, requests=reasoning.REQUESTS, tokens=reasoning.TOKENS),
    "window": Row(window.check, requests=window.REQUESTS, tokens=window.TOKENS, long_prompts=1),
    "prefill": Row(prefill.check, requests=prefill.REQUESTS, tokens=prefill.TOKENS),
}
