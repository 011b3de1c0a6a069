"""A case's right answer, written as a preset asks the model to write it."""

import json
from typing import Any

from workbench.backends.apis.values import table
from workbench.evals.suites.case import Case
from workbench.prompt.compose import written_calls
from workbench.prompt.toolset import Toolset
from workbench.types.preset import Preset
from workbench.types.record import Call
from workbench.types.schemas import parameters_by_name


def right_reply(case: Case, preset: Preset) -> str | None:
    """None where the case does not fix the words, as with a decline in plain language. `preset` is the case's own."""
    expected, form = case.expected, preset.prompt.call
    if expected is None or expected.kind in ("text", "any_call"):
        return None
    if expected.kind == "data":
        return json.dumps(expected.value, ensure_ascii=False)
    if expected.kind == "no_call":
        return f"{form.opener}[]{form.closer}" if form.as_list and preset.expects_call() else None
    calls = [Call(name=one.name, arguments=one.arguments) for one in expected.calls if one.arguments is not None]
    if expected.kind == "accepted":
        schemas = parameters_by_name(preset.prompt.offered_tools())
        calls = [Call(name=one.name, arguments=_first_accepted(one.arguments, schemas.get(one.name))) for one in calls]
    return as_written(calls, preset)


def as_written(calls: list[Call], preset: Preset) -> str:
    toolset = Toolset.for_preset(preset)
    return written_calls([toolset.as_shown(call).model_dump() for call in calls], preset.prompt.call)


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
