"""These edits are for a reply that ran out of room. They raise a limit, go on from the cut, or shorten the prompt."""

import math

from workbench.backends.apis.chat import CAP_FIELDS
from workbench.backends.apis.stop_words import window_stated
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.messages import say
from workbench.prompt.budget import room
from workbench.prompt.toolset import Toolset
from workbench.types.vocabulary import Cause

_CAP_STEP = 32
_SMALL_MARGIN = 16


def raise_cap(case: FaultyRun) -> Fix | None:
    """Offers a larger cap where a round hit it, even if continuations then finished the reply."""
    if not _a_round_ended_by(case, "max_tokens"):
        return None
    return _larger_cap(case, "cap_for_whole_reply" if _reply_was_finished(case) else "raise_cap")


def send_a_cap(case: FaultyRun) -> Fix | None:
    """Offers a cap where none was sent, so that the server used a limit of its own."""
    if case.round.budget.cap:
        return None
    return _larger_cap(case, "send_a_cap")


def cap_behind_error(case: FaultyRun) -> Fix | None:
    """Offers a larger cap where an error may hide a cut.

    Servers fail to parse a character or a call that the cap has split, which leaves the ending in doubt.
    """
    if case.round.ending.certain or not case.round.budget.cap:
        return None
    return _larger_cap(case, "cap_behind_error")


def _a_round_ended_by(case: FaultyRun, cause: Cause) -> bool:
    return any(round_.ending.cause == cause for round_ in case.rounds)


def _reply_was_finished(case: FaultyRun) -> bool:
    """Returns whether continuations reached the reply's end, so that its full length is known."""
    return case.run.outcome != "truncated" and case.rounds[-1].ending.cause in ("complete", "stop_sequence")


def _larger_cap(case: FaultyRun, name: str) -> Fix | None:
    """Returns a fix of this name with a cap that should hold the reply, if the window and the server allow one."""
    if case.found("repetition_loop") or _a_round_ended_by(case, "context_full"):
        return None
    old_cap = case.round.budget.cap or 0
    counted = sum(round_.usage.completion_tokens or 0 for round_ in case.rounds)
    written = max(old_cap, counted)
    finished = _reply_was_finished(case)
    # The length of a finished reply is known. That of a cut one is not, so it gets more to spare.
    wanted = written * 2 if finished else max(written * 3, 256)
    rounded_up = math.ceil(wanted / _CAP_STEP) * _CAP_STEP
    limits = (rounded_up, room(case.rounds[0].budget), case.backend.output_limit)
    cap = min(limit for limit in limits if limit is not None)
    would_be_cut_again = not finished and cap <= written
    if cap <= old_cap or would_be_cut_again:
        return None
    return Fix(name, cap_edits(case, cap), {"cap": cap, "written": written})


def lower_cap(case: FaultyRun) -> Fix | None:
    """Offers a cap that fits, where the server refused a request whose prompt and cap together pass the window."""
    budget = case.round.budget
    if not case.failure or not budget.cap:
        return None
    window = window_stated(case.round.raw) or budget.window
    if not window:
        return None
    # An estimated count of the prompt may be too low, so it gets a wider margin.
    margin = _SMALL_MARGIN if budget.exact else max(_SMALL_MARGIN, budget.prompt // 4)
    cap = window - budget.prompt - margin
    if not 0 < cap < budget.cap:
        return None
    return Fix("lower_cap", cap_edits(case, cap), {"cap": cap})


def cap_edits(case: FaultyRun, cap: int) -> Edits:
    """Returns the edits that set the cap. An extra request field outranks the decode profile, so it is set there."""
    extra_fields = [name for name in CAP_FIELDS if name in case.preset.backend.extra]
    if extra_fields and case.backend.transport:
        return {f"backend.extra.{name}": cap for name in extra_fields}
    return case.decode_edits(max_tokens=cap)


def larger_window(case: FaultyRun) -> Fix | None:
    window = case.round.budget.window
    if not case.backend.sets_window or not window or case.found("repetition_loop"):
        return None
    larger = 2 * max(window, case.round.budget.prompt)
    return Fix("larger_window", {"backend.context": larger}, {"size": larger})


def smaller_margin(case: FaultyRun) -> Fix | None:
    """Offers to give the reply most of the safety margin, which an exact count of the prompt does not need."""
    budget = case.round.budget
    margin_can_shrink = budget.auto and budget.exact and budget.margin > 2 * _SMALL_MARGIN
    if not margin_can_shrink or case.failure:
        return None
    params = {"margin": _SMALL_MARGIN, "spare": budget.margin - _SMALL_MARGIN}
    return Fix("smaller_margin", {"backend.margin": _SMALL_MARGIN}, params)


def go_on(case: FaultyRun) -> Fix | None:
    """Offers to continue a cut reply, or to allow twice as many rounds where it is continued already."""
    last = case.rounds[-1]
    is_unfinished = case.round is last and case.run.outcome == "truncated" and not last.signals.timed_out
    can_be_continued = last.kept_text and not last.tool_calls and not case.found("repetition_loop")
    if not is_unfinished or not can_be_continued:
        return None
    recovery = case.preset.recovery
    rounds = recovery.max_rounds
    if recovery.on_cut == "continue":
        rounds *= 2
    rounds = max(3, rounds)
    notes = () if case.backend.resumes_by == "tokens" else (say("fixes.note.sent_again"),)
    return Fix("go_on", {"recovery.on_cut": "continue", "recovery.max_rounds": rounds}, {"rounds": rounds}, notes)


def retry_a_cut(case: FaultyRun) -> Fix | None:
    retries = case.preset.recovery.retries or 2
    return Fix("retry_a_cut", {"recovery.on_cut": "retry", "recovery.retries": retries})


def resume_exactly(case: FaultyRun) -> Fix | None:
    """Offers to continue by token ids or by prefill, in place of asking the model."""
    if not case.takes_prefill:
        return None
    return Fix(f"resume_by_{case.backend.resumes_by}", {"recovery.continue_by": "auto"})


def slim_tools(case: FaultyRun) -> Fix | None:
    tools = case.preset.prompt.offered_tools()
    if not tools:
        return None
    would_send_the_same = case.tools_in_field and Toolset.of(tools, slim=True).shown == tools
    if would_send_the_same:
        return None
    return Fix("slim_tools", {"remedies.slim_tools": True})


def fewer_examples(case: FaultyRun) -> Fix | None:
    """Offers to switch off the later half of the examples that are on."""
    examples = [example.model_dump() for example in case.preset.prompt.examples]
    enabled = [example for example in examples if example["enabled"]]
    dropped = enabled[len(enabled) // 2 :]
    for example in dropped:
        example["enabled"] = False
    return Fix("fewer_examples", {"prompt.examples": examples}, {"dropped": len(dropped), "total": len(enabled)})


def fewer_messages(case: FaultyRun) -> Fix | None:
    """Offers to drop the earlier half of the conversation, apart from its system messages."""
    messages = case.preset.prompt.messages
    first_kept = _first_turn_to_keep(case)
    kept = []
    for index, message in enumerate(messages):
        if index >= first_kept or message.role == "system":
            kept.append(message.model_dump())
    return Fix("fewer_messages", {"prompt.messages": kept}, {"kept": len(kept), "total": len(messages)})


def _first_turn_to_keep(case: FaultyRun) -> int:
    """Returns the index of a user's turn near the middle. A cut there leaves no tool result without its call."""
    messages = case.preset.prompt.messages
    turn_starts = [index for index, message in enumerate(messages) if message.role == "user"]
    if case.preset.input:
        turn_starts.append(len(messages))
    for start in turn_starts:
        if start >= len(messages) / 2:
            return start
    return max(turn_starts, default=0)
