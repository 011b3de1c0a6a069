"""The remedies that tuning tries, in order. Each gives its edits to the preset, or none where it has no place."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.backends.choose import capabilities_of
from workbench.evals.answers import right_calls, right_reply
from workbench.evals.suites.case import Case
from workbench.evals.variants import with_examples
from workbench.fixes import contracts
from workbench.formats.in_use import tools_in
from workbench.prompt.compose import compose_conversation
from workbench.prompt.toolset import Toolset
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo

Changes = dict[str, Any]
TuningStep = Callable[[Preset], Changes]
"""It gets the preset with one of the suite's cases in it, so that it sees whether there are tools or a schema."""

_FEW = 3


def in_order(spare: Sequence[Case], model: ModelInfo, *, quantise: bool) -> dict[str, TuningStep]:
    """By the key of its name. `spare` cases are scored nowhere, so they may become examples."""
    steps: dict[str, TuningStep] = {"more_bits": _more_bits} if quantise else {}
    return steps | {
        "native": _native,
        "contract": lambda preset: _contract(preset, model),
        "slim_tools": lambda preset: {"remedies.slim_tools": True} if preset.expects_call() else {},
        "examples": lambda preset: _add_examples(preset, spare, model),
        "fewer_examples": _fewer_examples,
        "greedy": _greedy,
        "stop": _stop_at_closer,
        "prefill": _prefill,
        "stages": lambda _: {"parser.skip": []},
        "continue": _continue,
        "retry": lambda _: {"recovery.retries": 2, "recovery.feedback": True},
        "grammar": _grammar,
    }


def bias(model: ModelInfo, amount: float) -> Changes:
    edits = {"bias": "call_or_decline", "bias_model": model.label, "bias_per_doubling": 0, "bias_amount": amount}
    return {f"remedies.{name}": value for name, value in edits.items()}


def _more_bits(preset: Preset) -> Changes:
    return {"backend.quantisation": "Q8_0"} if capabilities_of(preset.backend).loads_weights else {}


def _native(preset: Preset) -> Changes:
    """What teaches the declared format has to go, and the rest of the prompt stays."""
    prompt = preset.prompt
    if not preset.expects_call() or prompt.call.format == "native":
        return {}
    teaches = prompt.call.opener in prompt.contract or "{tools}" in prompt.contract
    return {
        "prompt.call.format": "native",
        "prompt.tools_in": "field",
        "prompt.contract": "" if teaches else prompt.contract,
        "prompt.examples": [one.model_dump() for one in prompt.examples if prompt.call.opener not in one.output],
        "remedies.prefill": "",
    }


def _contract(preset: Preset, model: ModelInfo) -> Changes:
    if not preset.expects_call():
        return {"prompt.contract": contracts.data_contract(preset)} if preset.prompt.output_schema else {}
    in_field = tools_in(preset.prompt, model) == "field"
    return {} if in_field else {"prompt.contract": contracts.call_contract(preset, model)}


def _add_examples(preset: Preset, spare: Sequence[Case], model: ModelInfo) -> Changes:
    examples = [one.model_dump() for one in preset.prompt.examples]
    for case in spare:
        own = case.applied_to(preset)
        if reply := right_reply(case, own, model):
            bare = own.edited({"prompt.examples": [], "prompt.messages": []})
            asked = compose_conversation(bare, Toolset.for_preset(bare), model).messages[-1]["content"]
            calls = right_calls(case, own)
            # Calls are kept as values, so that they follow the format in use.
            answer = {"calls": [call.model_dump() for call in calls]} if calls else {"output": reply}
            examples.append({"input": asked} | answer)
    return {"prompt.examples": examples}


def _fewer_examples(preset: Preset) -> Changes:
    many = sum(example.enabled for example in preset.prompt.examples) > _FEW
    return {"prompt.examples": with_examples(preset, _FEW).model_dump()["prompt"]["examples"]} if many else {}


def _greedy(preset: Preset) -> Changes:
    profile = preset.profile_in_use()
    return {f"decode.{profile}.temperature": 0, f"decode.{profile}.repetition_penalty": None}


def _stop_at_closer(preset: Preset) -> Changes:
    form = preset.prompt.call
    safe = _is_free_text(preset) and (form.as_list or not form.several)
    return {"remedies.stops": sorted({*preset.remedies.stops, "closer"})} if safe else {}


def _prefill(preset: Preset) -> Changes:
    return {"remedies.prefill": preset.prompt.call.opener} if _is_free_text(preset) else {}


def _is_free_text(preset: Preset) -> bool:
    """A call is expected in the declared format, and no grammar, template or server sees to that."""
    prompt = preset.prompt
    declared = prompt.call.format == "declared" and prompt.tools_in != "field"
    return preset.expects_call() and declared and not preset.remedies.constrain


def _continue(preset: Preset) -> Changes:
    gives_up = preset.recovery.on_cut == "fail" or not preset.recovery.max_rounds
    return {"recovery.on_cut": "continue", "recovery.max_rounds": 3} if gives_up else {}


def _grammar(preset: Preset) -> Changes:
    shaped = preset.expects_call() or preset.prompt.output_schema
    return {"remedies.constrain": True, "remedies.prefill": ""} if shaped else {}
