"""This module weighs a ticket or a log that shows a round only in part, where the parser's reading would mislead.

It changes nothing. `engine/finishing.py` applies the ruling.
"""

import re
from dataclasses import dataclass, replace

from workbench.backends.apis.stop_words import means_a_broken_call
from workbench.diagnosis.prose import breaks_off
from workbench.messages import say
from workbench.types.findings import KINDS, Code
from workbench.types.record import Run
from workbench.types.rounds import Reported, Round
from workbench.types.vocabulary import USABLE, Cause, Outcome

JUDGED_BY_TEXT: tuple[Cause, ...] = ("complete", "stop_sequence", "unknown")
"""After these endings the text decides the outcome. Any other ending decides it alone."""

_CAUSED_BY_A_GAP: tuple[Code, ...] = ("unfinished_structure", "schema_violation", "lenient_json", "reason_mismatch")
_GAVE_UP_WAITING = (408, 502, 504, 524)
"""With these statuses a gateway may have cut a reply that the model was still writing."""
_MARKUP = re.compile(r"""<[|｜/]?\w | \{\s*["']\w | \[[A-Z_]{4}""", re.VERBOSE)  # <invoke, {"name or [TOOL_CALLS


@dataclass(frozen=True)
class Ruling:
    """A ruling says how a run's conclusion departs from the parser's reading. The empty one leaves it as it is."""

    outcome: Outcome | None = None
    """It replaces the parser's outcome, and then no call or data is handed back."""
    verdict: str = ""
    """It replaces the usual verdict."""
    caveats: tuple[str, ...] = ()
    """These are sentences that follow the verdict."""
    groundless: tuple[Code, ...] = ()
    """Findings with these codes come only from what the report leaves out."""
    hides_stages: bool = False
    """The parser had no reply to work on, so its stages say nothing."""


def shows_no_cut_or_leak(run: Run) -> bool:
    """Returns whether a report is about something else, such as a refused key, an install or a slow reply."""
    round_ = run.rounds[-1]
    reported = round_.reported
    if not reported or not reported.is_ticket or reported.complaint:
        return False
    if round_.text or round_.reasoning or round_.tool_calls:
        return False
    if reported.nothing_came or reported.json_left_open or reported.prompt_dropped or reported.bad_arguments:
        return False
    failure = round_.signals.failure
    if failure:
        is_on_topic = failure.status in _GAVE_UP_WAITING or means_a_broken_call(f"{failure.code} {failure.message}")
        return round_.ending.cause == "error" and round_.ending.certain and not is_on_topic
    if not reported.lacks_reply or not reported.lacks_ending:
        return False
    # A request alone was handed in to be sent again.
    return bool(reported.topic) or not reported.has_request


def ruling_on(run: Run) -> Ruling:
    """Returns the ruling on a run that holds the parser's reading."""
    round_ = run.rounds[-1]
    reported = round_.reported
    if reported is None:
        return Ruling()
    ruling = _on_missing_parts(run, reported)
    outcome = ruling.outcome or run.outcome
    is_judged_by_text = round_.ending.cause in JUDGED_BY_TEXT
    # The reporter's own parser ran out of text. That outweighs a reply which looks fine here, or is not shown.
    if is_judged_by_text and reported.json_left_open and (outcome in USABLE or reported.lacks_reply):
        ruling = replace(ruling, outcome="truncated", verdict=say("capture.verdict.unfinished_json"), caveats=())
    elif is_judged_by_text and not ruling.outcome:
        by_text = _on_the_text(run, reported)
        ruling = replace(by_text, caveats=by_text.caveats + ruling.caveats)
    if reported.is_guessed:
        return replace(ruling, caveats=(*ruling.caveats, say("capture.verdict.guessed")))
    return ruling


def _on_missing_parts(run: Run, reported: Reported) -> Ruling:
    is_judged_by_text = run.rounds[-1].ending.cause in JUDGED_BY_TEXT
    if reported.nothing_came:
        return Ruling("failed", say("capture.verdict.nothing_came")) if is_judged_by_text else Ruling()
    if shows_no_cut_or_leak(run):
        verdict = _something_else(run.rounds[-1], reported)
        return Ruling("failed", verdict, groundless=("empty_output",), hides_stages=True)
    if reported.lacks_reply:
        return _without_reply(run, reported)
    if not reported.has_gaps:
        return Ruling()
    if is_judged_by_text and run.outcome != "text":
        # A call or JSON with a part left out can be neither trusted nor blamed.
        return Ruling("failed", say("capture.verdict.cannot_check"), groundless=_CAUSED_BY_A_GAP)
    return Ruling(caveats=(say("capture.verdict.has_gaps"),))


def _without_reply(run: Run, reported: Reported) -> Ruling:
    round_ = run.rounds[-1]
    is_logged = bool(run.capture and run.capture.log_id)
    if round_.ending.cause in JUDGED_BY_TEXT:
        verdict = say("logs.verdict.not_recorded") if is_logged else _what_is_shown_instead(round_, reported)
        return Ruling("failed", verdict, groundless=("empty_output", "reason_mismatch"), hides_stages=True)
    if reported.bad_arguments and round_.ending.cause == "error":
        verdict = say("capture.verdict.bad_arguments", error=round_.ending.evidence)
        return Ruling(verdict=verdict, groundless=("empty_output", "interrupted"), hides_stages=True)
    wanted = "server_log" if round_.signals.failure else "reply"
    caveat = say("logs.verdict.caveat") if is_logged else say(f"capture.verdict.ask_for_{wanted}")
    return Ruling(caveats=(caveat,), groundless=("empty_output",), hides_stages=True)


def _something_else(round_: Round, reported: Reported) -> str:
    """Returns the verdict on a report that shows no cut or leak, with what it does show."""
    if round_.signals.failure:
        return say("capture.verdict.only_an_error", error=round_.ending.evidence)
    if reported.topic:
        return say("capture.verdict.other_topic", topic=say(f"capture.topic.{reported.topic}"))
    return say("capture.verdict.nothing_found")


def _what_is_shown_instead(round_: Round, reported: Reported) -> str:
    if reported.prompt_dropped:
        return say("capture.verdict.prompt_dropped")
    if round_.ending.raw:
        return say("capture.verdict.only_a_reason", word=round_.ending.raw)
    if reported.complaint:
        return say("capture.verdict.only_a_complaint", fault=say(f"capture.complaint.{reported.complaint}"))
    if reported.has_request and reported.is_disputed:
        return say("capture.verdict.disputed_request")
    if reported.has_request:
        return say("capture.verdict.only_a_request")
    return say("capture.verdict.no_reply")


def _on_the_text(run: Run, reported: Reported) -> Ruling:
    """Returns the ruling on a reply that is shown, and whose ending leaves the outcome to its text."""
    ending = run.rounds[-1].ending
    in_reply = [found for found in run.findings if found.channel != "request"]  # The others are only claimed.
    loop = next((found for found in in_reply if found.code == "repetition_loop"), None)
    if loop and (reported.lacks_ending or reported.complaint or reported.is_disputed):
        return Ruling("invalid", _sentence(say("verdict.unusable", why=loop.message)))
    if run.outcome == "truncated" and ending.cause == "complete" and _only_lacks_arguments(run):
        return Ruling("invalid", say("capture.verdict.empty_arguments"), groundless=("unfinished_structure",))
    if not run.usable:
        return Ruling()
    if _breaks_off(run, reported):
        if reported.lacks_ending:
            return Ruling("truncated", say("capture.verdict.breaks_off"))
        if reported.complaint == "cut":
            return Ruling("truncated", say("capture.verdict.breaks_off_despite_reason", word=ending.raw or ""))
    # Markers and calls show by themselves that a model wrote the text, and explain why it was reported.
    if any(KINDS[found.code].family in ("leak", "syntax") or found.code == "call_not_parsed" for found in in_reply):
        return Ruling()
    return _on_a_faultless_reply(run, reported)


def _on_a_faultless_reply(run: Run, reported: Reported) -> Ruling:
    """Returns the ruling on a reply in which nothing was found. It is usable only on good evidence."""
    if reported.bad_arguments:
        return Ruling("failed", say("capture.verdict.refused_all_the_same"))
    if reported.complaint or (reported.is_disputed and not reported.topic):
        fault = say(f"capture.complaint.{reported.complaint or 'fault'}")
        may_leak_unknown_markup = reported.complaint == "leak" and bool(_MARKUP.search(run.text))
        if not run.whole or may_leak_unknown_markup or _breaks_off(run, reported):
            return Ruling("failed", say("capture.verdict.unexplained", fault=fault))
        if reported.complaint:
            return Ruling(caveats=(say("capture.verdict.not_in_this_reply", fault=fault),))
    if reported.is_guessed:
        return Ruling("failed", say("capture.verdict.no_fault_in_guess"))
    is_about_something_else = reported.topic or (reported.is_ticket and run.whole and run.rounds[-1].ending.certain)
    if is_about_something_else and not run.findings:
        return Ruling(caveats=(say("capture.verdict.no_cut_or_leak"),))
    return Ruling()


def _breaks_off(run: Run, reported: Reported) -> bool:
    """Returns whether a reply in words stops in mid-sentence, or stops while it is still reasoning."""
    if run.outcome != "text" or reported.is_excerpt or reported.has_gaps:
        return False
    is_suspect = reported.complaint == "cut"
    if reported.is_guessed and not is_suspect and (reported.topic or reported.complaint == "empty"):
        return False  # The guess has probably hit the reporter's own words.
    if run.text.strip():
        return breaks_off(run.text, is_suspect=is_suspect)
    return is_suspect and breaks_off(run.reasoning, is_suspect=True)


def _only_lacks_arguments(run: Run) -> bool:
    """Returns whether all that is left open are calls whose arguments are an empty string."""
    empty = {f"tool_calls.{number}" for number, call in enumerate(run.tool_calls) if not call.arguments.strip()}
    left_open = {found.channel for found in run.findings if KINDS[found.code].explains == "truncated"}
    return bool(left_open) and left_open <= empty


def _sentence(clause: str) -> str:
    return say("common.sentence", clause=clause)
