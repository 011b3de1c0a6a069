"""This module sets a model's own thinking apart from its answer, as a server with a reasoning parser would.

The rounds keep the text as it was written. The run gets the two parts, and its marks move with them.
"""

from collections.abc import Iterator
from typing import TypeVar

from workbench.diagnosis.answer import answer_rounds
from workbench.engine.events import Written
from workbench.formats.builtin import REASONING
from workbench.parsing.reply import Reply, Rules
from workbench.types.diagnosis import Finding, Stage
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.thought import Thought

_Mark = TypeVar("_Mark", Finding, Stage)


def take_texts(run: Run, reply: Reply) -> None:
    """Sets the run's reasoning and answer from its raw reply."""
    if run.thought:
        run.reasoning, run.text = run.thought.split(reply.text)
    else:
        run.reasoning = reply.reasoning
        run.text = reply.text


def moved(mark: _Mark, thought: Thought | None) -> _Mark:
    """Returns a finding or a stage of the raw text with its span in the run's reasoning or answer."""
    if not thought or mark.channel != "text" or mark.start is None or mark.end is None:
        return mark
    return mark.model_copy(update=thought.place(mark.start, mark.end)._asdict())


def count_thinking(run: Run) -> None:
    """Gives each round of the answer its count of reasoning tokens, unless the backend gave one."""
    if not run.thought:
        return
    for placed in answer_rounds(run.rounds):
        round_ = placed.round
        if round_.signals.usage and round_.signals.usage.reasoning_tokens is not None:
            continue
        kept_from, _ = round_.kept
        thinking_chars = run.thought.answer_start - placed.start + kept_from
        round_.usage = round_.usage.model_copy(update={"reasoning_tokens": _tokens_in(round_, thinking_chars) or None})


def _tokens_in(round_: Round, chars: int) -> int:
    """Returns how many tokens wrote the first characters of a round's text. A streamed chunk is about one token."""
    tokens = round_.usage.completion_tokens or 0
    if chars >= len(round_.text):
        return tokens
    if len(round_.chunks) < 2:
        return round(tokens * max(0, chars) / len(round_.text)) if round_.text else 0
    begun = 0
    position = 0
    for _, _, added in round_.chunks:
        if position >= chars:
            break
        begun += 1
        position += added
    return round(tokens * begun / len(round_.chunks))


class ThoughtSplitter:
    """This sends the streamed text of one answer to the right channel. It holds back what may be half a marker."""

    def __init__(self, rules: Rules, *, in_reasoning: bool) -> None:
        self._pairs = [rules.taught.reasoning] if rules.taught.reasoning else list(REASONING)
        self._closers = [pair.closer for pair in self._pairs] if in_reasoning else []
        """Any of these ends the thought. There are none outside it."""
        self._may_open = not in_reasoning
        self._trims = in_reasoning
        """Space at the start of the thought and of the answer after it is dropped."""
        self._held = ""

    def feed(self, text: str) -> list[Written]:
        self._held += text
        return [piece for piece in self._pieces() if piece.text]

    def skip(self, streamed: str) -> None:
        """Reads the text of earlier rounds, which was sent already. Half a marker at its end is still completed."""
        self.feed(streamed)
        self._held = self._held.lstrip()

    def flush(self) -> list[Written]:
        """Returns what is held back, for the end of a round."""
        rest = Written("reasoning" if self._closers else "text", self._held)
        self._held = ""
        return [rest] if rest.text else []

    def _pieces(self) -> Iterator[Written]:
        if self._may_open:
            self._read_opener()
        if self._may_open:
            return
        if self._closers:
            yield self._thinking()
        if not self._closers:
            self._trim()
            yield Written("text", self._held)
            self._held = ""

    def _read_opener(self) -> None:
        head = self._held.lstrip()
        for pair in self._pairs:
            if head.startswith(pair.opener):
                self._held = head.removeprefix(pair.opener)
                self._closers = [pair.closer]
                self._trims = True
                self._may_open = False
                return
        self._may_open = any(pair.opener.startswith(head) for pair in self._pairs)

    def _thinking(self) -> Written:
        self._trim()
        for closer in self._closers:
            thought, found, answer = self._held.partition(closer)
            if found:
                self._held = answer
                self._closers = []
                self._trims = True
                return Written("reasoning", thought.rstrip())
        # Space before a closer is no part of the thought, so it waits too.
        half_closer = max(_begun_at_end(self._held, closer) for closer in self._closers)
        thought = self._held[: len(self._held) - half_closer].rstrip()
        self._held = self._held[len(thought) :]
        return Written("reasoning", thought)

    def _trim(self) -> None:
        if self._trims:
            self._held = self._held.lstrip()
            self._trims = not self._held


def _begun_at_end(text: str, marker: str) -> int:
    """Returns how many of the marker's first characters end the text."""
    return max(size for size in range(len(marker)) if text.endswith(marker[:size]))
