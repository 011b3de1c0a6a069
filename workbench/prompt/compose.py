"""Lays out a preset's contract, tools, examples, earlier turns and input as chat messages."""

import json
from dataclasses import dataclass, field, replace
from typing import Self

from workbench.formats import in_use
from workbench.formats.call_format import CallFormat
from workbench.formats.model_format import UNTAUGHT
from workbench.prompt.toolset import Toolset
from workbench.types.preset import ChatMessage, Example, Preset
from workbench.types.record import Call, ModelInfo, Part, ToolCall
from workbench.types.schemas import Json
from workbench.types.variables import fill


@dataclass(frozen=True)
class Conversation:
    messages: list[Json]
    parts: dict[Part, str]
    """The same text by where it came from, to count it."""
    tools: list[Json] = field(default_factory=list)
    """Those that travel in the `tools` field."""

    def followed_by(self, reply: str, request: str) -> Self:
        """With the model's own reply sent back to it, and a further request."""
        turns = [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]
        return replace(self.resending(reply + request), messages=self.messages + turns)

    def instructed(self, instruction: str) -> Self:
        """With an instruction at the end of the last message."""
        last = self.messages[-1] | {"content": _paragraphs([self.messages[-1]["content"], instruction])}
        parts: dict[Part, str] = self.parts | {"contract": self.parts.get("contract", "") + instruction}
        return replace(self, messages=[*self.messages[:-1], last], parts=parts)

    def resending(self, text: str) -> Self:
        return replace(self, parts=self.parts | {"re-sent": self.parts.get("re-sent", "") + text})


def compose_conversation(preset: Preset, toolset: Toolset, model: ModelInfo | None) -> Conversation:
    """The messages of the preset's first round, with its variables filled."""
    return _Composer(preset, toolset, model).conversation()


def example_output(example: Example, toolset: Toolset, form: CallFormat) -> str:
    """A few-shot block's reply as text: its calls in the format, or else its output."""
    if example.calls is None:
        return example.output
    return form.write(_shown_calls(example, toolset)) or example.output


class _Composer:
    def __init__(self, preset: Preset, toolset: Toolset, model: ModelInfo | None) -> None:
        filled = preset.filled()
        self.contract = preset.prompt.contract
        self.variables = preset.variables
        self.prompt = filled.prompt
        self.input = filled.input
        self.toolset = toolset
        self.form, self.place = in_use.call_format(self.prompt, model), in_use.tools_in(self.prompt, model)
        self.native = self.prompt.call.format == "native"
        self.taught = in_use.model_format(self.prompt, model) if self.place == "field" else UNTAUGHT
        self.parts: dict[Part, str] = {"input": self.input}

    def conversation(self) -> Conversation:
        prompt = self.prompt
        parts = self.parts
        in_field = self.toolset.shown if self.place == "field" else []
        system, last = self._system_and_input(in_field)
        examples = [example for example in prompt.examples if example.enabled]
        turns: list[Json] = []
        if prompt.examples_as == "turns":
            turns = [turn for number, example in enumerate(examples) for turn in self._example_turns(example, number)]
            parts["few-shot"] = _text_of(turns)
        elif examples:
            wording = prompt.wording
            outputs = ((example.input, example_output(example, self.toolset, self.form)) for example in examples)
            blocks = [fill(wording.example, {}, input=asked, output=output) for asked, output in outputs]
            parts["few-shot"] = wording.example_separator.join(blocks)
            if last:
                open_block = fill(wording.example.partition("{output}")[0], {}, input=last)
                last = parts["few-shot"] + wording.example_separator + open_block
            else:
                system.append(parts["few-shot"])
        earlier = [self._earlier_turn(message) for message in prompt.messages]
        parts["messages"] = _text_of(earlier)
        opening = [{"role": "system", "content": text}] if (text := _paragraphs(system)) else []
        closing = [{"role": "user", "content": last}] if last else []
        return Conversation(opening + turns + earlier + closing, {k: v for k, v in parts.items() if v}, in_field)

    def _system_and_input(self, in_field: list[Json]) -> tuple[list[str], str]:
        """The system prompt's paragraphs and the last user turn. What has no slot in the contract is added to it."""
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
        last = self.input
        if listing and "{tools}" not in contract:
            parts["tools"] = fill(prompt.wording.tools, {}, tools=listing)
            if self.input and self.place == "user":
                last = _paragraphs([parts["tools"], self.input])
            else:
                system.append(parts["tools"])
        if schema and "{schema}" not in contract:
            parts["schema"] = fill(prompt.wording.output_schema, {}, schema=schema)
            system.append(parts["schema"])
        return system, last

    def _must_show_format(self, *, listed: bool) -> bool:
        """The native format is asked for, but neither the template nor the contract will show it."""
        if not (self.native and self.toolset.shown) or "{call}" in self.contract:
            return False
        shown = bool(self.form.opener) and self.form.opener in self.contract
        return not shown and (listed or (self.taught.system_hides_format and bool(self.contract)))

    def _example_turns(self, example: Example, number: int) -> list[Json]:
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
        """Where the prompt teaches the call format, calls and results are text too: templates may drop the fields."""
        drops_calls = self.native and self.taught is not UNTAUGHT and not self.taught.takes_calls
        if self.place == "field" and not (message.tool_calls and drops_calls):
            return message.model_dump(exclude_none=True)
        if message.role == "tool":
            return {"role": "user", "content": fill(self.prompt.wording.tool_result, {}, result=message.content)}
        calls = self.form.write(map(_entry, message.tool_calls)) if message.tool_calls else ""
        return {"role": message.role, "content": _paragraphs([message.content, calls])}


def _shown_calls(example: Example, toolset: Toolset) -> list[Call]:
    return [toolset.as_shown(Call(name=call.name, arguments=call.arguments)) for call in example.calls or []]


def _entry(call: Json) -> ToolCall:
    """An entry of `tool_calls`, in OpenAI's form or flat."""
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
