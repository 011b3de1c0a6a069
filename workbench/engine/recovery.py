"""The policy: given how an attempt went, whether to continue it, try again, or stop."""

from dataclasses import dataclass
from typing import Literal

from workbench.diagnosis.answer import answer_rounds
from workbench.prompt.budget import room
from workbench.types.preset import Recovery
from workbench.types.record import Finding, Resume, Run

_CONTINUED = ("max_tokens", "server_limit", "dropped")
_NEVER_RETRIED = ("cancelled", "error")
_LEAST_CAP_GROWTH = 128
_WHAT_MAKES_INVALID = ("schema_violation", "unknown_tool", "unfinished_structure", "cut_by_stop")


@dataclass(frozen=True)
class NextStep:
    action: Literal["continue", "retry", "stop"]
    why: str = ""
    """For `stop`: why a cut was not recovered, as a clause."""
    cap: int | None = None
    """A larger cap for the new attempt."""
    problem: str = ""
    """What to tell the model about its last reply."""


def next_step(run: Run, recovery: Recovery, by: Resume) -> NextStep:
    last = run.rounds[-1]
    if last.ending.cause in _NEVER_RETRIED:
        return NextStep("stop")
    step = _after_cut(run, recovery, by) if last.ending.cause in _CONTINUED else NextStep("stop")
    if step.action != "stop" or last.attempt > recovery.retries:
        return step
    named = [found for found in run.findings if found.code in recovery.retry_on]
    if not named and run.outcome not in recovery.retry_on:
        return step
    problem = _problem(named or run.findings)
    return NextStep(
        "retry", f"Attempt {last.attempt} was {'faulty' if named else run.outcome}. {problem}", None, problem
    )


def _after_cut(run: Run, recovery: Recovery, by: Resume) -> NextStep:
    last = run.rounds[-1]
    if recovery.on_cut == "fail":
        return NextStep("stop", "the policy is to fail on a cut")
    if recovery.on_cut == "retry":
        return _retry_cut(run, recovery, "The policy is to retry a cut")
    if last.tool_calls:
        return _retry_cut(run, recovery, "A cut in the tool_calls field cannot be continued")
    if not run.text and not (by == "tokens" and last.token_ids):
        if last.ending.cause == "dropped" and not last.reasoning:
            return NextStep("stop", "nothing had arrived")
        return _retry_cut(run, recovery, "The cut came before any of the answer, so there is nothing to continue")
    attempt = [round_ for round_ in run.rounds if round_.attempt == last.attempt]
    if sum(round_.kind == "continue" for round_ in attempt) >= recovery.max_rounds:
        return NextStep("stop", "no continuation rounds are left" if recovery.max_rounds else "continuation is off")
    return NextStep("continue", f"Round {len(run.rounds)} ended in {last.ending.cause}.")


def _retry_cut(run: Run, recovery: Recovery, why: str) -> NextStep:
    last = run.rounds[-1]
    if last.attempt > recovery.retries:
        return NextStep("stop", "no retries with a larger cap are left")
    if last.ending.cause == "dropped":
        return NextStep("retry", f"{why}.")
    first = next(answer_rounds(run.rounds)).round
    old = last.budget.cap or last.usage.completion_tokens or 0
    cap = max(2 * old, old + _LEAST_CAP_GROWTH)
    cap = min(cap, room(first.budget) or cap)
    if cap <= old:
        return NextStep("stop", "the window has no room for a larger cap")
    return NextStep("retry", f"{why}; the cap goes from {old:,} to {cap:,}.", cap)


def _problem(findings: list[Finding]) -> str:
    telling = sorted(findings, key=lambda found: found.code not in _WHAT_MAKES_INVALID)
    return " ".join(list(dict.fromkeys(found.message for found in telling))[:2]) or "It is not in the required format."
