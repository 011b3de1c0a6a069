"""The remedies that act on decoding: layered stops, a one-step bias, and a constraint."""

import math
from collections.abc import Sequence
from typing import Any

from workbench.prompt.turn import Bias, Constraint
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo
from workbench.types.schemas import Json, parameters_by_name

_SUBSCHEMA_TABLES = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


def layered_stops(preset: Preset, end_tokens: Sequence[str]) -> list[str]:
    """The stops that the remedy adds. A closer and a blank line end only a turn that should be a call."""
    calling = preset.expects_call()
    layers = {
        "closer": [preset.prompt.call.closer.strip()] * calling,
        "end_token": list(end_tokens),
        "blank_line": ["\n\n"] * calling,
    }
    return [stop for layer in preset.remedies.stops for stop in layers[layer] if stop]


def bias_warnings(preset: Preset, model: ModelInfo) -> list[str]:
    """Logits differ between models, so an amount that was tuned on one misleads another."""
    tuned_on = preset.remedies.bias_model
    if preset.remedies.bias == "off" or not tuned_on or model.answers_to(tuned_on):
        return []
    return [f"The bias was tuned on {tuned_on}, so it is off on {model.label}."]


def bias(preset: Preset, model: ModelInfo) -> Bias | None:
    remedies, form = preset.remedies, preset.prompt.call
    if remedies.bias == "off" or bias_warnings(preset, model):
        return None
    if not preset.expects_call():
        schema = preset.prompt.wanted_schema()
        return Bias(remedies.bias_amount, "[" if schema.get("type") == "array" else "{") if schema else None
    call = form.opener + ("[{" if form.as_list else "{")
    amount = remedies.bias_amount + remedies.bias_per_doubling * math.log2(len(preset.prompt.offered_tools()))
    declining = form.opener + "[]" if remedies.bias == "call_or_decline" and form.as_list else None
    return Bias(amount, call, against=declining)


def constraint(preset: Preset, tools: list[Json]) -> Constraint | None:
    if not preset.remedies.constrain:
        return None
    if not preset.expects_call():
        schema = preset.prompt.wanted_schema()
        return Constraint(schema) if schema else None
    form, may_decline = preset.prompt.call, preset.prompt.tool_choice == "auto"
    definitions, calls = {}, []
    for number, (name, parameters) in enumerate(parameters_by_name(tools).items()):
        address = f"#/$defs/tool{number}"
        definitions[f"tool{number}"] = _embedded({"type": "object", "properties": {}} | parameters, address)
        fields = {"name": {"const": name}, "arguments": {"$ref": address}}
        calls.append({"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False})
    call = {"anyOf": calls}
    listed = {"type": "array", "items": call, "minItems": int(not may_decline), "$defs": definitions}
    listed |= {} if form.several else {"maxItems": 1}
    if form.as_list:
        return Constraint(listed, form.opener, form.closer)
    return Constraint(
        call | {"$defs": definitions},
        form.opener,
        form.closer,
        repeats=form.several,
        or_text=may_decline,
        bare_schema=listed,
    )


def _embedded(schema: Any, address: str, *, close: bool = True) -> Any:
    """A tool's schema as a part of a larger one: its references moved along, and no room for invented fields."""
    if isinstance(schema, list):
        return [_embedded(inner, address, close=close) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: value for key, value in schema.items() if key not in ("$id", "$schema")}
    if moved.get("$ref", "").startswith("#"):
        moved["$ref"] = address + moved["$ref"][1:]
    for key in moved.keys() & _SUBSCHEMA_TABLES:
        moved[key] = {name: _embedded(inner, address) for name, inner in moved[key].items()}
    for key in moved.keys() & _SUBSCHEMAS:
        moved[key] = _embedded(moved[key], address, close=key != "allOf")
    combined = moved.keys() & {"allOf", "anyOf", "oneOf", "$ref"}
    if close and not combined and "properties" in moved and {*moved.get("required", [])} <= moved["properties"].keys():
        moved.setdefault("additionalProperties", False)
    return moved
