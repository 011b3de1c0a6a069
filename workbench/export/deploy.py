"""This module writes a preset as plain JSON, for an application that is not written in Python."""

import shlex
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
from workbench.types.diagnosis import Call
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.profiles import ProfileName
from workbench.types.record import ModelInfo
from workbench.types.schemas import Json, parameters_by_name


def deployment(preset: Preset, backend: Backend, server: ProfileName | None = None, source: str = "") -> Json:
    """Returns the preset's request with placeholders, and what the application has to do around it.

    `backend` is the preset's own, prepared. A `server` of another kind is never contacted.
    `source` is what the preset is loaded by, where that is not its name.
    """
    if server not in (None, *get_args(ProfileName)):
        raise InputError(about("server", say("export.unknown_server", name=server, known=get_args(ProfileName))))
    target = Target.of(preset, backend, server)
    slots = _Slots(preset, backend.model)
    variables = {name: slots.new(name) for name in preset.variables}
    slot = slots.new("input")
    with_slots = preset.with_variables(variables).filled()
    if not preset.input and preset.prompt.messages:
        stands_for = say("export.last_message")
        default = with_slots.prompt.messages[-1].content
    else:
        stands_for = say("export.input")
        default = with_slots.input
    exported = {
        "proxy": {"command": _proxy_command(source or preset.name, target), "how": say("export.proxy")},
        "format": 1,
        "preset": preset.name,
        "model": preset.backend.model,
        "server": target.name,
        "slot": {
            "text": slot,
            "stands_for": stands_for,
            "default": default,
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
    """This hands out slots: placeholders such as `{{input}}`, which the application replaces with its own text.

    Each occurs nowhere else in the export.
    """

    def __init__(self, preset: Preset, model: ModelInfo) -> None:
        blank = preset.with_variables(dict.fromkeys(preset.variables, "")).filled()
        self._taken = blank.model_dump_json() + (model.template or "")

    def new(self, name: str) -> str:
        """Returns `{{name}}`, or if that is taken, the first free one of `{{name_2}}`, `{{name_3}}` and so on."""
        slot = "{{" + name + "}}"
        number = 1
        while slot in self._taken:
            number += 1
            slot = "{{" + f"{name}_{number}" + "}}"
        self._taken += slot
        return slot


def _export(preset: Preset, target: Target, slot: str, thought_slot: str) -> Json:
    """Returns the part of the export that describes the request.

    `slot` stands for the input, and `thought_slot` for the reply to the first request of `think_first`.
    """
    backend = target.source
    toolset = Toolset.for_preset(preset)
    planner = Planner(preset, backend)
    ask = planner.first()
    turn = target.turn(ask)
    request = target.request(ask)
    rendered = backend.render(turn)
    if rendered.text is not None and slot not in rendered.text:
        raise InputError(about("prompt.template", say("export.no_slot")))
    grammar = None
    if turn.constraint and backend.capabilities.grammar:
        grammar = backend.request(turn).get("grammar")
    return {
        "send": target.how_to_send,
        "request": request,
        "messages": turn.messages,
        "prompt": rendered.text,
        "stop": turn.decode.stop,
        "prefill": turn.prefill,
        "schema": preset.prompt.wanted_schema(),
        "constraint": _constraint(turn.constraint, grammar) if turn.constraint else None,
        "tools": _tools(preset, toolset, backend.model) if toolset.shown else None,
        "not_reproduced": list(gaps(planner, target, ask, toolset, thought_slot)),
    }


def _constraint(constraint: Constraint, grammar: str | None) -> Json:
    """Returns the constraint as JSON. Its `schema` describes what stands between one pair of markers."""
    form = constraint.form
    schema = constraint.schema
    one_call_each = form is not None and not form.as_list
    if one_call_each:
        schema = schema["items"] | {"$defs": schema["$defs"]}
    return {
        "opener": form.opener if form else "",
        "schema": schema,
        "closer": form.closer if form else "",
        "repeats": bool(form and form.several and one_call_each),
        "or_text": constraint.or_words,
        "grammar": grammar,
    }


def _with_slot(preset: Preset, slot: str) -> Preset:
    """Returns the preset with the slot as its input.

    Where it has messages and no input, the slot replaces the text of the last message, such as a tool's result.
    """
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
    """Returns each shown tool's original name, and the path of each shown parameter in the original arguments."""
    tools: Json = {}
    for name, schema in parameters_by_name(toolset.shown).items():
        original_name = toolset.restore(Call(name=name, arguments={})).name
        paths = {}
        for parameter in schema["properties"]:
            restored = toolset.restore(Call(name=name, arguments={parameter: None}))
            paths[parameter] = _path(restored.arguments)
        tools[name] = {"name": original_name, "parameters": paths}
    return tools


def _path(nested: Any) -> list[str]:
    """Returns the keys that lead into nested objects: `{"a": {"b": None}}` gives `["a", "b"]`."""
    steps = []
    for key, inner in (nested or {}).items():
        steps.append(key)
        steps.extend(_path(inner))
    return steps
