"""Edits for a reply that ran out of room."""

from typing import Any

from workbench.diagnosis.request import CAP_FIELDS
from workbench.fixes.edits.faulty_run import FaultyRun, Fix
from workbench.prompt.budget import room
from workbench.prompt.toolset import Toolset

_CAP_STEP = 32
_SMALL_MARGIN = 16


def raise_cap(case: FaultyRun) -> Fix | None:
    if case.found("repetition_loop") or any(one.ending.cause == "context_full" for one in case.rounds):
        return None
    old = case.round.budget.cap or 0
    written = max(old, sum(one.usage.completion_tokens or 0 for one in case.rounds))
    whole = case.run.outcome != "truncated" and case.rounds[-1].ending.cause in ("complete", "stop_sequence")
    wanted = written * 2 if whole else max(written * 3, 256)
    cap = -(-wanted // _CAP_STEP) * _CAP_STEP
    if (left := room(case.rounds[0].budget)) is not None:
        cap = min(cap, left)
    if cap <= old or (not whole and cap <= written):
        return None
    need = f"The reply {'took about' if whole else 'was unfinished after'} {written:,} tokens"
    return Fix(f"Raise max_tokens to {cap:,}", f"{need}. A cap costs nothing until it is used.", cap_edits(case, cap))


def send_a_cap(case: FaultyRun) -> Fix | None:
    fix = None if case.round.budget.cap else raise_cap(case)
    why = "No cap was sent, so the server may have used a low default of its own."
    return fix and Fix(fix.label.replace("Raise", "Set"), why, fix.edits)


def cap_behind_error(case: FaultyRun) -> Fix | None:
    """Servers fail to parse a character or a call that the cap has split, which leaves the ending in doubt."""
    fix = None if case.round.ending.certain or not case.round.budget.cap else raise_cap(case)
    return fix and Fix(fix.label, "A cap that falls inside a character or a call gives this error.", fix.edits)


def lower_cap(case: FaultyRun) -> Fix | None:
    """For servers that refuse a request whose prompt and cap together pass the window."""
    budget = case.round.budget
    if not (case.round.signals.failure and budget.cap and budget.window):
        return None
    cap = budget.window - budget.prompt - (_SMALL_MARGIN if budget.exact else max(_SMALL_MARGIN, budget.prompt // 4))
    why = "The prompt fits, but the server counts the cap against the window too."
    return Fix(f"Lower max_tokens to {cap:,}", why, cap_edits(case, cap)) if 0 < cap < budget.cap else None


def cap_edits(case: FaultyRun, cap: int) -> dict[str, Any]:
    """An extra request field outranks the profile's cap."""
    in_extra = {f"backend.extra.{name}": cap for name in CAP_FIELDS if name in case.preset.backend.extra}
    return in_extra if in_extra and not case.local else {f"{case.profile}.max_tokens": cap}


def larger_window(case: FaultyRun) -> Fix | None:
    window = case.round.budget.window
    if not case.local or not window or case.found("repetition_loop"):
        return None
    larger = 2 * max(window, case.round.budget.prompt)
    why = "The window was full. A larger one takes more memory, and past its trained size a model writes worse."
    return Fix(f"Raise the window to {larger:,}", why, {"backend.context": larger})


def smaller_margin(case: FaultyRun) -> Fix | None:
    budget = case.round.budget
    if not budget.auto or not budget.exact or budget.margin <= 2 * _SMALL_MARGIN or case.round.signals.failure:
        return None
    why = f"The prompt is counted exactly, so {budget.margin - _SMALL_MARGIN:,} spare tokens can go to the reply."
    return Fix(f"Lower the margin to {_SMALL_MARGIN}", why, {"backend.margin": _SMALL_MARGIN})


def go_on(case: FaultyRun) -> Fix | None:
    recovery, last = case.preset.recovery, case.rounds[-1]
    unfinished = case.round is last and case.run.outcome == "truncated"
    if not unfinished or not case.run.text or last.tool_calls or case.found("repetition_loop"):
        return None
    rounds = max(3, recovery.max_rounds * (2 if recovery.on_cut == "continue" else 1))
    cost = "" if case.local else " Each round sends the prompt and the text so far again."
    edits = {"recovery.on_cut": "continue", "recovery.max_rounds": rounds}
    return Fix(f"Continue for up to {rounds} rounds", f"The reply goes on from the cut.{cost}", edits)


def retry_a_cut(case: FaultyRun) -> Fix | None:
    why = "A cut reply is written again in one piece, so there is no seam. The cut attempt's tokens are wasted."
    edits = {"recovery.on_cut": "retry", "recovery.retries": case.preset.recovery.retries or 2}
    return Fix("Retry instead of continuing", why, edits)


def resume_exactly(case: FaultyRun) -> Fix | None:
    why = "The model goes on inside its own reply. Asked to continue, it starts a new one."
    by = "from the token ids" if case.local else "by prefill"
    return Fix(f"Continue {by}", why, {"recovery.continue_by": "auto"}) if case.takes_prefill else None


def slim_tools(case: FaultyRun) -> Fix | None:
    tools = case.preset.prompt.offered_tools()
    if Toolset.of(tools, slim=True).shown == tools and case.preset.prompt.tools_in == "field":
        return None
    why = "The model reads short, flat tools, and calls are mapped back. Descriptions keep only their first sentence."
    return Fix("Slim the tools", why, {"remedies.slim_tools": True}) if tools else None


def fewer_examples(case: FaultyRun) -> Fix | None:
    examples = case.preset.prompt.examples
    active = [index for index, example in enumerate(examples) if example.enabled]
    dropped = active[len(active) // 2 :]
    edited = [one.model_dump() | {"enabled": one.enabled and at not in dropped} for at, one in enumerate(examples)]
    why = "A shorter prompt leaves more of the window, though the model has less to learn the form from."
    return Fix(f"Switch off {len(dropped)} of {len(active)} examples", why, {"prompt.examples": edited})


def fewer_messages(case: FaultyRun) -> Fix | None:
    """Cuts before a user's turn, so that no tool result loses its call."""
    messages = case.preset.prompt.messages
    starts = [at for at, message in enumerate(messages) if at and message.role == "user"]
    starts += [len(messages)] * bool(case.preset.input)
    first = next((at for at in starts if 2 * at >= len(messages)), max(starts, default=0))
    kept = [message.model_dump() for at, message in enumerate(messages) if at >= first or message.role == "system"]
    why = "A shorter history leaves more of the window. The model no longer knows what those turns said."
    return Fix(f"Keep {len(kept)} of {len(messages)} earlier messages", why, {"prompt.messages": kept})


def no_thinking(case: FaultyRun) -> Fix | None:
    template, off = case.preset.prompt.template or case.run.model.template, {"enable_thinking": False}
    thought = case.run.reasoning or case.rounds[0].in_reasoning or case.found("reasoning_leak")
    if not thought or (template and "enable_thinking" not in template) or not case.takes(template_args=off):
        return None
    why = "The chat template then skips the thinking, if it has this switch. Hard questions may be answered worse."
    return Fix("Set enable_thinking to false", why, {"prompt.template_args.enable_thinking": False})
