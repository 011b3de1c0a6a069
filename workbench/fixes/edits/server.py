"""Edits for a request that the server refused, ignored or did not finish."""

import re
from collections.abc import Callable
from typing import Any

from workbench.diagnosis.request import CAP_FIELDS, stops_sent
from workbench.fixes.edits.budget import cap_edits
from workbench.fixes.edits.decoding import without_stops
from workbench.fixes.edits.faulty_run import FaultyRun, Fix

_REFUSALS = (400, 422)
_PROXY_TIME_OUTS = (504, 524)
_STATED_LIMIT = re.compile(
    r"(?:at most|maximum(?: value)?(?: is| of)?|less than or equal to|<=|\[1,)\s*`?(\d+)", re.IGNORECASE
)

_Edits = Callable[[FaultyRun], dict[str, Any]]


def _unset(parameter: str) -> _Edits:
    return lambda case: {f"{case.profile}.{parameter}": None}


_SOURCES: dict[tuple[str, ...], _Edits] = {
    **{(name,): _unset(name) for name in ("temperature", "top_p", "top_k", "min_p", "seed")},
    ("repetition_penalty", "repeat_penalty"): _unset("repetition_penalty"),
    CAP_FIELDS: _unset("max_tokens"),
    ("stop",): lambda case: without_stops(case, stops_sent(case.round.request)),
    ("logprobs", "top_logprobs"): lambda _: {"probabilities": False},
    ("stream", "stream_options"): lambda _: {"backend.stream": False},
    ("response_format", "json_schema", "grammar", "structured_outputs"): lambda _: {"remedies.constrain": False},
    ("tools", "tool_choice"): lambda _: {"prompt.tools_in": "system"},
    ("chat_template",): lambda _: {"prompt.template": ""},
    ("chat_template_kwargs",): lambda _: {"prompt.template_args": {}},
    ("continue_final_message", "add_generation_prompt"): lambda _: {
        "remedies.prefill": "",
        "recovery.continue_by": "ask",
    },
}
"""Request fields, and the edit that keeps them from being sent."""


def drop_refused_field(case: FaultyRun) -> Fix | None:
    name, extra = _refused(case), case.preset.backend.extra
    if name in extra:
        edits: dict[str, Any] = {"backend.extra": {key: value for key, value in extra.items() if key != name}}
    else:
        edits = next((source(case) for names, source in _SOURCES.items() if name in names), {})
    return Fix(f"Stop sending {name}", "The server refused the request for it. Its own default then applies.", edits)


def cap_within_limit(case: FaultyRun) -> Fix | None:
    failure, cap = case.round.signals.failure, case.round.budget.cap
    limit = _STATED_LIMIT.search(failure.message) if failure and _refused(case) in CAP_FIELDS else None
    if not limit or not cap or int(limit[1]) >= cap:
        return None
    why = "That is the largest cap that the server accepts."
    return Fix(f"Lower max_tokens to {int(limit[1]):,}", why, cap_edits(case, int(limit[1])))


def rename_cap(case: FaultyRun) -> Fix | None:
    """Where the server ignored the cap, or refused it and named the field that it wants."""
    request, failure, cap = case.round.request, case.round.signals.failure, case.round.budget.cap
    other = next((name for name in ("max_tokens", "max_completion_tokens") if name not in request), None)
    if case.local or not cap or not other:
        return None
    ignored = any("ignored the cap" in found.message for found in case.findings)
    if not ignored and not (failure and other in failure.message and _refused(case) in CAP_FIELDS):
        return None
    extra = {name: value for name, value in case.preset.backend.extra.items() if name not in CAP_FIELDS}
    why = "The server does not know the name that was sent. As an extra field, this cap holds for every turn."
    edits = {f"{case.profile}.max_tokens": None, "backend.extra": extra | {other: cap}}
    return Fix(f"Send the cap as {other}", why, edits)


def _refused(case: FaultyRun) -> str:
    """The request field that a 400 names, by its `param` or else first in its message."""
    failure, request = case.round.signals.failure, case.round.request
    if not failure or failure.status not in _REFUSALS:
        return ""
    ours = {*case.preset.backend.extra, *(name for names in _SOURCES for name in names)}
    words = re.findall(r"\w+", failure.param or failure.message, re.ASCII)
    return next((word for word in words if word in request and word in ours), "")


def longer_time_out(case: FaultyRun) -> Fix | None:
    seconds = 3 * case.preset.backend.timeout
    if "time-out" not in case.round.signals.broke:
        return None
    why = "The round was given up after a silence. A slow model may only have been reading the prompt."
    return Fix(f"Raise the time-out to {seconds:g} s", why, {"backend.timeout": seconds})


def stream(case: FaultyRun) -> Fix | None:
    failure = case.round.signals.failure
    if case.local or (failure and failure.status not in _PROXY_TIME_OUTS):
        return None
    why = "An unstreamed reply is silent until it is whole, and proxies and time-outs end silent connections."
    return Fix("Switch streaming on", why, {"backend.stream": True})
