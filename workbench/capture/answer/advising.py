"""This module says, for one trouble, which hop is at fault and what to change there, in the words of that tool."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import limit_stated
from workbench.capture.answer.defaults import default_met, default_of
from workbench.capture.answer.troubles import Ticket
from workbench.fixes.setup import Fault
from workbench.fixes.setup.in_runs import advice_on
from workbench.fixes.stack import Knob, Tool
from workbench.fixes.window import advice_for, cap_that_fits
from workbench.formats.builtin import END_TOKENS
from workbench.messages import Message, say

Hop = Literal["model", "server", "gateway", "client", "unknown", "none"]
"""With `unknown` the paste does not tell which hop is at fault, and with `none` it shows no fault."""

_LEAST_CAP = 4096
_LEAST_CAP_TO_THINK = 16_384
_SMALLEST_OUTPUT_LIMIT = 8192
"""A cap from here on may already be the most that a model writes."""
_CAP_STEP = 256
_TIMEOUT = 900


@dataclass(frozen=True)
class Advice:
    hop: Hop
    steps: list[Message]
    setting: str = ""
    tool: Tool | None = None
    """The tool at fault, where that is known better than from the hop."""
    hints: list[Message] = field(default_factory=list)
    """What else speaks for this cause, such as a count that equals a default."""
    sources: list[str] = field(default_factory=list)


def advise(trouble: str, ticket: Ticket) -> Advice:
    return _ADVISERS[trouble](trouble, ticket)


def _plain(hop: Hop) -> Callable[[str, Ticket], Advice]:
    """Returns an adviser for a trouble whose advice is one sentence, the same for every tool."""
    return lambda trouble, _: Advice(hop, [say(f"answer.do.{trouble}")])


def _with_knob(advice: Advice, ticket: Ticket, knob: Knob, size: int = 0) -> Advice:
    """Adds the knob under the name that the tool nearest to the reporter's code has for it."""
    tools = ticket.stack.having(knob)
    if not tools:
        return advice
    return _with_setting(advice, tools[0].title, tools[0].setting(knob, size))


def _with_setting(advice: Advice, title: str, setting: str) -> Advice:
    step = say("answer.set", tool=title, setting=setting)
    last = say("common.sentences", sentences=[advice.steps[-1], step])
    return replace(advice, steps=[*advice.steps[:-1], last], setting=advice.setting or setting)


def _with_cap(advice: Advice, ticket: Ticket, size: int) -> Advice:
    """Adds the cap. An exact request is answered in its own field, unless a client wrote it."""
    capture = ticket.run.capture
    api = capture.api if capture else "chat"
    tools = ticket.stack.having("cap")
    fields = APIS[api].paths("max_tokens")
    sent = [name for name in fields if name in ticket.round.request]
    is_exact = bool(capture and capture.url) or api == "responses"
    if tools and (tools[0].hop == "client" or not (is_exact and sent)):
        return _with_knob(advice, ticket, "cap", size)
    name = sent[0] if sent else fields[-1]
    return _with_setting(advice, say("answer.the_request"), f'"{name}": {size}')


def _then(advice: Advice, step: Message) -> Advice:
    return replace(advice, steps=[*advice.steps, step])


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


def _cap(trouble: str, ticket: Ticket) -> Advice:
    cap = ticket.round.budget.cap
    advice = Advice("client" if trouble == "cap" else "unknown", [say("answer.do.cap" if cap else "answer.do.no_cap")])
    advice = _with_default(_with_cap(advice, ticket, _larger_cap(ticket)), ticket, "cap")
    if max(cap or 0, ticket.written or 0) >= _SMALLEST_OUTPUT_LIMIT:
        advice = _then(advice, say("answer.do.split"))
    if "thinks" in ticket.clues:
        advice = _with_knob(_then(advice, say("answer.do.think_less")), ticket, "thinking")
    may_be_the_window = not ticket.round.ending.certain and not advice.hints
    if may_be_the_window and ticket.stack.setup not in ("hosted", "generic"):
        advice = _or_window(advice, ticket)
    return _then(advice, say("answer.do.by_reason")) if trouble == "cut" else advice


def _or_window(advice: Advice, ticket: Ticket) -> Advice:
    return _then(advice, say("answer.do.or_window", how=_window("window", ticket).steps[0]))


def _thinking(_: str, ticket: Ticket) -> Advice:
    advice = Advice("client", [say("answer.do.thinking")])
    advice = _with_cap(advice, ticket, _larger_cap(ticket, _LEAST_CAP_TO_THINK))
    advice = _with_knob(_then(advice, say("answer.do.think_less")), ticket, "thinking")
    return _with_default(advice, ticket, "cap")


def _server_cap(trouble: str, ticket: Ticket) -> Advice:
    cap = ticket.round.budget.cap
    if default_met(ticket, "window"):
        return _window(trouble, ticket)
    if default_met(ticket, "cap"):
        advice = Advice("server", [say("answer.do.cap_lost" if cap else "answer.do.no_cap")])
        return _with_default(_with_cap(advice, ticket, cap or _larger_cap(ticket)), ticket, "cap")
    if not cap and ticket.stack.is_hosted:
        advice = _with_cap(Advice("server", [say("answer.do.no_cap")]), ticket, _larger_cap(ticket))
        return _then(advice, say("answer.do.split"))
    advice = _on_server("server_cap", ticket)
    if cap:
        advice = _then(advice, say("answer.do.cap_lost"))
    if not ticket.stack.is_hosted and not ticket.round.budget.window:
        advice = _or_window(advice, ticket)
    return advice


def _lower_cap(trouble: str, ticket: Ticket) -> Advice:
    failure = ticket.round.signals.failure
    limit = limit_stated(failure.message) if failure else None
    size = cap_that_fits(ticket.round) or limit or _LEAST_CAP
    return _with_cap(Advice("client", [say(f"answer.do.{trouble}")]), ticket, size)


def _window(_: str, ticket: Ticket) -> Advice:
    shorten = say("answer.do.shorten")
    if ticket.stack.is_hosted:
        return Advice("client", [say("answer.do.hosted_window")])
    larger = advice_for(ticket.run, ticket.round)
    advice = Advice("server", [larger.how], larger.setting)
    if larger.size:
        advice = _with_knob(advice, ticket, "window", larger.size)
    return _with_default(_then(advice, larger.result.advice if larger.result else shorten), ticket, "window")


def _on_server(fault: Fault, ticket: Ticket) -> Advice:
    found = advice_on(fault, ticket.run)
    advice = Advice("server", [found.text], found.setting, sources=[found.source] if found.source else [])
    if not found.setting.startswith("TEMPLATE"):
        return advice
    # A report rarely shows enough of a model to write its whole template, and the library's is the safer one.
    sentences = [say(f"advice.ollama.{fault}"), say("advice.modelfile.from_library")]
    return replace(advice, steps=[say("common.sentences", sentences=sentences)], setting="")


def _turn_not_ended(_: str, ticket: Ticket) -> Advice:
    advice = _on_server("turn_not_ended", ticket)
    leaked = next((token for token in END_TOKENS if token in ticket.run.text), None)
    if not leaked:
        return advice
    stop = f'"stop": ["{leaked}"]'
    return replace(_then(advice, say("answer.do.stop_at", setting=stop)), setting=advice.setting or stop)


def _or_small_window(advice: Advice, ticket: Ticket) -> Advice:
    """Adds a larger window where the server's default is small, since a prompt that is trimmed derails a model."""
    server = ticket.stack.server
    if not server or not default_of(server, "window"):
        return advice
    return _then(advice, say("answer.do.small_window", how=_window("window", ticket).steps[0]))


def _format(trouble: str, ticket: Ticket) -> Advice:
    advice = Advice("model", [say(f"answer.do.{trouble}")])
    is_a_call = trouble != "format" or ticket.run.calls or ticket.run.tool_calls
    return _or_small_window(advice if is_a_call else _with_knob(advice, ticket, "schema"), ticket)


def _setup(fault: Fault) -> Callable[[str, Ticket], Advice]:
    return lambda _, ticket: _on_server(fault, ticket)


def _parser(trouble: str, ticket: Ticket) -> Advice:
    """Advises on a call or a thought that was left in the text."""
    is_call = trouble == "calls_not_parsed"
    stack = ticket.stack
    advice = _on_server("calls_not_parsed" if is_call else "reasoning_in_answer", ticket)
    if not is_call and stack.having("reasoning"):
        asked_for = _with_knob(Advice("client", [say("answer.do.ask_for_reasoning")]), ticket, "reasoning")
        return replace(asked_for, steps=[*asked_for.steps, *advice.steps], sources=advice.sources)
    if "only_streamed" in ticket.clues:
        return replace(advice, steps=[say("answer.do.unstreamed")], setting='"stream": false')
    if ("parser_is_on" if is_call else "reasoning_parser_is_on") in ticket.clues:
        return replace(advice, steps=[say("answer.do.parser_is_on"), *advice.steps])
    advice = _then(advice, say(f"answer.do.{trouble}"))
    return _or_small_window(advice, ticket) if is_call else _with_knob(advice, ticket, "thinking")


def _stop(_: str, ticket: Ticket) -> Advice:
    stop = ticket.round.ending.stop
    stops = [stop] if stop else stops_sent(ticket.round.request)
    step = say("answer.do.stop", stops=[repr(stop) for stop in stops]) if stops else say("answer.do.some_stop")
    advice = Advice("client", [step])
    if ticket.round.reasoning and not ticket.round.text:
        return _then(advice, say("advice.any.stops_in_reasoning"))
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
        advice = _with_setting(replace(advice, hop=tool.hop, tool=tool), tool.title, tool.setting("timeout", _TIMEOUT))
        if default := default_of(tool, "timeout"):
            hint = say("answer.default.timeout", tool=tool.title, value=default.value)
            advice = replace(advice, hints=[hint], sources=[default.source])
    if trouble != "dropped":
        return advice
    return _then(advice, say("answer.do.hosted_error" if ticket.stack.is_hosted else "answer.do.server_error"))


def _server_error(trouble: str, ticket: Ticket) -> Advice:
    return Advice("server", [say("answer.do.hosted_error" if ticket.stack.is_hosted else f"answer.do.{trouble}")])


def _loop(_: str, ticket: Ticket) -> Advice:
    advice = _with_knob(Advice("model", [say("answer.do.loop")]), ticket, "repeats")
    if ticket.stack.is_hosted:
        return advice
    return _or_small_window(_then(advice, say("answer.do.check_template")), ticket)


def _empty(trouble: str, ticket: Ticket) -> Advice:
    advice = Advice("unknown", [say(f"answer.do.{trouble}")])
    if ticket.round.reasoning:
        return Advice("server", [say("answer.do.answer_in_reasoning")])
    may_have_met_the_cap = ticket.round.ending.cause != "complete"
    if may_have_met_the_cap and (ticket.round.budget.cap or "names_cap" in ticket.clues):
        return _then(_thinking(trouble, ticket), *advice.steps)
    if "thinks" in ticket.clues:
        return _with_knob(_then(advice, say("answer.do.empty_thinker")), ticket, "thinking")
    return advice if ticket.stack.is_hosted else _then(advice, say("answer.do.check_template"))


_ADVISERS: dict[str, Callable[[str, Ticket], Advice]] = {
    "cap": _cap,
    "cut": _cap,
    "thinking": _thinking,
    "server_cap": _server_cap,
    "cap_fills_window": _lower_cap,
    "cap_too_large": _lower_cap,
    "window": _window,
    "prompt_dropped": _window,
    "stop": _stop,
    "ended_early": _plain("model"),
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
