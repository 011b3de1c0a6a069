"""These lint rules check a preset's stop strings, its penalty and its cap."""

import json

from workbench.backends.apis.request import stops_sent
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens
from workbench.prompt import steering
from workbench.prompt.budget import with_room_to_answer
from workbench.types.diagnosis import Call
from workbench.types.schemas import parameters_by_name

_ORDINARY_VALUE = "a, b. c: 1.5! d? 甲，乙。丙！丁？"
"""Any argument may hold this punctuation, so a stop string that matches it will cut a call one day."""
_PENALTY_FIELDS = {"repeat_penalty": 1, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
"""Each of these request fields is off at the value beside it."""


def stop_inside_call(draft: LintedPreset) -> Faults:
    """Yields a fault for each stop string that could match in the middle of a call, or of the wanted JSON."""
    if not draft.structured:
        return
    stops = _fields_by_stop(draft)
    if not stops:
        return
    samples = _sample_calls(draft) if draft.tools else _sample_data(draft)
    for stop, field in stops.items():
        is_closer = draft.tools and stop.strip() == draft.format.closer
        if not is_closer and any(stop in sample for sample in samples):
            yield LintFault(field, "call" if draft.tools else "data", {"stop": repr(stop)})


def closer_stop_with_several_calls(draft: LintedPreset) -> Faults:
    """Yields a fault if the closer is a stop string, so that a reply with several calls would end at its first."""
    closer = draft.format.closer
    if not draft.tools or not closer or draft.format.section.opener:
        return
    an_example_has_several = any(example.output.count(closer) > 1 for example in draft.examples.values())
    if not draft.format.several and not an_example_has_several:
        return
    for stop, field in _fields_by_stop(draft).items():
        if stop.strip() == closer:
            yield LintFault(field, "any", {"closer": closer})


def penalty_on_tool_turn(draft: LintedPreset) -> Faults:
    if not draft.tools:
        return
    penalty = draft.decode.repetition_penalty
    if penalty and penalty > 1:
        case = "own_profile" if draft.preset.decode.tool else "shared_profile"
        yield LintFault(f"{draft.decode_path}.repetition_penalty", case, {"penalty": penalty})
    for name, off in _PENALTY_FIELDS.items():
        value = draft.preset.backend.extra.get(name)
        if isinstance(value, int | float) and value > off:
            yield LintFault("backend.extra", "extra", {"name": name, "value": value})


def cap_below_examples(draft: LintedPreset) -> Faults:
    """Yields a fault if the cap is too small for a reply as long as the longest example's output."""
    cap = draft.decode.max_tokens
    if not isinstance(cap, int) or not draft.examples:
        return
    counts = draft.count([example.output for example in draft.examples.values()])
    lengths_and_indexes = zip(counts.tokens, draft.examples.keys(), strict=True)
    tokens, index = max(lengths_and_indexes)
    if tokens >= cap:  # The end token needs a place too.
        params = {"cap": cap, "number": index + 1, "tokens": in_tokens(tokens, counts), "enough": 2 * tokens}
        yield LintFault(f"{draft.decode_path}.max_tokens", "any", params)


def thinking_fills_cap(draft: LintedPreset) -> Faults:
    cap = draft.decode.max_tokens
    if not isinstance(cap, int):
        return
    limit = with_room_to_answer(draft.decode, cap).thinking
    if limit != draft.decode.thinking:
        params = {"asked": draft.decode.thinking, "cap": cap, "limit": limit}
        yield LintFault(f"{draft.decode_path}.thinking", "any", params)


def _fields_by_stop(draft: LintedPreset) -> dict[str, str]:
    """Returns each stop string of a turn that writes a call or JSON, with the preset's field that it comes from."""
    extra_stops = stops_sent(draft.preset.backend.extra)
    if extra_stops:  # An extra request field replaces all others.
        return dict.fromkeys(extra_stops, "backend.extra")
    from_remedies = dict.fromkeys(steering.stops(draft.preset, draft.model), "remedies.stops")
    from_profile = dict.fromkeys(draft.decode.stop, f"{draft.decode_path}.stop")
    return from_remedies | from_profile


def _sample_data(draft: LintedPreset) -> list[str]:
    """Returns JSON answers as a model may well write them, on one line and on several."""
    schema = draft.schema or {}
    names = schema.get("properties") or ["value"]
    data = [dict.fromkeys(names, _ORDINARY_VALUE)]
    samples = [example.output.strip() for example in draft.examples.values()]
    samples.append(json.dumps(data, ensure_ascii=False))
    samples.append(json.dumps(data, ensure_ascii=False, indent=2))
    return samples


def _sample_calls(draft: LintedPreset) -> list[str]:
    """Returns calls as a model may well write them, also with the markers on lines of their own."""
    form = draft.format
    samples = [f"{form.opener}\n", f"\n{form.closer}"]
    for name, parameters in parameters_by_name(draft.toolset.shown).items():
        arguments = dict.fromkeys(parameters.get("properties", {}), _ORDINARY_VALUE)
        samples.append(form.write([Call(name=name, arguments=arguments)]))
    outputs = [example.output.strip() for example in draft.examples.values()]
    return samples + [output for output in outputs if form.opener in output]
