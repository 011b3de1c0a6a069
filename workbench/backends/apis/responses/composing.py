"""This module turns the chat completion request that a preset composes into a Responses request."""

from workbench.backends.apis.chat import CAP_FIELDS, CHAT
from workbench.backends.apis.responses.items import input_of, kind_of, turn_item
from workbench.backends.apis.values import string, table, tables, text_of, with_value, without
from workbench.types.schemas import Json

_COMPOSED = ("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens")
"""The preset decides these fields of the client's request."""
_CHAT_ONLY = ("messages", "tools", "stream_options", "logprobs", "top_logprobs", "reasoning_effort", *CAP_FIELDS)


def from_chat(chat: Json, clients: Json) -> Json:
    """Returns the request for `chat`, with the fields of the client's request that a preset has no place for.

    A setting that Responses lacks, such as `top_k`, keeps its name. llama-server and vLLM read it so.
    """
    request = with_value(without(clients, *_COMPOSED), "text.format", None) | without(chat, *_CHAT_ONLY)
    messages = tables(chat.get("messages"))
    if messages and messages[0].get("role") == "system":
        request["instructions"] = text_of(messages.pop(0).get("content"))
    items = [item for message in messages for item in _items(message)]
    request["input"] = _in_clients_form(items, input_of(clients))
    if chat.get("tools"):
        own = {tool.get("name"): tool for tool in tables(clients.get("tools"))}
        functions = [table(tool.get("function")) for tool in tables(chat["tools"])]
        request["tools"] = [own.get(each.get("name"), {}) | {"type": "function"} | each for each in functions]
        request = with_value(request, "parallel_tool_calls", clients.get("parallel_tool_calls"))
    if effort := chat.get("reasoning_effort"):
        request = with_value(request, "reasoning.effort", effort)
    form = table(chat.get("response_format"))
    if form:
        request = with_value(request, "text.format", {"type": form.get("type")} | table(form.get("json_schema")))
    return with_value(request, "max_output_tokens", CHAT.setting(chat, "max_tokens"))


def _items(message: Json) -> list[Json]:
    text = text_of(message.get("content"))
    if message.get("role") == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": text}]
    calls = tables(message.get("tool_calls"))
    items = [turn_item(string(message.get("role")), text)] if text or not calls else []
    return items + [
        {"type": "function_call", "call_id": call.get("id")} | table(call.get("function")) for call in calls
    ]


def _in_clients_form(items: list[Json], clients_items: list[Json]) -> list[Json]:
    """Puts the client's own items back, each after its reasoning, since plain text would lose encrypted content."""
    groups: dict[tuple[str, ...], list[list[Json]]] = {}
    reasoning: list[Json] = []
    for item in clients_items:
        if kind_of(item) == "reasoning":
            reasoning.append(item)
        else:
            groups.setdefault(_identity(item), []).append([*reasoning, item])
            reasoning = []
    # They are matched from the end, because a preset's examples come first and may read like the client's turns.
    backwards: list[Json] = []
    for item in reversed(items):
        same = groups.get(_identity(item))
        *before, own = same.pop() if same else [item]
        is_call = kind_of(item) == "function_call"  # It stays as composed, since its tool may go by another name.
        backwards += [own | item if is_call else own, *reversed(before)]
    return backwards[::-1]


def _identity(item: Json) -> tuple[str, ...]:
    text = text_of(item.get("content", item.get("output")))
    return kind_of(item), string(item.get("role")), string(item.get("call_id")), text
