"""This module decides what an exported regression test checks, and what it says about applying the fix.

An export is refused if its test could not fail on the run's fault, or could not pass once the advice is followed. The
error says what is missing.
"""

import json
from typing import Any

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import schema_sent, stops_sent, tools_sent, window_sent
from workbench.backends.choose import capabilities_of_run
from workbench.capture.rerun.faults import CUT, LOST_PROMPT, described, faults
from workbench.capture.rerun.room import tokens_read
from workbench.capture.rerun.trials import larger_cap
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.fixes.offers import fixes
from workbench.fixes.remedies import remedy
from workbench.fixes.setup.in_runs import setup_fix
from workbench.fixes.window import advice_for
from workbench.host.notices import notice
from workbench.messages import say
from workbench.storage.preset_files import check_name, load_preset
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.inquiry import Inquiry
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.types.vocabulary import USABLE
from workbench.views import rehearsal
from workbench.views.private import to_hand_on

_END_CHARS = 16
_OPTIONS = ("backend", "decode", "recovery", "remedies", "parser")
_WHERE_A_KEY_GOES = ("backend.base_url", "backend.api_key_env")
_MAY_HOLD_THE_PROMPT = ("backend.extra", "remedies.prefill")


def for_request(run: Run, request: Json, *, with_prompt: bool) -> dict[str, Any]:
    """Returns the values for the template of a test that sends a request. Raises InputError.

    `request` is the run's own, as a chat completion.
    """
    if not with_prompt:
        raise InputError(say("share.no_test.needs_prompt"))
    first = run.rounds[0]
    run_faults = faults(run)
    lost_prompt = LOST_PROMPT in run_faults
    is_about_the_window = lost_prompt or first.ending.cause == "context_full"
    can_set_window = bool(run.capture and APIS[run.capture.api].paths("window"))
    if is_about_the_window and can_set_window and window_sent(first.request):
        raise InputError(say("share.no_test.window_not_sent"))
    checks = _checks(run, fails=lost_prompt or rehearsal.fails_a_requests_test(run, request))
    if run_faults and not checks["fails"]:
        raise InputError(say("share.no_test.cannot_see", faults=[described(fault) for fault in run_faults]))
    changes = _changes_that_fix(run, request)
    advice = _advice(run)
    if is_about_the_window and can_set_window:
        advice = [*advice, say("share.test_window", advice=advice_for(run, first, api="chat").how)]
    return checks | {
        "advice": advice,
        "asked": {"tools": tools_sent(request), "schema": schema_sent(request)},
        "lost_prompt": lost_prompt,
        # This is the server's count of what it kept. The test wants a higher count, or a shorter prompt.
        "counted": tokens_read(run) if lost_prompt else None,
        "changes": json.dumps(changes) if changes else "",
        "proxy_mends": not lost_prompt and rehearsal.proxy_mends(run, request),
    }


def for_preset(run: Run, *, is_trusted: bool, with_prompt: bool) -> dict[str, Any]:
    """Returns the values for the template of a test that runs a preset. Raises InputError.

    `run` still has its prompt. One that is not trusted is somebody else's record.
    """
    preset = _preset_to_test(run, is_trusted=is_trusted)
    shows_the_prompt = preset["copy"] or preset["case"] or preset["options"].keys() & {*_MAY_HOLD_THE_PROMPT}
    if shows_the_prompt and not with_prompt:
        raise InputError(say("share.no_test.needs_saved_prompt"))
    advice = _advice(to_hand_on(run, with_prompt=with_prompt))
    return preset | _checks(run, fails=rehearsal.fails_a_presets_test(run)) | {"advice": advice}


def _preset_to_test(run: Run, *, is_trusted: bool) -> dict[str, Any]:
    """Returns the saved preset and how the run differed, or a copy where the saved one cannot stand for it."""
    ran = run.preset or Preset()
    omitted = () if is_trusted else _WHERE_A_KEY_GOES
    ran = ran.edited(dict.fromkeys(omitted, ""))
    copy = {"copy": ran.model_dump(exclude_defaults=True)}
    # A path in somebody else's record must not make us read a file here.
    source = run.preset_file if is_trusted and run.preset_file else ran.name
    try:
        saved = load_preset(source if is_trusted else check_name(source))
    except InputError:
        return copy
    options = {path: values for path, values in _differences(saved, ran).items() if path not in omitted}
    has_another_prompt = ran.prompt.model_dump(exclude={"messages"}) != saved.prompt.model_dump(exclude={"messages"})
    if has_another_prompt or _fix_only_undoes_options(run, saved):
        return copy
    return {"copy": None, "source": source, "case": _case(saved, ran), "options": options}


def _case(saved: Preset, ran: Preset) -> dict[str, Any]:
    """Returns the input, variables and messages that the run had in place of the saved preset's."""
    case: dict[str, Any] = {}
    if ran.input and ran.input != saved.input:
        case["input"] = ran.input
    variables = {name: text for name, text in ran.variables.items() if saved.variables.get(name, text) != text}
    if variables:
        case["variables"] = variables
    if ran.prompt.messages and ran.prompt.messages != saved.prompt.messages:
        case["messages"] = [turn.model_dump(exclude_none=True) for turn in ran.prompt.messages]
    return case


def _fix_only_undoes_options(run: Run, saved: Preset) -> bool:
    """Whether the first fix only sets options back to what the saved preset has.

    An option is a setting in which the run differed from the saved preset. The exported test applies it until that
    setting changes in the saved preset. Such a fix changes nothing there, so the test could never pass.
    """
    offered = fixes(run) if run.preset else []
    if not run.preset or not offered:
        return False
    fixed = run.preset.edited(offered[0].edits)
    edited = _differences(run.preset, fixed)
    return bool(edited) and not edited.keys() & _differences(saved, fixed).keys()


def _checks(run: Run, *, fails: bool) -> dict[str, Any]:
    """Returns what the test checks. Raises InputError.

    `fails` is whether the reply fails the checks that every test has.
    """
    ending = run.rounds[0].ending if run.rounds else None
    reported = _reported_end(run)
    stop = ending.stop if ending and ending.went_on else None
    fails = fails or bool(reported or stop)
    if not fails and _may_have_been_stopped(run) and not run.inquiry:
        raise InputError(say("share.no_test.needs_search", run=run.id))
    if not fails and not faults(run):
        notice(say("share.test_only_guards"))
    # Words may rightly become a call or JSON once a leak is mended, and a call may become words once nothing is lost.
    keeps_its_form = run.outcome == "data" or (run.outcome == "calls" and LOST_PROMPT not in faults(run))
    return {
        "outcomes": [run.outcome] if keeps_its_form else list(USABLE),
        "faults": rehearsal.FAULTS,
        "reported": reported,
        "stop": stop,
        "fails": fails,
    }


def _reported_end(run: Run) -> str:
    """Returns the last characters of the reported reply, with which the test forbids a new reply to end, or "".

    They are given where no finding shows the fault: a search found what causes that very reply, or, without a search, a
    stop string may have cut it in mid-sentence.
    """
    if run.inquiry:
        is_suspect = run.inquiry.same_reply and run.inquiry.names_a_cause
    else:
        is_suspect = _may_have_been_stopped(run) and stops_mid_sentence(run.text)
    return run.text.strip()[-_END_CHARS:] if is_suspect else ""


def _may_have_been_stopped(run: Run) -> bool:
    """Whether a reply is plain words with no fault, whose ending does not rule out a stop string."""
    if run.outcome != "text" or faults(run):
        return False
    first = run.rounds[0]
    return bool(stops_sent(first.request)) and (first.ending.cause == "stop_sequence" or not first.ending.certain)


def _advice(run: Run) -> list[str]:
    """Returns what a search proved, or else what the findings suggest."""
    if run.inquiry and run.inquiry.names_a_cause:
        return run.inquiry.conclusions
    if on_the_server := setup_fix(run):
        lines = [] if on_the_server.setting in on_the_server.how else on_the_server.setting.splitlines()
        return [run.verdict, on_the_server.how, *lines]
    offered = [fix.label for fix in fixes(run)[:1]]
    remedies = dict.fromkeys(remedy(found, run) for found in run.findings)
    return [run.verdict, *(offered or remedies)]


def _differences(saved: Preset, ran: Preset) -> dict[str, tuple[Any, Any]]:
    """Returns the preset's value and the run's, for each setting that an option changed."""
    old = _flat(saved.model_dump(include={*_OPTIONS}))
    new = _flat(ran.model_dump(include={*_OPTIONS}))
    return {path: (old.get(path), value) for path, value in new.items() if old.get(path) != value}


def _flat(values: Json, prefix: str = "") -> Json:
    """Returns a preset's settings by their dotted paths."""
    flat: Json = {}
    for name, value in values.items():
        is_a_section = isinstance(value, dict) and prefix in ("", "decode.")
        if is_a_section:
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _changes_that_fix(run: Run, request: Json) -> Json:
    """Returns the changes that a search proved, or else those the ending suggests. None removes a field."""
    first = run.rounds[0]
    better = request
    if proven := _proven_request(run):
        # The tools went into the prompt only to show that the server's parser is at fault.
        is_for_the_server = bool(tools_sent(request)) and not tools_sent(proven)
        if not is_for_the_server and not _window_is_the_fix(run):
            for name in ("max_tokens", "stop", "stream", "stream_options", "messages"):
                better = CHAT.with_setting(better, name, CHAT.setting(proven, name))
    elif CUT in faults(run) and first.ending.cause == "max_tokens":
        better = CHAT.with_setting(request, "max_tokens", larger_cap(first))
    elif _reported_end(run) or first.ending.went_on or any(found.code == "cut_by_stop" for found in first.findings):
        better = CHAT.with_setting(request, "stop", None)
    return {name: better.get(name) for name in {**request, **better} if better.get(name) != request.get(name)}


def _window_is_the_fix(run: Run) -> bool:
    """Whether a larger window mended the run. That rerun may have gone through another API, and so differ in form."""
    inquiry = run.inquiry or Inquiry()
    return any(trial.suspect == "window" and trial.run == inquiry.fixed_run for trial in inquiry.trials)


def _proven_request(run: Run) -> Json | None:
    """Returns the request of the rerun that showed the fix at work, as a chat completion."""
    fixed = Store().find(run.inquiry.fixed_run) if run.inquiry and run.inquiry.fixed_run else None
    if not fixed or not fixed.capture or not capabilities_of_run(fixed).transport:
        return None
    return APIS[fixed.capture.api].as_chat(fixed.rounds[0].request)
