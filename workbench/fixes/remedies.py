"""This module says in one sentence what fixes a finding, for runs and faults that no edit of a preset can mend."""

from workbench.backends.apis.stop_words import limit_stated
from workbench.fixes.setup.in_runs import setup_fix_for
from workbench.fixes.window import advice_for, cap_that_fits
from workbench.messages import Message, say
from workbench.types.diagnosis import Finding
from workbench.types.findings import KINDS, Code
from workbench.types.record import Run
from workbench.types.rounds import Failure, Round
from workbench.types.vocabulary import CUTS, UNREACHABLE

_BY_STATUS = {
    400: "refused",
    401: "key",
    402: "credit",
    403: "forbidden",
    404: "not_found",
    422: "refused",
    429: "rate_limit",
    504: "dropped",
    524: "dropped",
}
"""Each HTTP status has its entry in the table `ending` of the `remedies` catalogue."""


def remedy(finding: Finding, run: Run | None = None, needed: int | None = None) -> Message:
    """Returns the advice for a finding. Given the run that it was found in, it fits that run's ending and server.

    A window that it advises also holds a prompt of `needed` tokens.
    """
    usual_remedy = say(f"findings.{finding.code}.remedy")
    if not run or not run.rounds:
        return usual_remedy
    if on_the_server := setup_fix_for(finding, run):
        return on_the_server.text
    round_ = last_round_with(finding.code, run.rounds)
    left_by_a_cut = finding.code == "unfinished_structure" and round_.ending.cause in CUTS
    is_cut = KINDS[finding.code].marks_the_ending or left_by_a_cut
    if finding.code == "prompt_dropped":
        return advice_for(run, round_, needed).text
    if is_cut and (cap := cap_that_fits(round_)):
        return say("remedies.ending.cap_fills_window", cap=cap)
    if is_cut and round_.ending.cause == "context_full":
        return say("remedies.ending.context_full", advice=advice_for(run, round_, needed).text)
    return _for_ending(round_) if is_cut else usual_remedy


def last_round_with(code: Code, rounds: list[Round]) -> Round:
    """Returns the last round that has a finding of this code, or the last of all if none has."""
    for round_ in reversed(rounds):
        if any(finding.code == code for finding in round_.findings):
            return round_
    return rounds[-1]


def _for_ending(round_: Round) -> Message:
    ending = round_.ending
    failure = round_.signals.failure
    if round_.signals.timed_out:
        return say("remedies.ending.timed_out")
    if ending.cause == "error" and failure:
        return _for_failure(failure)
    if ending.cause == "cancelled":
        return say("remedies.ending.cancelled_by_server" if ending.by == "server" else "remedies.ending.cancelled")
    if ending.cause in ("max_tokens", "server_limit", "dropped", "filtered"):
        return say(f"remedies.ending.{ending.cause}")
    return say("remedies.ending.unexplained")


def _for_failure(failure: Failure) -> Message:
    if failure.code == UNREACHABLE:
        return say("remedies.ending.unreachable")
    limit = limit_stated(failure.message)
    if limit and failure.status != 429:  # A rate limit names numbers of tokens too.
        return say("remedies.ending.output_limit", limit=limit)
    entry = _BY_STATUS.get(failure.status or 0, "unexplained")
    return say(f"remedies.ending.{entry}")
