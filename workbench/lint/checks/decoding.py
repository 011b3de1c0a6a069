"""Rules for stops, the penalty and the cap."""

import json

from workbench.backends.apis.request import stops_sent
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens
from workbench.prompt import steering
from workbench.types.record import Call
from workbench.types.schemas import parameters_by_name

_ORDINARY_VALUE = "a, b. c: 1.5! d? 甲，乙。丙！丁？"
_PENALTY_FIELDS = {"repeat_penalty": 1, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
"""Each with the value at which it is off."""


def stop_inside_call(draft: LintedPreset) -> Faults:
    stops = _stops(draft) if draft.structured else {}
    samples = _samples(draft) if stops else []
    for stop, field in stops.items():
        is_closer = draft.tools and stop.strip() == draft.format.closer
        if not is_closer and any(stop in sample for sample in samples):
            yield LintFault(field, "call" if draft.tools else "data", {"stop": repr(stop)})


def closer_stop_with_several_calls(draft: LintedPreset) -> Faults:
    closer = draft.format.closer
    if not draft.tools or not closer or draft.format.section.opener:
        return
    if draft.format.several or any(example.output.count(closer) > 1 for example in draft.examples.values()):
        for stop, field in _stops(draft).items():
            if stop.strip() == closer:
                yield LintFault(field, "any", {"closer": closer})


def penalty_on_tool_turn(draft: LintedPreset) -> Faults:
    if not draft.tools:
        return
    if (penalty := draft.decode.repetition_penalty) and penalty > 1:
        case = "own_profile" if draft.preset.decode.tool else "shared_profile"
        yield LintFault(f"{draft.decode_path}.repetition_penalty", case, {"penalty": penalty})
    for name, off in _PENALTY_FIELDS.items():
        if isinstance(value := draft.preset.backend.extra.get(name), int | float) and value > off:
            yield LintFault("backend.extra", "extra", {"name": name, "value": value})


def cap_below_examples(draft: LintedPreset) -> Faults:
    cap = draft.decode.max_tokens
    if not isinstance(cap, int) or not draft.examples:
        return
    counts = draft.count([example.output for example in draft.examples.values()])
    tokens, index = max(zip(counts.tokens, draft.examples, strict=True))
    if tokens >= cap:  # The end token needs a place too.
        params = {"cap": cap, "number": index + 1, "tokens": in_tokens(tokens, counts), "enough": 2 * tokens}
        yield LintFault(f"{draft.decode_path}.max_tokens", "any", params)


def _stops(draft: LintedPreset) -> dict[str, str]:
    """Each stop string of a turn that writes a call or JSON, and its field. An extra field replaces the others."""
    added = dict.fromkeys(steering.stops(draft.preset, draft.model), "remedies.stops")
    extra = dict.fromkeys(stops_sent(draft.preset.backend.extra), "backend.extra")
    return extra or added | dict.fromkeys(draft.decode.stop, f"{draft.decode_path}.stop")


def _samples(draft: LintedPreset) -> list[str]:
    """Answers as a model may well write them, on one line or on several."""
    form = draft.format
    outputs = [example.output.strip() for example in draft.examples.values()]
    if not draft.tools:
        fields = dict.fromkeys((draft.schema or {}).get("properties") or ["value"], _ORDINARY_VALUE)
        return outputs + [json.dumps([fields], ensure_ascii=False, indent=indent) for indent in (None, 2)]
    written = [
        form.write([Call(name=name, arguments=dict.fromkeys(parameters.get("properties", {}), _ORDINARY_VALUE))])
        for name, parameters in parameters_by_name(draft.toolset.shown).items()
    ]
    markers_on_own_lines = [f"{form.opener}\n", f"\n{form.closer}"]
    return written + markers_on_own_lines + [output for output in outputs if form.opener in output]
