"""This module advises on a cap or a window: which way to move it, how far, and under which name."""

from dataclasses import replace

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.stop_words import limit_stated
from workbench.capture.answer.advice import Advice, on_server, then, with_knob, with_setting, with_thinking_off
from workbench.capture.answer.defaults import default_met
from workbench.capture.answer.troubles import Ticket
from workbench.fixes.stack import Knob
from workbench.fixes.window import advice_for, cap_that_fits
from workbench.messages import say

_LEAST_CAP = 4096
_LEAST_CAP_TO_THINK = 16_384
_SMALLEST_OUTPUT_LIMIT = 8192
"""A cap from here on may already be the most that a model writes."""
_USUAL_OUTPUT_LIMIT = 16_384
_CAP_STEP = 256


def _with_cap(advice: Advice, ticket: Ticket, size: int) -> Advice:
    """Adds the cap. An exact request is answered in its own field, unless a client wrote it."""
    capture = ticket.run.capture
    api = capture.api if capture else "chat"
    tools = ticket.stack.having("cap")
    fields = APIS[api].paths("max_tokens")
    sent = [name for name in fields if name in ticket.round.request]
    is_exact = bool(capture and capture.url) or api == "responses"
    if tools and (tools[0].hop == "client" or not (is_exact and sent)):
        return with_knob(advice, ticket, "cap", size)
    name = sent[0] if sent else fields[-1]
    return with_setting(advice, say("answer.the_request"), f'"{name}": {size}')


def _larger_cap(ticket: Ticket, least: int = _LEAST_CAP) -> int:
    """Returns a cap well above the one that was met, which still leaves the prompt its room in the window."""
    budget = ticket.round.budget
    default = default_met(ticket, "cap")
    met = max(budget.cap or 0, ticket.written or 0, default.value if default else 0)
    wanted = max(least, 2 * met)
    room = (budget.window or 0) - (ticket.round.usage.prompt_tokens or budget.prompt)
    if met < room < wanted:
        return max(met + 1, room - room % _CAP_STEP)
    return wanted


def _with_default(advice: Advice, ticket: Ticket, knob: Knob) -> Advice:
    """Blames the tool whose default equals a count of the report."""
    met = default_met(ticket, knob)
    if not met:
        return advice
    hint = say(f"answer.default.{knob}", tool=met.tool.title, value=met.value)
    return replace(advice, hop=met.tool.hop, tool=met.tool, hints=[hint], sources=[*advice.sources, met.source])


def for_cap(trouble: str, ticket: Ticket) -> Advice:
    cap = ticket.round.budget.cap
    if not cap and (ticket.written or 0) >= _USUAL_OUTPUT_LIMIT and not default_met(ticket, "cap"):
        return Advice("model", [say("answer.do.at_model_limit"), say("answer.do.no_cap")])
    first_step = say("answer.do.cap" if cap else "answer.do.no_cap")
    advice = Advice("client" if trouble == "cap" else "unknown", [first_step])
    advice = _with_default(_with_cap(advice, ticket, _larger_cap(ticket)), ticket, "cap")
    if max(cap or 0, ticket.written or 0) >= _SMALLEST_OUTPUT_LIMIT:
        advice = then(advice, say("answer.do.split"))
    if ticket.clues & {"thinks", "empty"}:
        advice = with_thinking_off(then(advice, say("answer.do.think_less")), ticket)
    may_be_the_window = not ticket.round.ending.certain and not advice.hints
    if may_be_the_window and ticket.stack.setup not in ("hosted", "generic"):
        advice = _or_window(advice, ticket)
    if trouble != "cut":
        return advice
    if cap or ticket.written or advice.hints or "names_cap" in ticket.clues:
        return then(advice, say("answer.do.by_reason"))
    return replace(advice, steps=[say("answer.do.reason_first"), *advice.steps])  # Nothing points at a cap yet.


def _or_window(advice: Advice, ticket: Ticket) -> Advice:
    return then(advice, say("answer.do.or_window", how=for_window("window", ticket).steps[0]))


def for_thinking(_: str, ticket: Ticket) -> Advice:
    advice = Advice("client", [say("answer.do.thinking")])
    advice = _with_cap(advice, ticket, _larger_cap(ticket, _LEAST_CAP_TO_THINK))
    advice = with_thinking_off(then(advice, say("answer.do.think_less")), ticket)
    return _with_default(advice, ticket, "cap")


def for_server_cap(trouble: str, ticket: Ticket) -> Advice:
    cap = ticket.round.budget.cap
    if default_met(ticket, "window"):
        return for_window(trouble, ticket)
    if default_met(ticket, "cap"):
        advice = Advice("server", [say("answer.do.cap_lost" if cap else "answer.do.no_cap")])
        return _with_default(_with_cap(advice, ticket, cap or _larger_cap(ticket)), ticket, "cap")
    if not cap and ticket.stack.is_hosted:
        advice = _with_cap(Advice("server", [say("answer.do.no_cap")]), ticket, _larger_cap(ticket))
        return then(advice, say("answer.do.split"))
    advice = on_server("server_cap", ticket)
    if cap:
        advice = then(advice, say("answer.do.cap_lost"))
    if not ticket.stack.is_hosted and not ticket.round.budget.window:
        advice = _or_window(advice, ticket)
    return advice


def for_lower_cap(trouble: str, ticket: Ticket) -> Advice:
    failure = ticket.round.signals.failure
    limit = limit_stated(failure.message) if failure else None
    size = cap_that_fits(ticket.round) or limit or _LEAST_CAP
    return _with_cap(Advice("client", [say(f"answer.do.{trouble}")]), ticket, size)


def for_window(_: str, ticket: Ticket) -> Advice:
    shorten = say("answer.do.shorten")
    if ticket.stack.is_hosted:
        return Advice("client", [say("answer.do.hosted_window")])
    larger = advice_for(ticket.run, ticket.round)
    advice = Advice("server", [larger.how], larger.setting)
    if larger.size:
        advice = with_knob(advice, ticket, "window", larger.size)
    return _with_default(then(advice, larger.result.advice if larger.result else shorten), ticket, "window")
