"""The remedies that tuning tries, in order. Each gives its edits to the preset, or none where it has no place."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.backends.choose import capabilities_of
from workbench.evals.answers import right_reply
from workbench.evals.suites.case import Case
from workbench.evals.variants import with_examples
from workbench.fixes import contracts
from workbench.lint.phrases import language_of
from workbench.prompt.compose import compose
from workbench.prompt.toolset import Toolset
from workbench.storage.preset_files import shipped_preset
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
        "contract": _contract,
        "slim_tools": lambda preset: {"remedies.slim_tools": True} if preset.expects_call() else {},
        "list_form": _list_form,
        "examples": lambda preset: _add_examples(preset, spare),
        "fewer_examples": _fewer_examples,
        "greedy": _greedy,
        "stop": _stop_at_closer,
        "prefill": _prefill,
        "stages": lambda _: {"parser.skip": []},
        "continue": _continue,
        "retry": lambda _: {"recovery.retries": 2, "recovery.feedback": True},
        "grammar": _grammar,
    }


def bias(preset: Preset, model: ModelInfo, amount: float) -> Changes:
    kind = "call_or_decline" if preset.prompt.call.as_list else "first_token"
    edits = {"bias": kind, "bias_model": model.label, "bias_per_doubling": 0, "bias_amount": amount}
    return {f"remedies.{name}": value for name, value in edits.items()}


def _more_bits(preset: Preset) -> Changes:
    return {"backend.quantisation": "Q8_0"} if capabilities_of(preset.backend).loads_weights else {}


def _contract(preset: Preset) -> Changes:
    if preset.expects_call():
        return {} if preset.prompt.tools_in == "field" else {"prompt.contract": contracts.call_contract(preset)}
    return {"prompt.contract": contracts.data_contract(preset)} if preset.prompt.output_schema else {}


def _list_form(preset: Preset) -> Changes:
    """A list lets the model decline under a grammar, and gives the bias one token to push."""
    if not preset.expects_call() or preset.prompt.call.as_list:
        return {}
    tuned = shipped_preset("tool-tuned-zh" if language_of(preset) == "zh" else "tool-tuned").prompt.model_dump()
    taken = ("contract", "examples", "examples_as", "tools_in", "call")
    return {f"prompt.{name}": tuned[name] for name in taken} | {"remedies.slim_tools": True, "remedies.prefill": ""}


def _add_examples(preset: Preset, spare: Sequence[Case]) -> Changes:
    added = []
    for case in spare:
        own = case.applied_to(preset)
        if reply := right_reply(case, own):
            toolset = Toolset.for_preset(own)
            bare = own.prompt.model_copy(update={"examples": [], "messages": []})
            added.append({"input": compose(bare, own.input, toolset).messages[-1]["content"], "output": reply})
    return {"prompt.examples": [*(one.model_dump() for one in preset.prompt.examples), *added]}


def _fewer_examples(preset: Preset) -> Changes:
    many = sum(example.enabled for example in preset.prompt.examples) > _FEW
    return {"prompt.examples": with_examples(preset, _FEW).model_dump()["prompt"]["examples"]} if many else {}


def _greedy(preset: Preset) -> Changes:
    profile = preset.profile_in_use()
    return {f"decode.{profile}.temperature": 0, f"decode.{profile}.repetition_penalty": None}


def _stop_at_closer(preset: Preset) -> Changes:
    form = preset.prompt.call
    safe = preset.expects_call() and (form.as_list or not form.several) and not preset.remedies.constrain
    return {"remedies.stops": sorted({*preset.remedies.stops, "closer"})} if safe else {}


def _prefill(preset: Preset) -> Changes:
    in_text = preset.expects_call() and preset.prompt.tools_in != "field" and not preset.remedies.constrain
    return {"remedies.prefill": preset.prompt.call.opener} if in_text else {}


def _continue(preset: Preset) -> Changes:
    gives_up = preset.recovery.on_cut == "fail" or not preset.recovery.max_rounds
    return {"recovery.on_cut": "continue", "recovery.max_rounds": 3} if gives_up else {}


def _grammar(preset: Preset) -> Changes:
    shaped = preset.expects_call() or preset.prompt.output_schema
    return {"remedies.constrain": True, "remedies.prefill": ""} if shaped else {}
