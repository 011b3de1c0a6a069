"""This module defines a conversation as one value, whether it was held on the Bench, proxied or read from a log.

`storage/conversations.py` lists and opens stored ones, and `conversations/assembly.py` builds one from runs in memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from workbench.types.diagnosis import Finding
from workbench.types.vocabulary import Outcome, RepairResult

PartKind = Literal["system", "tools", "user", "replies", "reasoning", "result"]
MarkCode = Literal["repeated_call", "unanswered_call", "changing_start"]
Relation = Literal["next", "retry", "branch", "shortened"]
"""How a step stands to those before it. With `shortened`, the application left out or rewrote earlier messages."""

_KIND_BY_ROLE: dict[str, PartKind] = {"system": "system", "assistant": "replies", "tool": "result"}


class PromptPart(NamedTuple):
    """A prompt's tokens are counted by these parts. `conversations.wording.part_label` names one."""

    kind: PartKind
    tool: str = ""
    """The tool whose results these are, where the kind is `result` and the request tells."""

    @classmethod
    def of_message(cls, role: str, tool: str) -> Self:
        return cls(_KIND_BY_ROLE.get(role, "user"), tool)


class ShownCall(NamedTuple):
    name: str
    arguments: str
    """A stored step keeps only their start."""


class StepMessage(NamedTuple):
    """This is one message of a step's request. `conversations.transcript.messages_of(run)[place]` is all of it."""

    place: int
    """Its index among the request's messages, the system prompt included."""
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    text: str
    """A stored step keeps only its start."""
    chars: int
    """The length of the whole text."""
    tokens: int
    tool: str = ""
    """The tool whose result this is."""
    calls: Sequence[ShownCall] = ()
    is_echo: bool = False
    """It only sends back the reply of the step before, which a thread has shown already. It has no text or calls."""

    @property
    def part(self) -> PromptPart:
        return PromptPart.of_message(self.role, self.tool)


@dataclass(frozen=True)
class Mark:
    """A mark is something amiss that shows only across steps. It rests on suspicion, and is no fault of a run."""

    code: MarkCode
    steps: Sequence[int]
    """The numbers of the steps that show it."""
    label: str
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Step:
    """A step is one run of a conversation."""

    number: int
    """Steps are numbered from 1."""
    run_id: str
    previous: int | None
    """The number of the step that it goes on from."""
    relation: Relation
    model: str
    outcome: Outcome
    verdict: str
    is_faulty: bool
    is_unjudged: bool = False
    """A log left out its reply, so it is neither faulty nor clean."""
    repair_result: RepairResult | None
    findings: Sequence[Finding]
    """The run's findings. Their spans are into the whole run."""
    marks: Sequence[Mark]
    messages: Sequence[StepMessage]
    """Only those that are new at this step."""
    reply: str
    """A stored step keeps only its start."""
    reply_chars: int
    calls: Sequence[ShownCall]
    parts: Mapping[PromptPart, int]
    """The tokens of the prompt as it was sent, with whatever the server then dropped."""
    is_counted: bool
    """The parts add up to a real count of the whole prompt. Otherwise their sum is an estimate too."""
    reply_tokens: int
    window: int | None
    lost: Sequence[range]
    """The places of the messages that the model never saw, or saw only in part."""
    loss: str
    """What the prompt lost, as a sentence about this step. It is empty if nothing was lost."""

    @property
    def prompt_tokens(self) -> int:
        return sum(self.parts.values())


class LargePart(NamedTuple):
    """This is one of the largest parts of a conversation's largest prompt, and where its largest message is."""

    part: PromptPart
    tokens: int
    step: int
    place: int | None
    """The `place` of a message of that step. Tool definitions and reasoning have none."""


@dataclass(frozen=True, kw_only=True)
class Conversation:
    id: str
    """The name that the application gave it, or else the id of its first run."""
    steps: Sequence[Step]
    verdict: str
    first_fault: str | None
    """The id of the first faulty run."""
    marks: Sequence[Mark]
    parts: Sequence[PromptPart]
    """Every part that a step has, in the order in which a chart stacks them."""
    largest: Sequence[LargePart]
    """The largest comes first."""
    window: int | None
    """The window of the latest step that knows it."""

    @property
    def runs(self) -> list[str]:
        return [step.run_id for step in self.steps]
