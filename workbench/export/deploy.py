"""A preset as plain JSON, for an application that is not written in Python."""

import shlex
from itertools import count
from typing import Any, get_args

from workbench.backends.protocol import Backend
from workbench.engine.planner import Planner
from workbench.export.gaps import gaps
from workbench.export.target import Target
from workbench.formats import in_use
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Constraint
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.profiles import ProfileName
from workbench.types.record import Call, ModelInfo
from workbench.types.schemas import Json, parameters_by_name


def deployment(preset: Preset, backend: Backend, server: ProfileName | None = None, source: str = "") -> Json:
    """`backend` is the preset's own, prepared. A `server` of another kind is never contacted.

    `source` is what the preset is loaded by, where that is not its name.
    """
    if server not in (None, *get_args(ProfileName)):
        raise InputError(about("server", say("export.unknown_server", name=server, known=get_args(ProfileName))))
    target = Target.of(preset, backend, server)
    slots = _Slots(preset, backend.model)
    variables = {name: slots.new(name) for name in preset.variables}
    slot = slots.new("input")
    last_message = not preset.input and bool(preset.prompt.messages)
    with_slots = preset.with_variables(variables).filled()
    exported = {
        "proxy": {"command": _proxy_command(source or preset.name, target), "how": say("export.proxy")},
        "format": 1,
        "preset": preset.name,
        "model": preset.backend.model,
        "server": target.name,
        "slot": {
            "text": slot,
            "stands_for": say("export.last_message" if last_message else "export.input"),
            "default": with_slots.prompt.messages[-1].content if last_message else with_slots.input,
            "how": say("export.how_to_fill"),
        },
        "variables": {name: {"text": text, "default": preset.variables[name]} for name, text in variables.items()},
        **_export(_with_slot(with_slots, slot), target, slot, slots.new("thought")),
    }
    return scrubbed(exported)


def _proxy_command(preset: str, target: Target) -> str:
    named = ["--preset", preset] if preset else []
    return shlex.join(["workbench", "proxy", "--upstream", target.base_url, "--repair", *named])


class _Slots:
    """Hands out placeholders that occur nowhere else in the export."""

    def __init__(self, preset: Preset, model: ModelInfo) -> None:
        blank = preset.with_variables(dict.fromkeys(preset.variables, "")).filled()
        self._taken = blank.model_dump_json() + (model.template or "")

    def new(self, name: str) -> str:
        numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
        slot = next(slot for slot in (f"{{{{{one}}}}}" for one in numbered) if slot not in self._taken)
        self._taken += slot
        return slot


def _export(preset: Preset, target: Target, slot: str, thought_slot: str) -> Json:
    backend = target.source
    toolset = Toolset.for_preset(preset)
    planner = Planner(preset, backend)
    ask = planner.first()
    turn = target.turn(ask)
    request = target.request(ask)
    rendered = backend.render(turn)
    if rendered.text is not None and slot not in rendered.text:
        raise InputError(about("prompt.template", say("export.no_slot")))
    grammar = backend.request(turn).get("grammar") if turn.constraint and backend.capabilities.grammar else None
    return {
        "send": target.how_to_send,
        "request": request,
        "messages": turn.messages,
        "prompt": rendered.text,
        "stop": turn.decode.stop,
        "prefill": turn.prefill,
        "schema": preset.prompt.wanted_schema(),
        "constraint": turn.constraint and _constraint(turn.constraint, grammar),
        "tools": _tools(preset, toolset, backend.model) if toolset.shown else None,
        "not_reproduced": list(gaps(planner, target, ask, toolset, thought_slot)),
    }


def _constraint(constraint: Constraint, grammar: str | None) -> Json:
    """`schema` is of what stands between one pair of markers."""
    form = constraint.form
    schema = constraint.schema
    one_call_each = form is not None and not form.as_list
    return {
        "opener": form.opener if form else "",
        "schema": schema["items"] | {"$defs": schema["$defs"]} if one_call_each else schema,
        "closer": form.closer if form else "",
        "repeats": bool(form and form.several and one_call_each),
        "or_text": constraint.or_words,
        "grammar": grammar,
    }


def _with_slot(preset: Preset, slot: str) -> Preset:
    """Without an input, the turn answers the last of the earlier messages, such as a tool's result."""
    if preset.input or not preset.prompt.messages:
        return preset.edited({"input": slot})
    *earlier, last = (message.model_dump() for message in preset.prompt.messages)
    return preset.edited({"prompt.messages": [*earlier, last | {"content": slot}]})


def _tools(preset: Preset, toolset: Toolset, model: ModelInfo) -> Json:
    place = in_use.tools_in(preset.prompt, model)
    form = in_use.call_format(preset.prompt, model)
    return {
        "in": place,
        "choice": preset.prompt.tool_choice,
        "shown": toolset.shown,
        "listing": None if place == "field" else toolset.listing(),
        "call": {
            "format": preset.prompt.call.format,
            "example": form.sample,
            "opener": form.opener,
            "closer": form.closer,
            "as_list": form.as_list,
            "several": form.several,
            "decline": form.decline,
        },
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
