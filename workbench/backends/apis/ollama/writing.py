"""This module writes the reply that a client of /api/chat gets from the repairing proxy.

A stream is one JSON object on each line. Its last object, and no other, has `done` true, with the reason and the
counts. A reply that is not streamed is one such object, which holds the whole message.
"""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from workbench.backends.apis.events import JSON_LINES, json_line
from workbench.backends.apis.failures import is_error
from workbench.backends.apis.repairing import Outgoing, ServerReply
from workbench.backends.apis.values import count, table, tables, without
from workbench.messages import shown
from workbench.types.diagnosis import ToolCall
from workbench.types.schemas import Json

_ENVELOPE = ("model", "created_at", "remote_model", "remote_host")
"""These fields are repeated in each object of a stream."""
_MEASURES = ("_count", "_duration")
"""The names of a reply's counts and durations end like this, as `eval_count` and `load_duration` do."""
_REWRITTEN = ("role", "content", "tool_calls")
"""The proxy writes these fields of a message itself, and does not copy the server's."""
_REASONS = {"calls": "stop", "cut": "length"}
"""Ollama has no reason of its own for a reply that ends in calls."""


class OllamaWriter:
    """This is the `ReplyWriter` for /api/chat. That protocol says what each public method returns."""

    stream_type = JSON_LINES

    def __init__(self, request: Json) -> None:
        self._envelope: Json = {"model": request.get("model")}

    def must_wait(self, body: Json) -> bool:
        return _is_last(body)  # It may come with no `done_reason`.

    def is_kept_by_server(self, first: Json) -> bool:
        return False

    def can_be_followed(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bool:
        return True

    def reason(self, outgoing: Outgoing, as_sent: str | None) -> str | None:
        return _REASONS.get(outgoing.ending, as_sent)

    def whole(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json:
        bodies = self._answer_bodies(replies)
        message = _texts(outgoing.text, outgoing.server_reasoning + outgoing.reasoning)
        if outgoing.calls:
            message["tool_calls"] = _call_entries(outgoing, bodies)
        return self._last_object(message, bodies[-1] if bodies else {}, outgoing, replies)

    def relayed(self, body: Json, *, is_final: bool = False) -> bytes:
        self._learn_envelope(body)
        return json_line(body)

    def beside_text(self, body: Json) -> bytes:
        self._learn_envelope(body)
        return self._side_fields(body)

    def withheld(self) -> bytes:
        return b""  # Ollama's thinking has no signature that would tie it to one call.

    def text(self, words: str, reasoning: str) -> bytes:
        lines: list[bytes] = []
        # Some clients read an object's thinking or else its content, so the two go apart.
        if reasoning:
            lines.append(self._piece({"thinking": reasoning}))
        if words:
            lines.append(self._piece({"content": words}))
        return b"".join(lines)

    def keep_alive(self) -> bytes:
        return self._piece({})  # An empty line would not do: the Python SDK parses every line as JSON.

    def rest(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bytes:
        bodies = self._answer_bodies(replies)
        ending = bodies[-1] if bodies and _is_last(bodies[-1]) else {}
        lines = [self._side_fields(body, "thinking") for body in bodies if body is not ending]
        lines.append(self.text(outgoing.text, outgoing.server_reasoning + outgoing.reasoning))
        if outgoing.calls:
            lines.append(self._piece({"tool_calls": _call_entries(outgoing, bodies)}))
        lines.append(json_line(self._last_object({}, ending, outgoing, replies)))
        return b"".join(lines)

    def error_body(self, message: str, code: str) -> Json:
        return {"error": shown(message)}

    def error(self, body: Json) -> bytes:
        return json_line(body)

    def end_mark(self) -> bytes:
        return b""

    def _learn_envelope(self, body: Json) -> None:
        self._envelope |= {name: body[name] for name in _ENVELOPE if body.get(name)}

    def _answer_bodies(self, replies: Sequence[ServerReply]) -> list[Json]:
        """Returns the objects of the rounds that wrote a part of the answer, and takes over their envelope."""
        answering = [reply for reply in replies if reply.text_shift is not None]
        bodies = [body for reply in answering for body in reply.bodies if not is_error(body)]
        for body in bodies:
            self._learn_envelope(body)
        return bodies

    def _object(self, message: Json) -> Json:
        """Returns an object with this message. It has the server's latest time, or the present one before that."""
        time = self._envelope.get("created_at") or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return self._envelope | {"created_at": time, "message": {"role": "assistant", "content": ""} | message}

    def _piece(self, message: Json, top: Json | None = None) -> bytes:
        """Returns a line of the stream that is not its last. `top` has more fields for its top level."""
        return json_line(self._object(message) | {"done": False} | (top or {}))

    def _last_object(self, message: Json, ending: Json, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json:
        """Returns the object that ends the reply. It keeps the other fields of `ending`, the server's own last one."""
        message = without(_message(ending), *_REWRITTEN, "thinking") | message
        reason = self.reason(outgoing, ending.get("done_reason"))
        done: Json = {"done": True, "done_reason": reason} if reason else {"done": True}
        return self._object(message) | done | _other_fields(ending) | _measures(replies)

    def _side_fields(self, body: Json, *also_without: str) -> bytes:
        """Returns a line with the fields that the proxy does not write itself, if the body has any."""
        fields = without(_message(body), *_REWRITTEN, *also_without)
        message = {name: value for name, value in fields.items() if value}
        top = _other_fields(body)
        return self._piece(message, top) if message or top else b""


def _message(body: Json) -> Json:
    return table(body.get("message"))


def _is_last(body: Json) -> bool:
    return body.get("done") is True


def _texts(words: str, reasoning: str) -> Json:
    return {"content": words, "thinking": reasoning} if reasoning else {"content": words}


def _other_fields(body: Json) -> Json:
    """Returns the top-level fields that the proxy has no concern with, such as `logprobs`."""
    fields = without(body, *_ENVELOPE, "message", "done", "done_reason")
    return {name: value for name, value in fields.items() if not name.endswith(_MEASURES)}


def _measures(replies: Sequence[ServerReply]) -> Json:
    """Returns the counts and durations over all rounds. A round that broke off before its counts is estimated."""
    total = Counter[str]()
    for reply in replies:
        estimate = {"prompt_eval_count": reply.estimate.prompt_tokens, "eval_count": reply.estimate.completion_tokens}
        ending = next(filter(_is_last, reply.bodies), estimate)
        for name, value in ending.items():
            number = count(value)
            if name.endswith(_MEASURES) and number is not None:
                total[name] += number
    has_servers_own = any(_is_last(body) for reply in replies for body in reply.bodies)
    return dict(total) if has_servers_own else {}


def _call_entries(outgoing: Outgoing, bodies: Sequence[Json]) -> list[Json]:
    """Returns the entries of `tool_calls`. The server's own keep their other fields, and get no id if they had none."""
    if outgoing.are_servers_calls:
        entries = [entry for body in bodies for entry in tables(_message(body).get("tool_calls"))]
        if len(entries) >= len(outgoing.calls):
            last_rounds = entries[-len(outgoing.calls) :]
            return [_holding(call, entry) for call, entry in zip(outgoing.calls, last_rounds, strict=True)]
    return [_holding(call, {"id": call.id, "function": {"index": index}}) for index, call in enumerate(outgoing.calls)]


def _holding(call: ToolCall, entry: Json) -> Json:
    """Returns the entry with the call's name, and its arguments as an object. Unreadable ones stay as they came."""
    function = table(entry.get("function")) | {"name": call.name}
    with suppress(ValueError):
        function["arguments"] = json.loads(call.arguments)
    return entry | {"function": function}
