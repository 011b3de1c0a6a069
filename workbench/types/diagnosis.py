"""This module defines what the parser makes of a reply: its findings, its stages and its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from workbench.messages.stored import ModelWithMessages
from workbench.types.findings import Code, Layer
from workbench.types.schemas import Json
from workbench.types.thought import Thought
from workbench.types.vocabulary import Outcome, StageName


class Finding(ModelWithMessages):
    code: Code
    message: str
    layer: Layer
    evidence: str = ""
    channel: str = "text"
    """`text`, `reasoning`, `tool_calls.N` or `request`."""
    start: int | None = None
    """Code points into the channel. A point, such as a cut, has `start == end`."""
    end: int | None = None


class Stage(ModelWithMessages):
    """A stage is one step of the parser's fallback chain."""

    name: StageName
    status: Literal["passed", "failed", "skipped"]
    reason: str
    input: str = ""
    output: str = ""
    changes: list[str] = []
    channel: str = "text"
    start: int | None = None
    end: int | None = None


class Call(BaseModel):
    """This is a call as the parser hands it back: the model finished it, and meant it. `ToolCall` is the raw kind."""

    name: str
    arguments: Json


class ToolCall(BaseModel):
    """This is an entry of the `tool_calls` field, as it came."""

    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass(frozen=True)
class Parts:
    """These are the parts of a reply's text, such as its reasoning and its words, as far as they can be proved.

    Whoever passes the reply on builds it from them.
    """

    reasoning: str = ""
    thought: Thought | None = None
    """Where that reasoning stands, if it is the model's own and no fault. It is also known while the text streams."""
    start: int = 0
    """Where the words begin in the text."""
    words: str = ""
    """The text, less the reasoning that opens it and the token that ends it."""
    words_beside_calls: str = ""
    json_text: str = ""
    """The JSON that was asked for, as it is written."""
    calls_in_text: bool = False
    """The model set out to call a tool in the text, whether or not the call is whole and valid."""
    left_open: bool = False
    """The reply ends inside a call, or inside JSON that was asked for."""
    unconfirmed: Sequence[Call] = ()
    """Valid calls that would be handed back if the model gave them alone."""
    may_be_reasoning: bool = False
    """The text closes a reasoning block that it never opened, as with a lone `</think>`.

    What stands before that would be reasoning, if the chat template were known to have opened the block.
    """


class Diagnosis(ModelWithMessages):
    """A diagnosis is the parser's reading of one reply."""

    outcome: Outcome
    calls: list[Call] = []
    data: Any = None
    findings: list[Finding] = []
    stages: list[Stage] = []
    declined: bool = False
    """The reply is an empty list of calls."""
    whole: bool = False
    """The reply is usable, not empty, and known to be whole. The public `diagnose` sets it."""
    warnings: list[str] = []
    """What could not be checked, such as a part of a schema."""
    parts: Parts = Field(default_factory=Parts, exclude=True, repr=False)

    def __eq__(self, other: object) -> bool:
        """The parts are not stored, so a diagnosis that is read back equals the one that was written."""
        if not isinstance(other, Diagnosis):
            return False
        no_parts = {"parts": None}
        return (vars(self) | no_parts) == (vars(other) | no_parts)
