"""This module sets a round's token counts against the cap, the window and the prompt, as evidence for `endings`."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.messages import Message, say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Finding
from workbench.types.rounds import Usage

_WINDOW_SLACK = 2
"""A count within this many tokens of the window counts as filling it."""
_NEAR = 0.9
"""A count of at least this share of another is too near it to prove a difference."""
_NEARLY_FULL = 0.98
_USUAL_WINDOWS = tuple(2**power for power in range(11, 19))
"""These are the powers of two from 2,048 to 262,144 tokens."""


@dataclass(frozen=True)
class Limits:
    """These are the limits of a request, as far as they are known."""

    cap: int | None = None
    window: int | None = None
    stop: Sequence[str] = ()
    sent_tokens: int | None = None
    """This is the workbench's own count of the prompt."""
    sent_exact: bool = False
    auto: bool = False
    """The cap was window - prompt - margin, so a cut at it is the window's fault."""


class Tally:
    """A tally says where the server's counts for one round stand. Each flag is False if a count is unknown."""

    def __init__(self, usage: Usage | None, limits: Limits, pieces: int) -> None:
        """`pieces` is the number of chunks that the round's text came in."""
        # Only the server's own counts can contradict it, and a count of zero is a placeholder.
        self._usage = usage if usage and usage.exact else Usage()
        self._limits = limits
        self.written = self._usage.completion_tokens or None
        self.total = self._prompt_and_output()

        self.at_cap = False
        self.over_cap = False
        self.far_over_cap = False
        self.below_cap = False
        self.pieces_at_cap = False
        cap = limits.cap
        if cap and self.written:
            self._compare_with_cap(self.written, cap)
        elif cap:
            # Most servers send one chunk for each token, except that tokens which share a character come together.
            self.pieces_at_cap = cap - cap // 32 <= pieces <= cap + 1

        # These three compare the prompt and the output together with the window.
        self.full = False
        self.nearly_full = False
        self.over_window = False
        if limits.window and self.total:
            self.full = self.total >= limits.window - _WINDOW_SLACK
            self.nearly_full = self.total >= limits.window * _NEARLY_FULL
            self.over_window = self.total > limits.window + _WINDOW_SLACK

    def _prompt_and_output(self) -> int | None:
        prompt = self._usage.prompt_tokens
        if not prompt and self._limits.sent_exact:
            prompt = self._limits.sent_tokens
        if prompt and self.written:
            return prompt + self.written
        return None

    def _compare_with_cap(self, written: int, cap: int) -> None:
        # Some servers count the end token, and some leave reasoning outside the cap.
        without_reasoning = written - (self._usage.reasoning_tokens or 0)
        counts = (written, without_reasoning)
        self.at_cap = any(cap <= count <= cap + 1 for count in counts)
        self.over_cap = min(counts) > cap + 1
        self.far_over_cap = self.over_cap and min(counts) * _NEAR > cap + 2
        self.below_cap = written < min(cap * _NEAR, cap - 2)

    def in_words(self) -> list[Message]:
        """Returns the counts as sentences of evidence. The one on the output comes first."""
        cap = self._limits.cap
        window = self._limits.window
        if not self.written:
            return [say("endings.no_count", cap=cap)] if cap else []
        if cap:
            sentences = [say("endings.under_cap", written=self.written, cap=cap)]
        else:
            sentences = [say("endings.output", written=self.written)]
        if window and self.total:
            sentences.append(say("endings.with_prompt", total=self.total, window=window))
        return sentences

    def dropped_prompt(self) -> list[Finding]:
        """Returns a finding if the server counted far fewer prompt tokens than were sent, and otherwise none."""
        counted = self._usage.prompt_tokens
        cached = self._usage.cached_tokens or 0
        sent = self._limits.sent_tokens
        if not counted or not sent:
            return []
        if cached > counted:  # This server leaves cached tokens out of its count.
            counted += cached
        if not self._is_far_fewer(counted, sent):
            return []
        code = "endings.prompt_counted" if self._limits.sent_exact else "endings.prompt_estimated"
        sentences = [say(code, counted=counted, sent=sent)]
        if self._limits.window:
            sentences.append(say("endings.window", window=self._limits.window))
        evidence = say("common.sentences", sentences=sentences)
        return [finding("prompt_dropped", say("endings.prompt_dropped"), evidence, channel="request")]

    def _is_far_fewer(self, counted: int, sent: int) -> bool:
        """Returns whether the gap is too wide for an error of counting. An estimate of `sent` needs a wider one."""
        window = self._limits.window
        if self._limits.sent_exact or self._was_cut_to_fit(counted, sent):
            largest_share = _NEAR
            least_gap = 32
        else:
            largest_share = 0.45
            least_gap = 256
        looks_like_a_window = any(abs(counted - size) <= 4 for size in _USUAL_WINDOWS)
        if not window and looks_like_a_window:
            largest_share = max(largest_share, 0.8)
        return counted <= sent * largest_share and sent - counted >= least_gap

    def _was_cut_to_fit(self, counted: int, sent: int) -> bool:
        """Returns whether the count is what servers cut an overlong prompt to: the window, or about half of it."""
        window = self._limits.window
        if not window or sent <= window:
            return False
        return any(abs(counted - size) <= 16 for size in (window, window // 2))
