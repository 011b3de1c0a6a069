"""Rules for stops, the penalty and the cap."""

import json

from workbench.diagnosis.request import stops_sent
from workbench.lint.checks.draft import Fault, Faults, LintedPreset, example_name, in_tokens
from workbench.prompt.compose import written_calls
from workbench.types.schemas import parameters_by_name

_ORDINARY_VALUE = "a, b. c: 1.5! d? 甲，乙。丙！丁？"
_PENALTY_FIELDS = {"repeat_penalty": 1, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
"""Each with the value at which it is off."""


def stop_inside_call(draft: LintedPreset) -> Faults:
    stops = _stops(draft)
    if not stops or not draft.structured:
        return
    samples, closer = _samples(draft), draft.prompt.call.closer.strip()
    for stop, field in stops.items():
        if draft.tools and stop.strip() == closer:
            continue
        if any(stop in sample for sample in samples):
            message = f"The stop string {stop!r} occurs inside {'a call' if draft.tools else 'the JSON'}."
            yield Fault(field, message, "Remove it, or choose a string that no answer holds.")


def closer_stop_with_several_calls(draft: LintedPreset) -> Faults:
    form, closer = draft.prompt.call, draft.prompt.call.closer.strip()
    if not draft.tools or not closer or form.as_list:
        return
    if form.several or any(example.output.count(closer) > 1 for example in draft.examples.values()):
        for stop, field in _stops(draft).items():
            if stop.strip() == closer:
                message = f"The closer {closer} is a stop string, though a reply may hold several calls."
                yield Fault(field, message, "Remove that stop, or put all the calls in one list between the markers.")


def penalty_on_tool_turn(draft: LintedPreset) -> Faults:
    if not draft.tools:
        return
    if (penalty := draft.decode.repetition_penalty) and penalty > 1:
        fix = "Set it to 1.0." if draft.preset.decode.tool else "Give tool turns a decode profile without it."
        yield Fault(f"{draft.profile}.repetition_penalty", f"Tool turns have a repetition penalty of {penalty:g}.", fix)
    for name, off in _PENALTY_FIELDS.items():
        if isinstance(value := draft.preset.backend.extra.get(name), int | float) and value > off:
            message = f"The extra field {name} = {value} applies to tool turns too."
            yield Fault("backend.extra", message, "Remove it, and set the penalty in the chat profile alone.")


def cap_below_examples(draft: LintedPreset) -> Faults:
    cap = draft.decode.max_tokens
    if not isinstance(cap, int) or not draft.examples:
        return
    counts = draft.count([example.output for example in draft.examples.values()])
    tokens, field = max(zip(counts.tokens, draft.examples, strict=True))
    if tokens >= cap:  # The end token needs a place too.
        message = f"max_tokens is {cap:,}, and the answer in {example_name(field).lower()} takes "
        message += f"{in_tokens(tokens, counts)} and an end token."
        yield Fault(f"{draft.profile}.max_tokens", message, f"Raise it to {2 * tokens:,} or more.")


def _stops(draft: LintedPreset) -> dict[str, str]:
    """Each stop string of a turn that writes a call or JSON, and its field. An extra field replaces the others."""
    layers = {"closer": draft.prompt.call.closer.strip(), "blank_line": "\n\n"} if draft.tools else {}
    added = {layers[layer]: "remedies.stops" for layer in draft.preset.remedies.stops if layers.get(layer)}
    extra = dict.fromkeys(stops_sent(draft.preset.backend.extra), "backend.extra")
    return extra or added | dict.fromkeys(draft.decode.stop, f"{draft.profile}.stop")


def _samples(draft: LintedPreset) -> list[str]:
    """Answers as a model may well write them, on one line or indented."""
    form = draft.prompt.call
    outputs = [example.output.strip() for example in draft.examples.values()]
    if not draft.tools:
        fields = dict.fromkeys((draft.schema or {}).get("properties") or ["value"], _ORDINARY_VALUE)
        return outputs + [json.dumps([fields], ensure_ascii=False, indent=indent) for indent in (None, 2)]
    calls = [
        {"name": name, "arguments": dict.fromkeys(parameters.get("properties", {}), _ORDINARY_VALUE)}
        for name, parameters in parameters_by_name(draft.toolset.shown).items()
    ]
    on_own_line = form.model_copy(update={"opener": f"{form.opener.strip()}\n", "closer": f"\n{form.closer.strip()}"})
    written = [written_calls([call], layout) for call in calls for layout in (form, on_own_line)]
    return written + [output for output in outputs if form.opener.strip() in output]
