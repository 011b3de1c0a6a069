"""The remedies that act on decoding: layered stops, a one-step bias, and a constraint."""

import math
from typing import Any

from workbench.formats.call_format import CallFormat
from workbench.formats.in_use import call_format, model_format
from workbench.formats.model_format import UNTAUGHT
from workbench.messages import say
from workbench.prompt.turn import Bias, Constraint
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo
from workbench.types.schemas import Json, parameters_by_name

_SUBSCHEMA_TABLES = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


def stops(preset: Preset, model: ModelInfo) -> list[str]:
    """The stops that the remedy adds. A closer and a blank line end only a turn that should be a call."""
    layers = {"end_token": model.end_tokens}
    if preset.expects_call():
        layers |= {"closer": [_last_closer(preset, model)], "blank_line": ["\n\n"]}
    return [stop for layer in preset.remedies.stops for stop in layers.get(layer, []) if stop]


def _last_closer(preset: Preset, model: ModelInfo) -> str:
    """In a native format, only a marker that no further call can follow."""
    form = call_format(preset.prompt, model)
    if preset.prompt.call.format != "native":
        return form.closer
    unknown = model_format(preset.prompt, model) is UNTAUGHT
    return "" if unknown or (form.several and form.closer not in form.section.closer) else form.closer


def warnings(preset: Preset, model: ModelInfo) -> list[str]:
    """What the preset asks for that this model will not get."""
    said: list[str] = []
    if _is_tuned_on_another(preset, model):
        said.append(say("prompt.bias_off", tuned_on=preset.remedies.bias_model, model=model.label))
    if preset.prompt.call.format == "native" and preset.expects_call():
        taught = model_format(preset.prompt, model)
        left_to_server = taught is UNTAUGHT and model.takes_tools
        said += [] if taught.calls or left_to_server else [say("prompt.no_native_format")]
    return said


def _is_tuned_on_another(preset: Preset, model: ModelInfo) -> bool:
    """Logits differ between models, so an amount that was tuned on one misleads another."""
    tuned_on = preset.remedies.bias_model
    return preset.remedies.bias != "off" and bool(tuned_on) and not model.answers_to(tuned_on)


def bias(preset: Preset, model: ModelInfo) -> Bias | None:
    remedies = preset.remedies
    if remedies.bias == "off" or _is_tuned_on_another(preset, model):
        return None
    if not preset.expects_call():
        schema = preset.prompt.wanted_schema()
        return Bias(remedies.bias_amount, "[" if schema.get("type") == "array" else "{") if schema else None
    form = call_format(preset.prompt, model)
    amount = remedies.bias_amount + remedies.bias_per_doubling * math.log2(len(preset.prompt.offered_tools()))
    # Where the model declines in words, the choice falls at the first token.
    declining = form.section.opener + "]" if remedies.bias == "call_or_decline" and form.decline else None
    return Bias(amount, form.start, against=declining) if form.start else None


def constraint(preset: Preset, tools: list[Json], model: ModelInfo | None) -> Constraint | None:
    if not preset.remedies.constrain:
        return None
    if not preset.expects_call():
        schema = preset.prompt.wanted_schema()
        return Constraint(schema) if schema else None
    form = call_format(preset.prompt, model)
    may_decline = preset.prompt.tool_choice == "auto"
    schemas = {name: {"type": "object", "properties": {}} | given for name, given in parameters_by_name(tools).items()}
    closed = {name: _embedded(schema, "#") for name, schema in schemas.items()}
    return Constraint(_as_json_list(schemas, form, may_decline=may_decline), form, closed, may_decline)


def _as_json_list(schemas: dict[str, Json], form: CallFormat, *, may_decline: bool) -> Json:
    definitions = {}
    calls = []
    for number, (name, parameters) in enumerate(schemas.items()):
        address = f"#/$defs/tool{number}"
        definitions[f"tool{number}"] = _embedded(parameters, address)
        fields = {"name": {"const": name}, "arguments": {"$ref": address}}
        calls.append({"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False})
    listed = {"type": "array", "items": {"anyOf": calls}, "minItems": int(not may_decline), "$defs": definitions}
    return listed if form.several else listed | {"maxItems": 1}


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
