"""This module cuts a preset's prompt into the parts that can be left out, and leaves one out."""

import json
import re
from collections.abc import Iterator

from workbench.prompt.sentences import sentence_spans
from workbench.types.preset import ChatMessage, Example, Preset
from workbench.types.variables import fill
from workbench.why.descriptions import Description, descriptions
from workbench.why.values import Part

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""Chinese and Japanese put no spaces between words, so there each character is a part."""
_WORD = re.compile(
    rf"""
      \{{\{{ \s* \w+ \s* \}}\}}                            # a variable: {{{{city}}}}
    | [{_UNSPACED}]
    | [^\W{_UNSPACED}]+ (?: [-'’.,:@/+] [^\W{_UNSPACED}]+ )*  # don't, 3.14, AB-12, ann@example.com
    """,
    re.VERBOSE,
)
_SLOT = re.compile(r"(?<!\{)\{(?:tools|schema|call)\}")


def parts_of(preset: Preset) -> list[Part]:
    """Returns every part, not yet measured: the contract's, the tools', the examples, the messages and the input's."""
    return [*_contract(preset), *_tools(preset), *_examples(preset), *_messages(preset), *_words(preset)]


def without(preset: Preset, part: Part) -> Preset:
    """Returns the preset without one of its own `parts_of`. An example is switched off, and not deleted."""
    prompt = preset.prompt
    if part.kind == "example":
        examples = [example.model_dump() for example in prompt.examples]
        examples[part.index or 0]["enabled"] = False
        return preset.edited({part.path: examples})
    if part.kind == "message":
        kept = _without_message(prompt.messages, part.index or 0)
        return preset.edited({part.path: [message.model_dump() for message in kept]})
    start, end = part.span or (0, 0)
    if part.kind == "tool":
        # The span of a description's sentence already takes in the space that goes with it.
        return preset.edited({part.path: prompt.tools[:start] + prompt.tools[end:]})
    text = prompt.contract if part.kind == "contract" else preset.input
    start, end = _with_its_gap(text, start, end)
    rest = text[:start] + text[end:]
    # An empty input would take the user's whole turn with it.
    return preset.edited({part.path: rest if rest or part.kind == "contract" else " "})


def emptied(preset: Preset, part: Part) -> Preset:
    """Returns the preset with a message's turn left in place but blank, for a template whose roles must alternate."""
    messages = [message.model_dump() for message in preset.prompt.messages]
    messages[part.index or 0]["content"] = ""
    return preset.edited({part.path: messages})


def _with_its_gap(text: str, start: int, end: int) -> tuple[int, int]:
    """Widens a span by the white space on one side, so that what is left reads as if it had never been there."""
    gap_start = len(text[:start].rstrip())
    gap_end = len(text) - len(text[end:].lstrip())
    if gap_start == 0:
        return start, gap_end
    if gap_end == len(text):
        return gap_start, end
    # Of the two gaps, the one that separates more stays: a line break rather than a space.
    before = text[gap_start:start]
    after = text[end:gap_end]
    if after and before.count("\n") >= after.count("\n"):
        return (start, gap_end) if before else (start, end)
    return gap_start, end


def _contract(preset: Preset) -> Iterator[Part]:
    """Yields each sentence. One with a slot yields the words around that, since the slot's filling has to stay."""
    contract = preset.prompt.contract
    for start, end in sentence_spans(_SLOT.sub(lambda slot: "\n" * len(slot[0]), contract)):
        text = fill(contract[start:end], preset.variables)
        yield Part(kind="contract", text=text, path="prompt.contract", span=(start, end))


def _tools(preset: Preset) -> Iterator[Part]:
    for description in descriptions(preset.prompt.tools):
        for start, end in sentence_spans(description.text):
            yield _tool_part(description, start, end)


def _tool_part(description: Description, start: int, end: int) -> Part:
    wide_start, wide_end = _with_its_gap(description.text, start, end)
    return Part(
        kind="tool",
        text=description.text[start:end],
        path="prompt.tools",
        span=(description.offsets[wide_start], description.offsets[wide_end]),
        tool=description.tool,
        parameter=description.parameter,
    )


def _examples(preset: Preset) -> Iterator[Part]:
    for index, example in enumerate(preset.filled().prompt.examples):
        if example.enabled:
            yield Part(kind="example", text=_example_text(example), path="prompt.examples", index=index)


def _example_text(example: Example) -> str:
    if example.calls is None:
        return f"{example.input} → {example.output}"
    calls = [f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in example.calls]
    return f"{example.input} → {', '.join(calls) or example.output or '[]'}"


def _messages(preset: Preset) -> Iterator[Part]:
    for index, message in enumerate(preset.filled().prompt.messages):
        calls = [json.dumps(call.get("function", call), ensure_ascii=False) for call in message.tool_calls or []]
        if text := " ".join(filter(None, [message.content, *calls])):
            yield Part(kind="message", text=text, path="prompt.messages", index=index)


def _without_message(messages: list[ChatMessage], index: int) -> list[ChatMessage]:
    """Leaves a message out. Servers demand a result for each call, so a call takes its results with it."""
    message = messages[index]
    if message.role == "tool":
        return [*messages[:index], message.model_copy(update={"content": ""}), *messages[index + 1 :]]
    end = index + 1
    while message.tool_calls and end < len(messages) and messages[end].role == "tool":
        end += 1
    return messages[:index] + messages[end:]


def _words(preset: Preset) -> Iterator[Part]:
    for word in _WORD.finditer(preset.input):
        yield Part(kind="input", text=fill(word[0], preset.variables), path="input", span=word.span())
