"""This module lists the changes to a request that the search in `causes` tries, one at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent, stops_sent, tools_sent
from workbench.backends.apis.values import table, tables, text_of, without
from workbench.capture.rerun.faults import CUT, LOST_PROMPT, SAME_REPLY, Fault
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.room import tokens_read, with_larger_window, with_last_turn, with_shorter_result
from workbench.capture.rerun.sending import Sending
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.fixes.setup.in_runs import advice_on
from workbench.fixes.window import advice_for, largest_prompt, window_advice
from workbench.formats.builtin import HERMES
from workbench.messages import say
from workbench.types.diagnosis import ToolCall
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.schemas import Json

_LEAST_CAP = 1024
_MAKE_ROOM = ("window", "tool_result", "history")
"""Only these suspects can be why a prompt lost something."""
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
    read_before: int | None = None
    """A change that leaves the prompt as it is must make the model read more of it than these tokens."""

    def removes(self, fault: Fault) -> bool:
        """Whether the change removed a fault. It did not if the server refuses instead, or cuts the reply sooner."""
        repeats = self.repeats
        if not repeats or not repeats.tests:
            return False
        if len(repeats.runs) < repeats.planned or repeats.showing(fault):
            return False
        if fault == LOST_PROMPT:
            return all(map(self._kept_its_prompt, repeats.tests))
        if fault == SAME_REPLY:
            reported_length = len(repeats.sending.original.text)
            if any(stops_mid_sentence(run.text) and len(run.text) <= reported_length for run in repeats.tests):
                return False
        return all(map(_has_a_whole_reply, repeats.tests))

    def explains(self, fault: Fault) -> bool:
        """Whether the change proves a fault's cause: it removes the fault, or the cut comes later with a larger cap."""
        return self.removes(fault) or (fault in (CUT, SAME_REPLY) and self.moved_to > 0)

    def _kept_its_prompt(self, rerun: Run) -> bool:
        """Whether a rerun with no finding on its prompt is proof. Without a count, a loss may only have gone unseen."""
        read = tokens_read(rerun)
        if self.suspect not in _MAKE_ROOM or rerun.outcome == "failed" or not read:
            return False
        return read > (self.read_before or 0)


def _has_a_whole_reply(run: Run) -> bool:
    """A lost prompt is a fault of its own, and must not hide that a change mended another."""
    on_the_reply = [finding for finding in run.findings if finding.code != LOST_PROMPT]
    return run.model_copy(update={"findings": on_the_reply}).whole


def trials_for(unchanged: Repeats, faulty: Run, sought: list[Fault]) -> Iterator[Trial]:
    """Yields a trial for each suspect, given a rerun with the faults. One that cannot be tried says why."""
    for trial in _every_trial(unchanged, faulty):
        if sought == [LOST_PROMPT] and trial.suspect not in _MAKE_ROOM:
            yield Trial(trial.suspect, advice=say("rerun.skipped.not_the_prompt"))
        else:
            yield trial


def window_trial(unchanged: Repeats, faulty: Run, needed: int | None) -> Trial:
    """Returns the trial of a window that holds the rerun's prompt, and one of `needed` tokens."""
    advice = advice_for(faulty, faulty.rounds[0], needed)
    wider = with_larger_window(unchanged.sending, advice.size) if advice.size else None
    if not wider:
        return Trial("window", advice=advice.how)
    repeats = Repeats(wider, unchanged.planned)
    return Trial("window", repeats, advice.how, read_before=tokens_read(faulty))


def _every_trial(unchanged: Repeats, faulty: Run) -> Iterator[Trial]:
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

    yield window_trial(unchanged, faulty, largest_prompt(sending.original))

    lack_of_room = window_advice(faulty)
    result = lack_of_room.result if lack_of_room else None
    if result and (shortened := with_shorter_result(sending, result)):
        yield trial("tool_result", shortened, result.advice)

    if capabilities.transport and shape.paths("stream"):
        way = "off" if shape.is_streamed(request) else "on"
        flipped = sending.changed(say(f"rerun.change.streaming_{way}"), shape.with_streaming(request, on=way == "on"))
        yield trial("streaming", flipped, say(f"rerun.advice.streaming_{way}"))
    else:
        yield Trial("streaming", advice=say("rerun.skipped.streaming"))

    if tools_sent(request) and capabilities.parses_calls:
        unparsed = sending.changed(say("rerun.change.tool_parser"), _tools_as_text(shape.as_chat(request)), "chat")
        yield trial("tool_parser", unparsed, advice_on("calls_not_parsed", faulty, capabilities.advice).text)
    else:
        yield Trial("tool_parser", advice=say("rerun.skipped.tool_parser"))

    if shorter := with_last_turn(sending):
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
