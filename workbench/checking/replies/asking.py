"""This module asks in a way that any sound server and model can answer, and reads what the checks need of a reply."""

import re
from typing import Any

from workbench.backends.apis.stop_words import meaning_of
from workbench.checking.obstacles import CannotTest, error_text
from workbench.checking.session import Session, has_reasoning
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.rounds import Failure
from workbench.types.schemas import Json

ROOM_TO_THINK = 600
"""A model that thinks gets this many tokens more, since not every one can be told not to."""
CAP_NAMES = ("max_tokens", "max_completion_tokens")

_OPTIONAL_FIELDS = ("temperature", "stream_options")
_NO_THINKING = {"role": "system", "content": "/no_think"}
"""Qwen3 and SmolLM3 obey this even where the server takes no arguments for the template."""
_QUOTED_CHARS = 80
_EVENT = re.compile(r"^data:", re.MULTILINE)


def ask(session: Session, text: str, *, cap: int, why: str, **fields: Any) -> Run:
    """Sends a request, and sends it again without each optional field that the server refuses by name."""
    while True:
        run = session.ask(text, cap=cap, why=why, **fields)
        if not _adapts_to(session, run):
            return run


def ask_for_answer(session: Session, text: str, *, cap: int, why: str, **fields: Any) -> Run:
    """Asks as `ask` does, but so that an answer can follow even if the model thinks first."""
    if not session.thinks:
        run = ask(session, text, cap=cap, why=why, **fields)
        if not (has_reasoning(run) and is_reported_cut(run)):
            return run
    thinking_off: Json = {"messages": [_NO_THINKING, {"role": "user", "content": text}]}
    if session.profile.takes_template_args:
        thinking_off["chat_template_kwargs"] = {"enable_thinking": False}
    request = session.request(text, cap=cap + ROOM_TO_THINK, **fields)
    return session.send(thinking_off | request | {"messages": thinking_off["messages"]}, why)


def _adapts_to(session: Session, run: Run) -> bool:
    """Notes which field the server refused, and says whether the next request will be different."""
    round_ = run.rounds[0]
    failure = round_.signals.failure
    if not failure:
        return False
    if refuses(failure, session.cap_name) and not session.other_cap_name:
        session.other_cap_name = other_cap_name(session.cap_name)
        return True
    refused = {name for name in _OPTIONAL_FIELDS if name in round_.request and refuses(failure, name)}
    session.refused_fields |= refused
    return bool(refused)


def refuses(failure: Failure, field: str) -> bool:
    """Says whether an error refuses a field itself, and not the room that a cap would take in the window."""
    if failure.status not in (400, 422) or "context" in failure.message.lower():
        return False
    return failure.param == field or (not failure.param and bool(re.search(rf"\b{field}\b", failure.message)))


def other_cap_name(name: str) -> str:
    return next(other for other in CAP_NAMES if other != name)


def require_reply(run: Run) -> None:
    """Raises CannotTest if the request ended in an error, or its connection broke."""
    signals = run.rounds[0].signals
    if signals.failure:
        raise CannotTest(say("check.error", error=error_text(signals.failure)))
    if signals.broke and not was_hung_up_on(run):
        raise CannotTest(say("check.broke", cause=signals.broke))


def came_as_stream(run: Run) -> bool:
    return was_hung_up_on(run) or bool(_EVENT.search(run.rounds[0].raw))


def was_hung_up_on(run: Run) -> bool:
    return run.rounds[0].signals.cancelled_by == "client"


def is_reported_cut(run: Run) -> bool:
    return meaning_of(run.rounds[0].signals.finish_reason or "") in ("length", "max_tokens", "context_full")


def is_reported_whole(run: Run) -> bool:
    return meaning_of(run.rounds[0].signals.finish_reason or "") in ("stop", "end_token", "complete", "stop_sequence")


def answer_of(run: Run) -> str:
    """Returns the text less any reasoning that opens it, which is for the check `reasoning` to judge."""
    text = run.rounds[0].text
    for stage in run.stages:
        if stage.name == "reasoning" and stage.status != "skipped":
            return text[stage.end :].strip() if stage.status == "passed" else ""
    return text.strip()


def quoted(text: str) -> str:
    """Returns the start of a text as evidence shows it: in quotes, on one line."""
    return repr(text if len(text) <= _QUOTED_CHARS else f"{text[:_QUOTED_CHARS]}…")
