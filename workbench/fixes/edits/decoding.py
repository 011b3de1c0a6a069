"""Edits to how tokens are chosen: prefill, bias, a constraint, sampling and stops."""

from typing import Any

from workbench.diagnosis.request import stops_sent
from workbench.fixes.edits.faulty_run import FaultyRun, Fix
from workbench.lint.checks.model import converts, low_bits
from workbench.prompt.steering import layered_stops
from workbench.types.preset import Decode

_CANNOT_DECLINE = "The model can then no longer decline: it calls a tool even when none fits."
_COOL = {"temperature": 0.1, "top_p": 0.9}
_BIAS_STEP = 4


def prefill(case: FaultyRun) -> Fix | None:
    form, start = case.preset.prompt.call, _start(case)
    constrained_by_server = case.preset.remedies.constrain and not case.local
    if not start or not case.takes_prefill or case.rounds[0].in_reasoning or constrained_by_server:
        return None
    if case.run.text.lstrip().startswith(start):
        return None
    why = "The reply has then already begun, so nothing can come before it."
    edits: dict[str, Any] = {"remedies.prefill": start}
    if case.calling and not form.as_list and case.preset.prompt.tool_choice == "auto":
        why += f" {_CANNOT_DECLINE}"
    if _goes_on_after_call(case) and (stop := stop_at_closer(case)):
        why, edits = f"{why} It also stops at the closer.", edits | stop.edits
    return Fix(f"Start with {start.strip()}", why, edits)


def _start(case: FaultyRun) -> str:
    """What every right reply begins with, if that is known."""
    prompt = case.preset.prompt
    if case.wants_data:
        return {"object": "{", "array": "["}.get(str((prompt.wanted_schema() or {}).get("type")), "")
    opener = prompt.call.opener or ("[" if prompt.call.as_list else "{")
    left_to_template = prompt.tools_in == "field" and not (case.local and opener in (case.run.model.template or ""))
    return opener if case.calling and not left_to_template else ""


def stop_at_closer(case: FaultyRun) -> Fix | None:
    form, layers = case.preset.prompt.call, case.preset.remedies.stops
    several = not form.as_list and (form.several or len(case.run.calls) > 1)
    if not _goes_on_after_call(case) or several or "closer" in layers or not case.takes(decode=Decode(stop=["."])):
        return None
    why = "The reply ends with its first call. The closer is stripped, so your parser must not need it."
    return Fix(f"Stop at {form.closer.strip()}", why, {"remedies.stops": [*layers, "closer"]})


def _goes_on_after_call(case: FaultyRun) -> bool:
    closer = case.preset.prompt.call.closer.strip()
    return bool(case.calling and closer and case.run.text.partition(closer)[2].strip())


def constrain(case: FaultyRun) -> Fix | None:
    """A local grammar leaves a reply free that does not start with the opener, unless a call is required."""
    prompt = case.preset.prompt
    if case.calling and prompt.tools_in == "field" and not case.local:
        return force_call(case)
    if not (case.calling or case.wants_data) or not case.takes_schema:
        return None
    free = case.calling and prompt.tool_choice == "auto" and not prompt.call.as_list
    if free and case.local and not case.run.text.lstrip().startswith(prompt.call.opener.strip()):
        return force_call(case)
    why = "Only tokens that keep to the schema can be chosen. The values can still be wrong."
    return Fix(f"Constrain decoding to the {'tools' if case.calling else 'schema'}", why, _constrained(case))


def force_call(case: FaultyRun) -> Fix | None:
    by_server = case.preset.prompt.tools_in == "field" and case.takes_tool_choice
    if not case.calling or not (by_server or case.takes_schema):
        return None
    edits = {"prompt.tool_choice": "required"} | ({} if by_server else _constrained(case))
    return Fix("Force a call", f"Every reply is then a well-formed call. {_CANNOT_DECLINE}", edits)


def _constrained(case: FaultyRun) -> dict[str, Any]:
    """A server's constraint starts at the first new token, so it does not go with a prefill."""
    clashes = case.preset.remedies.prefill and not case.local
    return {"remedies.constrain": True} | ({"remedies.prefill": ""} if clashes else {})


def bias_toward_call(case: FaultyRun) -> Fix | None:
    remedies = case.preset.remedies
    if not case.local or not case.calling or not _start(case):
        return None
    amount = _BIAS_STEP + (0 if remedies.bias == "off" else max(0, remedies.bias_amount))
    step = "call_or_decline" if case.preset.prompt.call.as_list else "first_token"
    why = "Only the step that decides is pushed. The model can still decline, but calls more often when it should not."
    return Fix(f"Bias toward a call by {amount:g}", why, {"remedies.bias": step, "remedies.bias_amount": amount})


def no_penalty(case: FaultyRun) -> Fix | None:
    penalised = (case.decode.repetition_penalty or 1) > 1 and case.takes(decode=Decode(repetition_penalty=1.1))
    if not penalised or not (case.calling or case.wants_data):
        return None
    why = "Quotes, braces and the closing tag all repeat earlier tokens, so a penalty pushes the model off them."
    return Fix("Set the repetition penalty to 1.0", why, _for_this_turn(case, {"repetition_penalty": 1.0}))


def cool_down(case: FaultyRun) -> Fix | None:
    temperature = case.decode.temperature
    if not (case.calling or case.wants_data) or (temperature is not None and temperature <= 0.2):
        return None
    why = "An unlikely token is then hardly ever drawn. Replies vary less."
    return Fix(f"Lower the temperature to {_COOL['temperature']}", why, _for_this_turn(case, _COOL))


def penalise_repeats(case: FaultyRun) -> Fix | None:
    penalty = round(max(1, case.decode.repetition_penalty or 1) + 0.15, 2)
    if case.calling or penalty > 1.35 or not case.takes(decode=Decode(repetition_penalty=penalty)):
        return None
    why = "Tokens that were just written become less likely. That also wears on code, JSON and names."
    return Fix(f"Set the repetition penalty to {penalty}", why, _for_this_turn(case, {"repetition_penalty": penalty}))


def warm_up(case: FaultyRun) -> Fix | None:
    warmer = 0.3 if case.calling else 0.7
    if case.decode.temperature is None or case.decode.temperature >= warmer:
        return None
    why = "Near-greedy decoding has no way out of a loop. Replies vary more."
    return Fix(f"Raise the temperature to {warmer}", why, _for_this_turn(case, {"temperature": warmer}))


def _for_this_turn(case: FaultyRun, values: dict[str, float]) -> dict[str, Any]:
    """A tool turn that shares the chat profile gets its own, so that chat turns stay as they are."""
    if case.calling and not case.preset.decode.tool:
        return {"decode.tool": case.decode.model_dump(exclude_defaults=True) | values}
    return {f"{case.profile}.{name}": value for name, value in values.items()}


def more_bits(case: FaultyRun) -> Fix | None:
    if not converts(case.preset) or not low_bits(case.preset, case.run.model):
        return None
    why = "Less rounding means fewer slips in syntax. The model is converted again, and takes twice the memory."
    return Fix("Quantise to Q8_0", why, {"backend.quantisation": "Q8_0"})


def remove_stop(case: FaultyRun) -> Fix | None:
    """Where the server does not name the string that matched, every one that could have goes."""
    preset, last, end_tokens = case.preset, case.rounds[-1], case.run.model.end_tokens
    if last.ending.cause != "stop_sequence" and (last.ending.cause != "complete" or last.ending.certain):
        return None
    sent = [stop for stop in stops_sent(last.request) if stop not in end_tokens]
    others = [stop for stop in sent if stop != preset.prompt.call.closer.strip()]
    guilty = [last.ending.stop] if last.ending.stop else others or sent
    edits = without_stops(case, guilty)
    why = "It ended the reply before that was whole. A stop string matches anywhere, also in values and reasoning."
    return Fix(f"Remove the stop {', '.join(map(repr, guilty))}", why, edits)


def without_stops(case: FaultyRun, stops: list[str]) -> dict[str, Any]:
    """Wherever they come from: the profile, a remedy or an extra request field."""
    preset, edits = case.preset, dict[str, Any]()
    if set(stops) & {*case.decode.stop}:
        edits[f"{case.profile}.stop"] = [stop for stop in case.decode.stop if stop not in stops]
    layers = [
        layer
        for layer in preset.remedies.stops
        if not set(stops) & {*layered_stops(preset.edited({"remedies.stops": [layer]}), case.run.model.end_tokens)}
    ]
    if layers != preset.remedies.stops:
        edits["remedies.stops"] = layers
    if set(stops) & {*(extra := stops_sent(preset.backend.extra))}:
        others = {name: value for name, value in preset.backend.extra.items() if name != "stop"}
        kept = [stop for stop in extra if stop not in stops]
        edits["backend.extra"] = others | ({"stop": kept} if kept else {})
    return edits


def stop_at_leaked_token(case: FaultyRun) -> Fix | None:
    """Only a token that follows the answer, since a stop before it would leave nothing."""
    first, text = case.findings[0], case.run.text
    if first.channel != "text" or first.start is None or not (token := text[first.start : first.end].strip()):
        return None
    before = text.partition(token)[0]
    answer_is_later = _start(case) and _start(case).strip() not in before
    if not before.strip() or answer_is_later or token in case.decode.stop or not case.takes(decode=Decode(stop=["."])):
        return None
    why = "The backend does not treat this token as the end of the turn. Anything after it is dropped."
    return Fix(f"Stop at {token}", why, {f"{case.profile}.stop": [*case.decode.stop, token]})
