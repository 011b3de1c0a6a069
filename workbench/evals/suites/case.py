"""One case of a suite: what to ask, and what counts as the right answer."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from workbench.types.preset import ChatMessage, Preset
from workbench.types.schemas import Json, editable, parameters_by_name

ANY_VALUE = "<any>"
"""As an expected value: anything is right, but something must be there."""


class ExpectedCall(BaseModel):
    name: str
    arguments: Json | None = None
    """None checks the name alone."""


class Expected(BaseModel):
    kind: Literal["calls", "accepted", "no_call", "any_call", "data", "text"]
    """`calls` are compared exactly. With `accepted`, each argument is a list of accepted values, as in BFCL."""
    calls: list[ExpectedCall] = []
    value: Any = None
    """The data; or a text, or a list of texts, that the reply must hold."""
    leaderboard: bool = False
    """Score by BFCL's rules, which look only at the calls that were written: not at the schema, or at a cut."""

    @property
    def wants_call(self) -> bool:
        return self.kind in ("calls", "accepted", "any_call")


class Case(BaseModel):
    id: str
    input: str
    messages: list[ChatMessage] = []
    variables: dict[str, str] = {}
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
        variables = {name: self.variables.get(name, default) for name, default in preset.variables.items()}
        prompt = preset.prompt.model_copy(update=changes)
        return preset.model_copy(update={"input": self.input, "variables": variables, "prompt": prompt})

    def without_dots(self) -> Self:
        """A leaderboard case as the leaderboard sends it to a server, which may refuse a dot in a tool's name."""
        if not (self.tools and self.expected and self.expected.leaderboard):
            return self
        names = {name: name.replace(".", "_") for name in parameters_by_name(self.tools)}
        if len(set(names.values())) < len(names):
            return self
        tools = [
            tool | {"function": tool["function"] | {"name": names[tool["function"]["name"]]}} for tool in self.tools
        ]
        calls = [call.model_copy(update={"name": names[call.name]}) for call in self.expected.calls]
        return self.model_copy(update={"tools": tools, "expected": self.expected.model_copy(update={"calls": calls})})
