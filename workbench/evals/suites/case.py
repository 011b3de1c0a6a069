"""One case of a suite: what to ask, and what counts as the right answer."""

from typing import Any, Literal

from pydantic import BaseModel

from workbench.types.preset import ChatMessage, Preset
from workbench.types.record import Call
from workbench.types.schemas import Json, editable


class Expected(BaseModel):
    kind: Literal["calls", "accepted", "no_call", "any_call", "data", "text"]
    """`calls` are compared exactly. With `accepted`, each argument is a list of accepted values, as in BFCL."""
    calls: list[Call] = []
    value: Any = None
    """The data, or words that the text must hold."""

    @property
    def wants_call(self) -> bool:
        return self.kind in ("calls", "accepted", "any_call")


class Case(BaseModel):
    id: str
    input: str
    messages: list[ChatMessage] = []
    tools: list[Json] | None = None
    """None leaves the preset's, like `output_schema`."""
    output_schema: Json | None = None
    language: str = "en"
    category: str = ""
    expected: Expected | None = None
    """Without it the case is run and parsed, but not scored."""

    def applied_to(self, preset: Preset) -> Preset:
        """The preset that runs this case. The case was checked as it was read, so nothing is checked again."""
        changes: Json = {"messages": self.messages} if self.messages else {}
        if self.tools is not None or self.output_schema is not None:
            changes |= {"tools": editable(self.tools), "output_schema": editable(self.output_schema)}
        return preset.model_copy(update={"input": self.input, "prompt": preset.prompt.model_copy(update=changes)})
