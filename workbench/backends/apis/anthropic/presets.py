"""This module writes the chat completion that a preset composed as a request of the Messages API."""

from workbench.backends.apis.anthropic.shape import ANTHROPIC
from workbench.backends.apis.anthropic.turns import blocks_of, followed_by, turn_of
from workbench.backends.apis.chat import CAP_FIELDS, CHAT
from workbench.backends.apis.own_turns import layout_of
from workbench.backends.apis.shape import SAMPLING
from workbench.backends.apis.values import first_at, string, table, tables, text_of, without
from workbench.types.schemas import Json

_SAMPLING = ("temperature", "top_p", "top_k")
"""The API has no other sampling settings, and Anthropic refuses a field that it does not know."""
_CHAT_FIELDS = (
    *("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "stream_options"),
    *("repeat_penalty", "logprobs", "top_logprobs", "reasoning_effort", *CAP_FIELDS, *SAMPLING),
)
"""These fields of the chat completion are translated or left out. Any other is a preset's extra field, and is sent."""


def from_composed(composed: Json, clients: Json) -> Json:
    """Returns the request. Whatever a preset has no setting for, such as `metadata`, stays as the client sent it."""
    request = without(clients, "system", "tools", "tool_choice", "stop_sequences") | without(composed, *_CHAT_FIELDS)
    request |= _conversation(composed, clients)
    request |= {name: composed[name] for name in _SAMPLING if name in composed}
    request["max_tokens"] = CHAT.setting(composed, "max_tokens") or clients.get("max_tokens")
    if composed.get("reasoning_effort") == "none":
        request["thinking"] = {"type": "disabled"}
    if composed.get("stop"):
        request["stop_sequences"] = composed["stop"]
    if composed.get("tools"):
        request |= _tools(composed, clients)
    schema = first_at(composed, CHAT.paths("schema"))
    has_schema = ANTHROPIC.setting(clients, "schema") is not None
    if schema is None:
        return without_format(request)
    if not has_schema:
        format_ = {"type": "json_schema", "schema": schema}
        request["output_config"] = table(request.get("output_config")) | {"format": format_}
    return request


def without_format(request: Json) -> Json:
    """Returns the request without the schema that holds its reply, under either of the API's names."""
    config = without(table(request.get("output_config")), "format")
    return without(request, "output_format", "output_config") | ({"output_config": config} if config else {})


def _conversation(composed: Json, clients: Json) -> Json:
    """Returns `system` and `messages`. The client's own turns keep their thinking, images and cache marks."""
    layout = layout_of(composed["messages"], ANTHROPIC.messages(clients))
    turns = followed_by([], map(turn_of, layout.before))
    if layout.has_own_turns:
        first, *others = _with_names_as_composed(clients["messages"], composed)
        turns = followed_by(turns, [first]) + others
    fields: Json = {"messages": followed_by(turns, map(turn_of, layout.after))}
    if layout.system:
        fields["system"] = _system(layout.system, clients.get("system"))
    return fields


def _with_names_as_composed(turns: list[Json], composed: Json) -> list[Json]:
    """Returns the turns with each earlier call under the name that its tool has in the composed request."""
    calls = [call for message in composed["messages"] for call in tables(message.get("tool_calls"))]
    names = {string(call.get("id")): table(call.get("function")).get("name") for call in calls}

    def renamed(block: Json) -> Json:
        name = names.get(string(block.get("id")))
        return block | {"name": name} if name else block

    def with_names(turn: Json) -> Json:
        blocks = tables(turn.get("content"))
        return turn | {"content": [renamed(block) for block in blocks]} if blocks else turn

    return [with_names(turn) for turn in turns]


def _system(text: str, clients: object) -> object:
    """Returns the system prompt. Where it holds the client's word for word, that part keeps its blocks."""
    own_text = text_of(clients)
    if not tables(clients) or not own_text:
        return text
    before, found, after = text.partition(own_text)
    if found:
        return blocks_of(before.rstrip()) + tables(clients) + blocks_of(after.lstrip())
    marks = [block["cache_control"] for block in tables(clients) if block.get("cache_control")]
    return [{"type": "text", "text": text, "cache_control": marks[-1]}] if marks else text


def _tools(composed: Json, clients: Json) -> Json:
    """Returns `tools` and `tool_choice`. A tool keeps what the client put beside it, such as a cache mark."""
    own_tools = {string(tool.get("name")): tool for tool in tables(clients.get("tools"))}
    tools = []
    for function in CHAT.functions(composed) or []:
        beside = without(own_tools.get(string(function["name"]), {}), "description")
        schema = function.get("parameters") or {"type": "object"}
        tools.append(beside | without(function, "parameters") | {"input_schema": schema})
    limits = CHAT.call_limits(composed)
    own_choice = table(clients.get("tool_choice"))
    if limits.allows_none or own_choice.get("type") == "none":
        return {"tools": tools, "tool_choice": {"type": "none"}}
    # A preset stops demanding a call after a tool's result, but the client's own demand always holds.
    choice = own_choice
    if limits.required and not ANTHROPIC.call_limits(clients).required:
        choice = own_choice | {"type": "any"}
    return {"tools": tools, "tool_choice": choice} if choice else {"tools": tools}
