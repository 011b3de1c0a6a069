"""This module weighs a report that shows a round only in part, where the parser's reading alone would mislead.

It changes nothing. `engine/finishing.py` applies the ruling.
"""

from dataclasses import dataclass, replace

from workbench.messages import say
from workbench.types.findings import Code
from workbench.types.record import Reported, Round
from workbench.types.vocabulary import USABLE, Cause, Outcome

JUDGED_BY_TEXT: tuple[Cause, ...] = ("complete", "stop_sequence", "unknown")
"""After these endings the text decides the outcome. Any other ending decides it alone."""

_CAUSED_BY_A_GAP: tuple[Code, ...] = ("unfinished_structure", "schema_violation", "lenient_json", "reason_mismatch")


@dataclass(frozen=True)
class Ruling:
    """A ruling says how a run's conclusion departs from the parser's reading. The empty one leaves it as it is."""

    outcome: Outcome | None = None
    """It replaces the parser's outcome, and then no call or data is handed back."""
    verdict: str = ""
    """It replaces the usual verdict."""
    caveat: str = ""
    """It is a sentence that follows the usual verdict."""
    groundless: tuple[Code, ...] = ()
    """Findings with these codes come only from what the report leaves out."""
    hides_stages: bool = False
    """The parser had no reply to work on, so its stages say nothing."""


def ruling_on(round_: Round, parsed: Outcome) -> Ruling:
    """Returns the ruling on a round whose text gave the outcome `parsed`."""
    reported = round_.reported
    if reported is None:
        return Ruling()
    ruling = _on_missing_parts(round_, reported, parsed)
    if not reported.json_left_open or round_.ending.cause not in JUDGED_BY_TEXT:
        return ruling
    # The reporter's own parser ran out of text. That outweighs a reply which looks fine here, or is not shown.
    outcome = ruling.outcome or parsed
    if outcome in USABLE or reported.lacks_reply:
        return replace(ruling, outcome="truncated", verdict=say("capture.verdict.unfinished_json"), caveat="")
    return ruling


def _on_missing_parts(round_: Round, reported: Reported, parsed: Outcome) -> Ruling:
    is_judged_by_text = round_.ending.cause in JUDGED_BY_TEXT
    if reported.nothing_came:
        return Ruling("failed", say("capture.verdict.nothing_came")) if is_judged_by_text else Ruling()
    if reported.lacks_reply:
        return _without_reply(round_, reported)
    if not reported.has_gaps:
        return Ruling()
    if is_judged_by_text and parsed != "text":
        # A call or JSON with a part left out can be neither trusted nor blamed.
        return Ruling("failed", say("capture.verdict.cannot_check"), groundless=_CAUSED_BY_A_GAP)
    return Ruling(caveat=say("capture.verdict.has_gaps"))


def _without_reply(round_: Round, reported: Reported) -> Ruling:
    if round_.ending.cause in JUDGED_BY_TEXT:
        verdict = _what_is_shown_instead(round_, reported)
        return Ruling("failed", verdict, groundless=("empty_output", "reason_mismatch"), hides_stages=True)
    wanted = "server_log" if round_.signals.failure else "reply"
    return Ruling(caveat=say(f"capture.verdict.ask_for_{wanted}"), groundless=("empty_output",), hides_stages=True)


def _what_is_shown_instead(round_: Round, reported: Reported) -> str:
    if reported.prompt_dropped:
        return say("capture.verdict.prompt_dropped")
    if round_.ending.raw:
        return say("capture.verdict.only_a_reason", word=round_.ending.raw)
    if reported.has_request:
        return say("capture.verdict.only_a_request")
    return say("capture.verdict.no_reply")
