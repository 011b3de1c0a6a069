"""This module words a finished run's verdict: one sentence on what happened, built from clauses."""

from workbench.backends.apis.request import stops_sent
from workbench.diagnosis.answer import answer_rounds, ending_round, was_refused
from workbench.diagnosis.prompt_loss import loss_in
from workbench.messages import Message, say
from workbench.types.findings import CODES_BY_PRIORITY, KINDS, Code, finding_clause
from workbench.types.record import Run
from workbench.types.rounds import Ending, Round
from workbench.types.vocabulary import CUTS

_LEFT_OPEN = tuple(code for code in CODES_BY_PRIORITY if KINDS[code].explains == "truncated")
_UNUSABLE = tuple(code for code in CODES_BY_PRIORITY if KINDS[code].explains == "invalid")
_SERVER_FAULTS = sorted(code for code, kind in KINDS.items() if kind.family == "server")


def verdict(run: Run, gave_up: str = "", *, checked: bool = True) -> Message:
    """Returns the verdict on a run.

    `gave_up` says why a cut was not recovered, as a clause. `checked` is whether all of the schema was applied.
    """
    if not run.rounds:
        return say("verdict.nothing_sent")
    last = ending_round(run.rounds)
    codes = {finding.code for finding in run.findings}
    if run.usable and run.reports_a_left_call:
        clauses = [_left_call(run)]
        codes.remove("call_not_parsed")
    elif run.outcome == "truncated":
        clauses = [_incomplete(run, last, gave_up)]
    elif run.outcome == "failed":
        clauses = [say("verdict.failed", why=_why_failed(last.ending))]
    elif run.outcome == "invalid":
        clauses = _unusable(run)
    else:
        clauses = [*_recovery(run), _result(run, last, checked=checked)]
    closed_at = max((placed.round.thought_closed_at or 0 for placed in answer_rounds(run.rounds)), default=0)
    if closed_at:
        clauses.append(say("thinking.verdict", tokens=closed_at))
    # What the prompt lost comes first, since it puts all the rest in doubt.
    if "prompt_dropped" in codes and (loss := loss_in(run)):
        clauses.insert(0, say("window.verdict", loss=loss))
        codes -= {"prompt_dropped", "window_nearly_full"}
    clauses += [finding_clause(code) for code in _SERVER_FAULTS if code in codes]
    return say("common.sentence", clause=say("common.clauses", clauses=clauses))


def _left_call(run: Run) -> Message:
    """Returns the clause for a reported call that never reached the `tool_calls` field."""
    channels = {finding.channel for finding in run.findings if finding.code == "call_not_parsed"}
    if "reasoning" in channels:
        return say("verdict.left_in_reasoning")
    result = say("verdict.left_named_call", name=run.calls[0].name) if run.calls else say("verdict.left_call")
    marks = _clauses_of_marks(run)
    return say("verdict.also_marked", result=result, marks=marks) if marks else result


def _cut(round_: Round) -> Message:
    """Returns a phrase that says how the round was cut."""
    ending = round_.ending
    cap = round_.budget.cap
    window = round_.budget.window
    if ending.cause == "max_tokens" and cap:
        phrase = say("verdict.cut.at_cap", cap=cap)
    elif ending.cause == "context_full" and window:
        phrase = say("verdict.cut.at_window", window=window)
    elif ending.went_on:
        phrase = say("verdict.cut.at_stop", stop=repr(ending.stop))
    elif ending.cause == "cancelled":
        phrase = say(f"verdict.cut.by_{ending.by or 'server'}")
    elif round_.signals.timed_out:
        phrase = say("verdict.cut.hung")
    else:
        phrase = say(f"verdict.cut.{ending.cause}")
    return phrase if ending.certain else say("verdict.probably", cut=phrase)


def _incomplete(run: Run, last: Round, gave_up: str) -> Message:
    """Returns the clause for a truncated run. `last` is the round whose ending is the answer's."""
    was_cut = last.ending.cause in (*CUTS, "cancelled") or last.ending.went_on
    if not was_cut:
        why = _first_message(run, _LEFT_OPEN) or say("verdict.left_open")
        return say("verdict.incomplete", why=why)

    cut = _cut(last)
    if last is not run.rounds[-1]:
        gave_up = _why_not_joined(run.rounds[-1], gave_up)
    elif len(run.rounds) > 1:
        cut = say("verdict.in_round", cut=cut, number=len(run.rounds))
    has_begun = bool(run.text or run.reasoning or run.tool_calls)
    if any(finding.code == "reasoning_exhausted" for finding in run.findings):
        cut = say("verdict.while_thinking", cut=cut)
    elif last.ending.cause == "cancelled" and not has_begun:
        cut = say("verdict.before_any_text", cut=cut)
    if gave_up:
        return say("verdict.not_recovered", cut=cut, why=gave_up)
    return say("verdict.incomplete", why=cut)


def _why_not_joined(continuation: Round, gave_up: str) -> Message:
    text_was_refused = was_refused(continuation) and continuation.text
    why = say("verdict.unproven" if text_was_refused else "verdict.nothing_added")
    return say("common.clauses", clauses=[why, gave_up]) if gave_up else why


def _why_failed(ending: Ending) -> str:
    if ending.cause == "unknown" and ending.raw:
        return say("verdict.unknown_reason", word=ending.raw)
    if ending.cause == "unknown":
        return say("verdict.no_reason")
    if ending.cause == "filtered":
        return say("verdict.filtered")
    return ending.evidence


def _unusable(run: Run) -> list[Message]:
    """Returns the clauses for an invalid run."""
    why = _why_unusable(run)
    attempts = run.rounds[-1].attempt
    if attempts > 1:
        clauses = [say("verdict.still_unusable", attempts=attempts, why=why)]
    else:
        clauses = [say("verdict.unusable", why=why)]
    if run.degraded:
        clauses.append(say("verdict.degraded"))
    return clauses


def _why_unusable(run: Run) -> str:
    if message := _first_message(run, _UNUSABLE):
        return message
    failed_stages = [stage for stage in run.stages if stage.status == "failed"]
    if failed_stages and failed_stages[-1].reason:
        return failed_stages[-1].reason
    return _first_message(run, ("reason_mismatch",)) or say("verdict.wrong_format")


def _recovery(run: Run) -> list[Message]:
    """Returns the clauses on the retries and continuations that a usable answer took."""
    rounds = [placed.round for placed in answer_rounds(run.rounds)]
    attempt = run.rounds[-1].attempt
    clauses = []
    if attempt > 1:
        clauses.append(say("verdict.attempt_worked", attempt=attempt))
    if len(rounds) > 1:
        has_a_guessed_seam = any(_was_guessed(round_) for round_ in rounds)
        code = "verdict.asked" if has_a_guessed_seam else "verdict.joined"
        clauses.append(say(code, cut=_cut(rounds[0]), rounds=len(rounds)))
    elif rounds and rounds[0].kind == "continue":
        code = "verdict.started_over" if len(run.rounds) > 1 else "verdict.continuation_alone"
        clauses.append(say(code))
    return clauses


def _was_guessed(round_: Round) -> bool:
    """Returns whether the round was joined by asking, with no repeat to prove the seam."""
    seam = round_.seam
    return seam is not None and seam.by == "ask" and not seam.repeated and bool(round_.kept_text)


def _result(run: Run, last: Round, *, checked: bool) -> Message:
    """Returns the clause on what a usable answer holds, and on what is marked in it."""
    if not checked and run.outcome != "text":
        result = say(f"verdict.unchecked.{run.outcome}")
    elif len(run.calls) > 1:
        result = say("verdict.calls", count=len(run.calls))
    elif run.calls:
        result = say("verdict.call", name=run.calls[0].name)
    elif run.outcome == "data":
        result = say("verdict.data")
    else:
        result = _plain_reply(run, last.ending, stops_sent(last.request))
    marks = _clauses_of_marks(run)
    return say("verdict.marked", result=result, marks=marks) if marks else result


def _clauses_of_marks(run: Run) -> list[Message]:
    """Returns one clause for each kind of leak or bad syntax. That a reply is empty has a clause of its own."""
    clauses = []
    for code in dict.fromkeys(finding.code for finding in run.findings):
        if KINDS[code].family in ("leak", "syntax") and code != "empty_output":
            clauses.append(finding_clause(code))
    return clauses


def _plain_reply(run: Run, ending: Ending, stops: list[str]) -> Message:
    """Returns the clause for an answer in words. `stops` are the stop strings that were sent."""
    if ending.cause == "stop_sequence" and ending.stop:
        result = say("verdict.at_this_stop", stop=repr(ending.stop))
    elif ending.cause == "stop_sequence":
        result = say("verdict.at_a_stop")
    elif not run.text.strip():
        result = say("verdict.empty")
    elif ending.cause == "unknown":
        result = say("verdict.unsure")
    elif ending.certain:
        result = say("verdict.complete")
    else:
        result = say("verdict.seems_complete")
    if run.text.strip() and run.preset and run.preset.expects_call():
        result = say("verdict.no_call", result=result)
    if stops and not ending.certain and ending.cause != "stop_sequence":
        return say("verdict.maybe_a_stop", result=result, stops=[repr(stop) for stop in stops])
    return result


def _first_message(run: Run, codes: tuple[Code, ...]) -> str:
    """Returns the message of the run's finding whose code comes first in `codes`, or an empty string."""
    for code in codes:
        for finding in run.findings:
            if finding.code == code:
                return finding.message
    return ""
