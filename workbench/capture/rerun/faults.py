"""What is wrong with a reported run, and whether a rerun shows the same."""

import re

from workbench.diagnosis.faults import got_no_answer, never_answered
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.messages import say
from workbench.types.findings import KINDS, Code, finding_label
from workbench.types.record import Failure, Run

Fault = str
"""A finding's code, `unusable` or SAME_REPLY."""

CUT: Code = "cut_by_length"
"""Stands for a cut by any limit or stop string, since a paste often does not say which."""
SAME_REPLY = "same_reply"
"""The user says that the reply is wrong, though no finding shows it."""

_EFFECTS = [code for code, kind in KINDS.items() if kind.is_side_effect]
_ALSO_CUTS = [code for code, kind in KINDS.items() if kind.explains == "truncated"]
_SAME_END_CHARS = 16


def faults(run: Run) -> list[Fault]:
    """What the findings on a run's first round show."""
    codes = [found.code for round_ in run.rounds[:1] for found in round_.findings if found.code not in _EFFECTS]
    found: list[Fault] = list(dict.fromkeys(CUT if code in _ALSO_CUTS else code for code in codes))
    if run.rounds and run.rounds[0].ending.went_on:
        found.append(SAME_REPLY)  # A rerun that the same stop string cuts has no finding either.
    return found or (["unusable"] if run.outcome == "invalid" else [])


def label(fault: Fault) -> str:
    return finding_label(fault) if fault in KINDS else say(f"rerun.fault.{fault}")


def shows(rerun: Run, fault: Fault, original: Run) -> bool:
    return _ends_alike(rerun, original) if fault == SAME_REPLY else fault in faults(rerun)


def is_a_test(rerun: Run, original: Run) -> bool:
    """A rerun that got no answer proves nothing, unless it failed in the very way that was reported."""
    if not got_no_answer(rerun):
        return True
    reported = original.rounds[0]
    failure = rerun.rounds[0].signals.failure if rerun.rounds else None
    if failure and reported.signals.failure:
        return _is_the_same_error(failure, reported.signals.failure)
    return reported.ending.cause in ("dropped", "unknown") and not never_answered(rerun)


def _is_the_same_error(one: Failure, other: Failure) -> bool:
    """A pasted error stands in a longer line, and its numbers change with the request."""
    words, other_words = (re.sub(r"[\W\d]+", " ", failure.message).strip() for failure in (one, other))
    return bool(one.status) and other.status in (None, one.status) and words[:60] in other_words


def _ends_alike(rerun: Run, original: Run) -> bool:
    """The same reply, or one that ends at the same place."""
    new = rerun.rounds[0]
    old = original.rounds[0]
    text = new.text.strip()
    reported = old.text.strip()
    if [(call.name, call.arguments) for call in new.tool_calls] != [(c.name, c.arguments) for c in old.tool_calls]:
        return False
    if not text or not reported:
        return text == reported and bool(old.tool_calls)
    if text[-_SAME_END_CHARS:].lower() == reported[-_SAME_END_CHARS:].lower():
        return text == reported or len(text) < 2 * len(reported)
    same_mark = text[-1] == reported[-1] and not text[-1].isalnum()
    same_length = new.usage.exact and old.usage.exact and new.usage.completion_tokens == old.usage.completion_tokens
    goes_on = text.startswith(reported)
    return stops_mid_sentence(text) and stops_mid_sentence(reported) and not goes_on and (same_mark or same_length)
