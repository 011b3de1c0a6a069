"""This module says, for each trouble, which hop is at fault and what to change there, in that tool's words."""

from collections.abc import Callable
from dataclasses import replace

from workbench.backends.apis.request import stops_sent
from workbench.capture.answer.advice import Advice, Hop, on_server, then, with_knob, with_setting, with_thinking_off
from workbench.capture.answer.defaults import default_of
from workbench.capture.answer.limits import for_cap, for_lower_cap, for_server_cap, for_thinking, for_window
from workbench.capture.answer.troubles import Ticket
from workbench.fixes.setup import Fault
from workbench.fixes.setup.in_runs import markup_in
from workbench.formats.builtin import END_TOKENS
from workbench.messages import say

_TIMEOUT = 900
_OF_A_CALLS_TAGS = ("malformed_tag", "missing_close_tag", "orphan_close_tag")


def advise(trouble: str, ticket: Ticket) -> Advice:
    return _ADVISERS[trouble](trouble, ticket)


def _plain(hop: Hop) -> Callable[[str, Ticket], Advice]:
    """Returns an adviser for a trouble whose advice is one sentence, the same for every tool."""
    return lambda trouble, _: Advice(hop, [say(f"answer.do.{trouble}")])


def _turn_not_ended(_: str, ticket: Ticket) -> Advice:
    advice = on_server("turn_not_ended", ticket)
    leaked = next((token for token in END_TOKENS if token in markup_in(ticket.run)), None)
    if not leaked:
        return advice
    stop = f'"stop": ["{leaked}"]'
    return replace(then(advice, say("answer.do.stop_at", setting=stop)), setting=advice.setting or stop)


def _or_small_window(advice: Advice, ticket: Ticket) -> Advice:
    """Adds a larger window where the server's default is small, since a prompt that is trimmed derails a model."""
    server = ticket.stack.server
    if not server or not default_of(server, "window"):
        return advice
    return then(advice, say("answer.do.small_window", how=for_window("window", ticket).steps[0]))


def _format(trouble: str, ticket: Ticket) -> Advice:
    advice = Advice("model", [say(f"answer.do.{trouble}")])
    run = ticket.run
    has_tags = any(finding.code in _OF_A_CALLS_TAGS for finding in run.findings)
    is_a_call = trouble != "format" or run.calls or run.tool_calls or has_tags
    return _or_small_window(advice if is_a_call else with_knob(advice, ticket, "schema"), ticket)


def _setup(fault: Fault) -> Callable[[str, Ticket], Advice]:
    return lambda _, ticket: on_server(fault, ticket)


def _parser(trouble: str, ticket: Ticket) -> Advice:
    """Advises on a call or a thought that was left in the text."""
    is_call = trouble == "calls_not_parsed"
    stack = ticket.stack
    advice = on_server("calls_not_parsed" if is_call else "reasoning_in_answer", ticket)
    if not is_call and stack.having("reasoning"):
        asked_for = with_knob(Advice("client", [say("answer.do.ask_for_reasoning")]), ticket, "reasoning")
        return replace(asked_for, steps=[*asked_for.steps, *advice.steps], sources=advice.sources)
    if "only_streamed" in ticket.clues:
        return replace(advice, steps=[say("answer.do.unstreamed")], setting='"stream": false')
    if ("parser_is_on" if is_call else "reasoning_parser_is_on") in ticket.clues:
        return replace(advice, steps=[say("answer.do.parser_is_on"), *advice.steps])
    advice = then(advice, say(f"answer.do.{trouble}"))
    return _or_small_window(advice, ticket) if is_call else with_thinking_off(advice, ticket)


def _stop(_: str, ticket: Ticket) -> Advice:
    stop = ticket.round.ending.stop
    stops = [stop] if stop else stops_sent(ticket.round.request)
    step = say("answer.do.stop", stops=[repr(stop) for stop in stops]) if stops else say("answer.do.some_stop")
    advice = Advice("client", [step])
    if ticket.round.reasoning and not ticket.round.text:
        return then(advice, say("advice.any.stops_in_reasoning"))
    return advice


def _timeout(trouble: str, ticket: Ticket) -> Advice:
    hops: dict[str, Hop] = {"gateway_timeout": "gateway", "client_timeout": "client", "cancelled": "client"}
    hop = hops.get(trouble, "unknown")
    tools = ticket.stack.having("timeout")
    if hop == "unknown":
        # A client that gives up says so, which leaves the gateway as the first suspect.
        tools = [tool for tool in tools if tool.hop == "gateway"]
    else:
        tools = [tool for tool in tools if tool.hop == hop]
    advice = Advice(hop, [say(f"answer.do.{trouble}")])
    if tools:
        tool = next((tool for tool in tools if default_of(tool, "timeout")), tools[0])
        advice = with_setting(replace(advice, hop=tool.hop, tool=tool), tool.title, tool.setting("timeout", _TIMEOUT))
        if default := default_of(tool, "timeout"):
            hint = say("answer.default.timeout", tool=tool.title, value=default.value)
            advice = replace(advice, hints=[hint], sources=[default.source])
    if trouble != "dropped":
        return advice
    return then(advice, say("answer.do.hosted_error" if ticket.stack.is_hosted else "answer.do.server_error"))


def _server_error(trouble: str, ticket: Ticket) -> Advice:
    return Advice("server", [say("answer.do.hosted_error" if ticket.stack.is_hosted else f"answer.do.{trouble}")])


def _loop(_: str, ticket: Ticket) -> Advice:
    advice = with_knob(Advice("model", [say("answer.do.loop")]), ticket, "repeats")
    if ticket.stack.is_hosted:
        return advice
    return _or_small_window(then(advice, say("answer.do.check_template")), ticket)


def _empty(trouble: str, ticket: Ticket) -> Advice:
    advice = Advice("unknown", [say(f"answer.do.{trouble}")])
    if ticket.round.reasoning:
        return Advice("server", [say("answer.do.answer_in_reasoning")])
    may_have_met_the_cap = ticket.round.ending.cause != "complete"
    if may_have_met_the_cap and (ticket.round.budget.cap or "names_cap" in ticket.clues):
        return then(for_thinking(trouble, ticket), *advice.steps)
    if "thinks" in ticket.clues:
        return with_thinking_off(then(advice, say("answer.do.empty_thinker")), ticket)
    return advice if ticket.stack.is_hosted else then(advice, say("answer.do.check_template"))


_ADVISERS: dict[str, Callable[[str, Ticket], Advice]] = {
    "cap": for_cap,
    "cut": for_cap,
    "thinking": for_thinking,
    "server_cap": for_server_cap,
    "cap_ignored": lambda *_: Advice("unknown", [say("answer.do.cap_lost"), say("answer.do.split")]),
    "cap_fills_window": for_lower_cap,
    "cap_too_large": for_lower_cap,
    "window": for_window,
    "prompt_dropped": for_window,
    "stop": _stop,
    "ended_early": _plain("model"),
    "early_end_token": _plain("server"),
    "wrapped_json": _plain("client"),
    "disputed_request": _plain("unknown"),
    "filtered": _plain("server"),
    "dropped": _timeout,
    "cancelled": _timeout,
    "gateway_timeout": _timeout,
    "client_timeout": _timeout,
    "long_line": _plain("client"),
    "calls_not_parsed": _parser,
    "reasoning_in_answer": _parser,
    "turn_not_ended": _turn_not_ended,
    "tools_refused": _setup("tools_refused"),
    "tools_not_in_prompt": _setup("tools_not_in_prompt"),
    "messages_not_in_prompt": _setup("messages_not_in_prompt"),
    "leak": _plain("server"),
    "loop": _loop,
    "empty": _empty,
    "format": _format,
    "broken_call": _format,
    "unknown_tool": _format,
    "cap_name": _plain("client"),
    "reasoning_not_returned": _plain("client"),
    "unpaired_call": _plain("client"),
    "empty_arguments": _plain("client"),
    "key": _plain("client"),
    "credit": _plain("client"),
    "forbidden": _plain("client"),
    "not_found": _plain("client"),
    "refused": _plain("client"),
    "rate_limit": _plain("server"),
    "too_large": _plain("gateway"),
    "unreachable": _plain("unknown"),
    "overloaded": _plain("server"),
    "memory": _server_error,
    "server_error": _server_error,
}
TROUBLES = tuple(_ADVISERS)
