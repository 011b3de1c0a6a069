"""These are the values of an explanation: what is asked, the odds of each choice, and the parts that sway them."""

import math
from dataclasses import asdict, dataclass, field
from typing import Literal, Self

from workbench.formats.builtin import REASONING
from workbench.messages.message import Message
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json

NO_CALL = "none"
"""This names the choice to make no call. A tool that has this very name goes by `TOOL_NAMED_NONE`."""
TOOL_NAMED_NONE = "tool:none"
SWAYS_FROM = 0.5
"""A smaller effect, in log-odds, is of the size that any rewording has, and does not count as swaying."""

PartKind = Literal["contract", "example", "tool", "message", "input"]


def choice_name(tool: str | None) -> str:
    """Returns the name of the choice to call this tool, or to call none."""
    if tool is None:
        return NO_CALL
    return TOOL_NAMED_NONE if tool == NO_CALL else tool


@dataclass(frozen=True)
class Question:
    """A question is a preset with its input, and what is known of the reply that it got."""

    preset: Preset
    made: tuple[str, ...] = ()
    """The choices that the run made, in order. It is empty where there was no run, or its reply shows no choice."""
    thought: str = ""
    """The run's reasoning. The odds are those that follow it."""
    reply: str = ""
    """The run's text after its reasoning, which shows how this model writes a call."""
    routing: str = ""
    """The reply of the run's `route` round."""
    plan: str = ""
    """The reply of the run's `think` round."""
    held_back_by: float = 0
    """What the second look took from the lead of a call that it then held back."""

    @classmethod
    def of(cls, run: Run, preset: Preset) -> Self:
        """Returns the question of a run that `preset` sends again. `capture.as_question` finds that for any run."""
        names = [call.name for call in run.calls] or [call.name for call in run.tool_calls]
        made = tuple(choice_name(name) for name in names)
        if not made and run.usable:
            made = (NO_CALL,)
        first_texts = {round_.kind: round_.text or round_.reasoning for round_ in reversed(run.rounds)}
        thought, reply = _parted(run.text, is_open=any(round_.in_reasoning for round_ in run.rounds))
        return cls(
            preset,
            made=made,
            thought=run.reasoning or thought,
            reply=reply,
            routing=first_texts.get("route", ""),
            plan=first_texts.get("think", ""),
            held_back_by=_held_back_by(run),
        )


def _held_back_by(run: Run) -> float:
    remarks = (remark for round_ in run.rounds if round_.kind == "first" for remark in round_.remarks)
    for remark in remarks:
        if isinstance(remark, Message) and remark.code == "local.call_held_back":
            penalty = remark.params.get("penalty")
            return penalty if isinstance(penalty, int | float) else 0
    return 0


def _parted(text: str, *, is_open: bool) -> tuple[str, str]:
    """Returns the closed thought that opens a raw text, if one does, and what follows."""
    for markers in REASONING:
        thought, closer, reply = text.partition(markers.closer)
        if closer and (is_open or thought.lstrip().startswith(markers.opener)):
            return thought.lstrip().removeprefix(markers.opener), reply
    return "", text


@dataclass(frozen=True)
class Odds:
    """The odds say how likely each choice is as the reply's first, at temperature 1."""

    logprobs: dict[str, float]
    """For each tool and `none`, the natural logarithm of its probability. A choice that is ruled out has -inf."""
    at_most: frozenset[str] = frozenset()
    """The choices that a server's list of likely tokens did not reach. Their figures are upper bounds."""
    notes: tuple[str, ...] = ()
    """What the figures include and leave out, such as the preset's bias."""

    @property
    def choices(self) -> dict[str, float]:
        """Each choice's probability, the likeliest first."""
        ranked = sorted(self.logprobs, key=lambda name: -self.logprobs[name])
        return {name: math.exp(self.logprobs[name]) for name in ranked}

    @property
    def likeliest(self) -> str:
        return next(iter(self.choices))

    def lead(self, choice: str, over: str) -> float:
        """Returns the log-odds of one choice over another."""
        return self.logprobs[choice] - self.logprobs[over]


@dataclass(frozen=True, kw_only=True)
class Part:
    """A part is a piece of the prompt that can be left out. `parts.without` does that."""

    kind: PartKind
    text: str
    path: str
    """Its setting: `prompt.contract`, `prompt.tools`, `prompt.examples`, `prompt.messages` or `input`."""
    index: int | None = None
    """Which example or message it is, in the preset's list. Examples that are switched off count."""
    span: tuple[int, int] | None = None
    """Its code points in the setting's text as written, so for a tool in the JSON. An example or message has none."""
    tool: str = ""
    """The tool whose description, or whose parameter's, holds it."""
    parameter: str = ""
    effect: float | None = None
    """How far the log-odds of the expected choice over the chosen one rise without it. None if not measured."""

    @property
    def sways(self) -> bool:
        return self.effect is not None and abs(self.effect) >= SWAYS_FROM


@dataclass(frozen=True, kw_only=True)
class Explanation:
    chosen: str
    expected: str
    rival: str
    """What `expected` is weighed against: `chosen`, or the runner-up if the expected choice was made."""
    odds: Odds
    parts: list[Part] = field(default_factory=list)
    """The parts that were measured, with the largest effect first, whatever its sign."""
    unmeasured: list[Part] = field(default_factory=list)
    """The parts that were not reached, or that the backend could give no figure for."""
    stopped: bool = False
    summary: str = ""
    """What was found, in a sentence or two."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know of the figures. The notes of `odds` are among them."""

    @property
    def complete(self) -> bool:
        return not self.stopped and not self.unmeasured

    def as_json(self) -> Json:
        """Returns what `workbench why --json` prints."""
        choices = self.odds.choices
        return {
            "chosen": self.chosen,
            "expected": self.expected,
            "rival": self.rival,
            "choices": choices,
            "at_most": [name for name in choices if name in self.odds.at_most],
            "parts": [asdict(part) for part in self.parts],
            "unmeasured": [asdict(part) for part in self.unmeasured],
            "stopped": self.stopped,
            "complete": self.complete,
            "summary": self.summary,
            "notes": self.notes,
        }
