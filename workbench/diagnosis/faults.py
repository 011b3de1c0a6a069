"""This module says what went wrong in a run, in the few terms by which suites and reruns count and compare runs."""

from workbench.backends.apis.request import tools_sent
from workbench.backends.tool_names import drops_tools
from workbench.diagnosis.answer import PREPARING
from workbench.diagnosis.reported import JUDGED_BY_TEXT
from workbench.types.findings import KINDS, Code
from workbench.types.record import Run
from workbench.types.vocabulary import CUTS, UNREACHABLE, Cause


def first_cut(run: Run) -> Cause | None:
    """Returns the cause of the run's first cut, even if a later round made up for it."""
    causes = (round_.ending.cause for round_ in run.rounds if round_.kind not in PREPARING)
    return next((cause for cause in causes if cause in CUTS), None)


def was_cut(run: Run) -> bool:
    """Returns whether the run was cut by anything but a person's wish to stop."""
    stopped = not run.rounds or run.rounds[-1].ending.cause == "cancelled"
    return first_cut(run) is not None or (run.outcome == "truncated" and not stopped)


def got_no_answer(run: Run) -> bool:
    """Returns whether an error, a drop, a time-out or a cancel ended the run, which then says nothing of the model."""
    return not run.rounds or run.rounds[-1].ending.cause in ("error", "dropped", "cancelled")


def never_answered(run: Run) -> bool:
    """Returns whether `got_no_answer` holds, and the run is not a reply that was dropped after it had begun."""
    if not got_no_answer(run):
        return False
    began = bool(run.text or run.reasoning or run.tool_calls)
    dropped_half_way = began and run.rounds[-1].ending.cause == "dropped"
    return not dropped_half_way


def lacks_key(run: Run) -> bool:
    """Returns whether the server refused the run for a missing or wrong key."""
    failure = run.rounds[-1].signals.failure if run.rounds else None
    return failure is not None and failure.status in (401, 403)


def will_fail_again(run: Run) -> bool:
    """Returns whether the address, the key, the account or the model's name is at fault, which no other seed mends."""
    failure = run.rounds[-1].signals.failure if run.rounds else None
    if failure is None:
        return False
    return lacks_key(run) or failure.status in (402, 404) or failure.code == UNREACHABLE


def has_leak(run: Run) -> bool:
    """Returns whether any attempt has a finding of the family `leak`."""
    return any(KINDS[code].family == "leak" for code in all_codes(run))


def is_well_formed(run: Run) -> bool:
    """Returns whether the run is usable, with no leak or repair in its text."""
    return run.usable and not any(KINDS[finding.code].family in ("leak", "syntax") for finding in run.findings)


def is_clean(run: Run) -> bool:
    """Returns whether the run was well formed at the first attempt, and answers the whole prompt."""
    saw_it_all = "prompt_dropped" not in all_codes(run) and not lost_its_tools(run)
    return is_well_formed(run) and run.rounds[-1].attempt == 1 and saw_it_all and not run.reports_a_left_call


def is_unjudged(run: Run) -> bool:
    """Returns whether a log left out the reply, and the rest of it shows no fault. That is neither clean nor faulty."""
    if not run.rounds or not run.capture or not run.capture.log_id:
        return False
    reported = run.rounds[-1].reported
    if not reported or not reported.lacks_reply or run.rounds[-1].ending.cause not in JUDGED_BY_TEXT:
        return False
    return all(KINDS[code].is_warning for code in all_codes(run)) and "prompt_dropped" not in all_codes(run)


def lost_its_tools(run: Run) -> bool:
    """Returns whether tools were sent, and the rendered prompt shows that the model never saw them."""
    return any(drops_tools(round_.prompt, tools_sent(round_.request) or []) for round_ in run.rounds[:1])


def all_codes(run: Run) -> set[Code]:
    """Returns the codes of the findings on the answer and on every round, earlier attempts included."""
    codes = {finding.code for finding in run.findings}
    for round_ in run.rounds:
        codes.update(finding.code for finding in round_.findings)
    return codes
