"""This module shows a run's reasoning in the terminal. It goes to standard error, so that a pipe gets the answer."""

import sys
from dataclasses import dataclass

from workbench.cli.terminal import printable, tell
from workbench.diagnosis.reasoning_share import reasoning_share
from workbench.engine.events import Cleared, Finished, Written
from workbench.messages import say
from workbench.types.record import Run
from workbench.views.labels import exactness


@dataclass
class ThinkingLine:
    """The reasoning is folded into one line, unless it is asked for."""

    shows_reasoning: bool
    is_watched: bool
    """Somebody sees the run as it streams, and should know why no answer has come yet."""
    _is_thinking: bool = False

    def take(self, event: Written | Cleared | Finished) -> None:
        if isinstance(event, Written) and event.channel == "reasoning":
            self._think(event.text)
            return
        if self._is_thinking and self.shows_reasoning:
            tell("")
        self._is_thinking = False

    def _think(self, text: str) -> None:
        if not self._is_thinking and (self.is_watched or self.shows_reasoning):
            tell(say("cli.thinking"))
        self._is_thinking = True
        if self.shows_reasoning:
            print(printable(text), end="", file=sys.stderr, flush=True)

    def sum_up(self, run: Run) -> None:
        """Tells the reasoning's share of the output."""
        if not run.reasoning:
            return
        shares = [reasoning_share(round_) for round_ in run.rounds]
        counts = {
            "tokens": sum(share.tokens for share in shares),
            "written": sum(round_.usage.completion_tokens or 0 for round_ in run.rounds),
            "how": exactness(all(share.exact for share in shares)),
        }
        tell(say("cli.thought_shown" if self.shows_reasoning else "cli.thought", **counts))
