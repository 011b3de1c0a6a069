"""Lists the remedies that tuning tries, in order.

Each returns its edits to the preset, or none if it does not apply.
"""

from collections.abc import Callable, Sequence

from workbench.backends.choose import capabilities_of
from workbench.evals.answers import right_reply
from workbench.evals.suites.case import Case
from workbench.evals.tuning.edits import Changes
from workbench.evals.tuning.proposals import example_of, neutral_bias
from workbench.evals.variants import with_examples
from workbench.fixes import contracts
from workbench.formats.in_use import tools_in
from workbench.prompt import steering
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo

TuningStep = Callable[[Preset], Changes]
"""A step gets the preset with one of the suite's cases in it, so that it sees whether there are tools or a schema."""

RESCUES = ("stages", "continue", "retry")
"""These steps act only on a reply that has already failed, so they cannot break a case by chance."""
_FEW = 3
"""The step `fewer_examples` leaves this many examples switched on."""


def in_order(spare: Sequence[Case], model: ModelInfo, *, quantise: bool) -> dict[str, TuningStep]:
    """Returns the steps, by the message key of their names. `spare` cases are never scored, so they may be examples."""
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
        "stated_arguments": lambda preset: _second_look(preset, model, "bias_to_arguments", 7),
        "doubt": lambda preset: _second_look(preset, model, "bias_per_doubt", 6),
    }


def _more_bits(preset: Preset) -> Changes:
    return {"backend.quantisation": "Q8_0"} if capabilities_of(preset.backend).loads_weights else {}


def _native(preset: Preset) -> Changes:
    """Switches to the model's own call format. It drops the contract and examples that show the preset's own format."""
    prompt = preset.prompt
    if not preset.expects_call() or prompt.call.format == "native":
        return {}
    contract_teaches_format = prompt.call.opener in prompt.contract or "{tools}" in prompt.contract
    return {
        "prompt.call.format": "native",
        "prompt.tools_in": "field",
        "prompt.contract": "" if contract_teaches_format else prompt.contract,
        "prompt.examples": [
            example.model_dump() for example in prompt.examples if prompt.call.opener not in example.output
        ],
        "remedies.prefill": "",
    }


def _contract(preset: Preset, model: ModelInfo) -> Changes:
    """Writes the standard instructions for a call or for data, unless the chat template teaches the calls."""
    if preset.expects_call():
        if tools_in(preset.prompt, model) == "field":
            return {}
        return {"prompt.contract": contracts.call_contract(preset, model)}
    if preset.prompt.output_schema:
        return {"prompt.contract": contracts.data_contract(preset)}
    return {}


def _add_examples(preset: Preset, spare: Sequence[Case], model: ModelInfo) -> Changes:
    """Adds each spare case whose right reply is known as an example."""
    examples = [example.model_dump() for example in preset.prompt.examples]
    for case in spare:
        example = example_of(case, preset, model)
        if example and right_reply(case, case.applied_to(preset), model):
            examples.append(example.model_dump())
    return {"prompt.examples": examples}


def _fewer_examples(preset: Preset) -> Changes:
    enabled = sum(example.enabled for example in preset.prompt.examples)
    if enabled <= _FEW:
        return {}
    trimmed = with_examples(preset, _FEW)
    return {"prompt.examples": trimmed.model_dump()["prompt"]["examples"]}


def _greedy(preset: Preset) -> Changes:
    profile = preset.profile_in_use()
    return {f"decode.{profile}.temperature": 0, f"decode.{profile}.repetition_penalty": None}


def _stop_at_closer(preset: Preset) -> Changes:
    """Stops the reply at the call's closing tag, unless another call may follow that tag."""
    call_format = preset.prompt.call
    has_one_closer = call_format.as_list or not call_format.several
    if _is_free_text(preset) and has_one_closer:
        return {"remedies.stops": sorted({*preset.remedies.stops, "closer"})}
    return {}


def _prefill(preset: Preset) -> Changes:
    return {"remedies.prefill": preset.prompt.call.opener} if _is_free_text(preset) else {}


def _is_free_text(preset: Preset) -> bool:
    """Says whether a call is expected in the declared format, with no grammar, template or server to enforce it."""
    prompt = preset.prompt
    declared = prompt.call.format == "declared" and prompt.tools_in != "field"
    return preset.expects_call() and declared and not preset.remedies.constrain


def _continue(preset: Preset) -> Changes:
    gives_up = preset.recovery.on_cut == "fail" or not preset.recovery.max_rounds
    return {"recovery.on_cut": "continue", "recovery.max_rounds": 3} if gives_up else {}


def _grammar(preset: Preset) -> Changes:
    has_fixed_shape = preset.expects_call() or preset.prompt.output_schema
    return {"remedies.constrain": True, "remedies.prefill": ""} if has_fixed_shape else {}


def _second_look(preset: Preset, model: ModelInfo, setting: str, amount: float) -> Changes:
    """Switches on a part of the bias that drafts ahead, with the amount that suits the default model."""
    can_draft = capabilities_of(preset.backend).one_step_bias and preset.remedies.constrain
    if not can_draft or not preset.expects_call():
        return {}
    values: Changes = {}
    if not steering.bias(preset, model):
        values = neutral_bias(model)
    elif getattr(preset.remedies, setting):
        return {}
    return {f"remedies.{name}": value for name, value in (values | {setting: amount}).items()}
