"""What happened in a run, in one sentence."""

from workbench.backends.apis.request import stops_sent
from workbench.diagnosis.answer import answer_rounds, ending_round, was_refused
from workbench.messages import Message, say
from workbench.types.findings import CODES_BY_PRIORITY, KINDS, Code, finding_label
from workbench.types.record import Ending, Round, Run
from workbench.types.vocabulary import CUTS

_LEFT_OPEN = tuple(code for code in CODES_BY_PRIORITY if KINDS[code].explains == "truncated")
_UNUSABLE = tuple(code for code in CODES_BY_PRIORITY if KINDS[code].explains == "invalid")
_SERVER_FAULTS = sorted(code for code, kind in KINDS.items() if kind.family == "server")


def verdict(run: Run, gave_up: str = "", *, checked: bool = True) -> Message:
    """`gave_up` says why a cut was not recovered, as a clause. `checked` is whether all of the schema was applied."""
    if not run.rounds:
        return say("verdict.nothing_sent")
    last = ending_round(run.rounds)
    if run.outcome == "truncated":
        clauses = [_incomplete(run, last, gave_up)]
    elif run.outcome == "failed":
        clauses = [say("verdict.failed", why=_why_failed(last.ending))]
    elif run.outcome == "invalid":
        clauses = _unusable(run)
    else:
        clauses = [*_recovery(run), _result(run, last, checked=checked)]
    codes = {found.code for found in run.findings}
    clauses += [say(f"findings.{code}.verdict") for code in _SERVER_FAULTS if code in codes]
    return say("common.sentence", clause=say("common.clauses", clauses=clauses))


def _cut(round_: Round) -> Message:
    """How a round was cut, as a phrase."""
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
    else:
        phrase = say("verdict.cut.hung" if round_.signals.timed_out else f"verdict.cut.{ending.cause}")
    return phrase if ending.certain else say("verdict.probably", cut=phrase)


def _incomplete(run: Run, last: Round, gave_up: str) -> Message:
    if last.ending.cause not in (*CUTS, "cancelled") and not last.ending.went_on:
        return say("verdict.incomplete", why=_first_message(run, _LEFT_OPEN) or say("verdict.left_open"))
    cut = _cut(last)
    if last is not run.rounds[-1]:
        gave_up = _why_not_joined(run.rounds[-1], gave_up)
    elif len(run.rounds) > 1:
        cut = say("verdict.in_round", cut=cut, number=len(run.rounds))
    if any(found.code == "reasoning_exhausted" for found in run.findings):
        cut = say("verdict.while_thinking", cut=cut)
    elif last.ending.cause == "cancelled" and not (run.text or run.reasoning or run.tool_calls):
        cut = say("verdict.before_any_text", cut=cut)
    return say("verdict.not_recovered", cut=cut, why=gave_up) if gave_up else say("verdict.incomplete", why=cut)


def _why_not_joined(continuation: Round, gave_up: str) -> Message:
    why = say("verdict.unproven" if was_refused(continuation) and continuation.text else "verdict.nothing_added")
    return say("common.clauses", clauses=[why, gave_up]) if gave_up else why


def _why_failed(ending: Ending) -> str:
    if ending.cause == "unknown":
        return say("verdict.unknown_reason", word=ending.raw) if ending.raw else say("verdict.no_reason")
    return say("verdict.filtered") if ending.cause == "filtered" else ending.evidence


def _unusable(run: Run) -> list[Message]:
    failed = next((stage.reason for stage in reversed(run.stages) if stage.status == "failed"), "")
    why = _first_message(run, _UNUSABLE) or failed or _first_message(run, ("reason_mismatch",))
    why = why or say("verdict.wrong_format")
    attempts = run.rounds[-1].attempt
    clause = (
        say("verdict.still_unusable", attempts=attempts, why=why) if attempts > 1 else say("verdict.unusable", why=why)
    )
    return [clause, say("verdict.degraded")] if run.degraded else [clause]


def _recovery(run: Run) -> list[Message]:
    rounds = [placed.round for placed in answer_rounds(run.rounds)]
    attempt = run.rounds[-1].attempt
    clauses = [say("verdict.attempt_worked", attempt=attempt)] if attempt > 1 else []
    if len(rounds) > 1:
        joining = "verdict.asked" if any(map(_was_guessed, rounds)) else "verdict.joined"
        clauses.append(say(joining, cut=_cut(rounds[0]), rounds=len(rounds)))
    elif rounds and rounds[0].kind == "continue":
        clauses.append(say("verdict.started_over" if len(run.rounds) > 1 else "verdict.continuation_alone"))
    return clauses


def _was_guessed(round_: Round) -> bool:
    """Whether the round was joined by asking, with no repeat to prove the seam."""
    seam = round_.seam
    return seam is not None and seam.by == "ask" and not seam.repeated and bool(round_.kept_text)


def _result(run: Run, last: Round, *, checked: bool) -> Message:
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
    codes = (found.code for found in run.findings if found.code != "empty_output")
    marks = list(dict.fromkeys(finding_label(code) for code in codes if KINDS[code].family in ("leak", "syntax")))
    return say("verdict.marked", result=result, marks=marks) if marks else result


def _plain_reply(run: Run, ending: Ending, stops: list[str]) -> Message:
    if ending.cause == "stop_sequence":
        result = say("verdict.at_this_stop", stop=repr(ending.stop)) if ending.stop else say("verdict.at_a_stop")
    elif not run.text.strip():
        result = say("verdict.empty")
    elif ending.cause == "unknown":
        result = say("verdict.unsure")
    else:
        result = say("verdict.complete" if ending.certain else "verdict.seems_complete")
    if run.text.strip() and run.preset and run.preset.expects_call():
        result = say("verdict.no_call", result=result)
    if stops and not ending.certain and ending.cause != "stop_sequence":
        return say("verdict.maybe_a_stop", result=result, stops=[repr(stop) for stop in stops])
    return result


def _first_message(run: Run, codes: tuple[Code, ...]) -> str:
    return next((found.message for code in codes for found in run.findings if found.code == code), "")
