"""This module changes a request so that its prompt fits: by a larger window, a shorter result or a shorter history."""

from dataclasses import replace
from typing import Any

from workbench.backends.apis.registry import APIS, with_window
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import tables, text_of
from workbench.capture.rerun.sending import Sending
from workbench.fixes.window import LargeResult
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.schemas import Json


def tokens_read(run: Run) -> int | None:
    """Returns how many tokens of the first prompt the model read, by the backend's own count."""
    round_ = run.rounds[0]
    if round_.prompt_fit and round_.prompt_fit.seen:
        return round_.prompt_fit.seen
    return round_.usage.prompt_tokens if round_.usage.exact else None


def with_larger_window(sending: Sending, size: int) -> Sending | None:
    """Returns the sending with a window of this size, or None where only a restart of the server could set one."""
    capabilities = sending.backend.capabilities
    change = say("rerun.change.window", size=size)
    if capabilities.sets_window:
        return replace(sending, change=change, settings=sending.settings.model_copy(update={"context": size}))
    if not capabilities.window_per_request and not APIS[sending.api].paths("window"):
        return None
    request, api = with_window(sending.request, sending.api, size)
    if api != sending.api:
        change = say("rerun.change.window_elsewhere", size=size, route=APIS[api].route(request))
    return sending.changed(change, request, api)


def with_shorter_result(sending: Sending, result: LargeResult) -> Sending | None:
    """Returns the sending with only the start of that tool result, or None if the result is not one text."""
    messages = APIS[sending.api].messages(sending.request)
    if result.message >= len(messages):
        return None
    text = text_of(messages[result.message].get("content"))
    start = text[: len(text) * result.room // result.tokens]
    request = _replaced(sending.request, text, start)
    if request == sending.request:
        return None
    return sending.changed(say("rerun.change.tool_result", number=result.message + 1, room=result.room), request)


def _replaced(value: Any, old: str, new: str) -> Any:
    """Returns a copy of a JSON value with `new` wherever `old` stands. Each API has its own place for a result."""
    if isinstance(value, dict):
        return {name: _replaced(item, old, new) for name, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return new if value == old else value


def with_last_turn(sending: Sending) -> Sending | None:
    """Returns the sending with the system prompt and all from the user's last words on, or None if that is all."""
    shape = APIS[sending.api]
    turns = tables(shape.setting(sending.request, "messages"))
    last = max((at for at, turn in enumerate(turns) if _is_the_users(turn, shape)), default=0)
    kept = [turn for at, turn in enumerate(turns) if at >= last or turn.get("role") in ("system", "developer")]
    if kept == turns:
        return None
    return sending.changed(say("rerun.change.history"), shape.with_setting(sending.request, "messages", kept))


def _is_the_users(turn: Json, shape: ApiShape) -> bool:
    """Some APIs send a tool's result in the user's role. A history that began there would lack the result's call."""
    if turn.get("role") != "user":
        return False
    messages = shape.messages(shape.with_setting({}, "messages", [turn]))
    return all(message.get("role") != "tool" for message in messages)
