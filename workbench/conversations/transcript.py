"""This module reads a run's messages and reply in one form, whichever API or client wrote them."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.backends.apis.registry import APIS, api_of
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.turns import json_text, spoken
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.types.record import Run, ToolCall
from workbench.types.schemas import Json

_KEY_BYTES = 6
_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool", "function": "tool"}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_END_OF_THOUGHT = re.compile(r"</think(?:ing)?>|\[/THINK\]")


class Said(NamedTuple):
    """This is one message, without what clients add or change when they send it again."""

    role: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    call_id: str = ""
    """The call that a tool's result answers."""
    tool: str = ""


@dataclass
class Turn:
    """A turn is a message by which requests are compared. An assistant's messages in a row make one turn."""

    role: str
    place: int
    """The index of its first message."""
    text: str
    calls: list[ToolCall] = field(default_factory=list)

    @property
    def key(self) -> int:
        """Clients space arguments and join content parts as they like, and drop reasoning and words beside a call."""
        if self.calls:
            return key_of("calls", *(f"{call.name} {_canonical(call.arguments)}" for call in self.calls))
        words = _END_OF_THOUGHT.split(self.text, maxsplit=1)[-1] if self.role == "assistant" else self.text
        return key_of(self.role, "".join(words.split()))


class Transcript:
    """A transcript is a run's request and reply."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.messages = read_messages(messages_of(run))
        self.turns = _turns(self.messages)
        self.reply = _reply(run)
        tools = _shape(run).setting(run.rounds[0].request, "tools") if run.rounds else None
        self.tools = json_text(tools) if tools else ""
        """The definitions, as the request holds them."""


def key_of(*parts: object) -> int:
    """Returns a fingerprint. It is never 0, which stands for none."""
    text = "\0".join(map(str, parts))
    digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=_KEY_BYTES).digest()
    return int.from_bytes(digest) or 1


def is_own(run: Run) -> bool:
    """Says whether the request was made from a preset, and is not an application's."""
    return run.preset is not None and run.capture is None


def messages_of(run: Run) -> list[Json]:
    """Returns what the run asked, as chat messages. A preset's are given as the user wrote them."""
    if not run.preset or run.capture:
        return _shape(run).messages(run.rounds[0].request) if run.rounds else []
    filled = run.preset.filled()
    earlier = [message.model_dump() for message in filled.prompt.messages]
    return [*spoken("system", filled.prompt.contract), *earlier, *spoken("user", filled.input)]


def read_messages(messages: list[Json]) -> list[Said]:
    """Returns one entry for each chat message, in which a tool's result has the tool's name."""
    read: list[Said] = []
    names: dict[str, str] = {}
    waiting: list[ToolCall] = []
    for message in messages:
        role = _ROLES.get(string(message.get("role")), "user")
        text = text_of(message.get("content"))
        if role == "tool":
            call_id = string(message.get("tool_call_id"))
            next_in_line = waiting.pop().name if waiting else ""
            tool = names.get(call_id) or string(message.get("name")) or next_in_line
            read.append(Said(role, text, call_id=call_id, tool=tool))
            continue
        calls = _calls(message)
        if calls:
            waiting = list(reversed(calls))
            names |= {name: call.name for call in calls for name in (call.id, call.name) if name}
        thoughts = (string(message[name]) for name in _REASONING_FIELDS if name in message)
        read.append(Said(role, text, calls, max(thoughts, key=len, default="")))
    return read


def _shape(run: Run) -> ApiShape:
    return APIS[run.capture.api if run.capture else api_of(run.rounds[0].request)]


def _calls(message: Json) -> tuple[ToolCall, ...]:
    entries = tables(message.get("tool_calls"))
    if table(message.get("function_call")):
        entries.append({"function": message["function_call"]})
    calls = []
    for entry in entries:
        function = table(entry.get("function") or entry.get("custom"))
        arguments = function.get("arguments", {"input": function["input"]} if "input" in function else "")
        name = string(function.get("name"))
        calls.append(ToolCall(id=string(entry.get("id")), name=name, arguments=string(json_text(arguments))))
    return tuple(calls)


def _turns(messages: list[Said]) -> list[Turn]:
    """System messages are left out, since applications rewrite them. So is a prefill, which belongs to the reply."""
    turns: list[Turn] = []
    for place, message in enumerate(messages):
        is_empty = not (message.text.strip() or message.calls or message.role == "tool")
        if message.role == "system" or is_empty:
            continue
        if message.role == "assistant" and turns and turns[-1].role == "assistant":
            turns[-1].text += message.text
            turns[-1].calls += message.calls
        else:
            turns.append(Turn(message.role, place, message.text, list(message.calls)))
    ends_in_a_prefill = bool(turns) and turns[-1].role == "assistant" and not turns[-1].calls
    return turns[:-1] if ends_in_a_prefill else turns


def _reply(run: Run) -> Turn:
    """Returns the reply as its client got it, and so as the next request will hold it."""
    delivery = run.delivery
    if delivery and (delivery.text or delivery.calls):
        return Turn("assistant", 0, delivery.text, delivery.calls)
    if run.tool_calls or not is_own(run):
        return Turn("assistant", 0, run.text, run.tool_calls)
    from_text = [ToolCall(name=call.name, arguments=json_text(call.arguments)) for call in run.calls]
    return Turn("assistant", 0, run.text, from_text)


def _canonical(arguments: str) -> str:
    try:
        value: Any = json.loads(arguments or "{}", parse_float=_number)
        return json.dumps(value or {}, sort_keys=True)
    except (ValueError, RecursionError):
        return "".join(arguments.split())


def _number(written: str) -> float:
    """JavaScript and Go write 2.0 as 2."""
    number = float(written)
    return int(number) if number.is_integer() else number
