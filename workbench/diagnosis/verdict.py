"""What happened in a run, in one sentence."""

from workbench.diagnosis.answer import answer_rounds
from workbench.parsing.findings import KINDS
from workbench.types.record import Round, Run
from workbench.types.vocabulary import CUTS, Code

_CUTS = (*CUTS, "cancelled")
_LEFT_OPEN: tuple[Code, ...] = ("cut_by_stop", "unfinished_structure")
_UNUSABLE: tuple[Code, ...] = ("unknown_tool", "schema_violation", "malformed_tag", "missing_close_tag")
_SERVER_FAULTS: dict[Code, str] = {
    "prompt_dropped": "the server dropped part of the prompt",
    "reason_mismatch": "the server's stated reason disagrees with the evidence",
}


def verdict(run: Run, gave_up: str = "") -> str:
    """`gave_up` is a clause that says why a cut was not recovered."""
    if not run.rounds:
        return "Stopped before anything was sent."
    if run.outcome == "truncated":
        clauses = [f"Incomplete: {_why_incomplete(run, gave_up)}"]
    elif run.outcome == "failed":
        clauses = [f"Failed: {_why_failed(run.rounds[-1])}"]
    elif run.outcome == "invalid":
        clauses = [f"Unusable{_tries(run)}: {_why_invalid(run)}"]
        clauses += ["the text is offered as a plain reply"] * run.degraded
    else:
        clauses = [*_recovery(run), _result(run)]
    codes = {found.code for found in run.findings}
    sentence = "; ".join(clauses + [fault for code, fault in _SERVER_FAULTS.items() if code in codes])
    return f"{sentence[0].upper()}{sentence[1:]}."


def describe_cut(round_: Round) -> str:
    """How a round was cut, as a phrase."""
    ending, budget = round_.ending, round_.budget
    phrase = {
        "max_tokens": "cut by max_tokens" + (f" ({budget.cap:,})" if budget.cap else ""),
        "context_full": "cut by the full context window" + (f" ({budget.window:,})" if budget.window else ""),
        "server_limit": "cut by the server's own limit",
        "dropped": "cut by a dropped stream",
        "cancelled": "stopped by you" if ending.by == "user" else f"cancelled by the {ending.by or 'server'}",
    }.get(ending.cause, ending.cause)
    return phrase if ending.certain else f"probably {phrase}"


def _why_incomplete(run: Run, gave_up: str) -> str:
    last = run.rounds[-1]
    if last.ending.cause not in _CUTS:
        return _first_message(run, _LEFT_OPEN) or "it was cut, and asking the model to go on added nothing"
    where = f" in round {len(run.rounds)}" if len(run.rounds) > 1 else ""
    if any(found.code == "reasoning_exhausted" for found in run.findings):
        where += " while still thinking"
    return describe_cut(last) + where + (f", and {gave_up}" if gave_up else "")


def _why_failed(last: Round) -> str:
    if last.ending.cause == "unknown":
        said = f"an unknown reason ({last.ending.raw!r})" if last.ending.raw else "no reason"
        return f"the server gave {said}, so the workbench cannot be sure that the answer is whole"
    if last.ending.cause == "filtered":
        return "a content filter or a refusal ended the answer"
    return _clause(last.ending.evidence)


def _why_invalid(run: Run) -> str:
    failed = next((stage.reason for stage in reversed(run.stages) if stage.status == "failed"), "")
    return _first_message(run, _UNUSABLE) or _clause(failed) or "the reply is not in the required format"


def _tries(run: Run) -> str:
    return f" after {attempts} attempts" if (attempts := run.rounds[-1].attempt) > 1 else ""


def _recovery(run: Run) -> list[str]:
    rounds, attempt = [placed.round for placed in answer_rounds(run.rounds)], run.rounds[-1].attempt
    clauses = [f"attempt {attempt} worked"] * (attempt > 1)
    if len(rounds) > 1:
        asked = any(round_.seam and round_.seam.by == "ask" for round_ in rounds)
        clauses.append(
            f"{describe_cut(rounds[0])} and joined in {len(rounds)} rounds" + " by asking, so check the seam" * asked
        )
    elif rounds and rounds[0].kind == "continue":
        clauses.append("it started over after a cut" if len(run.rounds) > 1 else "one continuation was sent again")
    return clauses


def _result(run: Run) -> str:
    last, names = run.rounds[-1].ending, [call.name for call in run.calls]
    if len(names) > 1:
        result = f"all {len(names)} calls are valid"
    elif names:
        result = f"the call to {names[0]} is valid"
    elif run.outcome == "data":
        result = "the JSON is whole and fits the schema"
    elif not run.text.strip():
        return "the model ended without writing anything"
    elif last.cause == "unknown":
        result = "no call or JSON is left open, but without its ending the workbench cannot be sure that it is whole"
    elif last.cause == "stop_sequence":
        result = "the reply ended at a stop string"
    else:
        result = "the reply is complete" if last.certain else "the reply ended by itself or at a stop string"
    if run.outcome == "text" and run.preset and run.preset.expects_call():
        result += " and calls no tool"
    marks = dict.fromkeys(KINDS[f.code].label for f in run.findings if KINDS[f.code].family in ("leak", "syntax"))
    return f"{result}, but it is marked for {', '.join(marks)}" if marks else result


def _first_message(run: Run, codes: tuple[Code, ...]) -> str:
    return next((_clause(found.message) for code in codes for found in run.findings if found.code == code), "")


def _clause(sentence: str) -> str:
    """A sentence, fit to stand inside another."""
    sentence = " ".join(sentence.split()).rstrip(".")
    return sentence[0].lower() + sentence[1:] if sentence[1:2].islower() or sentence[1:2] == " " else sentence
