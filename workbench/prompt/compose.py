"""Lay out a preset's contract, tools, examples, earlier turns and input as chat messages."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Self

from workbench.prompt.toolset import Toolset
from workbench.types.preset import CallFormat, ChatMessage, Prompt
from workbench.types.record import Part
from workbench.types.schemas import Json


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


def fill(wording: str, **slots: str) -> str:
    """Replace each known `{slot}` once. Other braces, and braces in the values, stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda match: slots.get(match[1], match[0]), wording)


def compose(prompt: Prompt, user_input: str, toolset: Toolset) -> Conversation:
    parts: dict[Part, str] = defaultdict(str, {"contract": fill(prompt.contract, tools="", schema="")})
    in_field = toolset.shown if prompt.tools_in == "field" else []
    listing = toolset.listing() if toolset.shown and not in_field else ""
    in_user_turn = bool(listing and user_input and prompt.tools_in == "user" and "{tools}" not in prompt.contract)
    schema = _compact(prompt.wanted_schema()) if prompt.output_schema.strip() else ""

    system = [fill(prompt.contract, tools=listing, schema=schema)]
    parts["tools"] = _compact(in_field) if in_field else listing
    if listing and "{tools}" not in prompt.contract:
        parts["tools"] = fill(prompt.wording.tools, tools=listing)
        system += [] if in_user_turn else [parts["tools"]]
    parts["schema"] = schema
    if schema and "{schema}" not in prompt.contract:
        parts["schema"] = fill(prompt.wording.output_schema, schema=schema)
        system.append(parts["schema"])

    parts["input"] = user_input
    last = _paragraphs([parts["tools"] if in_user_turn else "", user_input])
    examples = [example for example in prompt.examples if example.enabled]
    turns: list[Json] = []
    if prompt.examples_as == "turns":
        for example in examples:
            turns += [{"role": "user", "content": example.input}, {"role": "assistant", "content": example.output}]
        parts["few-shot"] = "".join(turn["content"] for turn in turns)
    elif examples:
        blocks = [fill(prompt.wording.example, input=example.input, output=example.output) for example in examples]
        parts["few-shot"] = prompt.wording.example_separator.join(blocks)
        if last:
            open_block = fill(prompt.wording.example.partition("{output}")[0], input=last)
            last = parts["few-shot"] + prompt.wording.example_separator + open_block
        else:
            system.append(parts["few-shot"])

    earlier = [_earlier_turn(message, prompt) for message in prompt.messages]
    parts["messages"] = "".join(turn["content"] + _compact(turn.get("tool_calls")) for turn in earlier)
    opening = [{"role": "system", "content": text}] if (text := _paragraphs(system)) else []
    closing = [{"role": "user", "content": last}] if last else []
    return Conversation(opening + turns + earlier + closing, {k: v for k, v in parts.items() if v}, in_field)


def written_calls(tool_calls: list[Json], form: CallFormat) -> str:
    """OpenAI-style calls, in the form that the contract asks for."""
    payloads = []
    for call in tool_calls:
        function = call.get("function", call)
        arguments = function.get("arguments", {})
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        payloads.append(f'{{"name": {_compact(function.get("name", "?"))}, "arguments": {arguments}}}')
    if form.as_list:
        payloads = [f"[{', '.join(payloads)}]"]
    return "\n".join(form.opener + payload + form.closer for payload in payloads)


def _earlier_turn(message: ChatMessage, prompt: Prompt) -> Json:
    """Where the prompt teaches the call format, calls and results are text too: templates may drop the fields."""
    if prompt.tools_in == "field":
        return message.model_dump(exclude_none=True)
    if message.role == "tool":
        return {"role": "user", "content": fill(prompt.wording.tool_result, result=message.content)}
    calls = written_calls(message.tool_calls, prompt.call) if message.tool_calls else ""
    return {"role": message.role, "content": _paragraphs([message.content, calls])}


def _paragraphs(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _compact(value: object) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)
