"""The remedies that tuning tries, in order. Each gives its edits to the preset, or none where it has no place."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.evals.answers import right_reply
from workbench.evals.suites.case import Case
from workbench.evals.variants import with_examples
from workbench.fixes import contracts
from workbench.lint.phrases import language_of
from workbench.prompt.compose import compose
from workbench.prompt.toolset import Toolset
from workbench.storage.preset_files import shipped_preset
from workbench.types.preset import Preset

Changes = dict[str, Any]
TuningStep = Callable[[Preset], Changes]
"""It gets the preset with one of the suite's cases in it, so that it sees whether there are tools or a schema."""

_FEW = 3


def in_order(spare: Sequence[Case], *, quantise: bool) -> dict[str, TuningStep]:
    """`spare` cases are scored nowhere, so they may become examples."""
    steps: dict[str, TuningStep] = {"8-bit weights": _more_bits} if quantise else {}
    return steps | {
        "short contract": _contract,
        "slim tools": lambda preset: {"remedies.slim_tools": True} if preset.expects_call() else {},
        "calls as a list, with tool-tuned's examples": _list_form,
        "examples from the suite": lambda preset: _add_examples(preset, spare),
        "three examples only": _fewer_examples,
        "greedy decoding": _greedy,
        "stop at the closer": _stop_at_closer,
        "prefill the opener": _prefill,
        "every parser stage": lambda _: {"parser.skip": []},
        "continue a cut": lambda preset: (
            {"recovery.on_cut": "continue", "recovery.max_rounds": 3} if _fails(preset) else {}
        ),
        "retry with feedback": lambda _: {"recovery.retries": 2, "recovery.feedback": True},
        "grammar": _grammar,
    }


def _more_bits(preset: Preset) -> Changes:
    return {} if preset.backend.base_url else {"backend.quantisation": "Q8_0"}


def _contract(preset: Preset) -> Changes:
    if preset.expects_call():
        return {} if preset.prompt.tools_in == "field" else {"prompt.contract": contracts.call_contract(preset)}
    return {"prompt.contract": contracts.data_contract(preset)} if preset.prompt.output_schema else {}


def _list_form(preset: Preset) -> Changes:
    """A list lets the model decline under a grammar, and gives the bias one token to push."""
    if not preset.expects_call() or preset.prompt.call.as_list:
        return {}
    tuned = shipped_preset("tool-tuned" + "-zh" * (language_of(preset) == "zh")).prompt.model_dump()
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
    profile = "tool" if preset.expects_call() else "chat"
    own = (getattr(preset.decode, profile) or preset.decode.chat).model_dump()
    return {f"decode.{profile}": own | {"temperature": 0, "repetition_penalty": None}}


def _stop_at_closer(preset: Preset) -> Changes:
    form = preset.prompt.call
    safe = preset.expects_call() and (form.as_list or not form.several) and not preset.remedies.constrain
    return {"remedies.stops": sorted({*preset.remedies.stops, "closer"})} if safe else {}


def _prefill(preset: Preset) -> Changes:
    in_text = preset.expects_call() and preset.prompt.tools_in != "field" and not preset.remedies.constrain
    return {"remedies.prefill": preset.prompt.call.opener} if in_text else {}


def _fails(preset: Preset) -> bool:
    return preset.recovery.on_cut == "fail" or not preset.recovery.max_rounds


def _grammar(preset: Preset) -> Changes:
    shaped = preset.expects_call() or preset.prompt.output_schema
    return {"remedies.constrain": True, "remedies.prefill": ""} if shaped else {}
