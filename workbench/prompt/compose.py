"""This module lays out a preset's contract, tools, examples, earlier turns and input as chat messages."""

import json
from dataclasses import dataclass, field, replace
from typing import Self

from workbench.formats import in_use
from workbench.formats.call_format import CallFormat
from workbench.formats.model_format import UNTAUGHT
from workbench.prompt.toolset import Toolset
from workbench.types.diagnosis import Call, ToolCall
from workbench.types.preset import ChatMessage, Example, Preset
from workbench.types.record import ModelInfo
from workbench.types.rounds import Part
from workbench.types.schemas import Json
from workbench.types.variables import fill


@dataclass(frozen=True)
class Conversation:
    messages: list[Json]
    parts: dict[Part, str]
    """The same text by where it came from, to count it."""
    tools: list[Json] = field(default_factory=list)
    """The tools that travel in the request's `tools` field."""

    def followed_by(self, reply: str, request: str) -> Self:
        """Returns the conversation with the model's own reply sent back to it, and a further request."""
        turns = [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]
        return replace(self.resending(reply + request), messages=self.messages + turns)

    def instructed(self, instruction: str) -> Self:
        """Returns the conversation with an instruction at the end of the last message."""
        content = _paragraphs([self.messages[-1]["content"], instruction])
        last = self.messages[-1] | {"content": content}
        parts: dict[Part, str] = self.parts | {"contract": self.parts.get("contract", "") + instruction}
        return replace(self, messages=[*self.messages[:-1], last], parts=parts)

    def resending(self, text: str) -> Self:
        """Returns the conversation with this text counted as sent again. The messages stay as they are."""
        return replace(self, parts=self.parts | {"re-sent": self.parts.get("re-sent", "") + text})


def compose_conversation(preset: Preset, toolset: Toolset, model: ModelInfo | None) -> Conversation:
    """Returns the messages of the preset's first round, with its variables filled."""
    return _Composer(preset, toolset, model).conversation()


def example_output(example: Example, toolset: Toolset, form: CallFormat) -> str:
    """Returns a few-shot block's reply as text: its calls in the format, or else its output."""
    if example.calls is None:
        return example.output
    return form.write(_shown_calls(example, toolset)) or example.output


class _Composer:
    """A composer writes one conversation, and notes in `parts` where each piece of its text came from."""

    def __init__(self, preset: Preset, toolset: Toolset, model: ModelInfo | None) -> None:
        filled = preset.filled()
        self.contract = preset.prompt.contract
        self.variables = preset.variables
        self.prompt = filled.prompt
        self.input = filled.input
        self.toolset = toolset
        self.form = in_use.call_format(self.prompt, model)
        self.place = in_use.tools_in(self.prompt, model)
        """This says where the tools go: in the request's `field`, the `system` prompt or the `user` message."""
        self.native = self.prompt.call.format == "native"
        self.taught = in_use.model_format(self.prompt, model) if self.place == "field" else UNTAUGHT
        self.parts: dict[Part, str] = {"input": self.input}

    def conversation(self) -> Conversation:
        prompt = self.prompt
        parts = self.parts
        in_field = self.toolset.shown if self.place == "field" else []
        system, user_text = self._system_and_input(in_field)
        examples = [example for example in prompt.examples if example.enabled]
        example_turns: list[Json] = []
        if prompt.examples_as == "turns":
            for number, example in enumerate(examples):
                example_turns += self._example_turns(example, number)
            parts["few-shot"] = _text_of(example_turns)
        elif examples:
            wording = prompt.wording
            blocks = [self._example_block(example) for example in examples]
            parts["few-shot"] = wording.example_separator.join(blocks)
            if user_text:
                # The input becomes one more block, which stops where the model's output belongs.
                before_output = wording.example.partition("{output}")[0]
                open_block = fill(before_output, {}, input=user_text)
                user_text = parts["few-shot"] + wording.example_separator + open_block
            else:
                system.append(parts["few-shot"])
        earlier_turns = [self._earlier_turn(message) for message in prompt.messages]
        parts["messages"] = _text_of(earlier_turns)

        messages: list[Json] = []
        if system_text := _paragraphs(system):
            messages.append({"role": "system", "content": system_text})
        messages += example_turns + earlier_turns
        if user_text:
            messages.append({"role": "user", "content": user_text})
        parts_with_text = {part: text for part, text in parts.items() if text}
        return Conversation(messages, parts_with_text, in_field)

    def _system_and_input(self, in_field: list[Json]) -> tuple[list[str], str]:
        """Returns the system prompt's paragraphs and the user's text. What has no slot in the contract is added."""
        prompt = self.prompt
        parts = self.parts
        contract = self.contract
        listing = self.toolset.listing() if self.toolset.shown and not in_field else ""
        schema = _compact(prompt.wanted_schema()) if prompt.output_schema.strip() else ""
        if self._must_show_format(listed=bool(listing)):
            contract = _paragraphs([contract, prompt.wording.call])
        parts["contract"] = fill(contract, self.variables, tools="", schema="", call=self.form.sample)
        system = [fill(contract, self.variables, tools=listing, schema=schema, call=self.form.sample)]
        parts["tools"] = _compact(in_field) if in_field else listing
        parts["schema"] = schema
        user_text = self.input
        if listing and "{tools}" not in contract:
            parts["tools"] = fill(prompt.wording.tools, {}, tools=listing)
            if self.input and self.place == "user":
                user_text = _paragraphs([parts["tools"], self.input])
            else:
                system.append(parts["tools"])
        if schema and "{schema}" not in contract:
            parts["schema"] = fill(prompt.wording.output_schema, {}, schema=schema)
            system.append(parts["schema"])
        return system, user_text

    def _must_show_format(self, *, listed: bool) -> bool:
        """Whether the native format is asked for, but neither the template nor the contract will show it."""
        if not self.native or not self.toolset.shown:
            return False
        has_opener = bool(self.form.opener) and self.form.opener in self.contract
        if has_opener or "{call}" in self.contract:
            return False
        contract_hides_format = self.taught.system_hides_format and bool(self.contract)
        return listed or contract_hides_format

    def _example_block(self, example: Example) -> str:
        output = example_output(example, self.toolset, self.form)
        return fill(self.prompt.wording.example, {}, input=example.input, output=output)

    def _example_turns(self, example: Example, number: int) -> list[Json]:
        """Returns an example as a user's turn and a reply. Calls in the `tool_calls` field each get a result too."""
        question = {"role": "user", "content": example.input}
        # Text cannot hold a call where the format is unknown, or where the template would wrap it as an answer.
        needs_field = self.taught is UNTAUGHT or (self.taught.takes_calls and any(self.taught.answer))
        if not (example.calls and self.place == "field" and needs_field):
            return [question, {"role": "assistant", "content": example_output(example, self.toolset, self.form)}]
        calls = [
            {
                "id": f"shot{number:03}{index:02}",
                "type": "function",
                "function": {"name": call.name, "arguments": _compact(call.arguments)},
            }
            for index, call in enumerate(_shown_calls(example, self.toolset))
        ]
        result = {"role": "tool", "content": self.prompt.wording.example_result}
        results = [result | {"tool_call_id": call["id"]} for call in calls]
        return [question, {"role": "assistant", "content": "", "tool_calls": calls}, *results]

    def _earlier_turn(self, message: ChatMessage) -> Json:
        """Returns a message of the conversation so far, as it is sent.

        Where the prompt teaches the call format, calls and results become text too: templates may drop the fields.
        """
        drops_calls = self.native and self.taught is not UNTAUGHT and not self.taught.takes_calls
        would_lose_calls = drops_calls and bool(message.tool_calls)
        if self.place == "field" and not would_lose_calls:
            return message.model_dump(exclude_none=True)
        if message.role == "tool":
            return {"role": "user", "content": fill(self.prompt.wording.tool_result, {}, result=message.content)}
        calls = self.form.write(map(_entry, message.tool_calls)) if message.tool_calls else ""
        return {"role": message.role, "content": _paragraphs([message.content, calls])}


def _shown_calls(example: Example, toolset: Toolset) -> list[Call]:
    return [toolset.as_shown(Call(name=call.name, arguments=call.arguments)) for call in example.calls or []]


def _entry(call: Json) -> ToolCall:
    """Reads an entry of `tool_calls`, in OpenAI's form or flat."""
    function = call.get("function", call)
    arguments = function.get("arguments", {})
    written = arguments if isinstance(arguments, str) else _compact(arguments)
    return ToolCall.model_construct(name=str(function.get("name", "?")), arguments=written)


def _text_of(turns: list[Json]) -> str:
    return "".join(turn["content"] + _compact(turn.get("tool_calls")) for turn in turns)


def _paragraphs(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _compact(value: object) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)
