"""These sections say what the model reads: the contract, tools, examples, earlier turns and our own wording."""

from typing import Literal

from pydantic import Field, field_validator

from workbench.types.preset.section import Section
from workbench.types.schemas import Json, checked_schema, checked_tools, read_json

_ALLOWING_A_REPEAT = {
    "Continue from exactly where it stopped. Repeat nothing and add no": "Continue it, with no",
    "请从中断处接着写，不要重复，也不要加开场白": "请接着写，不要加开场白",
}
"""This rewords the default request to continue, in English and Chinese, so that it no longer forbids a repeat.

Saved presets rely on that default, but `Wording.repeat`, which may follow it, asks for the last words again.
"""


class ExampleCall(Section):
    name: str = Field(min_length=1)
    arguments: Json = {}


class Example(Section):
    """An example is one few-shot block."""

    input: str = ""
    output: str = ""
    calls: list[ExampleCall] | None = None
    """These are written in the call format in use, in place of `output`. An empty list declines."""
    enabled: bool = True


class ChatMessage(Section):
    """A chat message is an earlier turn, in OpenAI's chat form."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None
    name: str | None = Field(None, exclude_if=lambda given: given is None)
    reasoning_content: str | None = Field(None, exclude_if=lambda given: given is None)
    """What the model thought in this turn, which some servers require back."""
    verbatim: bool = Field(False, exclude_if=lambda given: not given)
    """The turn has already taken place, so no variable in it is replaced."""


class Wording(Section):
    """These are the words that the workbench itself puts in a prompt. `{name}` is a slot."""

    tools: str = "Tools:\n{tools}"
    output_schema: str = Field("Reply with JSON that fits this schema:\n{schema}", alias="schema")
    example: str = "### Input\n{input}\n### Output\n{output}"
    example_separator: str = "\n\n"
    ask_to_continue: str = Field(
        "Your reply was cut off. Continue from exactly where it stopped. Repeat nothing and add no introduction.",
        alias="continue",
    )
    repeat: str = "Start by repeating its last words:"
    """This follows the request to continue, and then come the reply's last words. Repeating them proves the join."""
    feedback: str = "That reply cannot be used: {problem}\nWrite it again, correctly, with nothing else."
    think: str = "Do not call a tool yet. In one or two sentences, say which tool fits, if any, and with which values."
    after_thinking: str = "Now reply, in the required format."
    route: str = "Tools:\n{tools}\n\nRequest: {input}\n\nName the tools that could serve this request, best first."
    answer: str = "You are a helpful assistant. No tool fits this request, so answer it in plain words."
    tool_result: str = "Tool result:\n{result}"
    call: str = "To call a tool, reply in exactly this form:\n{call}"
    example_result: str = "Done."
    """The tool result that servers demand after a few-shot call in the `tool_calls` field."""

    def request_to_continue(self, last_words: str) -> str:
        if not last_words:
            return self.ask_to_continue
        request = self.ask_to_continue
        for forbidding, allowing in _ALLOWING_A_REPEAT.items():
            request = request.replace(forbidding, allowing)
        return f"{request} {self.repeat} {last_words}"


class CallSettings(Section):
    """These say how the contract asks for a call. The parser reads this form besides the known dialects."""

    format: Literal["declared", "native"] = "declared"
    """`native` is the form that the model's chat template teaches. The rest serves where it teaches none."""
    opener: str = "<tool_call>"
    closer: str = "</tool_call>"
    as_list: bool = False
    """One pair of markers around a JSON list, where `[]` declines. Otherwise one pair around each call."""
    several: bool = False
    """A turn may hold more than one call."""


class Prompt(Section):
    contract: str = ""
    """The contract is the system prompt: the instructions that say what to write, and in which form."""
    tools: str = ""
    """OpenAI-style tool definitions, as JSON text."""
    output_schema: str = Field("", alias="schema")
    tools_in: Literal["system", "user", "field"] = "system"
    """`field` hands the tools to the server's `tools` field, or locally to the chat template."""
    tool_choice: Literal["auto", "required", "none"] = "auto"
    examples_as: Literal["turns", "delimited"] = "turns"
    examples: list[Example] = []
    messages: list[ChatMessage] = []
    template: str = ""
    """Jinja text that replaces the model's own chat template."""
    template_args: Json = {}
    call: CallSettings = CallSettings()
    wording: Wording = Wording()

    @field_validator("tools")
    @classmethod
    def _tools_are_sound(cls, text: str) -> str:
        _read_tools(text)
        return text

    @field_validator("output_schema")
    @classmethod
    def _schema_is_sound(cls, text: str) -> str:
        _read_schema(text)
        return text

    def offered_tools(self) -> list[Json]:
        return [] if self.tool_choice == "none" else _read_tools(self.tools)

    def wanted_schema(self) -> Json | None:
        return _read_schema(self.output_schema)


def _read_tools(text: str) -> list[Json]:
    return checked_tools(read_json(text)) if text.strip() else []


def _read_schema(text: str) -> Json | None:
    return checked_schema(read_json(text)) if text.strip() else None
