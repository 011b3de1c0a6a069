"""Writes a case's right answer as a preset asks the model to write it, for tuning's examples and for training."""

import json
from typing import Any

from workbench.backends.apis.values import table
from workbench.evals.suites.case import ANY_VALUE, Case
from workbench.formats.in_use import call_format
from workbench.prompt.toolset import Toolset
from workbench.types.diagnosis import Call
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo
from workbench.types.schemas import parameters_by_name


def right_calls(case: Case, preset: Preset) -> list[Call] | None:
    """Returns the calls that answer a case, which are an empty list where it expects a decline.

    Returns None where the case expects text or data, or leaves a value open. `preset` has the case applied to it.
    """
    expected = case.expected
    if expected is None or expected.kind not in ("calls", "accepted", "no_call"):
        return None
    calls = []
    schemas = parameters_by_name(preset.prompt.offered_tools())
    for wanted in expected.calls:
        arguments = wanted.arguments
        if arguments is None or _leaves_open(arguments):
            return None
        if expected.kind == "accepted":
            arguments = _first_accepted(arguments, schemas.get(wanted.name))
        calls.append(Call(name=wanted.name, arguments=arguments))
    return calls


def right_reply(case: Case, preset: Preset, model: ModelInfo | None = None) -> str | None:
    """Returns the right reply's text, or None where the case does not fix the words, as with a plain decline."""
    if case.expected and case.expected.kind == "data" and not _leaves_open(case.expected.value):
        return json.dumps(case.expected.value, ensure_ascii=False)
    calls = right_calls(case, preset)
    if calls is None:
        return None
    if not calls and not preset.expects_call():
        return None
    return as_written(calls, preset, model) or None


def as_written(calls: list[Call], preset: Preset, model: ModelInfo | None = None) -> str:
    """Returns the calls in the preset's call format, under the names that the model is shown."""
    toolset = Toolset.for_preset(preset)
    shown_calls = [toolset.as_shown(call) for call in calls]
    return call_format(preset.prompt, model).write(shown_calls)


def _leaves_open(value: Any) -> bool:
    """Says whether `ANY_VALUE` stands anywhere in the value, so that there is no one answer to write."""
    return json.dumps(ANY_VALUE) in json.dumps(value)


def _first_accepted(value: Any, schema: Any) -> Any:
    """Picks one value for each key of an answer in BFCL's form, where a key lists all its accepted values.

    "" among them lets the key be left out, unless the schema requires it.
    """
    schema = table(schema)
    if isinstance(value, list):
        return [_first_accepted(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        return value
    chosen = {}
    for name, listed in value.items():
        values = listed if isinstance(listed, list) else [listed]
        if not values:
            continue
        is_needed = "" not in values or name in schema.get("required", [])
        if is_needed:
            first = next((choice for choice in values if choice != ""), "")
            chosen[name] = _first_accepted(first, table(schema.get("properties")).get(name))
    return chosen
