"""A preset laid around a client's request, for `proxy --preset`."""

from workbench.backends.apis.repairing import ClientRequest
from workbench.capture.as_preset import as_preset
from workbench.runs.turns import with_messages
from workbench.types.call_limits import CallLimits
from workbench.types.preset import BackendSettings, ChatMessage, Decode, Preset
from workbench.types.schemas import Json, editable


def applied(
    preset: Preset, request: ClientRequest, limits: CallLimits, settings: BackendSettings, *, keeps_cap: bool
) -> Preset:
    """The preset around the client's messages and tools. The client's values fill what the preset leaves unset."""
    asked = as_preset(request.body, request.api.name)
    turns = request.api.messages(request.body)
    own = with_messages(preset.filled(), map(_as_a_preset_holds_it, turns))
    tools = [tool for tool in asked.prompt.offered_tools() if limits.allows(tool["function"]["name"])]
    sends_tools = bool(tools) and own.prompt.tools_in == "field"
    extra = request.beside_preset(asked.backend.extra, sends_tools=sends_tools)
    tool_choice = "required" if limits.required else own.prompt.tool_choice
    merged = own.edited(
        {
            "prompt.tools": editable(tools),
            "prompt.tool_choice": "none" if limits.allows_none else tool_choice,
            "prompt.schema": asked.prompt.output_schema or own.prompt.output_schema,
            "prompt.template_args": asked.prompt.template_args | own.prompt.template_args,
            "probabilities": False,
            "remedies.constrain": own.remedies.constrain or asked.remedies.constrain,
            "backend": settings.model_dump() | {"extra": extra | own.backend.extra},
        }
    )
    decode = _merged_decode(merged.decode_in_use(), asked.decode.chat, keeps_cap=keeps_cap)
    return merged.edited({f"decode.{merged.profile_in_use()}": decode})


def _as_a_preset_holds_it(turn: Json) -> Json:
    """The other fields, such as a server's signed reasoning, are put back when the request is written."""
    return {name: value for name, value in turn.items() if name in ChatMessage.model_fields}


def _merged_decode(presets: Decode, clients: Decode, *, keeps_cap: bool) -> Json:
    decode = clients.model_dump() | presets.model_dump(exclude_none=True)
    decode["stop"] = list(dict.fromkeys(clients.stop + presets.stop))
    if presets.max_tokens == "auto" or (keeps_cap and clients.max_tokens):
        decode["max_tokens"] = clients.max_tokens
    return decode
