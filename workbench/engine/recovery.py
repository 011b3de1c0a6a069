"""The policy: given how an attempt went, whether to continue it, try again, or stop."""

from dataclasses import dataclass
from typing import Literal

from workbench.backends.apis.stop_words import limit_stated, refuses_prefill
from workbench.backends.capabilities import Capabilities
from workbench.diagnosis.answer import added_nothing, answer_rounds
from workbench.messages import say
from workbench.prompt.budget import room
from workbench.types.preset import Recovery
from workbench.types.record import Finding, Round, Run

_CONTINUED = ("max_tokens", "server_limit", "dropped")
_NEVER_RETRIED = ("cancelled", "error")
_LEAST_CAP_GROWTH = 128
_WHAT_MAKES_INVALID = ("schema_violation", "unknown_tool", "unfinished_structure", "cut_by_stop")
_NOT_THE_MODELS_FAULT = ("call_not_parsed", "prompt_dropped")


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
    if _prefill_was_refused(last):
        return NextStep("continue", say("engine.why.prefill_refused"))
    if limit := _limit_below_auto_cap(last):
        return NextStep("resend", say("engine.why.output_limit", limit=limit), limit)
    if last.ending.cause in _NEVER_RETRIED:
        return NextStep("stop")
    step = NextStep("stop")
    if last.ending.cause in _CONTINUED:
        step = _after_cut(run, recovery, backend)
    elif run.outcome == "truncated" and added_nothing(last) and _prefill_failed(last):
        step = _continue(run, recovery, say("engine.why.prefill_ignored"))
    if step.action != "stop" or last.attempt > recovery.retries or _hung_twice(run):
        return step
    named = [found for found in run.findings if found.code in recovery.retry_on]
    if not named and run.outcome not in recovery.retry_on:
        return step
    problem = _problem(named or run.findings)
    return NextStep("retry", say("engine.why.faulty", attempt=last.attempt, problem=problem), None, problem)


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
    failure, seam = round_.signals.failure, round_.seam
    if not failure or round_.kind != "continue" or not seam or seam.by != "prefill" or round_.ending.cause != "error":
        return False
    return failure.status in (400, 422) or refuses_prefill(failure)


def _limit_below_auto_cap(round_: Round) -> int | None:
    """The output limit that a server names when it refuses a cap that we worked out from the window."""
    failure, budget = round_.signals.failure, round_.budget
    limit = limit_stated(failure.message) if failure and budget.auto else None
    return limit if limit and limit < (budget.cap or 0) else None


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
        return _continue(run, recovery, say(f"engine.why.{last.ending.cause}", number=len(run.rounds)))
    elif last.ending.cause == "dropped" and not last.reasoning:
        return NextStep("stop", say("engine.gave_up.nothing_arrived"))
    else:
        why = say("engine.why.cut_before_answer")
    if last.attempt > recovery.retries:
        return NextStep("stop", say("engine.gave_up.no_retries"))
    if last.ending.cause == "dropped":
        return NextStep("retry", why)
    return _with_larger_cap(run, why, backend.output_limit)


def _continue(run: Run, recovery: Recovery, why: str) -> NextStep:
    attempt = [round_ for round_ in run.rounds if round_.attempt == run.rounds[-1].attempt]
    if sum(round_.kind == "continue" and not _prefill_was_refused(round_) for round_ in attempt) < recovery.max_rounds:
        return NextStep("continue", why)
    return NextStep("stop", say("engine.gave_up.no_rounds" if recovery.max_rounds else "engine.gave_up.rounds_off"))


def _with_larger_cap(run: Run, why: str, output_limit: int | None) -> NextStep:
    last, first = run.rounds[-1], next(answer_rounds(run.rounds)).round
    old = last.budget.cap or last.usage.completion_tokens or 0
    wanted = max(2 * old, old + _LEAST_CAP_GROWTH)
    cap = min(wanted, room(first.budget) or wanted, output_limit or wanted)
    if cap <= old:
        return NextStep("stop", say("engine.gave_up.output_limit" if cap == output_limit else "engine.gave_up.no_room"))
    return NextStep("retry", say("engine.why.larger_cap", why=why, old=old, new=cap), cap)


def _problem(findings: list[Finding]) -> str:
    telling = sorted(findings, key=lambda found: found.code not in _WHAT_MAKES_INVALID)
    messages = list(dict.fromkeys(found.message for found in telling if found.code not in _NOT_THE_MODELS_FAULT))
    return say("common.sentences", sentences=messages[:2]) if messages else say("engine.wrong_format")
