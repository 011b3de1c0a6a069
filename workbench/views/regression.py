"""What an exported regression test checks, and how it says that the fix is applied."""

import json
from contextlib import suppress
from typing import Any

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import schema_sent, stops_sent, tools_sent
from workbench.backends.choose import capabilities_of_run
from workbench.capture.rerun.faults import CUT, faults
from workbench.capture.rerun.trials import larger_cap
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.fixes.offers import fixes
from workbench.parsing.findings import KINDS
from workbench.storage.preset_files import load_preset
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json

_FAULTS = sorted(code for code, kind in KINDS.items() if kind.family in ("leak", "syntax") or code == "call_not_parsed")
_OPTIONS = ("backend", "decode", "recovery", "remedies", "parser")


def for_request(run: Run, request: Json) -> dict[str, Any]:
    """`request` is the run's own, as a chat completion."""
    changes, first = _changes_that_fix(run, request), run.rounds[0]
    has_stops = bool(stops_sent(request)) and not first.ending.certain
    is_suspect = run.inquiry.same_reply if run.inquiry else has_stops and stops_mid_sentence(run.text)
    return {
        "asked": {"tools": tools_sent(request), "schema": schema_sent(request)},
        "outcomes": _wanted(run),
        "faults": _FAULTS,
        "reported": run.text.strip() if is_suspect else "",
        "counted": first.usage.prompt_tokens if "prompt_dropped" in faults(run) and first.usage.exact else None,
        "changes": json.dumps(changes) if changes else "",
        "advice": run.inquiry.conclusions if run.inquiry else [run.verdict],
    }


def for_preset(run: Run, handed: Run) -> dict[str, Any]:
    """`handed` is the run as it may be shown. Only a preset that was never saved has to be copied."""
    assert handed.preset
    source, ran = handed.preset_file or handed.preset.name, handed.preset
    values = {"outcomes": _wanted(run), "faults": _FAULTS, "advice": [fix.label for fix in fixes(run)[:1]]}
    with suppress(InputError):
        saved = load_preset(source)
        turns = [turn.model_dump(exclude_none=True) for turn in ran.prompt.messages]
        case = {
            "input": ran.input != saved.input and ran.input,
            "variables": {
                name: text for name, text in ran.variables.items() if saved.variables.get(name, text) != text
            },
            "messages": ran.prompt.messages != saved.prompt.messages and turns,
        }
        arguments = {name: value for name, value in case.items() if value}
        return values | {"source": source, "case": arguments, "options": _differences(saved, ran), "copy": None}
    return values | {"copy": ran.model_dump(exclude_defaults=True)}


def _differences(saved: Preset, ran: Preset) -> dict[str, tuple[Any, Any]]:
    """For each setting that an option changed, the preset's value and the run's."""
    old, new = (_flat(preset.model_dump(include={*_OPTIONS})) for preset in (saved, ran))
    return {path: (old.get(path), value) for path, value in new.items() if old.get(path) != value}


def _flat(values: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for name, value in values.items():
        is_a_section = isinstance(value, dict) and prefix in ("", "decode.")
        flat |= _flat(value, f"{prefix}{name}.") if is_a_section else {prefix + name: value}
    return flat


def _changes_that_fix(run: Run, request: Json) -> Json:
    """Those that a search for the cause proved, or else those that the ending suggests. None removes a field."""
    fixed = Store().find(run.inquiry.fixed_run) if run.inquiry and run.inquiry.fixed_run else None
    if fixed and fixed.capture and capabilities_of_run(fixed).transport:
        proven, better = APIS[fixed.capture.api].as_chat(fixed.rounds[0].request), request
        for name in ("max_tokens", "stop", "stream", "stream_options"):
            better = CHAT.with_setting(better, name, CHAT.setting(proven, name))
    elif CUT in faults(run) and run.rounds[0].ending.cause == "max_tokens":
        better = CHAT.with_setting(request, "max_tokens", larger_cap(run.rounds[0]))
    else:
        better = CHAT.with_setting(request, "stop", None)
    return {name: better.get(name) for name in {**request, **better} if better.get(name) != request.get(name)}


def _wanted(run: Run) -> list[str]:
    return [run.outcome] if run.usable else ["calls", "data", "text"]
