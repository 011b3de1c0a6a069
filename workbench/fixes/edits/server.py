"""Edits for a request that the server refused, ignored or did not finish."""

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
_SAMPLING = {
    **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "seed", "repetition_penalty")},
    "repeat_penalty": "repetition_penalty",
}
_SWITCHES: dict[str, Edits] = {
    **{name: {"probabilities": False} for name in ("logprobs", "top_logprobs")},
    **{name: {"backend.stream": False} for name in ("stream", "stream_options")},
    **{name: {"remedies.constrain": False} for name in ("response_format", "json_schema")},
    "tool_choice": {"prompt.tool_choice": "auto"},
    "chat_template": {"prompt.template": ""},
    "chat_template_kwargs": {"prompt.template_args": {}},
}
"""Request fields, and the edit that keeps each from being sent."""


def drop_refused_fields(case: FaultyRun) -> Fix | None:
    """A server may name several unknown parameters at once. Otherwise the first name is the culprit."""
    names = _refused(case)
    extra = case.preset.backend.extra
    unknown = [name for name in names if name in _SAMPLING or name in extra]
    names = unknown if names[:1] == unknown[:1] else names[:1]
    edits = {path: value for name in names if name not in extra for path, value in _not_sending(case, name).items()}
    if extra.keys() & names:
        edits["backend.extra"] = without(extra, *names)
    return Fix("drop_refused_fields", edits, {"names": names})


def _not_sending(case: FaultyRun, name: str) -> Edits:
    if name in _SAMPLING:
        profiles = ("chat", "tool") if case.preset.decode.tool else ("chat",)
        return {f"decode.{profile}.{_SAMPLING[name]}": None for profile in profiles}
    if name in CAP_FIELDS:
        return case.decode_edits(max_tokens=None)
    if name == "stop":
        return without_stops(case, stops_sent(case.round.request))
    return with_tools_in_prompt(case) if name == "tools" else _SWITCHES[name]


def _refused(case: FaultyRun) -> list[str]:
    """The request's fields that a 400 names, by its `param` or else in its message."""
    if not case.failure or case.failure.status not in _REFUSALS:
        return []
    ours = {*case.preset.backend.extra, *_SAMPLING, *CAP_FIELDS, *_SWITCHES, "stop", "tools"} & {*case.round.request}
    words = re.findall(r"\w+", case.failure.param or case.failure.message, re.ASCII)
    return [word for word in dict.fromkeys(words) if word in ours]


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
    """Where the server ignored the cap, or refused its name and not its size."""
    request = case.round.request
    failure = case.failure
    cap = case.round.budget.cap
    other = next((name for name in ("max_tokens", "max_completion_tokens") if name not in request), None)
    if not case.backend.transport or not cap or not other:
        return None
    ignored = Tally(case.round.signals.usage, Limits(cap), 0).over_cap
    refused = failure and not limit_stated(failure.message) and {*_refused(case)[:1]} & {*CAP_FIELDS}
    if not ignored and not (failure and refused and "max_completion_tokens" in failure.message):
        return None
    extra = without(case.preset.backend.extra, *CAP_FIELDS) | {other: cap}
    return Fix("rename_cap", case.decode_edits(max_tokens=None) | {"backend.extra": extra}, {"name": other})


def longer_time_out(case: FaultyRun) -> Fix | None:
    seconds = 3 * case.preset.backend.timeout
    fix = Fix("longer_time_out", {"backend.timeout": seconds}, {"seconds": seconds})
    return fix if case.round.signals.timed_out else None


def stream(case: FaultyRun) -> Fix | None:
    waited = case.round.signals.timed_out or not case.failure or case.failure.status in _PROXY_TIME_OUTS
    return Fix("stream", {"backend.stream": True}) if case.backend.transport and waited else None


def no_stream(_: FaultyRun) -> Fix | None:
    return Fix("no_stream", {"backend.stream": False})
