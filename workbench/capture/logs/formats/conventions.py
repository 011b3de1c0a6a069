"""This module reads a model call from a span's attributes and events, by the conventions that instrumentations follow.

Those are OpenTelemetry's for GenAI, in their three generations, OpenInference's, and those of
Langfuse's SDK and Vercel's AI SDK.
"""

from typing import Any

from workbench.backends.apis.values import string, table, tables
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import decoded, given, object_in, tokens, word
from workbench.capture.logs.formats import langfuse
from workbench.capture.logs.merging import complete
from workbench.capture.logs.messages import chat_messages
from workbench.capture.logs.replies import counts_in
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

_GENERATING = ("chat", "text_completion", "completion", "generate_content")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_EVENTS_WITH_ATTRIBUTES = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)


def call_in(attributes: Json) -> LoggedCall | None:
    """Returns the call that a span's attributes tell of, or None for a span of a tool, an agent or an embedding."""
    tree = _tree(attributes)
    kind = word(tree, "openinference.span.kind", "langfuse.observation.type").lower()
    operation = word(tree, "gen_ai.operation.name", "llm.request.type").lower()
    if kind:
        is_a_call = kind in ("llm", "generation")
    elif operation:
        is_a_call = operation in _GENERATING
    else:
        is_a_call = bool(given(tree, "gen_ai.request.model")) and "embed" not in word(tree, "gen_ai.request.model")
    if not is_a_call:
        return None
    call = _by_genai(tree)
    complete(call, _by_openinference(tree))
    complete(call, _by_langfuse(tree))
    complete(call, _by_ai_sdk(tree))
    return call


def add_event(call: LoggedCall, name: str, attributes: Json, body: Any, time: Any) -> bool:
    """Adds what an event tells to the call, and says whether it told anything."""
    tree = _tree(attributes)
    fields = object_in(body) or object_in(attributes.get("gen_ai.event.content")) or attributes
    if name in _EVENTS_WITH_ATTRIBUTES:
        complete(call, _by_genai(tree))
    elif name in _MESSAGE_EVENTS:
        # A list of its own tells these messages from an input that the span itself holds.
        call.input = _FromEvents() if call.input is None else call.input
        message = {"time": time, "role": _MESSAGE_EVENTS[name], "content": None} | fields
        # Only its time tells a record that was sent twice from a message that was said twice.
        if isinstance(call.input, _FromEvents) and not (time and message in call.input):
            call.input.append(message)
    elif name == "gen_ai.choice":
        call.output = {"choices": _FromEvents()} if call.output is None else call.output
        choices = table(call.output).get("choices")
        choice = fields | {"message": _message_of_choice(fields)}
        if isinstance(choices, _FromEvents) and choice not in choices:
            choices.append(choice)
    else:
        return False
    return True


class _FromEvents(list[Json]):
    """This is a list that events add to."""


def _message_of_choice(choice: Json) -> Json:
    message = decoded(choice.get("message"))
    if not isinstance(message, dict):
        message = {"content": choice.get("content") if message is None else message}
    return {"tool_calls": choice.get("tool_calls")} | message


def _by_genai(tree: Json) -> LoggedCall:
    genai = table(tree.get("gen_ai"))
    tools = given(tree, "gen_ai.tool.definitions", "llm.request.functions")
    system = decoded(genai.get("system_instructions"))
    reasons = decoded(given(genai, "response.finish_reasons", "response.finish_reason"))
    settings = table(genai.get("request")) | {
        "tools": _listed(tools) or None,
        "system": {"parts": system} if isinstance(system, list) else system,
    }
    outputs = _messages(given(genai, "output.messages", "completion"))
    usage = table(genai.get("usage"))
    return LoggedCall(
        "",
        conversation=word(tree, "gen_ai.conversation.id", "session.id"),
        model=word(genai, "request.model", "response.model"),
        settings={name: value for name, value in settings.items() if value is not None},
        input=_input(_messages(given(genai, "input.messages", "prompt"))),
        output=_output(outputs),
        reasons=_reasons(reasons),
        # Here the count of the input includes what was cached.
        usage=counts_in({name: value for name, value in usage.items() if not name.startswith("cache")}),
        error_code=word(tree, "error.type"),
    )


def _by_openinference(tree: Json) -> LoggedCall:
    llm = table(tree.get("llm"))
    settings = object_in(llm.get("invocation_parameters"))
    if tools := [given(tool, "tool.json_schema") for tool in tables(_listed(llm.get("tools")))]:
        settings = settings | {"tools": tools}
    raw_input = object_in(given(tree, "input.value"))
    raw_output = object_in(given(tree, "output.value"))
    # The bodies themselves have more than the attributes, such as every finish reason.
    is_a_body = bool(raw_output.keys() & {"choices", "generations", "candidates", "stop_reason", "incomplete_details"})
    messages = _flat_messages(llm.get("input_messages")) or _listed(llm.get("prompts"))
    replies = _flat_messages(llm.get("output_messages"))
    counts = table(llm.get("token_count"))
    text = None if raw_output else given(tree, "output.value")
    return LoggedCall(
        "",
        model=word(llm, "model_name"),
        settings=settings,
        input=raw_input if {"model", "messages"} <= raw_input.keys() else _input(messages) or raw_input or None,
        output=raw_output if is_a_body else replies or text,
        reasons=[word(llm, "finish_reason")] if given(llm, "finish_reason") else [],
        usage=Usage(
            prompt_tokens=tokens(counts, "prompt"),
            completion_tokens=tokens(counts, "completion"),
            reasoning_tokens=tokens(counts, "completion_details.reasoning"),
            cached_tokens=tokens(counts, "prompt_details.cache_read"),
        ),
    )


def _by_langfuse(tree: Json) -> LoggedCall:
    observation = table(given(tree, "langfuse.observation"))
    model = {"model": given(observation, "model.name"), "model_parameters": given(observation, "model.parameters")}
    return langfuse.call_of(observation | model)


def _by_ai_sdk(tree: Json) -> LoggedCall:
    response = table(given(tree, "ai.response"))
    reply = {"role": "assistant", "content": response.get("text") or response.get("object")}
    reply["tool_calls"] = response.get("toolCalls")
    tools = given(tree, "ai.prompt.tools")
    return LoggedCall(
        "",
        settings={"tools": tools} if tools else {},
        input=_input(_messages(given(tree, "ai.prompt.messages"))),
        output=reply if response.keys() & {"text", "object", "toolCalls"} else None,
    )


def _reasons(value: Any) -> list[str]:
    """The AI SDK writes `tool-calls` and `content-filter`."""
    listed = value if isinstance(value, list) else [value]
    return [string(reason).replace("-", "_") for reason in listed if reason]


def _input(messages: list[Any]) -> Json | None:
    return {"messages": messages} if messages else None


def _output(messages: list[Any]) -> Json | None:
    """Each of a span's output messages is a choice, with its own reason."""
    choices = [
        {"message": reply, "finish_reason": table(message).get("finish_reason")}
        for message in messages
        for reply in chat_messages(message, "assistant")[-1:]
    ]
    return {"choices": choices} if choices else None


def _messages(value: Any) -> list[Any]:
    """Returns the messages in an attribute. JSON that the exporter cut at its length limit gives none."""
    messages = _listed(value)
    if not messages and isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
        return [value]
    return messages or tables(object_in(value).get("messages"))


def _flat_messages(value: Any) -> list[Json]:
    """Returns OpenInference's messages, in which each level is wrapped in its own name."""
    messages = []
    for entry in tables(_listed(value)):
        message = table(_tree(entry).get("message"))
        parts = [_tree(part).get("message_content") for part in tables(message.get("contents"))]
        calls = [_tree(call).get("tool_call") for call in tables(message.get("tool_calls"))]
        messages.append(message | {"content": message.get("content") or parts or None, "tool_calls": calls})
    return messages


def _listed(value: Any) -> list[Any]:
    items = decoded(value)
    return items if isinstance(items, list) else []


def _tree(attributes: Json) -> Json:
    """Returns dotted attributes as nested objects, with a list wherever the names are numbers."""
    root = _Branch()
    for name, value in attributes.items():
        *path, last = name.split(".")
        branch = root
        for step in path:
            if not isinstance(branch.get(step), _Branch):
                branch[step] = _Branch()
            branch = branch[step]
        branch.setdefault(last, value)
    return {name: _with_lists(value) for name, value in root.items()}


class _Branch(dict[str, Any]):
    """This is an object that dotted names made, as against one that an attribute holds."""


def _with_lists(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    if all(name.isdecimal() for name in value):
        return [_with_lists(value[name]) for name in sorted(value, key=lambda name: (len(name), name))]
    return {name: _with_lists(inner) for name, inner in value.items()}
