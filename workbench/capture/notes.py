"""This module notes what a capture proves, what is only inferred from it, and what to ask the reporter for."""

from collections.abc import Iterator

from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import NO_REASON, meaning_of
from workbench.capture.as_preset import has_request
from workbench.capture.exchange import Exchange, Logged
from workbench.capture.facts.evidence import NATURAL
from workbench.diagnosis.counts import Limits, Tally
from workbench.diagnosis.faults import all_codes
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.diagnosis.reported import shows_no_cut_or_leak
from workbench.fixes.setup.in_runs import lost_despite_room
from workbench.fixes.window import advice_for, cap_that_fits
from workbench.messages import Message, say
from workbench.types.record import Run
from workbench.types.vocabulary import Cause

_IN_THE_SERVERS_HANDS: tuple[Cause, ...] = ("server_limit", "dropped", "error", "cancelled")
"""For each of these causes the reporter gets a question of its own, which is `capture.ask.` and the cause."""


def add_notes(run: Run, exchange: Exchange, *, has_reply: bool) -> None:
    """Fills in the notes of a finished run's capture."""
    assert run.capture
    capture = run.capture
    is_about_something_else = shows_no_cut_or_leak(run)
    capture.possible = [] if is_about_something_else else _possible(run)
    capture.known = [*exchange.notes, *_known(run, exchange)]
    capture.inferred = list(_inferred(run, exchange))
    capture.ask = list(_to_ask(run, exchange, capture.possible, has_reply=has_reply))


def _possible(run: Run) -> list[Cause]:
    """Returns the causes that the evidence leaves open, the likeliest first. A certain cause leaves none."""
    round_ = run.rounds[0]
    ending = round_.ending
    budget = round_.budget
    reason = round_.signals.finish_reason
    if ending.certain:
        return []
    tally = Tally(round_.signals.usage, Limits(budget.cap, budget.window), 0)
    meaning = meaning_of(reason or "")
    may_be_anything = reason in (None, NO_REASON) and ending.cause in ("unknown", "dropped")
    may_be_a_limit = may_be_anything or meaning in ("length", "max_tokens")
    may_be_natural = may_be_anything or meaning in NATURAL
    window_had_room = budget.window and tally.total and not tally.nearly_full
    stops_are_unknown = may_be_anything and not has_request(run)
    is_possible: dict[Cause, object] = {
        "max_tokens": may_be_a_limit and not tally.below_cap,
        "context_full": may_be_a_limit and not window_had_room,
        "server_limit": may_be_a_limit,
        "stop_sequence": may_be_natural and (stops_sent(round_.request) or stops_are_unknown),
        "dropped": may_be_anything,
        "complete": may_be_natural,
    }
    others = [cause for cause, holds in is_possible.items() if holds and cause != ending.cause]
    return others if ending.cause == "unknown" else [ending.cause, *others]


def _known(run: Run, exchange: Exchange) -> Iterator[Message]:
    round_ = run.rounds[0]
    usage = round_.signals.usage
    cap = round_.budget.cap
    stops = stops_sent(round_.request)
    if run.model.name:
        yield say("capture.known.model", name=run.model.name)
    if cap:
        yield say("capture.known.cap", cap=cap)
    elif has_request(run) and not exchange.logged:
        yield say("capture.known.no_cap")
    if round_.budget.window:
        yield say("capture.known.window", window=round_.budget.window)
    if stops:
        yield say("capture.known.stops", stops=[repr(stop) for stop in stops])
    if exchange.status >= 300:
        yield say("capture.known.status", status=exchange.status)
    if round_.signals.finish_reason not in (None, NO_REASON):
        yield say("capture.known.reason", word=round_.signals.finish_reason)
    if usage and usage.prompt_tokens is not None:
        yield say("capture.known.prompt_tokens", count=usage.prompt_tokens)
    if usage and usage.completion_tokens is not None:
        yield say("capture.known.output_tokens", count=usage.completion_tokens)
    if exchange.logged:
        yield from _of_a_log(run, exchange.logged)


def _of_a_log(run: Run, logged: Logged) -> Iterator[Message]:
    round_ = run.rounds[0]
    if logged.id:
        yield say("logs.known.id", id=logged.id)
    if not round_.budget.cap:
        yield say("logs.known.cap_not_recorded")
    if round_.signals.finish_reason in (None, NO_REASON) and not round_.signals.failure:
        yield say("logs.known.reason_not_recorded")
    if logged.lacks_reply:
        yield say("logs.known.reply_not_recorded")


def _inferred(run: Run, exchange: Exchange) -> Iterator[str]:
    round_ = run.rounds[0]
    ending = round_.ending
    if ending.cause != "unknown":
        yield ending.evidence
    elif run.outcome == "text" and stops_mid_sentence(run.text):
        yield say("capture.inferred.mid_sentence")
    may_be_a_partial_copy = run.source == "import" and exchange.response and not exchange.broke
    if ending.cause == "dropped" and may_be_a_partial_copy:
        yield say("capture.inferred.dropped_or_copied")
    if round_.budget.prompt:
        yield say("capture.inferred.prompt_size", count=round_.budget.prompt)
    lost_to_the_window = "prompt_dropped" in all_codes(run) and not lost_despite_room(run)
    if (ending.cause == "context_full" and not cap_that_fits(round_)) or lost_to_the_window:
        yield advice_for(run, round_).text


def _to_ask(run: Run, exchange: Exchange, possible: list[Cause], *, has_reply: bool) -> Iterator[Message]:
    round_ = run.rounds[0]
    signals = round_.signals
    budget = round_.budget
    causes = possible or [round_.ending.cause]
    lacks_reason = bool(possible) and not signals.finish_reason and not signals.failure
    if exchange.cut_off or exchange.gaps:
        yield say("capture.ask.whole_log")
    elif lacks_reason and exchange.response is None:
        yield say("capture.ask.response")
    elif not has_reply and not signals.failure:
        yield say("capture.ask.reply")
    may_be_a_limit = "max_tokens" in possible or "context_full" in possible
    if may_be_a_limit and not signals.usage and not lacks_reason:
        yield say("capture.ask.counts")
    if not has_request(run):
        yield say("capture.ask.request")
    needs_window = "context_full" in causes and not lacks_reason
    if (needs_window or "prompt_dropped" in all_codes(run)) and not budget.window:
        yield say("capture.ask.window")
    if round_.ending.cause in _IN_THE_SERVERS_HANDS and not exchange.cut_off:
        yield say(f"capture.ask.{round_.ending.cause}")
    if possible and not run.model.name:
        yield say("capture.ask.model")
