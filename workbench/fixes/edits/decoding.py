"""Edits to how tokens are chosen: prefill, bias, a constraint, sampling and stops."""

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


def prefill(case: FaultyRun) -> Fix | None:
    start = _start(case)
    constrained_by_server = case.preset.remedies.constrain and not case.backend.grammar
    if not start or not case.takes_prefill or case.rounds[0].in_reasoning or constrained_by_server:
        return None
    if case.run.text.lstrip().startswith(start):
        return None
    edits: Edits = {"remedies.prefill": start}
    notes: list[Message] = []
    if case.calling and case.format.decline is None and case.preset.prompt.tool_choice == "auto":
        notes.append(say("fixes.note.cannot_decline"))
    if stop := stop_at_closer(case):
        edits |= stop.edits
        notes.append(say("fixes.note.stops_at_closer"))
    return Fix("prefill", edits, {"start": start.strip()}, tuple(notes))


def _start(case: FaultyRun) -> str:
    """What every right reply begins with, if that is known."""
    prompt = case.preset.prompt
    form = case.format
    if case.wants_data:
        return {"object": "{", "array": "["}.get(str((prompt.wanted_schema() or {}).get("type")), "")
    template_has_it = form.opener in (prompt.template or case.run.model.template or "")
    if not case.calling or case.server_reads_calls or (case.tools_in_field and not template_has_it):
        return ""
    return form.opener or form.start.lstrip()[:1]


def stop_at_closer(case: FaultyRun) -> Fix | None:
    form = case.format
    layers = case.preset.remedies.stops
    goes_on = case.calling and form.closer and case.run.text.partition(form.closer)[2].strip()
    several = not form.section.opener and (form.several or len(case.run.calls) > 1)
    if not goes_on or several or "closer" in layers or not case.takes(decode=_A_STOP):
        return None
    return Fix("stop_at_closer", {"remedies.stops": [*layers, "closer"]}, {"closer": form.closer})


def constrain(case: FaultyRun) -> Fix | None:
    """A grammar leaves a reply free that does not start with the opener, unless a call is required."""
    if case.calling and case.server_reads_calls:
        return force_call(case)
    if not (case.calling or case.wants_data) or not case.takes_schema:
        return None
    free = case.calling and case.preset.prompt.tool_choice == "auto" and case.format.decline is None
    if free and case.backend.grammar and not case.run.text.lstrip().startswith(case.format.opener):
        return force_call(case)
    return Fix("constrain_calls" if case.calling else "constrain_data", _constrained(case))


def force_call(case: FaultyRun) -> Fix | None:
    by_server = case.tools_in_field and case.backend.tool_choice
    if not case.calling or not (by_server or case.takes_schema):
        return None
    edits = {"prompt.tool_choice": "required"} | ({} if by_server else _constrained(case))
    return Fix("force_call", edits, notes=(say("fixes.note.cannot_decline"),))


def _constrained(case: FaultyRun) -> Edits:
    """A server's constraint starts at the first new token, so it does not go with a prefill."""
    clashes = case.preset.remedies.prefill and not case.backend.grammar
    return {"remedies.constrain": True} | ({"remedies.prefill": ""} if clashes else {})


def bias_toward_call(case: FaultyRun) -> Fix | None:
    remedies = case.preset.remedies
    if not case.backend.one_step_bias or not case.calling or not _start(case):
        return None
    amount = _BIAS_STEP + (0 if remedies.bias == "off" else max(0, remedies.bias_amount))
    step = "first_token" if case.format.decline is None else "call_or_decline"
    edits = {"remedies.bias": step, "remedies.bias_amount": amount, "remedies.bias_model": ""}
    return Fix("bias_toward_call", edits, {"amount": amount})


def no_penalty(case: FaultyRun) -> Fix | None:
    penalised = (case.decode.repetition_penalty or 1) > 1 and (case.calling or case.wants_data)
    return _sampling(case, "no_penalty", repetition_penalty=1.0) if penalised else None


def cool_down(case: FaultyRun) -> Fix | None:
    warm = case.decode.temperature is None or case.decode.temperature > 0.2
    return _sampling(case, "cool_down", **_COOL) if warm and (case.calling or case.wants_data) else None


def penalise_repeats(case: FaultyRun) -> Fix | None:
    penalty = round(max(1, case.decode.repetition_penalty or 1) + 0.15, 2)
    return None if case.calling or penalty > 1.35 else _sampling(case, "penalise_repeats", repetition_penalty=penalty)


def warm_up(case: FaultyRun) -> Fix | None:
    warmer = 0.3 if case.calling else 0.7
    cold = case.decode.temperature is not None and case.decode.temperature < warmer
    return _sampling(case, "warm_up", temperature=warmer) if cold else None


def _sampling(case: FaultyRun, name: str, **values: float) -> Fix | None:
    """A tool turn that shares the chat profile gets its own, so that chat turns stay as they are."""
    taken = {one: value for one, value in values.items() if case.takes(decode=Decode.model_validate({one: value}))}
    profile = "tool" if case.calling else "chat"
    return Fix(name, {f"decode.{profile}.{one}": value for one, value in taken.items()}, taken) if taken else None


def more_bits(case: FaultyRun) -> Fix | None:
    rounded = converts(case.preset) and low_bits(case.preset, case.run.model)
    return Fix("more_bits", {"backend.quantisation": "Q8_0"}) if rounded else None


def remove_stop(case: FaultyRun) -> Fix | None:
    """Where the server does not name the string that matched, every one that could have goes."""
    last = case.rounds[-1]
    if last.ending.cause != "stop_sequence" and (last.ending.cause != "complete" or last.ending.certain):
        return None
    sent = [stop for stop in stops_sent(last.request) if stop not in case.run.model.end_tokens]
    guilty = [last.ending.stop] if last.ending.stop else [stop for stop in sent if stop != case.format.closer] or sent
    return Fix("remove_stop", without_stops(case, guilty), {"stops": [*map(repr, guilty)]})


def without_stops(case: FaultyRun, stops: list[str]) -> Edits:
    """Wherever they come from: the profile, a remedy or an extra request field."""
    preset = case.preset
    unwanted = set(stops)
    edits = Edits()
    if unwanted & {*case.decode.stop}:
        edits |= case.decode_edits(stop=[stop for stop in case.decode.stop if stop not in unwanted])
    layers = [
        layer
        for layer in preset.remedies.stops
        if not unwanted & {*steering.stops(preset.edited({"remedies.stops": [layer]}), case.run.model)}
    ]
    if layers != preset.remedies.stops:
        edits["remedies.stops"] = layers
    if unwanted & {*(extra := stops_sent(preset.backend.extra))}:
        kept = [stop for stop in extra if stop not in unwanted]
        edits["backend.extra"] = with_value(preset.backend.extra, "stop", kept or None)
    return edits


def stop_at_leaked_token(case: FaultyRun) -> Fix | None:
    """Only a token that follows the answer, since a stop before it would leave nothing."""
    first = case.findings[0]
    text = case.run.text
    if first.channel != "text" or first.start is None or not (token := text[first.start : first.end].strip()):
        return None
    before = text.partition(token)[0]
    if not before.strip() or _start(case) not in before or token in case.decode.stop or not case.takes(decode=_A_STOP):
        return None
    return Fix("stop_at_leaked_token", case.decode_edits(stop=[*case.decode.stop, token]), {"token": token})
