"""A case's right answer, written as a preset asks the model to write it."""

import json
from typing import Any

from workbench.backends.apis.values import table
from workbench.evals.suites.case import ANY_VALUE, Case
from workbench.formats.in_use import call_format
from workbench.prompt.toolset import Toolset
from workbench.types.preset import Preset
from workbench.types.record import Call, ModelInfo
from workbench.types.schemas import parameters_by_name


def right_calls(case: Case, preset: Preset) -> list[Call] | None:
    """None where the case expects no call or decline, or leaves a value open. `preset` is the case's own."""
    expected = case.expected
    if expected is None or expected.kind not in ("calls", "accepted", "no_call"):
        return None
    calls = []
    schemas = parameters_by_name(preset.prompt.offered_tools())
    for one in expected.calls:
        if one.arguments is None or _leaves_open(one.arguments):
            return None
        accepted = expected.kind == "accepted"
        arguments = _first_accepted(one.arguments, schemas.get(one.name)) if accepted else one.arguments
        calls.append(Call(name=one.name, arguments=arguments))
    return calls


def right_reply(case: Case, preset: Preset, model: ModelInfo | None = None) -> str | None:
    """None where the case does not fix the words, as with a decline in plain language."""
    if case.expected and case.expected.kind == "data" and not _leaves_open(case.expected.value):
        return json.dumps(case.expected.value, ensure_ascii=False)
    calls = right_calls(case, preset)
    if calls is None or not (calls or preset.expects_call()):
        return None
    return as_written(calls, preset, model) or None


def as_written(calls: list[Call], preset: Preset, model: ModelInfo | None = None) -> str:
    return call_format(preset.prompt, model).write(map(Toolset.for_preset(preset).as_shown, calls))


def _leaves_open(value: Any) -> bool:
    return json.dumps(ANY_VALUE) in json.dumps(value)


def _first_accepted(value: Any, schema: Any) -> Any:
    """In BFCL's form each key lists its accepted values. "" among them lets it be left out, unless it is required."""
    schema = table(schema)
    if isinstance(value, list):
        return [_first_accepted(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        return value
    chosen = {}
    for name, listed in value.items():
        values = listed if isinstance(listed, list) else [listed]
        if values and ("" not in values or name in schema.get("required", [])):
            first = next((one for one in values if one != ""), "")
            chosen[name] = _first_accepted(first, table(schema.get("properties")).get(name))
    return chosen
