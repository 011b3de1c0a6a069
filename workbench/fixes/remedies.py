"""One sentence on what fixes a finding, for runs and faults that no edit of a preset can mend."""

from workbench.backends.apis.stop_words import limit_stated
from workbench.backends.choose import capabilities_of_run
from workbench.messages import Message, say
from workbench.types.findings import KINDS
from workbench.types.record import Failure, Finding, Round, Run
from workbench.types.vocabulary import CUTS, UNREACHABLE

_BY_STATUS = {400: "refused", 401: "key", 402: "credit", 403: "forbidden", 404: "not_found", 422: "refused"}
_BY_STATUS |= {429: "rate_limit", 504: "dropped", 524: "dropped"}
_USUAL_WINDOW = 4096
_USUAL_REPLY = 1024


def remedy(finding: Finding, run: Run | None = None) -> Message:
    """With the run that it was found in, the sentence fits that run's ending and server."""
    if run and run.rounds:
        faulty = [one for one in run.rounds if any(found.code == finding.code for found in one.findings)]
        round_ = (faulty or run.rounds)[-1]
        backend = capabilities_of_run(run)
        left_by_a_cut = finding.code == "unfinished_structure" and round_.ending.cause in CUTS
        is_cut = KINDS[finding.code].marks_the_ending or left_by_a_cut
        if blames_tool_parser(finding):
            return backend.parser_advice
        if finding.code == "prompt_dropped" or (is_cut and round_.ending.cause == "context_full"):
            return say("remedies.ending.context_full", advice=backend.window_advice(window_for(round_)))
        if is_cut:
            return _for_ending(round_)
    return say(f"findings.{finding.code}.remedy")


def blames_tool_parser(finding: Finding) -> bool:
    """The server left a call in the text, or announced one and sent none."""
    lost_call = isinstance(finding.message, Message) and finding.message.code == "endings.no_call"
    return lost_call or finding.code == "call_not_parsed"


def _for_ending(round_: Round) -> Message:
    ending = round_.ending
    failure = round_.signals.failure
    if round_.signals.timed_out:
        return say("remedies.ending.timed_out")
    if ending.cause == "error" and failure:
        return _for_failure(failure)
    if ending.cause == "cancelled":
        return say("remedies.ending.cancelled_by_server" if ending.by == "server" else "remedies.ending.cancelled")
    known = ending.cause in ("max_tokens", "server_limit", "dropped", "filtered")
    return say(f"remedies.ending.{ending.cause if known else 'unexplained'}")


def _for_failure(failure: Failure) -> Message:
    if failure.code == UNREACHABLE:
        return say("remedies.ending.unreachable")
    if failure.status != 429 and (limit := limit_stated(failure.message)):
        return say("remedies.ending.output_limit", limit=limit)
    return say(f"remedies.ending.{_BY_STATUS.get(failure.status or 0, 'unexplained')}")


def window_for(round_: Round) -> int:
    """A power of two that holds this prompt and its answer, and at least doubles the window."""
    budget = round_.budget
    counted = round_.usage.prompt_tokens or 0
    with_reply = max(int(budget.prompt * 1.2), counted) + (budget.cap or _USUAL_REPLY)
    return 1 << (max(with_reply, 2 * (budget.window or _USUAL_WINDOW), 2 * counted) - 1).bit_length()
