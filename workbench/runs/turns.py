"""This module makes conversations of runs. It builds the turn that follows a run, and finds those that led to one."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel

from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.preset import ChatMessage, Preset
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.types.variables import fill


def next_turn(run: Run, input: str = "", results: Sequence[str] = (), *, asked: Preset | None = None) -> Preset:
    """Returns a preset that goes on from the run's reply with a result for each call, then with the user's `input`.

    `asked` stands in for the preset of an imported run. Raises InputError where the reply cannot be gone on from.
    """
    asked = asked or run.own_preset
    if asked is None or not can_go_on(run):
        raise InputError(about("after", say("runs.cannot_go_on", id=run.id, verdict=run.verdict)))
    if len(results) != len(run.calls):
        raise InputError(about("result", say("runs.results_differ", calls=len(run.calls), results=len(results))))
    if not (input.strip() or results):
        raise InputError(about("input", say("runs.nothing_to_add")))
    filled = asked.filled()
    turns = list(filled.prompt.messages)
    if filled.input:
        turns.append(ChatMessage(role="user", content=filled.input))
    reply = _reply(run, len(turns))
    turns.append(reply)
    for call, result in zip(reply.tool_calls or [], results, strict=True):
        turns.append(ChatMessage(role="tool", content=result, tool_call_id=call["id"]))
    # The variables in these turns are filled in already. `verbatim` keeps them from being replaced again.
    messages = [turn.model_dump() | {"verbatim": bool(asked.variables)} for turn in turns]
    return asked.edited({"input": input, "prompt.messages": messages})


def can_go_on(run: Run) -> bool:
    """Says whether the run has a reply to go on from: a usable one, or an invalid one that is offered as plain text."""
    return run.usable or run.degraded


def canned_results(run: Run) -> list[str]:
    """Returns, for each of the run's calls, the result that its preset holds for that tool, or an empty text."""
    preset = run.preset or Preset()
    return [fill(preset.tool_results.get(call.name, ""), preset.variables) for call in run.calls]


def thread(run: Run) -> list[Run]:
    """Returns the stored turns that led to the run, oldest first, and then the run itself.

    A parent that was only fixed or sent again is no earlier turn, and is passed over.
    """
    turns = [run]
    seen = {run.id}
    store = Store()
    while run.parent and run.parent not in seen:
        parent = store.find(run.parent)
        if not parent:
            break
        run = parent
        seen.add(run.id)
        if _replies_before(run) < _replies_before(turns[-1]):
            turns.append(run)
    return turns[::-1]


def with_messages(preset: Preset, messages: Iterable[Any]) -> Preset:
    """Returns the preset with an application's chat messages in place of its own messages and input.

    Leading system messages follow the contract, and a last message of the user's becomes the input.
    """
    checked = preset.edited({"prompt.messages": [_as_turn(message) for message in messages]})
    turns = list(checked.prompt.messages)
    contract = [preset.prompt.contract]
    while turns and turns[0].role == "system":
        contract.append(turns.pop(0).content)
    input = ""
    if turns and turns[-1].role == "user":
        input = turns.pop().content
    distinct_parts = [part for part in dict.fromkeys(contract) if part]
    system = "\n\n".join(distinct_parts)
    return preset.edited({"input": input, "prompt.contract": system, "prompt.messages": turns})


def _reply(run: Run, earlier_turns: int) -> ChatMessage:
    """Returns the run's reply as a message of the conversation.

    Calls that were written into the text become fields, so that the next prompt can write them in its own format.
    """
    server_ids = [call.id for call in run.tool_calls]
    if len(server_ids) != len(run.calls):
        server_ids = [""] * len(run.calls)
    calls = []
    for number, call in enumerate(run.calls):
        # Mistral takes only ids of nine letters or digits.
        call_id = server_ids[number] or f"call{earlier_turns + number:05}"
        function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
        calls.append({"id": call_id, "type": "function", "function": function})
    calls_were_in_the_text = bool(run.calls) and not run.tool_calls
    content = "" if calls_were_in_the_text else run.text
    return ChatMessage(
        role="assistant", content=content, tool_calls=calls or None, reasoning_content=run.reasoning or None
    )


def _replies_before(run: Run) -> int:
    """Returns how many of the assistant's messages the run's request holds."""
    if run.preset:
        return sum(message.role == "assistant" for message in run.preset.prompt.messages)
    sent = run.rounds[0].request.get("messages") if run.rounds else None
    messages = sent if isinstance(sent, list) else []
    return sum(isinstance(message, dict) and message.get("role") == "assistant" for message in messages)


def _as_turn(message: Any) -> Any:
    """Returns an application's message in the form that a preset takes.

    The openai SDK's objects have many fields that are empty, and content may come in parts.
    """
    if isinstance(message, BaseModel):
        message = message.model_dump()
    if not isinstance(message, dict):
        return message
    turn: Json = {name: value for name, value in message.items() if value not in (None, [])}
    if turn.get("role") == "developer":
        turn["role"] = "system"
    parts = turn.get("content")
    if isinstance(parts, list):
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
            raise InputError(about("messages", say("runs.only_text")))
        turn["content"] = "\n".join(part["text"] for part in parts)
    calls = turn.get("tool_calls")
    if isinstance(calls, list):
        turn["tool_calls"] = [call.model_dump() if isinstance(call, BaseModel) else call for call in calls]
    return turn
