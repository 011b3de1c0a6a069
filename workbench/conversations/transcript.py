"""This module reads a run's messages and reply in one form, whichever API or client wrote them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.backends.apis.registry import APIS, api_of
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.turns import json_text, names_of_results, spoken
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.conversations import media
from workbench.conversations.memo import remembered
from workbench.types.diagnosis import ToolCall
from workbench.types.record import Run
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
            return _key_of_calls(tuple((call.name, call.arguments) for call in self.calls))
        return _key_of_words((self.role, self.text))


class Transcript:
    """A transcript is a run's request and reply."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.messages = _read(messages_of(run))
        self.turns = _turns(_with_media(run, self.messages))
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


def _read(messages: list[Json]) -> list[Said]:
    tools = names_of_results(messages)
    read: list[Said] = []
    for place, message in enumerate(messages):
        role = _ROLES.get(string(message.get("role")), "user")
        text = text_of(message.get("content"))
        if role == "tool":
            read.append(Said(role, text, call_id=string(message.get("tool_call_id")), tool=tools[place]))
            continue
        thoughts = [string(message[name]) for name in _REASONING_FIELDS if name in message]
        read.append(Said(role, text, _calls(message), max(thoughts, key=len, default="")))
    return read


def _with_media(run: Run, messages: list[Said]) -> Iterator[tuple[int, Said]]:
    """Yields the messages with a name for each image in their text, and with their places.

    Most APIs are read without a message that has only an image. It gets the place of the message before it.
    """
    request = run.rounds[0].request if run.rounds and not is_own(run) else {}
    named = media.with_media_named(request)
    if named == request:
        yield from enumerate(messages)
        return
    passed = 0
    for said in _read(_shape(run).messages(named)):
        has_words = bool(media.NAME.sub("", said.text).strip())
        plain = messages[passed] if passed < len(messages) else None
        if plain and plain.role == said.role and bool(plain.text.strip()) == has_words:
            passed += 1
        yield max(passed - 1, 0), said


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


def _turns(messages: Iterable[tuple[int, Said]]) -> list[Turn]:
    """System messages are left out, since applications rewrite them. So is a prefill, which belongs to the reply."""
    turns: list[Turn] = []
    for place, message in messages:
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


@remembered
def _key_of_calls(calls: tuple[tuple[str, str], ...]) -> int:
    return key_of("calls", *(f"{name} {_canonical(arguments)}" for name, arguments in calls))


@remembered
def _key_of_words(said: tuple[str, str]) -> int:
    role, text = said
    words = _END_OF_THOUGHT.split(text, maxsplit=1)[-1] if role == "assistant" else text
    return key_of(role, "".join(words.split()))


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
