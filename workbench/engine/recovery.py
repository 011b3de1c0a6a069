"""The policy: given how an attempt went, whether to continue it, try again, or stop."""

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
from workbench.diagnosis.answer import PREPARING, added_nothing, answer_rounds, ending_round
from workbench.diagnosis.last_words import last_words
from workbench.messages import say
from workbench.types.findings import KINDS
from workbench.types.preset import Recovery
from workbench.types.record import Finding, Resume, Round, Run

_CONTINUED = ("max_tokens", "server_limit", "dropped")
_NEVER_RETRIED = ("cancelled", "error")
_LEAST_CAP_GROWTH = 128


@dataclass(frozen=True)
class NextStep:
    action: Literal["continue", "retry", "resend", "stop"]
    """A `resend` replaces a request that was refused for a value of our own choosing. It is no new attempt."""
    why: str = ""
    """For `stop`: why a cut was not recovered, as a clause."""
    cap: int | None = None
    """Another cap for the new request."""
    problem: str = ""
    """What to tell the model about its last reply."""


def next_step(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    last = run.rounds[-1]
    if cap := _cap_that_fits(run):
        return NextStep(
            "continue" if last.kind == "continue" else "resend", say("engine.why.output_limit", limit=cap), cap
        )
    if _prefill_was_refused(last):
        return _continue(run, recovery, backend, say("engine.why.prefill_refused"))
    if call_was_broken(last):
        return _after_broken_call(run, recovery, backend)
    if last.ending.cause in _NEVER_RETRIED:
        return NextStep("stop")
    step = NextStep("stop")
    if run.outcome == "truncated" and added_nothing(last) and last.ending.cause not in ("dropped", "context_full"):
        step = _after_failed_join(run, recovery, backend)
    elif last.ending.cause in _CONTINUED:
        step = _after_cut(run, recovery, backend)
    if step.action != "stop" or last.attempt > recovery.retries or _hung_twice(run):
        return step
    named = [found for found in run.findings if found.code in recovery.retry_on]
    if not named and run.outcome not in recovery.retry_on:
        return step
    problem = _problem(named or run.findings)
    return NextStep("retry", say("engine.why.faulty", attempt=last.attempt, problem=problem), None, problem)


def way_to_continue(run: Run, recovery: Recovery, backend: Capabilities) -> Resume:
    """A prefill that may have been ignored proves nothing, so there the model is asked."""
    is_doubtful = backend.prefill_is_doubtful and not recovery.trust_seams
    if recovery.continue_by == "ask" or is_doubtful or not trusts_prefill(run):
        return "ask"
    return backend.resumes_by


def call_was_broken(round_: Round) -> bool:
    """Whether the server ended the round because it could not read the call that the model wrote."""
    signals = round_.signals
    words = [signals.finish_reason, signals.native_reason, signals.failure and signals.failure.code]
    return any(means_a_broken_call(word) for word in words if word)


def trusts_prefill(run: Run) -> bool:
    """Whatever a server's profile promises, one prefill that it did not go on from is enough."""
    return not any(map(_prefill_failed, run.rounds))


def _prefill_failed(round_: Round) -> bool:
    seam = round_.seam
    if round_.kind != "continue" or not seam or seam.by != "prefill":
        return False
    wrote_elsewhere = bool(round_.reasoning) or seam.kind != "clean" or round_.ending.cause == "max_tokens"
    return seam.kind == "restart" or _prefill_was_refused(round_) or (added_nothing(round_) and wrote_elsewhere)


def _prefill_was_refused(round_: Round) -> bool:
    """The same request without the prefill was taken, so a bad-request error is about the prefill."""
    failure = round_.signals.failure
    seam = round_.seam
    if not failure or round_.kind != "continue" or not seam or seam.by != "prefill" or round_.ending.cause != "error":
        return False
    if limit_stated(failure.message):
        return False
    return failure.status in (400, 422) or refuses_prefill(failure)


def _cap_that_fits(run: Run) -> int | None:
    """The cap to send instead, if the server refused one of our own choosing and named its limit or its window."""
    *earlier, last = [round_ for round_ in run.rounds if round_.kind not in PREPARING]
    failure = last.signals.failure
    users_cap = (earlier[0] if earlier else last).budget.cap
    is_ours = last.budget.auto or last.kind == "continue" or last.budget.cap != users_cap
    if not failure or not is_ours or sum(_names_a_limit(round_) for round_ in run.rounds[-3:]) == 3:
        return None
    cap = limit_stated(failure.message)
    if window := window_stated(failure.message):
        prompt = prompt_stated(failure.message) or _counted_prompt(last, earlier)
        if not prompt and not blames_the_cap(failure.message):  # The prompt alone may be too long.
            return None
        cap = window - (prompt or last.budget.prompt) - last.budget.margin
    # A retry with no more room than the attempt that was cut would be cut again.
    cut_at = earlier[-1].budget.cap if last.kind != "continue" and earlier and _hit_the_cap(earlier[-1]) else 0
    return cap if cap and (cut_at or 0) < cap < (last.budget.cap or 0) else None


def _names_a_limit(round_: Round) -> bool:
    failure = round_.signals.failure
    return failure is not None and bool(limit_stated(failure.message) or window_stated(failure.message))


def _hit_the_cap(round_: Round) -> bool:
    return round_.ending.cause == "max_tokens"


def _counted_prompt(round_: Round, others: list[Round]) -> int | None:
    """The server's own count, from any round that sent the same messages."""
    for other in (round_, *others):
        counted = other.signals.usage
        if counted and counted.prompt_tokens and other.request.get("messages") == round_.request.get("messages"):
            return counted.prompt_tokens
    return None


def _hung_twice(run: Run) -> bool:
    return sum(round_.signals.timed_out for round_ in run.rounds) > 1


def _after_cut(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    last = run.rounds[-1]
    if recovery.on_cut == "fail":
        return NextStep("stop", say("engine.gave_up.policy"))
    if _hung_twice(run):
        return NextStep("stop", say("engine.gave_up.hung_twice"))
    if recovery.on_cut == "retry":
        why = say("engine.why.in_one_piece")
    elif last.tool_calls:
        why = say("engine.why.cut_in_field")
    elif run.text or (backend.resumes_by == "tokens" and last.token_ids):
        return _continue(run, recovery, backend, say(f"engine.why.{last.ending.cause}", number=len(run.rounds)))
    elif last.ending.cause == "dropped" and not last.reasoning:
        return NextStep("stop", say("engine.gave_up.nothing_arrived"))
    else:
        why = say("engine.why.cut_before_answer")
    return _write_again(run, recovery, backend, why)


def _after_failed_join(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    if recovery.on_cut == "fail":
        return NextStep("stop", say("engine.gave_up.policy"))
    if _prefill_failed(run.rounds[-1]) and _has_rounds_left(run, recovery):
        return _continue(run, recovery, backend, say("engine.why.prefill_ignored"))
    return _write_again(run, recovery, backend, say("engine.why.not_joined", number=len(run.rounds)))


def _after_broken_call(run: Run, recovery: Recovery, backend: Capabilities) -> NextStep:
    last = run.rounds[-1]
    if last.attempt > recovery.retries or not {"invalid", "failed"} & {*recovery.retry_on}:
        return NextStep("stop")
    problem = say("engine.broken_call")
    why = say("engine.why.faulty", attempt=last.attempt, problem=problem)
    cap = last.budget.cap
    if cap and (last.usage.completion_tokens or 0) >= cap and recovery.on_cut != "fail":  # The cap broke the call.
        return _with_larger_cap(run, why, backend.output_limit)
    return NextStep("retry", why, None, problem)


def _continue(run: Run, recovery: Recovery, backend: Capabilities, why: str) -> NextStep:
    if not _has_rounds_left(run, recovery):
        return NextStep("stop", say("engine.gave_up.no_rounds" if recovery.max_rounds else "engine.gave_up.rounds_off"))
    if way_to_continue(run, recovery, backend) != "ask" or recovery.trust_seams or last_words(run.text):
        return NextStep("continue", why)
    step = _write_again(run, recovery, backend, say("engine.why.no_last_words"))
    if step.action != "stop":
        return step
    return NextStep("stop", say("common.clauses", clauses=[say("engine.gave_up.no_last_words"), step.why]))


def _has_rounds_left(run: Run, recovery: Recovery) -> bool:
    """A request that the server refused uses up no round."""
    attempt = [round_ for round_ in run.rounds if round_.attempt == run.rounds[-1].attempt]
    answered = [round_ for round_ in attempt if not _prefill_was_refused(round_) and not _names_a_limit(round_)]
    return sum(round_.kind == "continue" for round_ in answered) < recovery.max_rounds


def _write_again(run: Run, recovery: Recovery, backend: Capabilities, why: str) -> NextStep:
    """A new attempt at an answer that was cut."""
    if run.rounds[-1].attempt > recovery.retries:
        return NextStep("stop", say("engine.gave_up.no_retries"))
    if ending_round(run.rounds).ending.cause == "dropped":
        return NextStep("retry", why)
    return _with_larger_cap(run, why, backend.output_limit)


def _with_larger_cap(run: Run, why: str, output_limit: int | None) -> NextStep:
    rounds = [placed.round for placed in answer_rounds(run.rounds)]
    first = rounds[0]
    old = first.budget.cap or first.usage.completion_tokens or 0
    written = sum(round_.usage.completion_tokens or 0 for round_ in rounds if not added_nothing(round_))
    cap = max(2 * old, 2 * written if len(rounds) > 1 else 0, old + _LEAST_CAP_GROWTH)
    if window := run.model.window or first.budget.window:
        prompt = _counted_prompt(first, []) or first.budget.prompt
        cap = min(cap, window - prompt - first.budget.margin)
    cap = min(cap, output_limit or cap)
    if cap <= old:
        return NextStep("stop", say("engine.gave_up.output_limit" if cap == output_limit else "engine.gave_up.no_room"))
    return NextStep("retry", say("engine.why.larger_cap", why=why, old=old, new=cap), cap)


def _problem(findings: list[Finding]) -> str:
    telling = sorted(findings, key=lambda found: KINDS[found.code].feedback != "first")
    messages = list(dict.fromkeys(found.message for found in telling if KINDS[found.code].feedback != "never"))
    return say("common.sentences", sentences=messages[:2]) if messages else say("engine.wrong_format")
