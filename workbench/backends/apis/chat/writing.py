"""This module writes the reply that a client of the repairing proxy gets, as one chat completion or as chunks."""

from collections.abc import Iterator, Sequence

from workbench.backends.apis.chat.usage import usage_field
from workbench.backends.apis.events import EVENT_STREAM, data_event
from workbench.backends.apis.failures import is_error
from workbench.backends.apis.reading.calls import Calls
from workbench.backends.apis.repairing import Outgoing, ServerReply
from workbench.backends.apis.values import count, string, table, tables, without
from workbench.messages import shown
from workbench.types.diagnosis import ToolCall
from workbench.types.schemas import Json

REASONING_FIELD = "reasoning_content"
"""This field gets the reasoning that the proxy takes out of the text."""

_ENVELOPE = ("id", "created", "model", "system_fingerprint", "service_tier")
"""The envelope is the fields that identify a reply. They are repeated in each of its chunks."""
_REASONING_FIELDS = (REASONING_FIELD, "reasoning", "thinking", "reasoning_text")
_SIGNED_REASONING = "reasoning_details"
_REWRITTEN = ("role", "content", "tool_calls", "function_call")
"""The proxy writes these fields of a message itself, and does not copy the server's."""
_ENDING_FIELDS = ("finish_reason", "native_finish_reason", "stop_reason", "matched_stop")
_REASONS = {"calls": "tool_calls", "cut": "length"}


class ChatWriter:
    """This is the `ReplyWriter` for chat completions. That protocol says what each public method returns."""

    stream_type = EVENT_STREAM

    def __init__(self, request: Json, reply_id: str, created: int) -> None:
        self._asked_for_counts = bool(table(request.get("stream_options")).get("include_usage"))
        self._offers_tools = bool(request.get("tools"))
        self._envelope: Json = {"id": f"chatcmpl-{reply_id}", "created": created, "model": request.get("model")}
        self._has_servers_id = False
        self._has_begun = False
        self._signed: list[Json] = []
        """The deltas of signed reasoning that `_keeps_back` has kept, until `withheld` sends them."""

    def must_wait(self, body: Json) -> bool:
        return False

    def is_kept_by_server(self, first: Json) -> bool:
        return False

    def can_be_followed(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bool:
        return True

    def reason(self, outgoing: Outgoing, as_sent: str | None) -> str | None:
        return _REASONS.get(outgoing.ending, as_sent)

    def whole(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json:
        bodies = [body for body in _answer_bodies(replies) if _choice(body)]
        if not bodies:
            bodies = [{}]
        self._learn_envelope(bodies[0])
        last = bodies[-1]
        message = without(_message(last), *_REWRITTEN, *_REASONING_FIELDS)
        message |= {"role": "assistant", "content": outgoing.text} | self._reasoning(outgoing, bodies)
        if outgoing.calls:
            message["content"] = outgoing.text or None
            message["tool_calls"] = _call_entries(outgoing, bodies)
        annotations = list(_annotations(replies))
        if annotations:
            message["annotations"] = annotations
        choice = {"index": 0, "logprobs": None} | without(_choice(last), "delta", *_ENDING_FIELDS)
        choice |= {"message": message} | self._ending(outgoing, bodies)
        envelope = without(last, "usage") | self._envelope | {"object": "chat.completion"}
        return envelope | {"choices": [choice]} | usage_field(replies)

    def relayed(self, body: Json, *, is_final: bool = False) -> bytes:
        self._learn_envelope(body)
        self._has_begun = self._has_begun or bool(_choice(body))
        if not self._asked_for_counts and _is_our_count(body):
            return b""
        delta = _message(body)
        if is_final or not self._keeps_back(delta):
            return data_event(body)
        choice = _choice(body) | {"delta": without(delta, _SIGNED_REASONING)}
        return data_event(body | {"choices": [choice]})

    def beside_text(self, body: Json) -> bytes:
        self._learn_envelope(body)
        delta = _message(body)
        kept_back = (_SIGNED_REASONING,) if self._keeps_back(delta) else ()
        return self._side_fields(body, *kept_back)

    def withheld(self) -> bytes:
        signed = self._signed
        self._signed = []
        return b"".join(map(self._chunk, signed))

    def text(self, words: str, reasoning: str) -> bytes:
        chunks: list[bytes] = []
        if reasoning:
            chunks.append(self._chunk({REASONING_FIELD: reasoning}))
        if words:
            chunks.append(self._chunk({"content": words}))
        return b"".join(chunks)

    def keep_alive(self) -> bytes:
        # Until the server has named its reply, a chunk of ours would give the stream two ids.
        return self._chunk({}) if self._has_begun or self._has_servers_id else b": keep-alive\n\n"

    def rest(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bytes:
        bodies = [body for body in _answer_bodies(replies) if not is_error(body)]
        for body in bodies:
            self._learn_envelope(body)
        chunks = [self._side_fields(body, *_REASONING_FIELDS) for body in bodies]
        reasoning = self._reasoning(outgoing, bodies)
        if reasoning:
            chunks.append(self._chunk(reasoning))
        chunks.append(self.text(outgoing.text, ""))
        for index, entry in enumerate(_call_entries(outgoing, bodies)):
            chunks.append(self._chunk({"tool_calls": [{"index": index} | entry]}))
        usage = usage_field(replies)
        sends_counts_unasked = any(body.get("usage") and not _is_our_count(body) for body in bodies)
        unasked_usage = usage if sends_counts_unasked and not self._asked_for_counts else {}
        chunks.append(self._chunk({}, self._ending(outgoing, bodies), unasked_usage))
        if self._asked_for_counts and usage:
            chunks.append(data_event(self._chunk_envelope() | {"choices": []} | usage))
        return b"".join(chunks)

    def error_body(self, message: str, code: str) -> Json:
        return error_body(message, code)

    def error(self, body: Json) -> bytes:
        return data_event(body)

    def end_mark(self) -> bytes:
        return b"data: [DONE]\n\n"

    def _learn_envelope(self, body: Json) -> None:
        """Takes over the server's id, time and model from the first body that has an id.

        Azure opens a stream with a chunk whose id and model are empty.
        """
        if not self._has_servers_id and body.get("id"):
            self._has_servers_id = True
            self._envelope |= {name: body[name] for name in _ENVELOPE if body.get(name)}

    def _keeps_back(self, delta: Json) -> bool:
        """Keeps the delta's signed reasoning for `withheld`, and tells whether it did.

        Signed reasoning belongs to one call, so it waits until that call is known to be the one delivered.
        """
        if not (self._offers_tools and delta.get(_SIGNED_REASONING)):
            return False
        self._signed.append({_SIGNED_REASONING: delta[_SIGNED_REASONING]})
        return True

    def _side_fields(self, body: Json, *also_without: str) -> bytes:
        """Returns a chunk with the fields that the proxy does not write itself, if the body has any."""
        choice = _present(without(_choice(body), "index", "delta", "message", "error", *_ENDING_FIELDS))
        delta = _present(without(_message(body), *_REWRITTEN, *also_without))
        top = _present(without(body, *_ENVELOPE, "object", "choices", "usage", "error"))
        return self._chunk(delta, choice, top) if choice or delta or top else b""

    def _reasoning(self, outgoing: Outgoing, bodies: Sequence[Json]) -> Json:
        """Returns the reasoning fields. The server's own reasoning keeps the name that the server gave it."""
        fields = {_reasoning_name(bodies): outgoing.server_reasoning}
        fields[REASONING_FIELD] = fields.get(REASONING_FIELD, "") + outgoing.reasoning
        return {name: text for name, text in fields.items() if text}

    def _ending(self, outgoing: Outgoing, bodies: Sequence[Json]) -> Json:
        """Returns the finish reason, with the server's further words for it only if the proxy keeps that reason."""
        last = _ending_choice(bodies)
        reason = self.reason(outgoing, last.get("finish_reason"))
        if reason != last.get("finish_reason"):
            return {"finish_reason": reason}
        return {"finish_reason": reason} | {name: last[name] for name in _ENDING_FIELDS if name in last}

    def _chunk_envelope(self) -> Json:
        return self._envelope | {"object": "chat.completion.chunk"}

    def _chunk(self, delta: Json, choice: Json | None = None, top: Json | None = None) -> bytes:
        """Returns one event of the stream. `choice` has more fields for its choice, and `top` for its top level."""
        if not self._has_begun:
            self._has_begun = True
            delta = {"role": "assistant", "content": ""} | delta
        entry = {"index": 0, "delta": delta, "finish_reason": None} | (choice or {})
        return data_event(self._chunk_envelope() | (top or {}) | {"choices": [entry]})


def error_body(message: str, code: str | None = None) -> Json:
    """Returns an error of the proxy's own, in the form that OpenAI's clients read."""
    return {"error": {"message": shown(message), "type": "workbench_proxy", "code": code}}


def _answering(replies: Sequence[ServerReply]) -> list[ServerReply]:
    """Returns the replies of the rounds that wrote a part of the answer."""
    return [reply for reply in replies if reply.text_shift is not None]


def _answer_bodies(replies: Sequence[ServerReply]) -> Iterator[Json]:
    for reply in _answering(replies):
        yield from reply.bodies


def _reasoning_name(bodies: Sequence[Json]) -> str:
    """Returns the name of the field in which the server sent its reasoning, or the usual name if it sent none."""
    for body in bodies:
        message = _message(body)
        for name in _REASONING_FIELDS:
            if message.get(name):
                return name
    return REASONING_FIELD


def _ending_choice(bodies: Sequence[Json]) -> Json:
    """Returns the last choice that gives a finish reason, or an empty one."""
    for body in reversed(bodies):
        choice = _choice(body)
        if choice.get("finish_reason"):
            return choice
    return {}


def _choice(body: Json) -> Json:
    choices = tables(body.get("choices"))
    return choices[0] if choices else {}


def _message(body: Json) -> Json:
    """Returns the message of a whole reply, or the delta of a chunk."""
    choice = _choice(body)
    return table(choice.get("delta") or choice.get("message"))


def _is_our_count(body: Json) -> bool:
    """Tells whether this is the chunk of counts alone that `include_usage` asks for, as the proxy always does.

    A chunk with a `cost` is not: OpenRouter sends that one unasked.
    """
    usage = table(body.get("usage"))
    return bool(usage) and not body.get("choices") and "cost" not in usage


def _call_entries(outgoing: Outgoing, bodies: Sequence[Json]) -> list[Json]:
    if outgoing.are_servers_calls:
        beside = _beside_calls(bodies)
        return [beside.get(number, {}) | _call_entry(call) for number, call in enumerate(outgoing.calls)]
    return [outgoing.call_fields | _call_entry(call) for call in outgoing.calls]


def _call_entry(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _beside_calls(bodies: Sequence[Json]) -> dict[int, Json]:
    """Returns, by each call's number, what the server put beside it, such as Gemini's thought signature."""
    calls = Calls()
    beside: dict[int, Json] = {}
    for body in bodies:
        for fragment in tables(_message(body).get("tool_calls")):
            function = table(fragment.get("function"))
            number, _, _ = calls.add(
                count(fragment.get("index")),
                string(fragment.get("id")),
                string(function.get("name")),
                string(function.get("arguments")),
                whole="delta" not in _choice(body),
            )
            beside[number] = beside.get(number, {}) | _present(without(fragment, "index"))
    return beside


def _annotations(replies: Sequence[ServerReply]) -> Iterator[Json]:
    """Yields the annotations of the answer's rounds, each moved to where its words now stand."""
    for reply in _answering(replies):
        for body in reply.bodies:
            for annotation in tables(_message(body).get("annotations")):
                yield _moved(annotation, reply.text_shift or 0)


def _moved(fields: Json, shift: int) -> Json:
    moved = dict(fields)
    for name, value in fields.items():
        if isinstance(value, dict):
            moved[name] = _moved(value, shift)
        elif name in ("start_index", "end_index") and count(value) is not None:
            moved[name] = max(0, value + shift)
    return moved


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
