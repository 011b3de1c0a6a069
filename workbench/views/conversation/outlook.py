"""This module sets a conversation against the window: how it has grown, and at which step it will no longer fit."""

from typing import NamedTuple

from workbench.messages import say
from workbench.types.conversation import Conversation


class Outlook(NamedTuple):
    """An outlook tells how much of the window a conversation has used, and when it will be full."""

    used: list[int]
    """These are the tokens of the prompt and the reply together, for each step."""
    window: int | None

    @property
    def growth(self) -> float:
        """This is the average number of tokens that a step adds."""
        return (self.used[-1] - self.used[0]) / (len(self.used) - 1)

    @property
    def fills_in(self) -> int | None:
        """This is the first step that does not fit, if the conversation goes on as it has."""
        if self.window is None:
            return None
        room = self.window - self.used[-1]
        if room > 0 and self.growth <= 0:
            return None
        for number, used in enumerate(self.used, 1):
            if used >= self.window:
                return number
        steps_that_still_fit = int(room // self.growth)
        return len(self.used) + steps_that_still_fit + 1

    @property
    def sentence(self) -> str:
        if self.window is None and self.growth > 0:
            return say("thread.outlook.no_window", growth=self.growth)
        step = self.fills_in
        if step is None:
            return say("thread.outlook.steady")
        if step <= len(self.used):
            return say("thread.outlook.filled", window=self.window, step=step)
        return say("thread.outlook.will_fill", growth=self.growth, window=self.window, step=step)


def outlook(conversation: Conversation) -> Outlook | None:
    """Returns the outlook. There is none before the second step, nor once a prompt has lost something."""
    steps = conversation.steps
    if len(steps) < 2 or any(step.loss for step in steps):
        return None
    return Outlook([step.prompt_tokens + step.reply_tokens for step in steps], conversation.window)
