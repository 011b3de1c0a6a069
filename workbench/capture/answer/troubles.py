"""This module names the troubles that a run shows, the root first, and says how sure each is.

The diagnosis has decided what happened. A trouble is the same thing seen from the side of what mends it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from workbench.backends.apis.stop_words import limit_stated, means_a_broken_call
from workbench.capture.answer.signs import COMPLAINTS, ERRORS
from workbench.capture.complaints import COMPLAINT_OF_CLUE
from workbench.diagnosis.faults import all_codes, lost_its_tools
from workbench.diagnosis.reported import shows_no_cut_or_leak
from workbench.fixes.setup.in_runs import blames_tool_parser, lost_despite_room, server_refusing_tools
from workbench.fixes.stack import Stack
from workbench.fixes.window import cap_that_fits
from workbench.formats.builtin import HARMONY_MESSAGE
from workbench.messages import Message
from workbench.types.findings import KINDS, Code
from workbench.types.record import Run
from workbench.types.rounds import Failure, Round
from workbench.types.vocabulary import UNREACHABLE

Sureness = Literal["certain", "likely", "guess"]


class Trouble(NamedTuple):
    name: str
    """It has a row in `advising.py`, and the entry `cause.NAME` in the `answer` catalogue."""
    sureness: Sureness


@dataclass
class Ticket:
    """A ticket is a captured run, with what its report gives away."""

    run: Run

    @property
    def round(self) -> Round:
        return self.run.rounds[0]

    @cached_property
    def stack(self) -> Stack:
        return Stack.of(self.run)

    @cached_property
    def clues(self) -> set[str]:
        failure = self.round.signals.failure
        error = f"{failure.code} {failure.message}".lower() if failure else ""
        return {*self.stated("clue"), *(name for name, words in ERRORS.items() if words.search(error))}

    @property
    def written(self) -> int | None:
        """The tokens of the reply, as the server counted them."""
        usage = self.round.signals.usage
        return usage.completion_tokens if usage else None

    def is_only_told(self, code: Code) -> bool:
        """Says whether a finding rests on the reporter's words alone."""
        messages = [found.message for found in [*self.run.findings, *self.round.findings] if found.code == code]
        return any(isinstance(message, Message) and message.code == "capture.stated.only_told" for message in messages)

    def stated(self, kind: str) -> list[str]:
        facts = self.run.capture.facts if self.run.capture else []
        return [fact.value for fact in facts if fact.kind == kind]


_BY_STATUS = {
    400: "refused",
    401: "key",
    402: "credit",
    403: "forbidden",
    404: "not_found",
    408: "client_timeout",
    413: "too_large",
    422: "refused",
    429: "rate_limit",
    502: "dropped",
    503: "overloaded",
    504: "gateway_timeout",
    524: "gateway_timeout",
    529: "overloaded",
}
_WHY_A_STREAM_BREAKS = ("memory", "long_line", "gateway_timeout", "client_timeout", "overloaded")
_BY_FINDING: dict[Code, str] = {
    "reasoning_leak": "reasoning_in_answer",
    "special_token_leak": "turn_not_ended",
    "role_prefix": "turn_not_ended",
    "unknown_tool": "unknown_tool",
    "empty_output": "empty",
    "window_nearly_full": "window",
}


def troubles_of(ticket: Ticket) -> list[Trouble]:
    """Returns what the run shows. Only if that is nothing, it returns what the report's own words suggest."""
    causes = list(_root_causes(ticket))
    # A loop runs into some limit, and a larger one would only make it longer.
    if not causes and (ending := _of_ending(ticket)):
        causes.append(ending)
    shown = [*causes, *_in_the_reply(ticket, was_cut=bool(causes))]
    if not shown and ticket.run.outcome == "truncated":
        shown.append(Trouble(_unexplained_cut(ticket), "guess"))
    by_name: dict[str, Trouble] = {}
    for trouble in shown:
        by_name.setdefault(trouble.name, trouble)
    return list(by_name.values()) or _suggested(ticket)


def _root_causes(ticket: Ticket) -> Iterator[Trouble]:
    codes = all_codes(ticket.run)
    if "prompt_dropped" in codes:
        name = "messages_not_in_prompt" if lost_despite_room(ticket.run) else "prompt_dropped"
        yield Trouble(name, "guess" if ticket.is_only_told("prompt_dropped") else "likely")
    if "repetition_loop" in codes:
        yield Trouble("loop", "likely")


def _of_ending(ticket: Ticket) -> Trouble | None:
    round_ = ticket.round
    ending = round_.ending
    sureness: Sureness = "certain" if ending.certain else "likely"
    codes = all_codes(ticket.run)
    if ending.cause == "context_full":
        return Trouble("cap_fills_window" if cap_that_fits(round_) else "window", sureness)
    if ending.cause in ("max_tokens", "server_limit"):
        return Trouble(_limit_met(ticket), sureness)
    if ending.cause == "filtered":
        return Trouble("filtered", sureness)
    if "cut_by_stop" in codes:
        return Trouble("stop", sureness)
    if round_.signals.failure:
        return _of_failure(ticket, round_.signals.failure)
    if means_a_broken_call(round_.signals.finish_reason or ""):
        return Trouble("broken_call", sureness)
    if ending.cause in ("dropped", "cancelled", "error"):
        reason = next((name for name in _WHY_A_STREAM_BREAKS if name in ticket.clues), None)
        usual = "server_error" if ending.cause == "error" else ending.cause
        return Trouble(reason or usual, "likely")
    if "reasoning_exhausted" in codes:
        return Trouble("thinking", "likely")
    if ticket.is_only_told("cut_by_length"):
        return Trouble("cap_ignored" if "names_cap" in ticket.clues else "cap", "guess")
    return Trouble("cut", "guess") if "cut_by_length" in codes else None


def _limit_met(ticket: Ticket) -> str:
    round_ = ticket.round
    cap = round_.budget.cap
    shows_no_answer = not round_.text.strip() and not round_.tool_calls
    was_thinking = round_.reasoning or "empty" in ticket.clues
    if "reasoning_exhausted" in all_codes(ticket.run) or (shows_no_answer and was_thinking):
        return "thinking"
    if round_.ending.cause == "server_limit":
        return "server_cap"
    if cap and round_.budget.window and cap >= round_.budget.window:
        return "window"
    return "cap"


def _of_failure(ticket: Ticket, failure: Failure) -> Trouble:
    if failure.code == UNREACHABLE:
        return Trouble("unreachable", "certain")
    if server_refusing_tools(failure):
        return Trouble("tools_refused", "certain")
    if failure.status not in (402, 429) and limit_stated(failure.message):
        return Trouble("cap_too_large", "certain")
    if failure.status == 401:
        return Trouble("key", "certain")
    reported = ticket.round.reported
    if reported and reported.bad_arguments:
        return Trouble("empty_arguments" if ticket.stated("empty_json") else "broken_call", "likely")
    if means_a_broken_call(failure.message) or means_a_broken_call(failure.code):
        return Trouble("broken_call", "likely")
    named = next((name for name in ERRORS if name in ticket.clues), None)
    return Trouble(named or _BY_STATUS.get(failure.status or 0, "server_error"), "likely")


def _in_the_reply(ticket: Ticket, *, was_cut: bool) -> Iterator[Trouble]:
    findings = sorted(ticket.run.findings, key=lambda finding: KINDS[finding.code].priority)
    reported = ticket.round.reported
    is_hearsay = reported and (reported.lacks_reply or reported.is_guessed)
    sureness: Sureness = "guess" if is_hearsay else "likely"
    if lost_its_tools(ticket.run):
        yield Trouble("tools_not_in_prompt", "certain")
    if any(map(blames_tool_parser, findings)):
        # The markers and words around a call that was left in the text go once the call is parsed.
        yield Trouble("calls_not_parsed", sureness)
        return
    for finding in findings:
        kind = KINDS[finding.code]
        may_follow_from_the_cut = kind.family != "leak" or finding.code == "reasoning_leak"
        if was_cut and may_follow_from_the_cut:
            continue
        if finding.code == "special_token_leak" and HARMONY_MESSAGE in ticket.run.text:
            yield Trouble("reasoning_in_answer", sureness)  # Its channels are the reasoning parser's to take apart.
        elif finding.code == "code_fence" and ticket.is_only_told("code_fence"):
            yield Trouble("wrapped_json", "guess")
        elif finding.code in _BY_FINDING:
            yield Trouble(_BY_FINDING[finding.code], "guess" if finding.code == "empty_output" else sureness)
        elif finding.code == "unfinished_structure":
            if ticket.is_only_told("code_fence"):
                yield Trouble("wrapped_json", "guess")  # A parser also runs out of text in what wraps the JSON.
            yield Trouble("cut", "guess")
        elif kind.family in ("leak", "syntax"):
            yield Trouble("format", sureness)


def _suggested(ticket: Ticket) -> list[Trouble]:
    """Returns the trouble that an error in the report names, or else the one that the reporter complains of."""
    name = next((name for name in ERRORS if name in ticket.clues), None) or _complained_of(ticket)
    if name in COMPLAINT_OF_CLUE and shows_no_cut_or_leak(ticket.run):
        return []  # The time-out is an installer's, for example.
    if name == "dropped":
        return [Trouble(name, "guess"), Trouble("cut", "guess")]  # Only a proxy's name speaks for it.
    return [Trouble(name, "guess")] if name else []


def _complained_of(ticket: Ticket) -> str | None:
    reported = ticket.round.reported
    if not reported:
        return None
    name = next((name for name in COMPLAINTS if name in ticket.clues), None)
    if not reported.complaint:
        if not reported.lacks_reply or reported.topic:
            return None
        return name or ("disputed_request" if reported.has_request and reported.is_disputed else None)
    if reported.complaint == "loop":
        return "loop"
    if reported.complaint == "forgetting":
        return "prompt_dropped"
    if name:
        return name
    if reported.complaint == "empty":
        return "empty"
    return "leak" if reported.complaint == "leak" else _unexplained_cut(ticket)


def _unexplained_cut(ticket: Ticket) -> str:
    if ticket.round.ending.cause == "complete":
        return "ended_early"
    # A reporter who names a proxy that knows nothing of tokens suspects it, and it can only end the connection.
    names_a_proxy = any("cap" not in gateway.knobs for gateway in ticket.stack.gateways)
    return "dropped" if names_a_proxy or "client_timeout" in ticket.clues else "cut"
