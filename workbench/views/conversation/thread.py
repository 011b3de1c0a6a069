"""This module works out what the templates in `thread/` draw of a conversation: its steps, its chart and its fix."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

from workbench.conversations.assembly import conversation_of
from workbench.conversations.wording import part_label
from workbench.fixes.remedies import remedy
from workbench.fixes.setup import SetupAdvice
from workbench.fixes.setup.in_runs import setup_fix
from workbench.fixes.window import WindowAdvice, window_advice
from workbench.messages import Language, language
from workbench.types.conversation import Conversation, LargePart, Step
from workbench.types.prompt_fit import NEARLY_FULL
from workbench.types.record import Run
from workbench.types.vocabulary import USABLE
from workbench.views.conversation.chart import GrowthChart, growth_chart
from workbench.views.conversation.outlook import outlook
from workbench.views.conversation.whole import FindRun, with_whole_texts

_REPLY = -1
"""This stands for a step's reply where a message's place is wanted."""
_MOST_REMEDIES = 2
_TOKENS_READ = 200_000
"""Marks inside a reply need its whole run. One drawing reads runs whose prompts hold about so many tokens in all."""
_TOKENS_READ_A_STEP = 8000
"""A long drawing, such as a report, may read so many for each of its steps."""


class _Origin(NamedTuple):
    """This says where the thread shows a message: at which step, and in which place."""

    step: int
    place: int


class DrawnStep(NamedTuple):
    step: Step
    tone: str
    run: Run | None
    """The whole run, where its reply has marks to draw."""
    lost_at: dict[int, int]
    """For each of the step's messages that a prompt lost, by place, the first step that lost it."""

    @property
    def reply_lost_at(self) -> int | None:
        return self.lost_at.get(_REPLY)


class NamedPart(NamedTuple):
    large: LargePart
    label: str
    colour: str
    share: float
    """Its share of the largest prompt."""


class Thread:
    """A thread reads a whole run only where it must, since each may hold all the conversation before it."""

    def __init__(self, conversation: Conversation, find_run: FindRun, *, runs_are_at_hand: bool = False) -> None:
        self.conversation = conversation
        self._find_run = find_run
        self._runs_are_at_hand = runs_are_at_hand
        self._charts: dict[Language, GrowthChart] = {}

    @classmethod
    def of_runs(cls, runs: Sequence[Run]) -> Self:
        """Returns the thread of runs that are in memory, as the Bench's turns are."""
        by_id = {run.id: run for run in runs}
        return cls(conversation_of(runs), by_id.get, runs_are_at_hand=True)

    @property
    def chart(self) -> GrowthChart:
        if language() not in self._charts:
            self._charts[language()] = growth_chart(self.conversation)
        return self._charts[language()]

    @cached_property
    def outlook(self) -> str:
        seen = outlook(self.conversation)
        return seen.sentence if seen else ""

    @cached_property
    def tone(self) -> str:
        tones = {tone_of(step) for step in self.conversation.steps}
        if "bad" in tones:
            return "bad"
        return "fair" if "fair" in tones or self.conversation.marks else "good"

    @cached_property
    def first_fault(self) -> Step | None:
        return next((step for step in self.conversation.steps if step.run_id == self.conversation.first_fault), None)

    @cached_property
    def losing_steps(self) -> list[Step]:
        return [step for step in self.conversation.steps if step.loss]

    @property
    def named_faults(self) -> list[Step]:
        """These are the steps that the verdict names: the first fault, and the first loss if that came later."""
        named = filter(None, [self.first_fault, *self.losing_steps[:1]])
        return list({step.number: step for step in named}.values())

    @cached_property
    def largest_prompt(self) -> int:
        return max(step.prompt_tokens for step in self.conversation.steps)

    @cached_property
    def window_fix(self) -> WindowAdvice | None:
        """This is the setting that would hold the whole conversation, if a prompt lost something or is about to."""
        last = self.conversation.steps[-1]
        suspects = [*self.losing_steps[:1], self.first_fault]
        if last.window and last.prompt_tokens >= NEARLY_FULL * last.window:
            suspects.append(last)
        for step in filter(None, suspects):
            run = self._find_run(step.run_id)
            advice = window_advice(run, self.largest_prompt) if run else None
            if advice:
                return advice
        return None

    @cached_property
    def setup_fix(self) -> SetupAdvice | None:
        """This is the server's setting that mends the first fault, if that lies in the server's set-up."""
        run = self._find_run(self.first_fault.run_id) if self.first_fault else None
        return setup_fix(run) if run else None

    @cached_property
    def remedies(self) -> list[str]:
        """These mend the first fault, where neither `window_fix` nor `setup_fix` does."""
        step = self.first_fault
        if step is None or step.loss:
            return []
        run = self._find_run(step.run_id)
        findings = [found for found in step.findings if found.code != "window_nearly_full" or not self.window_fix]
        sentences: dict[str, None] = dict.fromkeys(remedy(found, run) for found in findings)
        if self.setup_fix:
            sentences.pop(self.setup_fix.text, None)
        return list(sentences)[:_MOST_REMEDIES]

    @property
    def largest(self) -> list[NamedPart]:
        colours = self.chart.colours
        whole = max(self.largest_prompt, 1)
        return [
            NamedPart(large, part_label(large.part), colours.get(large.part, "other-results"), large.tokens / whole)
            for large in self.conversation.largest
        ]

    def drawn(self, start: int, end: int, whole: int | None = None) -> list[DrawnStep]:
        """Returns the steps between these indexes, ready to draw. The one numbered `whole` has its whole texts."""
        steps = self.conversation.steps
        losses: dict[int, dict[int, int]] = {step.number: {} for step in steps[start:end]}
        for origin, number in _first_losses(steps[start:], last=end).items():
            if origin.step in losses:
                losses[origin.step][origin.place] = number
        shown = (self._whole(step) if step.number == whole else step for step in steps[start:end])
        runs = self._marked_runs(steps[start:end], whole)
        return [DrawnStep(step, tone_of(step), runs.get(step.number), losses[step.number]) for step in shown]

    def _whole(self, step: Step) -> Step:
        return with_whole_texts([step], self._find_run)[0]

    def _marked_runs(self, steps: Sequence[Step], in_hand: int | None) -> dict[int, Run | None]:
        """The step in hand comes first, then the faulty ones. A step that is left out still names its findings."""
        if self._runs_are_at_hand:
            return {step.number: self._find_run(step.run_id) for step in steps}
        marked = [step for step in steps if any(finding.channel != "request" for finding in step.findings)]
        tokens_left = max(_TOKENS_READ, _TOKENS_READ_A_STEP * len(steps))
        runs = {}
        for step in sorted(marked, key=lambda step: (step.number != in_hand, not step.is_faulty)):
            if tokens_left <= 0:
                break
            runs[step.number] = self._find_run(step.run_id)
            tokens_left -= step.prompt_tokens
        return runs


def tone_of(step: Step) -> str:
    if step.is_unjudged:
        return "fair"
    if step.outcome not in USABLE or step.loss or step.repair_result == "failed":
        return "bad"
    return "fair" if step.is_faulty or step.findings or step.marks else "good"


def _first_losses(steps: Sequence[Step], last: int) -> dict[_Origin, int]:
    """Returns the first step that lost each message, for the messages that are shown up to step number `last`."""
    losses: dict[_Origin, int] = {}
    # For each step, these are the messages in its prompt that none before it had lost, by place.
    followed: dict[int | None, dict[int, _Origin]] = {}
    steps_to_come = Counter(step.previous for step in steps)
    for step in steps:
        steps_to_come[step.previous] -= 1
        if steps_to_come[step.previous]:
            held = dict(followed.get(step.previous, {}))
        else:
            held = followed.pop(step.previous, {})
        if step.relation == "shortened":
            held = {}  # The places have shifted, so they no longer tell which message is which.
        for message in step.messages:
            origin = _Origin(step.number, message.place)
            if message.is_echo and step.previous:
                origin = _Origin(step.previous, _REPLY)
            held.pop(message.place, None)
            if origin.step <= last:
                held[message.place] = origin
        for places in step.lost:
            for place in [place for place in held if place in places]:
                losses.setdefault(held.pop(place), step.number)
        followed[step.number] = held
    return losses
