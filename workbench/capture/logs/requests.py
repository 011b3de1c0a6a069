"""This module rebuilds a request from what a log kept of it: an input, and perhaps settings and tools beside it."""

from typing import Any

from workbench.backends.apis.registry import APIS, api_of
from workbench.backends.apis.request import cap_sent
from workbench.backends.apis.values import count, first_at, member, string, table, tables
from workbench.capture.logs.fields import decoded, given, number, object_in
from workbench.capture.logs.messages import chat_messages, is_message, with_replies_joined
from workbench.types.schemas import Json

_CAPS = ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict", "max_tokens_to_sample")
_NUMBERS = ("temperature", "top_p", "top_k", "seed", "n", "frequency_penalty", "presence_penalty")
_OTHERS = ("tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "stream")
_INPUTS = ("messages", "contents", "input", "prompts", "prompt")


def chat_request(logged_input: Any, settings: Json, model: str) -> Json:
    """Returns a chat request. Of the settings it takes those that a server knows, and none of the library's own."""
    value = decoded(logged_input)
    fields = table(value)
    turns = first_at(fields, _INPUTS)
    if turns is None:
        is_messages = is_message(value) or any(map(is_message, tables(value)))
        turns = value if is_messages else logged_input
    else:
        settings = settings | {name: setting for name, setting in fields.items() if setting is not None}
    system = given(settings, "system", "instructions", "system_instruction", "config.system_instruction")
    messages = with_replies_joined(chat_messages(system, "system") + chat_messages(turns))
    tools = _tools(settings) + [tool for message in messages if (tool := _tool_defined_by(message))]
    request = {
        "model": string(settings.get("model")) or model,
        "messages": [message for message in messages if not _tool_defined_by(message)],
        **_cap(settings),
        **{name: number(member(settings, name)) for name in _NUMBERS},
        **{name: decoded(member(settings, name)) for name in _OTHERS},
        "stop": decoded(given(settings, "stop", "stop_sequences")),
        "tools": tools,
    }
    return {name: setting for name, setting in request.items() if setting not in (None, "", [])}


def _cap(settings: Json) -> Json:
    """Returns the cap, if there is one. Langfuse writes "Infinity" where there is none."""
    if cap := count(number(member(settings, "max_completion_tokens"))):
        return {"max_completion_tokens": cap}
    named = (count(number(member(holder, name))) for holder in (settings, settings.get("config")) for name in _CAPS)
    return {"max_tokens": next(filter(None, named), None) or cap_sent(settings)}


def _tools(settings: Json) -> list[Json]:
    listed = decoded(given(settings, "tools", "functions"))
    declared = [object_in(tool) for tool in listed] if isinstance(listed, list) else []
    grouped = {"contents": [], "tools": [tool for tool in declared if member(tool, "function_declarations")]}
    functions = APIS[api_of(grouped)].functions(grouped) or []
    functions += [table(tool.get("function")) or tool for tool in declared]
    return [_tool(function) for function in functions if function.get("name")]


def _tool(function: Json) -> Json:
    kept = {name: function[name] for name in ("name", "description", "strict") if function.get(name) is not None}
    if schema := object_in(given(function, "parameters", "input_schema")):
        kept["parameters"] = schema
    return {"type": "function", "function": kept}


def _tool_defined_by(message: Json) -> Json | None:
    """Langfuse's handler for LangChain logs each offered tool as a tool's message that answers no call."""
    if message["role"] != "tool" or message.get("tool_call_id"):
        return None
    definition = object_in(message["content"])
    function = table(definition.get("function")) or definition
    return _tool(function) if "name" in function and function.keys() & {"parameters", "input_schema"} else None
