"""Defines one case of a suite: what to ask, and what counts as the right answer."""

import hashlib
import json
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel

from workbench.messages import say
from workbench.types.preset import ChatMessage, Preset
from workbench.types.schemas import Json, editable
from workbench.types.variables import Variables

ANY_VALUE = "<any>"
"""Where this is the expected value, anything is right, but something must be there."""


class ExpectedCall(BaseModel):
    name: str
    arguments: Json | None = None
    """With None, the name alone is checked."""

    def __str__(self) -> str:
        if self.arguments is None:
            return self.name
        return f"{self.name}({json.dumps(self.arguments, ensure_ascii=False)})"


class Expected(BaseModel):
    """This is a case's right answer."""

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

    @property
    def described(self) -> str:
        """The right answer, for a person to read."""
        if self.kind == "data":
            return json.dumps(self.value, ensure_ascii=False)
        if self.kind == "text":
            return say("cases.expects.text", words=self.value)
        return "\n".join(map(str, self.calls)) or say(f"cases.expects.{self.kind}")


class Case(BaseModel):
    """A case is one thing to ask, with its right answer if that is known."""

    id: str
    input: str
    messages: list[ChatMessage] = []
    system: str = ""
    """Added to the end of the preset's system prompt, like any system messages that `messages` begins with."""
    variables: Variables = {}
    tools: list[Json] | None = None
    """The preset keeps its own tools and schema only if both this and `output_schema` are None."""
    output_schema: Json | None = None
    language: str = "en"
    category: str = ""
    expected: Expected | None = None
    """Without it the case is run and parsed, but not scored."""

    @property
    def question(self) -> Json:
        """All that the case sends."""
        return self.model_dump(exclude={"id", "language", "category", "expected"})

    @property
    def fingerprint(self) -> str:
        """A hash of the question."""
        return hashlib.sha256(repr(self.question).encode()).hexdigest()

    @property
    def fills_input(self) -> bool:
        """Whether the case has no input of its own, and only gives values to the variables in the preset's."""
        return not self.input and not self.messages

    def applied_to(self, preset: Preset) -> Preset:
        """Returns the preset that runs this case. The case was checked as it was read, so nothing is checked again."""
        # Many chat templates refuse a system message that is not the first, so all are joined into one.
        system_messages = list(takewhile(lambda message: message.role == "system", self.messages))
        system_texts = [preset.prompt.contract, self.system, *(message.content for message in system_messages)]
        distinct_texts = dict.fromkeys(text for text in system_texts if text)
        contract = "\n\n".join(distinct_texts)
        messages = self.messages[len(system_messages) :] if self.messages else preset.prompt.messages
        prompt_changes: Json = {"contract": contract, "messages": messages}
        if self.tools is not None or self.output_schema is not None:
            prompt_changes |= {"tools": editable(self.tools), "output_schema": editable(self.output_schema)}
        preset_changes = {
            "input": preset.input if self.fills_input else self.input,
            "variables": {name: self.variables.get(name, default) for name, default in preset.variables.items()},
            "prompt": preset.prompt.model_copy(update=prompt_changes),
        }
        return preset.model_copy(update=preset_changes)
