"""This module gathers a backend's deltas into a round, for live calls and captures alike."""

from collections import defaultdict

from workbench.backends.protocol import Delta, Report
from workbench.types.diagnosis import ToolCall
from workbench.types.rounds import Round


class Transcript:
    """Pieces wait in lists until `flush`, because growing a string for each token takes quadratic time."""

    def __init__(self, round_: Round) -> None:
        self.round = round_
        self._waiting: dict[str, list[str]] = defaultdict(list)

    def add(self, delta: Delta, seconds: float) -> None:
        round_ = self.round
        round_.tokens += delta.tokens
        if delta.channel.startswith("tool_calls."):
            call = self._call(delta.channel)
            call.name += delta.call_name
            call.id = call.id or delta.call_id
        elif not delta.text:
            return
        if round_.first_token_seconds is None:
            round_.first_token_seconds = seconds
        round_.chunks.append((round(seconds, 4), delta.channel, len(delta.text)))
        self._waiting[delta.channel].append(delta.text)

    def flush(self) -> None:
        for channel, pieces in self._waiting.items():
            if channel == "text":
                self.round.text += "".join(pieces)
            elif channel == "reasoning":
                self.round.reasoning += "".join(pieces)
            else:
                self._call(channel).arguments += "".join(pieces)
        self._waiting.clear()

    def close(self, report: Report, seconds: float) -> None:
        self.flush()
        round_ = self.round
        round_.signals = report.signals
        round_.token_ids = list(report.token_ids)
        round_.raw = report.raw
        round_.prompt_fit = report.prompt_fit
        round_.remarks = list(report.remarks)
        round_.seconds = seconds
        if report.thought_closed_at is not None:
            round_.thought_closed_at = report.thought_closed_at

    def _call(self, channel: str) -> ToolCall:
        """Returns the entry that a channel such as `tool_calls.2` stands for, and adds any that are missing."""
        index = int(channel.partition(".")[2])
        calls = self.round.tool_calls
        calls += [ToolCall() for _ in range(index + 1 - len(calls))]
        return calls[index]
