"""This module works out the remedies that act on decoding: layered stops, a one-step bias, and a constraint."""

import math
from dataclasses import replace
from typing import Any

from workbench.formats.arguments import Bracketed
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
    """Returns the stops that the remedy adds. A closer and a blank line end only a turn that should be a call.

    A layer is a kind of stop string that the preset can switch on: `end_token`, `closer` or `blank_line`.
    """
    layers = {"end_token": model.end_tokens}
    if preset.expects_call():
        layers["closer"] = [_last_closer(preset, model)]
        layers["blank_line"] = ["\n\n"]
    chosen: list[str] = []
    for layer in preset.remedies.stops:
        chosen += layers.get(layer, [])
    return [stop for stop in chosen if stop]


def _last_closer(preset: Preset, model: ModelInfo) -> str:
    """Returns the marker that ends a call. In a native format, it must be one that no further call can follow."""
    form = call_format(preset.prompt, model)
    if preset.prompt.call.format != "native":
        return form.closer
    if model_format(preset.prompt, model) is UNTAUGHT:
        return ""
    another_call_may_follow = form.several and form.closer not in form.section.closer
    return "" if another_call_may_follow else form.closer


def warnings(preset: Preset, model: ModelInfo) -> list[str]:
    """Returns a sentence for each thing that the preset asks for and this model will not get."""
    sentences = bias_warnings(preset, model)
    if preset.prompt.call.format == "native" and preset.expects_call():
        taught = model_format(preset.prompt, model)
        left_to_server = taught is UNTAUGHT and model.takes_tools
        if not taught.calls and not left_to_server:
            sentences.append(say("prompt.no_native_format"))
    return sentences


def bias_warnings(preset: Preset, model: ModelInfo) -> list[str]:
    """Returns why the bias or its second look is off, whatever the backend could do."""
    remedies = preset.remedies
    if _is_tuned_on_another(preset, model):
        has_second_look = remedies.bias_per_doubt or remedies.bias_to_arguments
        key = "prompt.bias_and_second_look_off" if has_second_look else "prompt.bias_off"
        return [say(key, tuned_on=remedies.bias_model, model=model.label)]
    if remedies.bias == "off" or not preset.expects_call():
        return []
    if not remedies.constrain and (remedies.bias_per_doubt or remedies.bias_to_arguments):
        return [say("prompt.second_look_needs_constraint")]
    if remedies.bias_to_arguments and not _has_json_arguments(call_format(preset.prompt, model)):
        return [say("prompt.arguments_not_json")]
    return []


def _is_tuned_on_another(preset: Preset, model: ModelInfo) -> bool:
    """Says whether the bias was tuned on another model. Logits differ between models, so its amount would mislead."""
    tuned_on = preset.remedies.bias_model
    return preset.remedies.bias != "off" and bool(tuned_on) and not model.answers_to(tuned_on)


def bias(preset: Preset, model: ModelInfo) -> Bias | None:
    """Returns the push toward the start of a call, or of the wanted JSON, if the preset asks for one."""
    remedies = preset.remedies
    if remedies.bias == "off" or _is_tuned_on_another(preset, model):
        return None
    if not preset.expects_call():
        schema = preset.prompt.wanted_schema()
        if not schema:
            return None
        bracket = "[" if schema.get("type") == "array" else "{"
        return Bias(remedies.bias_amount, bracket)
    form = call_format(preset.prompt, model)
    if not form.start:
        return None
    # The amount grows by a fixed step each time that the number of tools doubles.
    doublings = math.log2(len(preset.prompt.offered_tools()))
    amount = remedies.bias_amount + remedies.bias_per_doubling * doublings
    # This format declines with an empty list, so the choice falls where a call or the closing bracket comes.
    # Otherwise it falls at the first token, as it does where the model declines in words.
    declines_by_list = remedies.bias == "call_or_decline" and form.decline
    push = Bias(amount, form.start, against=form.section.opener + "]" if declines_by_list else None)
    return _with_second_look(push, preset, form) if remedies.constrain else push


def _with_second_look(push: Bias, preset: Preset, form: CallFormat) -> Bias:
    """Adds the parts of the bias that draft ahead, for which they need the grammar."""
    remedies = preset.remedies
    if remedies.bias_per_doubt:
        push = replace(push, per_doubt=remedies.bias_per_doubt, closer=form.closer)
    if remedies.bias_to_arguments and _has_json_arguments(form):
        push = replace(push, to_arguments=remedies.bias_to_arguments, user_text=_last_user_text(preset))
    return push


def _has_json_arguments(form: CallFormat) -> bool:
    return isinstance(form.arguments, Bracketed) and form.arguments.syntax == "JSON"


def _last_user_text(preset: Preset) -> str:
    filled = preset.filled()
    earlier = (message.content for message in reversed(filled.prompt.messages) if message.role == "user")
    return filled.input or next(earlier, "")


def constraint(preset: Preset, tools: list[Json], model: ModelInfo | None) -> Constraint | None:
    """Returns the shape that decoding must keep to, if the preset asks for one."""
    if not preset.remedies.constrain:
        return None
    if not preset.expects_call():
        schema = preset.prompt.wanted_schema()
        return Constraint(schema) if schema else None
    form = call_format(preset.prompt, model)
    may_decline = preset.prompt.tool_choice == "auto"
    schemas = {name: {"type": "object", "properties": {}} | given for name, given in parameters_by_name(tools).items()}
    # A closed schema allows no field that it does not list.
    closed = {name: _embedded(schema, "#") for name, schema in schemas.items()}
    return Constraint(_as_json_list(schemas, form, may_decline=may_decline), form, closed, may_decline)


def _as_json_list(schemas: dict[str, Json], form: CallFormat, *, may_decline: bool) -> Json:
    """Returns the schema of a JSON list of calls to these tools."""
    definitions = {}
    calls = []
    for number, (name, parameters) in enumerate(schemas.items()):
        address = f"#/$defs/tool{number}"
        definitions[f"tool{number}"] = _embedded(parameters, address)
        fields = {"name": {"const": name}, "arguments": {"$ref": address}}
        calls.append({"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False})
    call_list: Json = {
        "type": "array",
        "items": {"anyOf": calls},
        "minItems": 0 if may_decline else 1,
        "$defs": definitions,
    }
    if not form.several:
        call_list["maxItems"] = 1
    return call_list


def _embedded(schema: Any, address: str, *, close: bool = True) -> Any:
    """Returns a schema as a part of a larger one: its references moved to `address`, and no invented fields allowed.

    `close` is off for the members of an `allOf`, since each would forbid the fields of the others.
    """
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
    if close and _can_be_closed(moved):
        moved.setdefault("additionalProperties", False)
    return moved


def _can_be_closed(schema: Json) -> bool:
    """Whether the schema itself lists every field that it needs, so that others can be forbidden."""
    is_combined = bool(schema.keys() & {"allOf", "anyOf", "oneOf", "$ref"})
    if is_combined or "properties" not in schema:
        return False
    return all(name in schema["properties"] for name in schema.get("required", []))
