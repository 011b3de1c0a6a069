"""A preset as plain JSON, for an application that is not written in Python."""

from itertools import count
from typing import Any, get_args

from workbench.backends.protocol import Backend
from workbench.engine.planner import Planner
from workbench.export.gaps import gaps
from workbench.export.target import Target
from workbench.prompt.toolset import Toolset
from workbench.types.errors import InputError
from workbench.types.preset import Preset, ProfileName
from workbench.types.record import Call
from workbench.types.schemas import Json, parameters_by_name

_HOW_TO_FILL = (
    "Parse this file, then replace the slot inside the strings of `request`, `messages` or `prompt`, in one pass and "
    "as plain text. It occurs nowhere else in them."
)


def deployment(preset: Preset, backend: Backend, server: ProfileName | None = None) -> Json:
    """`backend` is the preset's own, prepared. A `server` of another kind is never contacted."""
    if server not in (None, *get_args(ProfileName)):
        raise InputError(f"server: {server!r} is not one of {', '.join(get_args(ProfileName))}")
    target = Target.of(preset, backend, server)
    text = preset.model_dump_json() + (backend.model.template or "")
    slot = _unused("input", text)
    last_message = not preset.input and bool(preset.prompt.messages)
    return {
        "format": 1,
        "preset": preset.name,
        "model": preset.backend.model,
        "server": target.name,
        "slot": {
            "text": slot,
            "stands_for": "the content of the last message" if last_message else "the user's input",
            "how": _HOW_TO_FILL,
        },
        **_export(_with_slot(preset, slot), target, slot, _unused("thought", text)),
    }


def _unused(name: str, text: str) -> str:
    slots = (f"{{{{{name}{f'_{number}' if number > 1 else ''}}}}}" for number in count(1))
    return next(slot for slot in slots if slot not in text)


def _export(preset: Preset, target: Target, slot: str, thought_slot: str) -> Json:
    backend = target.source
    toolset = Toolset.for_preset(preset)
    planner = Planner(preset, backend)
    ask = planner.first()
    turn = target.turn(ask)
    request, rendered = target.request(ask), backend.render(turn)
    if rendered.text is not None and slot not in rendered.text:
        raise InputError("prompt.template: the chat template drops or rewrites the input, so it has no slot")
    constraint = turn.constraint
    return {
        "send": target.how_to_send,
        "request": request,
        "messages": turn.messages,
        "prompt": rendered.text,
        "stop": turn.decode.stop,
        "prefill": turn.prefill,
        "schema": preset.prompt.wanted_schema(),
        "constraint": constraint
        and {
            "opener": constraint.opener,
            "schema": constraint.schema,
            "closer": constraint.closer,
            "repeats": constraint.repeats,
            "or_text": constraint.or_text,
            "grammar": backend.request(turn).get("grammar") if not preset.backend.base_url else None,
        },
        "tools": _tools(preset, toolset) if toolset.shown else None,
        "not_reproduced": list(gaps(planner, target, ask, toolset, thought_slot)),
    }


def _with_slot(preset: Preset, slot: str) -> Preset:
    """Without an input, the turn answers the last of the earlier messages, such as a tool's result."""
    if preset.input or not preset.prompt.messages:
        return preset.edited({"input": slot})
    *earlier, last = (message.model_dump() for message in preset.prompt.messages)
    return preset.edited({"prompt.messages": [*earlier, last | {"content": slot}]})


def _tools(preset: Preset, toolset: Toolset) -> Json:
    in_field = preset.prompt.tools_in == "field"
    return {
        "in": preset.prompt.tools_in,
        "choice": preset.prompt.tool_choice,
        "shown": toolset.shown,
        "listing": None if in_field else toolset.listing(),
        "call": preset.prompt.call.model_dump(),
        "original": toolset.original if toolset.slimmed else None,
        "map": _map_back(toolset) if toolset.slimmed else None,
    }


def _map_back(toolset: Toolset) -> Json:
    """For each shown tool: its original name, and the path of each shown parameter in the original arguments."""
    return {
        name: {
            "name": toolset.restore(Call(name=name, arguments={})).name,
            "parameters": {
                parameter: _path(toolset.restore(Call(name=name, arguments={parameter: None})).arguments)
                for parameter in schema["properties"]
            },
        }
        for name, schema in parameters_by_name(toolset.shown).items()
    }


def _path(nested: Any) -> list[str]:
    return [step for key, inner in (nested or {}).items() for step in (key, *_path(inner))]
