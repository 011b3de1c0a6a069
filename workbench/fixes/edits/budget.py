"""Edits for a reply that ran out of room."""

from dataclasses import replace

from workbench.backends.apis.chat import CAP_FIELDS
from workbench.backends.apis.stop_words import window_stated
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.messages import say
from workbench.prompt.budget import room
from workbench.prompt.toolset import Toolset

_CAP_STEP = 32
_SMALL_MARGIN = 16


def raise_cap(case: FaultyRun) -> Fix | None:
    return _larger_cap(case) if any(one.ending.cause == "max_tokens" for one in case.rounds) else None


def send_a_cap(case: FaultyRun) -> Fix | None:
    fix = None if case.round.budget.cap else _larger_cap(case)
    return fix and replace(fix, name="send_a_cap")


def cap_behind_error(case: FaultyRun) -> Fix | None:
    """Servers fail to parse a character or a call that the cap has split, which leaves the ending in doubt."""
    fix = None if case.round.ending.certain or not case.round.budget.cap else _larger_cap(case)
    return fix and replace(fix, name="cap_behind_error")


def _larger_cap(case: FaultyRun) -> Fix | None:
    if case.found("repetition_loop") or any(one.ending.cause == "context_full" for one in case.rounds):
        return None
    old = case.round.budget.cap or 0
    written = max(old, sum(one.usage.completion_tokens or 0 for one in case.rounds))
    whole = case.run.outcome != "truncated" and case.rounds[-1].ending.cause in ("complete", "stop_sequence")
    wanted = written * 2 if whole else max(written * 3, 256)
    limits = (-(-wanted // _CAP_STEP) * _CAP_STEP, room(case.rounds[0].budget), case.backend.output_limit)
    cap = min(limit for limit in limits if limit is not None)
    if cap <= old or (not whole and cap <= written):
        return None
    return Fix("cap_for_whole_reply" if whole else "raise_cap", cap_edits(case, cap), {"cap": cap, "written": written})


def lower_cap(case: FaultyRun) -> Fix | None:
    """For servers that refuse a request whose prompt and cap together pass the window."""
    budget = case.round.budget
    if not case.failure or not budget.cap or not (window := window_stated(case.round.raw) or budget.window):
        return None
    cap = window - budget.prompt - (_SMALL_MARGIN if budget.exact else max(_SMALL_MARGIN, budget.prompt // 4))
    return Fix("lower_cap", cap_edits(case, cap), {"cap": cap}) if 0 < cap < budget.cap else None


def cap_edits(case: FaultyRun, cap: int) -> Edits:
    """An extra request field outranks the profile's cap."""
    in_extra = {f"backend.extra.{name}": cap for name in CAP_FIELDS if name in case.preset.backend.extra}
    return in_extra if in_extra and case.backend.transport else case.decode_edits(max_tokens=cap)


def larger_window(case: FaultyRun) -> Fix | None:
    window = case.round.budget.window
    if not case.backend.sets_window or not window or case.found("repetition_loop"):
        return None
    larger = 2 * max(window, case.round.budget.prompt)
    return Fix("larger_window", {"backend.context": larger}, {"size": larger})


def smaller_margin(case: FaultyRun) -> Fix | None:
    budget = case.round.budget
    if not budget.auto or not budget.exact or budget.margin <= 2 * _SMALL_MARGIN or case.failure:
        return None
    params = {"margin": _SMALL_MARGIN, "spare": budget.margin - _SMALL_MARGIN}
    return Fix("smaller_margin", {"backend.margin": _SMALL_MARGIN}, params)


def go_on(case: FaultyRun) -> Fix | None:
    recovery = case.preset.recovery
    last = case.rounds[-1]
    unfinished = case.round is last and case.run.outcome == "truncated" and not last.signals.timed_out
    if not unfinished or not last.kept_text or last.tool_calls or case.found("repetition_loop"):
        return None
    rounds = max(3, recovery.max_rounds * (2 if recovery.on_cut == "continue" else 1))
    cost = () if case.backend.resumes_by == "tokens" else (say("fixes.note.sent_again"),)
    return Fix("go_on", {"recovery.on_cut": "continue", "recovery.max_rounds": rounds}, {"rounds": rounds}, cost)


def retry_a_cut(case: FaultyRun) -> Fix | None:
    return Fix("retry_a_cut", {"recovery.on_cut": "retry", "recovery.retries": case.preset.recovery.retries or 2})


def resume_exactly(case: FaultyRun) -> Fix | None:
    return Fix(f"resume_by_{case.backend.resumes_by}", {"recovery.continue_by": "auto"}) if case.takes_prefill else None


def slim_tools(case: FaultyRun) -> Fix | None:
    tools = case.preset.prompt.offered_tools()
    if not tools or (case.tools_in_field and Toolset.of(tools, slim=True).shown == tools):
        return None
    return Fix("slim_tools", {"remedies.slim_tools": True})


def fewer_examples(case: FaultyRun) -> Fix | None:
    examples = case.preset.prompt.examples
    active = [index for index, example in enumerate(examples) if example.enabled]
    dropped = active[len(active) // 2 :]
    edited = [one.model_dump() | {"enabled": one.enabled and at not in dropped} for at, one in enumerate(examples)]
    return Fix("fewer_examples", {"prompt.examples": edited}, {"dropped": len(dropped), "total": len(active)})


def fewer_messages(case: FaultyRun) -> Fix | None:
    """Cuts before a user's turn, so that no tool result loses its call."""
    messages = case.preset.prompt.messages
    starts = [at for at, message in enumerate(messages) if at and message.role == "user"]
    if case.preset.input:
        starts.append(len(messages))
    first = next((at for at in starts if 2 * at >= len(messages)), max(starts, default=0))
    kept = [message.model_dump() for at, message in enumerate(messages) if at >= first or message.role == "system"]
    return Fix("fewer_messages", {"prompt.messages": kept}, {"kept": len(kept), "total": len(messages)})


def no_thinking(case: FaultyRun) -> Fix | None:
    template = case.preset.prompt.template or case.run.model.template
    off = {"enable_thinking": False}
    thought = case.run.reasoning or case.rounds[0].in_reasoning or case.found("reasoning_leak")
    if not thought or (template and "enable_thinking" not in template) or not case.takes(template_args=off):
        return None
    return Fix("no_thinking", {"prompt.template_args.enable_thinking": False})
