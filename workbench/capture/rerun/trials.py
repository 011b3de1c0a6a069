"""This module lists the changes to a request that the search in `causes` tries, one at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS, with_window
from workbench.backends.apis.request import cap_sent, stops_sent, tools_sent
from workbench.backends.apis.values import table, tables, text_of, without
from workbench.capture.rerun.faults import CUT, SAME_REPLY, Fault
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.fixes.window import advice_for
from workbench.formats.builtin import HERMES
from workbench.messages import say
from workbench.types.record import Round, Run, ToolCall
from workbench.types.schemas import Json

_LEAST_CAP = 1024
_TOOLS_AS_TEXT = "You may call these tools:\n{tools}\n\nTo call one, reply with only:\n{call}"


@dataclass
class Trial:
    """A trial is one change to the request, which tests one suspect, with the reruns that were made of it."""

    suspect: str
    repeats: Repeats | None = None
    advice: str = ""
    """This says what to do if the change works. With no `repeats`, it says why the change cannot be tried."""
    moved_to: int = 0
    """This is the length in tokens of the longest reply that was cut later than before, or 0 if none was."""

    def removes(self, fault: Fault) -> bool:
        """Whether the change removed a fault. It did not if the server refuses instead, or cuts the reply sooner."""
        repeats = self.repeats
        if not repeats or not repeats.tests:
            return False
        if len(repeats.runs) < repeats.planned or repeats.showing(fault):
            return False
        if fault == "prompt_dropped":
            return all(run.outcome != "failed" for run in repeats.tests)
        if fault == SAME_REPLY:
            reported_length = len(repeats.sending.original.text)
            if any(stops_mid_sentence(run.text) and len(run.text) <= reported_length for run in repeats.tests):
                return False
        return all(run.whole for run in repeats.tests)

    def explains(self, fault: Fault) -> bool:
        """Whether the change proves a fault's cause: it removes the fault, or the cut comes later with a larger cap."""
        return self.removes(fault) or (fault in (CUT, SAME_REPLY) and self.moved_to > 0)


def trials_for(unchanged: Repeats, faulty: Run) -> Iterator[Trial]:
    """Yields a trial for each suspect, given a rerun with the fault. One that cannot be tried says why."""
    sending = unchanged.sending
    seen = faulty.rounds[0]
    request = sending.request
    shape = APIS[sending.api]
    capabilities = sending.backend.capabilities

    def trial(suspect: str, changed: Sending, advice: str) -> Trial:
        return Trial(suspect, Repeats(changed, unchanged.planned), advice)

    yield Trial("cap", Repeats(with_cap(sending, larger_cap(seen)), unchanged.planned))

    if stops := stops_sent(request):
        without_stops = sending.changed(say("rerun.change.stop"), shape.with_setting(request, "stop", None))
        yield trial("stop", without_stops, say("rerun.advice.stops", stops=[repr(stop) for stop in stops]))
    else:
        yield Trial("stop", advice=say("rerun.skipped.stop"))

    size = advice_for(faulty, seen).size or 0
    wider = sending.changed(say("rerun.change.window", size=size))
    advice = capabilities.window_advice(size)
    if capabilities.sets_window:
        yield trial("window", replace(wider, settings=sending.settings.model_copy(update={"context": size})), advice)
    elif capabilities.window_per_request or shape.paths("window"):
        yield trial("window", wider.changed(wider.change, *with_window(request, sending.api, size)), advice)
    else:
        yield Trial("window", advice=advice)

    if capabilities.transport and shape.paths("stream"):
        way = "off" if shape.is_streamed(request) else "on"
        flipped = sending.changed(say(f"rerun.change.streaming_{way}"), shape.with_streaming(request, on=way == "on"))
        yield trial("streaming", flipped, say(f"rerun.advice.streaming_{way}"))
    else:
        yield Trial("streaming", advice=say("rerun.skipped.streaming"))

    if tools_sent(request) and capabilities.parses_calls:
        unparsed = sending.changed(say("rerun.change.tool_parser"), _tools_as_text(shape.as_chat(request)), "chat")
        yield trial("tool_parser", unparsed, capabilities.parser_advice)
    else:
        yield Trial("tool_parser", advice=say("rerun.skipped.tool_parser"))

    turns = tables(shape.setting(request, "messages"))
    kept = _last_turn(turns)
    if kept != turns:
        shorter = sending.changed(say("rerun.change.history"), shape.with_setting(request, "messages", kept))
        yield trial("history", shorter, say("rerun.advice.history"))
    else:
        yield Trial("history", advice=say("rerun.skipped.history"))


def with_cap(sending: Sending, cap: int) -> Sending:
    request = APIS[sending.api].with_setting(sending.request, "max_tokens", cap)
    changes = [change for change in (sending.change, say("rerun.change.cap", cap=cap)) if change]
    return sending.changed(say("common.clauses", clauses=changes), request)


def larger_cap(seen: Round) -> int:
    """Returns a cap well above the round's. It stays within the window, since some servers refuse more."""
    old = cap_sent(seen.request) or seen.usage.completion_tokens or 0
    room = (seen.budget.window or 0) - (seen.usage.prompt_tokens or 0)
    cap = max(4 * old, _LEAST_CAP)
    return min(cap, room) if room > 0 else cap


def _last_turn(turns: list[Json]) -> list[Json]:
    """Returns the system prompt, and all from the last user message on."""
    last = max((at for at, turn in enumerate(turns) if turn.get("role") == "user"), default=0)
    return [turn for at, turn in enumerate(turns) if at >= last or turn.get("role") in ("system", "developer")]


def _tools_as_text(chat: Json) -> Json:
    """Returns the request with its tools in the prompt, so that the server's parser leaves the reply alone."""
    listing = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools_sent(chat) or [])
    turns = [_as_text(turn) for turn in CHAT.messages(chat)]
    contract = ""
    if turns and turns[0]["role"] == "system":
        contract = turns.pop(0)["content"] + "\n\n"
    system = {"role": "system", "content": contract + _TOOLS_AS_TEXT.format(tools=listing, call=HERMES.sample)}
    return without(chat, *CHAT.paths("tools"), "tool_choice", "parallel_tool_calls") | {"messages": [system, *turns]}


def _as_text(turn: Json) -> Json:
    """Returns a turn with its calls written into its text. A tool's result becomes the user's turn."""
    calls = []
    for call in tables(turn.get("tool_calls")):
        function = table(call.get("function"))
        calls.append(ToolCall.model_construct(name=function.get("name", ""), arguments=function.get("arguments", "")))
    content = text_of(turn.get("content"))
    if calls:
        content += HERMES.write(calls)
    role = "user" if turn.get("role") == "tool" else turn.get("role")
    return {"role": role, "content": content}
