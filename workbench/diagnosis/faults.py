"""What went wrong in a run, in the few terms by which runs are counted and compared."""

from workbench.diagnosis.answer import PREPARING
from workbench.types.findings import KINDS, Code
from workbench.types.record import Run
from workbench.types.vocabulary import CUTS, UNREACHABLE, Cause


def first_cut(run: Run) -> Cause | None:
    """Also where a later round made up for it."""
    causes = (round_.ending.cause for round_ in run.rounds if round_.kind not in PREPARING)
    return next((cause for cause in causes if cause in CUTS), None)


def was_cut(run: Run) -> bool:
    """By anything but a person's wish to stop."""
    stopped = not run.rounds or run.rounds[-1].ending.cause == "cancelled"
    return first_cut(run) is not None or (run.outcome == "truncated" and not stopped)


def got_no_answer(run: Run) -> bool:
    """An error, a drop, a time-out or a cancel ended it, so the run measures nothing about the model or the prompt."""
    return not run.rounds or run.rounds[-1].ending.cause in ("error", "dropped", "cancelled")


def never_answered(run: Run) -> bool:
    """Like `got_no_answer`, except where the reply had begun when the stream was dropped."""
    began = bool(run.text or run.reasoning or run.tool_calls)
    return got_no_answer(run) and not (began and run.rounds[-1].ending.cause == "dropped")


def lacks_key(run: Run) -> bool:
    """The server refused it for a missing or wrong key."""
    failure = run.rounds[-1].signals.failure if run.rounds else None
    return failure is not None and failure.status in (401, 403)


def will_fail_again(run: Run) -> bool:
    """The address, the key, the account or the model's name is at fault, which no other seed mends."""
    failure = run.rounds[-1].signals.failure if run.rounds else None
    return lacks_key(run) or (failure is not None and (failure.status in (402, 404) or failure.code == UNREACHABLE))


def has_leak(run: Run) -> bool:
    """In any attempt."""
    return any(KINDS[code].family == "leak" for code in all_codes(run))


def is_well_formed(run: Run) -> bool:
    """Usable, with no leak or repair in its text."""
    return run.usable and not any(KINDS[found.code].family in ("leak", "syntax") for found in run.findings)


def is_clean(run: Run) -> bool:
    """Well formed at the first attempt, and an answer to the whole prompt."""
    return is_well_formed(run) and run.rounds[-1].attempt == 1 and "prompt_dropped" not in all_codes(run)


def all_codes(run: Run) -> set[Code]:
    return {found.code for holder in (run.findings, *(round_.findings for round_ in run.rounds)) for found in holder}
