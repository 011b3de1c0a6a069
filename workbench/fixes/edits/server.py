"""These edits are for a request that the server refused, ignored or did not finish."""

import re

from workbench.backends.apis.chat import CAP_FIELDS
from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import limit_stated, refuses_prefill
from workbench.backends.apis.values import without
from workbench.diagnosis.counts import Limits, Tally
from workbench.fixes.edits.budget import cap_edits
from workbench.fixes.edits.decoding import without_stops
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.fixes.edits.wording import with_tools_in_prompt

_REFUSALS = (400, 422)
_PROXY_TIME_OUTS = (504, 524)
"""A gateway in front of the server answers with these when it has waited too long. 524 is Cloudflare's."""
_SAMPLING = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "min_p": "min_p",
    "seed": "seed",
    "repetition_penalty": "repetition_penalty",
    "repeat_penalty": "repetition_penalty",
}
"""Each of these request fields comes from the decode parameter beside it."""
_SWITCHES: dict[str, Edits] = {
    "logprobs": {"probabilities": False},
    "top_logprobs": {"probabilities": False},
    "stream": {"backend.stream": False},
    "stream_options": {"backend.stream": False},
    "response_format": {"remedies.constrain": False},
    "json_schema": {"remedies.constrain": False},
    "tool_choice": {"prompt.tool_choice": "auto"},
    "chat_template": {"prompt.template": ""},
    "chat_template_kwargs": {"prompt.template_args": {}},
}
"""Each of these request fields is kept from being sent by the edit beside it."""


def drop_refused_fields(case: FaultyRun) -> Fix | None:
    """Offers to stop sending the fields that the server's error blames."""
    extra = case.preset.backend.extra
    named = _fields_named_in_error(case)
    # A server may list several unknown parameters at once. In any other error, only the first name is at fault.
    parameters = [name for name in named if name in _SAMPLING or name in extra]
    lists_parameters = bool(named) and named[0] in parameters
    refused = parameters if lists_parameters else named[:1]
    edits: Edits = {}
    for name in refused:
        if name not in extra:
            edits |= _not_sending(case, name)
    if any(name in extra for name in refused):
        edits["backend.extra"] = without(extra, *refused)
    return Fix("drop_refused_fields", edits, {"names": refused})


def _not_sending(case: FaultyRun, name: str) -> Edits:
    """Returns the edits that keep this field out of the request."""
    if name in _SAMPLING:
        profiles = ("chat", "tool") if case.preset.decode.tool else ("chat",)
        return {f"decode.{profile}.{_SAMPLING[name]}": None for profile in profiles}
    if name in CAP_FIELDS:
        return case.decode_edits(max_tokens=None)
    if name == "stop":
        return without_stops(case, stops_sent(case.round.request))
    if name == "tools":
        return with_tools_in_prompt(case)
    return _SWITCHES[name]


def _fields_named_in_error(case: FaultyRun) -> list[str]:
    """Returns the fields that were sent, that an edit can drop, and that a refusal names in its `param` or message."""
    if not case.failure or case.failure.status not in _REFUSALS:
        return []
    droppable = {*case.preset.backend.extra, *_SAMPLING, *CAP_FIELDS, *_SWITCHES, "stop", "tools"}
    words = re.findall(r"\w+", case.failure.param or case.failure.message, re.ASCII)
    return [word for word in dict.fromkeys(words) if word in droppable and word in case.round.request]


def no_prefill(case: FaultyRun) -> Fix | None:
    prefilled = case.round.seam and case.round.seam.by == "prefill"
    if not prefilled or not case.failure or not refuses_prefill(case.failure):
        return None
    return Fix("no_prefill", {"remedies.prefill": "", "recovery.continue_by": "ask"})


def cap_within_limit(case: FaultyRun) -> Fix | None:
    limit = limit_stated(case.failure.message) if case.failure else None
    if not limit or limit >= (case.round.budget.cap or 0):
        return None
    return Fix("cap_within_limit", cap_edits(case, limit), {"cap": limit})


def rename_cap(case: FaultyRun) -> Fix | None:
    """Offers to send the cap under its other name, where the server ignored it or refused its name."""
    cap = case.round.budget.cap
    unsent_names = [name for name in ("max_tokens", "max_completion_tokens") if name not in case.round.request]
    if not case.backend.transport or not cap or not unsent_names:
        return None
    was_ignored = Tally(case.round.signals.usage, Limits(cap), pieces=0).over_cap
    if not was_ignored and not _name_of_cap_was_refused(case):
        return None
    other_name = unsent_names[0]
    edits = case.decode_edits(max_tokens=None)
    edits["backend.extra"] = without(case.preset.backend.extra, *CAP_FIELDS) | {other_name: cap}
    return Fix("rename_cap", edits, {"name": other_name})


def _name_of_cap_was_refused(case: FaultyRun) -> bool:
    """Returns whether the error is about the cap's name, and not about its size."""
    failure = case.failure
    if not failure or limit_stated(failure.message):
        return False
    named = _fields_named_in_error(case)
    blames_the_cap = bool(named) and named[0] in CAP_FIELDS
    return blames_the_cap and "max_completion_tokens" in failure.message


def longer_time_out(case: FaultyRun) -> Fix | None:
    if not case.round.signals.timed_out:
        return None
    seconds = 3 * case.preset.backend.timeout
    return Fix("longer_time_out", {"backend.timeout": seconds}, {"seconds": seconds})


def stream(case: FaultyRun) -> Fix | None:
    """Offers streaming where a long silence may have ended the request."""
    may_be_a_time_out = case.round.signals.timed_out or not case.failure or case.failure.status in _PROXY_TIME_OUTS
    if not case.backend.transport or not may_be_a_time_out:
        return None
    return Fix("stream", {"backend.stream": True})


def no_stream(_: FaultyRun) -> Fix | None:
    return Fix("no_stream", {"backend.stream": False})
