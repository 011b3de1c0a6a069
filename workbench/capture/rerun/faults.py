"""This module says what is wrong with a reported run, and whether a rerun shows the same."""

import re

from workbench.diagnosis.faults import got_no_answer, never_answered
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.messages import say
from workbench.types.findings import KINDS, Code, finding_clause
from workbench.types.record import Run
from workbench.types.rounds import Failure

Fault = str
"""A fault is a finding's code, or SAME_REPLY, or `unusable` for an invalid reply that has no such finding."""

CUT: Code = "cut_by_length"
"""This fault stands for a cut by any limit or stop string, since a paste often does not say which."""
LOST_PROMPT: Code = "prompt_dropped"
SAME_REPLY = "same_reply"
"""This fault is the reported reply itself: no finding shows what is wrong, so a rerun has it if it ends alike."""

_EFFECTS = [code for code, kind in KINDS.items() if kind.is_side_effect]
_ALSO_CUTS = [code for code, kind in KINDS.items() if kind.explains == "truncated"]
_SAME_END_CHARS = 16


def faults(run: Run) -> list[Fault]:
    """Returns the faults that the findings on a run's first round show."""
    shown: list[Fault] = []
    if run.rounds:
        first = run.rounds[0]
        codes = [finding.code for finding in first.findings if finding.code not in _EFFECTS]
        shown += dict.fromkeys(CUT if code in _ALSO_CUTS else code for code in codes)
        if first.ending.went_on:
            shown.append(SAME_REPLY)  # A rerun that the same stop string cuts has no finding either.
    if not shown and run.outcome == "invalid":
        return ["unusable"]
    return shown


def described(fault: Fault) -> str:
    """Returns a clause that says what went wrong."""
    return finding_clause(fault) if fault in KINDS else say(f"rerun.fault.{fault}")


def shows(rerun: Run, fault: Fault, original: Run) -> bool:
    """Whether a rerun has this fault of the original."""
    if fault == SAME_REPLY:
        return _ends_alike(rerun, original)
    return fault in faults(rerun)


def is_a_test(rerun: Run, original: Run) -> bool:
    """Whether a rerun tests the request, so that it counts for or against the fault.

    One that got no answer counts only if it failed as the reported run did.
    """
    if not got_no_answer(rerun):
        return True
    reported = original.rounds[0]
    failure = rerun.rounds[0].signals.failure if rerun.rounds else None
    if failure and reported.signals.failure:
        return _is_the_same_error(failure, reported.signals.failure)
    return reported.ending.cause in ("dropped", "unknown") and not never_answered(rerun)


def _is_the_same_error(new: Failure, reported: Failure) -> bool:
    """Whether two errors agree. A pasted error stands in a longer line, and its numbers change with the request."""
    if not new.status or reported.status not in (None, new.status):
        return False
    # Only the start of the new error has to stand in the reported one.
    return _words_of(new)[:60] in _words_of(reported)


def _words_of(failure: Failure) -> str:
    return re.sub(r"[\W\d]+", " ", failure.message).strip()


def _ends_alike(rerun: Run, original: Run) -> bool:
    """Whether a rerun gave the same reply, or one that ends at the same place."""
    new = rerun.rounds[0]
    old = original.rounds[0]
    text = new.text.strip()
    reported = old.text.strip()
    new_calls = [(call.name, call.arguments) for call in new.tool_calls]
    old_calls = [(call.name, call.arguments) for call in old.tool_calls]
    if new_calls != old_calls:
        return False
    if not text or not reported:
        return text == reported and bool(old.tool_calls)
    if text[-_SAME_END_CHARS:].lower() == reported[-_SAME_END_CHARS:].lower():
        return text == reported or len(text) < 2 * len(reported)
    same_mark = text[-1] == reported[-1] and not text[-1].isalnum()
    same_length = new.usage.exact and old.usage.exact and new.usage.completion_tokens == old.usage.completion_tokens
    goes_on = text.startswith(reported)
    both_break_off = stops_mid_sentence(text) and stops_mid_sentence(reported)
    return both_break_off and not goes_on and (same_mark or same_length)
