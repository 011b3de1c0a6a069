"""This module lays a preset around a client's request, for `proxy --preset`."""

from workbench.backends.apis.own_turns import SYSTEM_ROLES
from workbench.backends.apis.repairing import ClientRequest, WithOtherTools
from workbench.backends.apis.values import tables, text_of
from workbench.capture.as_preset import as_preset
from workbench.messages import say
from workbench.runs.turns import with_messages
from workbench.types.call_limits import CallLimits
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings, ChatMessage, Decode, Preset
from workbench.types.schemas import Json, editable


def applied(
    preset: Preset, request: ClientRequest, limits: CallLimits, settings: BackendSettings, *, keeps_cap: bool
) -> Preset:
    """Returns the preset with the client's messages and tools. The client's values fill what it leaves unset.

    With `keeps_cap`, the client's cap also holds where the preset sets one.
    """
    # `clients` is the client's own request, read as a preset.
    clients = as_preset(request.body, request.api.name)
    turns = request.api.messages(request.body)
    filled = with_messages(preset.filled(), map(_as_a_preset_holds_it, turns))
    tools = [tool for tool in clients.prompt.offered_tools() if limits.allows(tool["function"]["name"])]
    sends_tools = bool(tools) and filled.prompt.tools_in == "field"
    extra = request.beside_preset(clients.backend.extra, sends_tools=sends_tools)
    tool_choice = "required" if limits.required else filled.prompt.tool_choice
    if limits.allows_none:
        tool_choice = "none"
    merged = filled.edited(
        {
            "prompt.tools": editable(tools),
            "prompt.tool_choice": tool_choice,
            "prompt.schema": clients.prompt.output_schema or filled.prompt.output_schema,
            "prompt.template_args": clients.prompt.template_args | filled.prompt.template_args,
            "probabilities": False,
            "remedies.constrain": filled.remedies.constrain or clients.remedies.constrain,
            "backend": settings.model_dump() | {"extra": extra | filled.backend.extra},
        }
    )
    decode = _merged_decode(merged.decode_in_use(), clients.decode.chat, keeps_cap=keeps_cap)
    return merged.edited({f"decode.{merged.profile_in_use()}": decode})


def require_nothing_lost(preset: Preset, request: ClientRequest, written: Json) -> None:
    """Raises InputError, with the reason, if the preset would lose a part of a request that holds more than text.

    `written` is the first request of the preset, which has been `applied`.
    """
    api = request.api
    if isinstance(request, WithOtherTools) and request.tools_left_alone:
        raise InputError(say("proxy.preset_holds_functions"))
    has_examples = any(example.enabled for example in preset.prompt.examples)
    if has_examples and api.setting(request.body, "previous_response_id"):
        raise InputError(say("proxy.preset_would_repeat"))
    own_turns = [turn for turn in tables(api.setting(request.body, "messages")) if turn.get("role") not in SYSTEM_ROLES]
    # Each `in` reads on from the last match, so the turns must also be in their order.
    written_turns = iter(tables(api.setting(written, "messages")))
    keeps_every_turn = all(turn in written_turns for turn in own_turns)
    adds_to_last_turn = preset.remedies.think_first and preset.expects_call()
    if adds_to_last_turn or not keeps_every_turn:
        raise InputError(say("proxy.preset_would_reword"))


def _as_a_preset_holds_it(turn: Json) -> Json:
    """Drops what is no text, such as an image or signed reasoning. It is put back when the request is written."""
    fields = {name: value for name, value in turn.items() if name in ChatMessage.model_fields}
    return fields | {"content": text_of(turn.get("content"))}


def _merged_decode(presets: Decode, clients: Decode, *, keeps_cap: bool) -> Json:
    """Returns the preset's decoding settings over the client's, with the stop strings of both."""
    decode = clients.model_dump() | presets.model_dump(exclude_none=True)
    decode["stop"] = list(dict.fromkeys(clients.stop + presets.stop))
    if presets.max_tokens == "auto" or (keeps_cap and clients.max_tokens):
        decode["max_tokens"] = clients.max_tokens
    return decode
