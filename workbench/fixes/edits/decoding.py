"""These edits change how tokens are chosen: by a prefill, a bias, a constraint, sampling or stops."""

from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.values import with_value
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.lint.checks.model import converts, low_bits
from workbench.messages import Message, say
from workbench.prompt import steering
from workbench.types.preset import Decode

_COOL = {"temperature": 0.1, "top_p": 0.9}
_BIAS_STEP = 4
_A_STOP = Decode(stop=["."])
"""Any stop string will do to ask whether the backend takes them."""
_JSON_OPENINGS = {"object": "{", "array": "["}


def prefill(case: FaultyRun) -> Fix | None:
    """Offers to write the reply's first characters for the model, and to stop at the closer if it went on after it."""
    opening = _opening(case)
    if not opening or case.run.text.lstrip().startswith(opening):
        return None
    constrained_by_server = case.preset.remedies.constrain and not case.backend.grammar
    if not case.takes_prefill or case.rounds[0].in_reasoning or constrained_by_server:
        return None
    edits: Edits = {"remedies.prefill": opening}
    notes: list[Message] = []
    if _declines_in_words(case):
        notes.append(say("fixes.note.cannot_decline"))
    if stop_fix := stop_at_closer(case):
        edits |= stop_fix.edits
        notes.append(say("fixes.note.stops_at_closer"))
    return Fix("prefill", edits, {"start": opening.strip()}, tuple(notes))


def _declines_in_words(case: FaultyRun) -> bool:
    """Returns whether the model may choose not to call, and its call format has no way to say so."""
    return case.calling and case.preset.prompt.tool_choice == "auto" and case.format.decline is None


def _opening(case: FaultyRun) -> str:
    """Returns what every right reply begins with, or an empty string if that is not known."""
    prompt = case.preset.prompt
    if case.wants_data:
        schema = prompt.wanted_schema() or {}
        return _JSON_OPENINGS.get(str(schema.get("type")), "")
    if not case.calling or case.server_reads_calls:
        return ""
    template = prompt.template or case.run.model.template or ""
    if case.tools_in_field and case.format.opener not in template:
        return ""
    return case.format.opener or case.format.start.lstrip()[:1]


def stop_at_closer(case: FaultyRun) -> Fix | None:
    """Offers to end the reply at its first call's closer, where text followed it and no second call may."""
    form = case.format
    if not case.calling or not form.closer:
        return None
    _, _, after_closer = case.run.text.partition(form.closer)
    has_several_calls = form.several or len(case.run.calls) > 1
    would_lose_a_call = has_several_calls and not form.section.opener
    if not after_closer.strip() or would_lose_a_call:
        return None
    stops = case.preset.remedies.stops
    if "closer" in stops or not case.takes(decode=_A_STOP):
        return None
    return Fix("stop_at_closer", {"remedies.stops": [*stops, "closer"]}, {"closer": form.closer})


def constrain(case: FaultyRun) -> Fix | None:
    """Offers to hold the reply to the tools or the schema, and to require a call where nothing less would help."""
    if case.calling and case.server_reads_calls:
        return force_call(case)
    if not _is_structured(case) or not case.takes_schema:
        return None
    # A grammar leaves a reply free that does not start with the opener, unless a call is required.
    began_in_words = not case.run.text.lstrip().startswith(case.format.opener)
    if _declines_in_words(case) and case.backend.grammar and began_in_words:
        return force_call(case)
    name = "constrain_calls" if case.calling else "constrain_data"
    return Fix(name, _constraint_edits(case))


def _is_structured(case: FaultyRun) -> bool:
    return case.calling or case.wants_data


def force_call(case: FaultyRun) -> Fix | None:
    """Offers to require a call, by the server's `tool_choice` or else by a constraint."""
    if not case.calling:
        return None
    edits: Edits = {"prompt.tool_choice": "required"}
    server_enforces_it = case.tools_in_field and case.backend.tool_choice
    if not server_enforces_it:
        if not case.takes_schema:
            return None
        edits |= _constraint_edits(case)
    return Fix("force_call", edits, notes=(say("fixes.note.cannot_decline"),))


def _constraint_edits(case: FaultyRun) -> Edits:
    edits: Edits = {"remedies.constrain": True}
    # A server's constraint starts at the first new token, so it does not go with a prefill.
    if case.preset.remedies.prefill and not case.backend.grammar:
        edits["remedies.prefill"] = ""
    return edits


def bias_toward_call(case: FaultyRun) -> Fix | None:
    """Offers a bias toward the start of a call, or one that is a step stronger if the preset has one already."""
    remedies = case.preset.remedies
    if not case.backend.one_step_bias or not case.calling or not _opening(case):
        return None
    amount: float = _BIAS_STEP
    if remedies.bias != "off":
        amount += max(0, remedies.bias_amount)
    step = "first_token" if case.format.decline is None else "call_or_decline"
    edits = {"remedies.bias": step, "remedies.bias_amount": amount, "remedies.bias_model": ""}
    if remedies.bias_per_doubt:  # It would hold back the very call that is wanted.
        edits["remedies.bias_per_doubt"] = 0
    return Fix("bias_toward_call", edits, {"amount": amount})


def no_penalty(case: FaultyRun) -> Fix | None:
    penalty = case.decode.repetition_penalty or 1
    if penalty <= 1 or not _is_structured(case):
        return None
    return _sampling_fix(case, "no_penalty", repetition_penalty=1.0)


def cool_down(case: FaultyRun) -> Fix | None:
    temperature = case.decode.temperature
    is_cool = temperature is not None and temperature <= 0.2
    if is_cool or not _is_structured(case):
        return None
    return _sampling_fix(case, "cool_down", **_COOL)


def penalise_repeats(case: FaultyRun) -> Fix | None:
    """Offers a slightly higher penalty, though never for a call, whose syntax has to repeat itself."""
    old_penalty = max(1, case.decode.repetition_penalty or 1)
    penalty = round(old_penalty + 0.15, 2)
    if case.calling or penalty > 1.35:
        return None
    return _sampling_fix(case, "penalise_repeats", repetition_penalty=penalty)


def warm_up(case: FaultyRun) -> Fix | None:
    warmer = 0.3 if case.calling else 0.7
    temperature = case.decode.temperature
    if temperature is None or temperature >= warmer:
        return None
    return _sampling_fix(case, "warm_up", temperature=warmer)


def _sampling_fix(case: FaultyRun, name: str, **values: float) -> Fix | None:
    """Returns a fix that sets those of the decode parameters that the backend takes, if it takes any."""
    taken = {}
    for parameter, value in values.items():
        if case.takes(decode=Decode.model_validate({parameter: value})):
            taken[parameter] = value
    if not taken:
        return None
    # A tool turn that shares the chat profile gets its own, so that chat turns stay as they are.
    profile = "tool" if case.calling else "chat"
    edits = {f"decode.{profile}.{parameter}": value for parameter, value in taken.items()}
    return Fix(name, edits, taken)


def more_bits(case: FaultyRun) -> Fix | None:
    """Offers 8-bit weights, where the workbench itself converts the model and now does so to 4 bits or fewer."""
    if not converts(case.preset) or not low_bits(case.preset, case.run.model):
        return None
    return Fix("more_bits", {"backend.quantisation": "Q8_0"})


def remove_stop(case: FaultyRun) -> Fix | None:
    """Offers to remove the stop string that matched. If the server names none, every one that could have goes."""
    ending = case.rounds[-1].ending
    may_have_been_a_stop = ending.cause == "complete" and not ending.certain
    if ending.cause != "stop_sequence" and not may_have_been_a_stop:
        return None
    stops = [ending.stop] if ending.stop else _suspect_stops(case)
    quoted = [repr(stop) for stop in stops]
    return Fix("remove_stop", without_stops(case, stops), {"stops": quoted})


def _suspect_stops(case: FaultyRun) -> list[str]:
    """Returns the stop strings that were sent, except end tokens. The closer is a suspect only if it is alone."""
    request = case.rounds[-1].request
    sent = [stop for stop in stops_sent(request) if stop not in case.run.model.end_tokens]
    besides_the_closer = [stop for stop in sent if stop != case.format.closer]
    return besides_the_closer or sent


def without_stops(case: FaultyRun, stops: list[str]) -> Edits:
    """Returns edits that take these stop strings out of the decode profile, the remedies and the extra fields."""
    preset = case.preset
    unwanted = set(stops)
    edits: Edits = {}
    if unwanted.intersection(case.decode.stop):
        kept = [stop for stop in case.decode.stop if stop not in unwanted]
        edits |= case.decode_edits(stop=kept)

    # The remedies name kinds of stop, such as "closer". A kind goes if it yields an unwanted string.
    kept_layers = []
    for layer in preset.remedies.stops:
        with_only_this_layer = preset.edited({"remedies.stops": [layer]})
        if unwanted.isdisjoint(steering.stops(with_only_this_layer, case.run.model)):
            kept_layers.append(layer)
    if kept_layers != preset.remedies.stops:
        edits["remedies.stops"] = kept_layers

    extra_stops = stops_sent(preset.backend.extra)
    if unwanted.intersection(extra_stops):
        kept = [stop for stop in extra_stops if stop not in unwanted]
        edits["backend.extra"] = with_value(preset.backend.extra, "stop", kept or None)
    return edits


def stop_at_leaked_token(case: FaultyRun) -> Fix | None:
    """Offers a leaked token as a stop string if it follows the answer. A stop before that would leave nothing."""
    leak = case.findings[0]
    if leak.channel != "text" or leak.start is None:
        return None
    token = case.run.text[leak.start : leak.end].strip()
    if not token or token in case.decode.stop:
        return None
    before_token, _, _ = case.run.text.partition(token)
    follows_the_answer = before_token.strip() and _opening(case) in before_token
    if not follows_the_answer or not case.takes(decode=_A_STOP):
        return None
    edits = case.decode_edits(stop=[*case.decode.stop, token])
    return Fix("stop_at_leaked_token", edits, {"token": token})
