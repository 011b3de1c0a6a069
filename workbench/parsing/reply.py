"""What the parser is given: a reply, and the rules to read it by."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from workbench.types.record import ToolCall
from workbench.types.schemas import Json
from workbench.types.vocabulary import StageName


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    in_reasoning: bool = False
    """The chat template opened a reasoning block, so `text` starts inside it."""

    def channels(self) -> dict[str, str]:
        calls = {f"tool_calls.{index}": call.arguments for index, call in enumerate(self.tool_calls)}
        return {"text": self.text, "reasoning": self.reasoning} | calls


@dataclass(frozen=True)
class Rules:
    tools: list[Json] | None = None
    """Checked tools. None where it is not known what was offered; empty where none was."""
    schema: Json | None = None
    stop: Sequence[str] = ()
    markers: tuple[str, str] | None = None
    """An opener and a closer to read besides the known dialects."""
    call_required: bool = False
    skip: Collection[StageName] = ()
    special_tokens: Sequence[str] = ()
    """The model's own control tokens, besides the well-known ones."""
