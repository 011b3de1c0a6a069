"""What a round's token counts show, when they are set against the cap, the window and the prompt that was sent."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.messages import Message, say
from workbench.parsing.findings import finding
from workbench.types.record import Finding, Usage

_WINDOW_SLACK = 2
_NEAR = 0.9
_USUAL_WINDOWS = tuple(2**power for power in range(11, 19))


@dataclass(frozen=True)
class Limits:
    """What the request allowed, as far as it is known."""

    cap: int | None = None
    window: int | None = None
    stop: Sequence[str] = ()
    sent_tokens: int | None = None
    """The workbench's own count of the prompt."""
    sent_exact: bool = False
    auto: bool = False
    """The cap was window - prompt - margin, so a cut at it is the window's fault."""


class Tally:
    """The server's counts for one round. `pieces` is the number of chunks that its text came in."""

    def __init__(self, usage: Usage | None, limits: Limits, pieces: int) -> None:
        # Only the server's own counts can contradict it, and a count of zero is a placeholder.
        self._usage = usage = usage if usage and usage.exact else Usage()
        self._limits = limits
        self.written = written = usage.completion_tokens or None
        prompt = usage.prompt_tokens or (limits.sent_tokens if limits.sent_exact else None)
        self.total = total = prompt + written if prompt and written else None

        cap = limits.cap
        window = limits.window
        # Some servers count the end token, and some leave reasoning outside the cap.
        counts = (written, written - (usage.reasoning_tokens or 0)) if written else ()
        self.at_cap = bool(cap and any(cap <= count <= cap + 1 for count in counts))
        self.over_cap = bool(cap and counts and min(counts) > cap + 1)
        self.far_over_cap = bool(cap and self.over_cap and min(counts) * _NEAR > cap + 2)
        self.below_cap = bool(cap and written and written < min(cap * _NEAR, cap - 2))
        self.full = bool(window and total and total >= window - _WINDOW_SLACK)
        self.nearly_full = bool(window and total and total >= window * 0.98)
        self.over_window = bool(window and total and total > window + _WINDOW_SLACK)
        # Most servers send one chunk for each token, except that tokens which share a character come together.
        self.pieces_at_cap = bool(cap and not written and cap - cap // 32 <= pieces <= cap + 1)

    def in_words(self) -> list[Message]:
        cap = self._limits.cap
        window = self._limits.window
        written = self.written
        if not written:
            return [say("endings.no_count", cap=cap)] if cap else []
        output = say("endings.under_cap", written=written, cap=cap) if cap else say("endings.output", written=written)
        if window and self.total:
            return [output, say("endings.with_prompt", total=self.total, window=window)]
        return [output]

    def dropped_prompt(self) -> list[Finding]:
        counted = self._usage.prompt_tokens
        cached = self._usage.cached_tokens or 0
        sent = self._limits.sent_tokens
        exact = self._limits.sent_exact
        window = self._limits.window
        if not counted or not sent:
            return []
        if cached > counted:  # This server leaves cached tokens out of its count.
            counted += cached
        # Servers cut an overlong prompt to the window, or to just over half of it.
        fitted = bool(window and sent > window and any(abs(counted - size) <= 16 for size in (window, window // 2)))
        share, gap = (_NEAR, 32) if exact or fitted else (0.45, 256)
        if not window and any(abs(counted - size) <= 4 for size in _USUAL_WINDOWS):
            share = max(share, 0.8)
        if counted > sent * share or sent - counted < gap:
            return []
        evidence = [say("endings.prompt_counted" if exact else "endings.prompt_estimated", counted=counted, sent=sent)]
        if window:
            evidence.append(say("endings.window", window=window))
        said = say("common.sentences", sentences=evidence)
        return [finding("prompt_dropped", say("endings.prompt_dropped"), said, channel="request")]
