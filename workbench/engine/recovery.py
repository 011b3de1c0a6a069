"""This module is the loop's policy: from how an attempt went, it decides to continue, to try again or to stop."""

from dataclasses import dataclass
from typing import Literal

from workbench.backends.apis.stop_words import (
    blames_the_cap,
    limit_stated,
    means_a_broken_call,
    prompt_stated,
    refuses_prefill,
    window_stated,
)
from workbench.backends.capabilities import Capabilities
from workbench.diagnosis.answer import PREPARING, added_nothing, answer_rounds, ending_round, joined
from workbench.diagnosis.last_words import last_words
from workbench.messages import say
from workbench.types.diagnosis import Finding
from workbench.types.findings import KINDS
from workbench.types.preset import Recovery
from workbench.types.record import Run
from workbench.types.rounds import Resume, Round

_CONTINUED = ("max_tokens", "server_limit", "dropped")
"""A round that ended in one of these ways can be continued. A full window leaves no room for that."""
_NEVER_RETRIED = ("cancelled", "error")
_LEAST_CAP_GROWTH = 128
_MOST_REFUSALS = 3
"""After this many refusals in a row that name a limit, no further cap is tried."""


@dataclass(frozen=True)
class NextStep:
    action: Literal["continue", "retry", "resend", "stop"]
    """A `resend` replaces a request that was refused for a value of our own choosing. It is no new attempt."""
    why: str = ""
    """This is the reason for the step. For `stop`, it is a clause that says why a cut was not recovered."""
    cap: int | None = None
    """This is another cap for the new request."""
    problem: str = ""
    """This is what to tell the model about its last reply."""
    by_policy: bool = False
    """The policy forbids recovering from this cut. The planner, which made the policy, says why."""


def next_step(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    """Returns what to do after the run's last round."""
    last = run.rounds[-1]
    if cap := _cap_that_fits(run):
        why = say("engine.why.output_limit", limit=cap)
        return NextStep("continue" if last.kind == "continue" else "resend", why, cap)
    if _prefill_was_refused(last):
        return _continue(run, recovery, backend, say("engine.why.prefill_refused"))
    if call_was_broken(last):
        return _after_broken_call(run, recovery, backend)
    if last.ending.cause in _NEVER_RETRIED:
        return NextStep("stop")
    step = NextStep("stop")
    # A continuation that added nothing is a failed join, unless the line dropped or the window was full.
    if run.outcome == "truncated" and added_nothing(last) and last.ending.cause not in ("dropped", "context_full"):
        step = _after_failed_join(run, recovery, backend)
    elif last.ending.cause in _CONTINUED:
        step = _after_cut(run, recovery, backend)
    if step.action != "stop" or last.attempt > recovery.retries or _hung_twice(run):
        return step
    worth_a_retry = [found for found in run.findings if found.code in recovery.retry_on]
    if not worth_a_retry and run.outcome not in recovery.retry_on:
        return step
    problem = _problem(worth_a_retry or run.findings)
    return NextStep("retry", say("engine.why.faulty", attempt=last.attempt, problem=problem), problem=problem)


def way_to_continue(run: Run, recovery: Recovery, backend: Capabilities) -> Resume:
    """Returns how to go on from a cut. A prefill that may be ignored proves nothing, so there the model is asked."""
    is_doubtful = backend.prefill_is_doubtful and not recovery.trust_seams
    if recovery.continue_by == "ask" or is_doubtful or not trusts_prefill(run):
        return "ask"
    return backend.resumes_by


def call_was_broken(round_: Round) -> bool:
    """Says whether the server ended the round because it could not read the call that the model wrote."""
    signals = round_.signals
    words = [signals.finish_reason, signals.native_reason]
    if signals.failure:
        words += [signals.failure.code, signals.failure.message]
    return any(means_a_broken_call(word) for word in words if word)


def trusts_prefill(run: Run) -> bool:
    """Says whether the server went on from every prefill so far. One failure outweighs its profile's promise."""
    return not any(map(_prefill_failed, run.rounds))


def _continues_by_prefill(round_: Round) -> bool:
    return round_.kind == "continue" and round_.seam is not None and round_.seam.by == "prefill"


def _prefill_failed(round_: Round) -> bool:
    """Says whether the server refused the round's prefill, or did not go on from it."""
    seam = round_.seam
    if not seam or not _continues_by_prefill(round_):
        return False
    if seam.kind == "restart" or _prefill_was_refused(round_):
        return True
    # These are signs that the model wrote something other than the rest of the text.
    wrote_elsewhere = bool(round_.reasoning) or seam.kind != "clean" or _hit_the_cap(round_)
    return added_nothing(round_) and wrote_elsewhere


def _prefill_was_refused(round_: Round) -> bool:
    """Says whether the server refused a continuation because of its prefill.

    The same request was taken without the prefill, so any "bad request" that names no limit is put down to it.
    """
    failure = round_.signals.failure
    if not failure or round_.ending.cause != "error" or not _continues_by_prefill(round_):
        return False
    if limit_stated(failure.message):
        return False
    return failure.status in (400, 422) or refuses_prefill(failure)


def _cap_that_fits(run: Run) -> int | None:
    """Returns the cap to send instead, if the server refused one of our own choosing and named a limit or a window."""
    *earlier, last = [round_ for round_ in run.rounds if round_.kind not in PREPARING]
    first = earlier[0] if earlier else last
    is_our_cap = last.budget.auto or last.kind == "continue" or last.budget.cap != first.budget.cap
    refusals_in_a_row = sum(_names_a_limit(round_) for round_ in run.rounds[-_MOST_REFUSALS:])
    if not is_our_cap or refusals_in_a_row == _MOST_REFUSALS:
        return None
    cap = _cap_that_the_error_allows(last, earlier)
    # A retry with no more room than the attempt that was cut would be cut again.
    too_small = 0
    if last.kind != "continue" and earlier and _hit_the_cap(earlier[-1]):
        too_small = earlier[-1].budget.cap or 0
    refused = last.budget.cap or 0
    return cap if cap and too_small < cap < refused else None


def _cap_that_the_error_allows(last: Round, earlier: list[Round]) -> int | None:
    """Returns the output limit that the last round's error states, or what its stated window leaves for output."""
    failure = last.signals.failure
    if not failure:
        return None
    window = window_stated(failure.message)
    if not window:
        return limit_stated(failure.message)
    prompt = prompt_stated(failure.message) or _counted_prompt(last, earlier)
    if not prompt and not blames_the_cap(failure.message):  # The prompt alone may be too long.
        return None
    return window - (prompt or last.budget.prompt) - last.budget.margin


def _names_a_limit(round_: Round) -> bool:
    failure = round_.signals.failure
    return failure is not None and bool(limit_stated(failure.message) or window_stated(failure.message))


def _hit_the_cap(round_: Round) -> bool:
    return round_.ending.cause == "max_tokens"


def _counted_prompt(round_: Round, others: list[Round]) -> int | None:
    """Returns the server's own count of the prompt, from any round that sent the same messages."""
    for other in (round_, *others):
        usage = other.signals.usage
        sent_the_same = other.request.get("messages") == round_.request.get("messages")
        if sent_the_same and usage and usage.prompt_tokens:
            return usage.prompt_tokens
    return None


def _hung_twice(run: Run) -> bool:
    return sum(round_.signals.timed_out for round_ in run.rounds) > 1


def _after_cut(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    last = run.rounds[-1]
    if recovery.on_cut == "fail":
        return NextStep("stop", by_policy=True)
    if _hung_twice(run):
        return NextStep("stop", say("engine.gave_up.hung_twice"))
    if recovery.on_cut == "retry":
        why = say("engine.why.in_one_piece")
    elif last.tool_calls:
        why = say("engine.why.cut_in_field")
    elif joined(run.rounds).text or (backend.resumes_by == "tokens" and last.token_ids):
        return _continue(run, recovery, backend, say(f"engine.why.{last.ending.cause}", number=len(run.rounds)))
    elif last.ending.cause == "dropped" and not last.reasoning:
        return NextStep("stop", say("engine.gave_up.nothing_arrived"))
    else:
        why = say("engine.why.cut_before_answer")
    return _write_again(run, recovery, backend, why)


def _after_failed_join(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    """Returns the step after a continuation that added nothing: to ask in place of a prefill, or to start again."""
    if recovery.on_cut == "fail":
        return NextStep("stop", by_policy=True)
    if _prefill_failed(run.rounds[-1]) and _has_rounds_left(run, recovery):
        return _continue(run, recovery, backend, say("engine.why.prefill_ignored"))
    return _write_again(run, recovery, backend, say("engine.why.not_joined", number=len(run.rounds)))


def _after_broken_call(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    last = run.rounds[-1]
    wants_retry = "invalid" in recovery.retry_on or "failed" in recovery.retry_on
    if last.attempt > recovery.retries or not wants_retry:
        return NextStep("stop")
    problem = say("engine.broken_call")
    why = say("engine.why.faulty", attempt=last.attempt, problem=problem)
    cap = last.budget.cap
    was_broken_by_the_cap = cap and (last.usage.completion_tokens or 0) >= cap
    if was_broken_by_the_cap and recovery.on_cut != "fail":
        return _with_larger_cap(run, why, backend.output_limit)
    return NextStep("retry", why, problem=problem)


def _continue(run: Run, recovery: Recovery, backend: Capabilities, why: str) -> NextStep:
    """Returns the step that continues the answer, or a retry or a stop where that cannot be done."""
    if not _has_rounds_left(run, recovery):
        return NextStep("stop", say("engine.gave_up.no_rounds" if recovery.max_rounds else "engine.gave_up.rounds_off"))
    # A model that is asked to go on proves the join by repeating the text's last words, so there must be some.
    needs_last_words = way_to_continue(run, recovery, backend) == "ask" and not recovery.trust_seams
    if not needs_last_words or last_words(joined(run.rounds).text):
        return NextStep("continue", why)
    step = _write_again(run, recovery, backend, say("engine.why.no_last_words"))
    if step.action != "stop":
        return step
    return NextStep("stop", say("common.clauses", clauses=[say("engine.gave_up.no_last_words"), step.why]))


def _has_rounds_left(run: Run, recovery: Recovery) -> bool:
    """Says whether the attempt may be continued once more. A request that the server refused uses up no round."""
    attempt = [round_ for round_ in run.rounds if round_.attempt == run.rounds[-1].attempt]
    answered = [round_ for round_ in attempt if not _prefill_was_refused(round_) and not _names_a_limit(round_)]
    return sum(round_.kind == "continue" for round_ in answered) < recovery.max_rounds


def _write_again(run: Run, recovery: Recovery, backend: Capabilities, why: str) -> NextStep:
    """Returns the step that starts a new attempt at an answer that was cut."""
    if run.rounds[-1].attempt > recovery.retries:
        return NextStep("stop", say("engine.gave_up.no_retries"))
    if ending_round(run.rounds).ending.cause == "dropped":
        return NextStep("retry", why)
    return _with_larger_cap(run, why, backend.output_limit)


def _with_larger_cap(run: Run, why: str, output_limit: int | None) -> NextStep:
    """Returns a retry with at least twice the cap, as far as the window and the server allow."""
    rounds = [placed.round for placed in answer_rounds(run.rounds)]
    first = rounds[0]
    old = first.budget.cap or first.usage.completion_tokens or 0
    cap = max(2 * old, old + _LEAST_CAP_GROWTH)
    if len(rounds) > 1:
        written = sum(round_.usage.completion_tokens or 0 for round_ in rounds if not added_nothing(round_))
        cap = max(cap, 2 * written)
    if window := run.model.window or first.budget.window:
        prompt = _counted_prompt(first, []) or first.budget.prompt
        cap = min(cap, window - prompt - first.budget.margin)
    cap = min(cap, output_limit or cap)
    if cap <= old:
        return NextStep("stop", say("engine.gave_up.output_limit" if cap == output_limit else "engine.gave_up.no_room"))
    return NextStep("retry", say("engine.why.larger_cap", why=why, old=old, new=cap), cap)


def _problem(findings: list[Finding]) -> str:
    """Returns the feedback for the model, which is the two findings that tell it most."""
    # False sorts first, so the findings whose feedback is "first" lead.
    telling = sorted(findings, key=lambda found: KINDS[found.code].feedback != "first")
    messages = list(dict.fromkeys(found.message for found in telling if KINDS[found.code].feedback != "never"))
    return say("common.sentences", sentences=messages[:2]) if messages else say("engine.wrong_format")
