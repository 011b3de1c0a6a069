"""What an exported regression test checks, and how it says that the fix is applied."""

import json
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
from workbench.storage.preset_files import check_name, load_preset
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.types.vocabulary import USABLE

_FAULTS = sorted(code for code, kind in KINDS.items() if kind.family in ("leak", "syntax") or code == "call_not_parsed")
_END_CHARS = 16
_OPTIONS = ("backend", "decode", "recovery", "remedies", "parser")
_WHERE_A_KEY_GOES = ("backend.base_url", "backend.api_key_env")
_MAY_HOLD_THE_PROMPT = ("backend.extra", "remedies.prefill")


def for_request(run: Run, request: Json) -> dict[str, Any]:
    """`request` is the run's own, as a chat completion."""
    changes, usage = _changes_that_fix(run, request), run.rounds[0].usage
    return _checks(run) | {
        "asked": {"tools": tools_sent(request), "schema": schema_sent(request)},
        "counted": usage.prompt_tokens if "prompt_dropped" in faults(run) and usage.exact else None,
        "changes": json.dumps(changes) if changes else "",
    }


def for_preset(run: Run, *, is_trusted: bool, with_prompt: bool) -> dict[str, Any]:
    """Only a preset that was never saved has to be copied. A run that is not trusted is somebody else's record."""
    ran = run.preset or Preset()
    omitted: list[str] = [] if with_prompt else [*_MAY_HOLD_THE_PROMPT]
    if not is_trusted:
        ran = ran.edited(dict.fromkeys(_WHERE_A_KEY_GOES, ""))
        omitted += _WHERE_A_KEY_GOES
    # A path in somebody else's record must not make us read a file here.
    source = (is_trusted and run.preset_file) or ran.name
    try:
        saved = load_preset(source if is_trusted else check_name(source))
    except InputError:
        return _checks(run) | {"copy": ran.model_dump(exclude_defaults=True)}
    case = {
        "input": ran.input != saved.input and ran.input,
        "variables": {name: text for name, text in ran.variables.items() if saved.variables.get(name, text) != text},
        "messages": ran.prompt.messages != saved.prompt.messages
        and [turn.model_dump(exclude_none=True) for turn in ran.prompt.messages],
    }
    return _checks(run) | {
        "copy": None,
        "source": source,
        "case": {name: value for name, value in case.items() if value},
        "options": {path: values for path, values in _differences(saved, ran).items() if path not in omitted},
        "is_unsaved": ran.prompt.model_dump(exclude={"messages"}) != saved.prompt.model_dump(exclude={"messages"}),
    }


def _checks(run: Run) -> dict[str, Any]:
    """Where no finding shows the fault, the test looks for the reported reply itself."""
    may_end_at_a_stop = run.rounds and stops_sent(run.rounds[0].request) and not faults(run)
    is_suspect = run.inquiry.same_reply if run.inquiry else may_end_at_a_stop and stops_mid_sentence(run.text)
    return {
        "outcomes": [run.outcome] if run.usable else list(USABLE),
        "faults": _FAULTS,
        "reported": run.text.strip()[-_END_CHARS:] if is_suspect else "",
        "advice": run.inquiry.conclusions if run.inquiry else [run.verdict, *(fix.label for fix in fixes(run)[:1])],
    }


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
