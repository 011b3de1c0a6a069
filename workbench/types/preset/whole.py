"""A `Preset` holds all the sections, and is checked, edited and read from storage as a whole."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ValidationError

from workbench.messages import say
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.migrations import taken_out
from workbench.types.preset.backend import BackendSettings
from workbench.types.preset.decode import Decode, DecodeProfiles
from workbench.types.preset.handling import Parser, Recovery, Remedies
from workbench.types.preset.migrations import up_to_date
from workbench.types.preset.prompt import ChatMessage, Example, Prompt
from workbench.types.preset.section import Section
from workbench.types.schemas import Json
from workbench.types.variables import TypedText, Variables, fill, fill_all


class Preset(Section):
    format: Literal[2] = 2
    name: str = ""
    description: str = ""
    input: str = ""
    probabilities: bool = False
    """Record each token's probability and alternatives."""
    variables: Variables = {}
    """The names that `{{name}}` may use, and their values."""
    tool_results: dict[str, TypedText] = {}
    """For a tool's name, a result to offer when it is called. Tools are never executed."""
    prompt: Prompt = Prompt()
    backend: BackendSettings = BackendSettings()
    decode: DecodeProfiles = DecodeProfiles()
    recovery: Recovery = Recovery()
    remedies: Remedies = Remedies()
    parser: Parser = Parser()

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Returns the preset with these values, of any format. Raises InputError, naming the first bad field."""
        return cls._from_current(up_to_date(values))

    @classmethod
    def _from_current(cls, values: Json) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(name_the_field(error)) from None

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> tuple[Self, Json]:
        """Reads a stored preset, which must always open. So settings that are no longer valid are dropped.

        Returns the preset, and the dropped values by their dotted paths.
        """
        kept = deepcopy(up_to_date(values))
        lost = Json()
        while True:
            try:
                return cls.model_validate(kept), lost
            except ValidationError as error:
                lost |= taken_out(kept, error.errors()[0]["loc"])

    def edited(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with new values at dotted paths, such as `decode.chat.max_tokens`."""
        values = self.model_dump()
        for path, value in changes.items():
            *sections, key = path.split(".")
            table = values
            for section in sections:
                if table.get(section) is None:
                    # A new tool profile starts from the one that served tool turns until now.
                    table[section] = dict(table["chat"]) if path.startswith("decode.tool.") else {}
                table = table[section]
                if not isinstance(table, dict):
                    raise InputError(about(path, say("common.no_such_setting")))
            table[key] = value
        return self._from_current(values)

    def with_variables(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy with new values for declared variables. Raises InputError for any other name."""
        if not values:
            return self
        for name in values:
            if name not in self.variables:
                raise InputError(about("variables", say("presets.undeclared", name=name, known=self._declared())))
        return self.edited({"variables": self.variables | dict(values)})

    def _declared(self) -> str:
        if not self.variables:
            return say("presets.none_declared")
        return say("presets.declared", names=list(self.variables))

    def filled(self) -> Self:
        """Returns a copy with each `{{name}}` replaced. It declares no variables, so nothing is replaced twice."""
        prompt = self.prompt
        values = self.variables
        examples = [Example(**fill_all(example.model_dump(), values)) for example in prompt.examples]
        messages = [_filled_message(message, values) for message in prompt.messages]
        texts = {"contract": fill(prompt.contract, values), "examples": examples, "messages": messages}
        filled_prompt = prompt.model_copy(update=texts)
        return self.model_copy(update={"input": fill(self.input, values), "variables": {}, "prompt": filled_prompt})

    def expects_call(self) -> bool:
        """A call is expected when tools are on offer, and the last message is no tool result."""
        after_result = not self.input and bool(self.prompt.messages) and self.prompt.messages[-1].role == "tool"
        return bool(self.prompt.offered_tools()) and not after_result

    def profile_in_use(self) -> Literal["tool", "chat"]:
        return "tool" if self.decode.tool and self.expects_call() else "chat"

    def decode_in_use(self) -> Decode:
        """Returns the parameters of this turn's reply. Their dotted path is `decode.` and `profile_in_use()`."""
        decode: Decode = getattr(self.decode, self.profile_in_use())
        return decode


def _filled_message(message: ChatMessage, variables: Mapping[str, str]) -> ChatMessage:
    fields = message.model_dump(exclude={"verbatim"})
    if not message.verbatim:
        fields = fill_all(fields, variables)
    return ChatMessage(**fields)


def _read_as_stored(given: object) -> object:
    if not isinstance(given, dict):
        return given
    preset, _ = Preset.stored(given)
    return preset


StoredPreset = Annotated[Preset, BeforeValidator(_read_as_stored)]
"""This is a preset in something stored, which must open even when presets have since gained or lost a setting."""
