"""This module writes the reply that a client of the repairing proxy gets, as one response or as a stream of events.

A server's event that only opens or closes something is held until text or reasoning follows it. So a message that
turns out to be a call is never announced, and a message that is continued is never closed.
"""

from collections.abc import Sequence

from workbench.backends.apis.chat.writing import error_body
from workbench.backends.apis.events import EVENT_STREAM
from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.repairing import Outgoing, ServerReply
from workbench.backends.apis.responses.events import EventStream, SentItem
from workbench.backends.apis.responses.items import item_key, new_message, new_reasoning, response_in, text_part
from workbench.backends.apis.responses.output import WRITTEN_BY_PROXY, AnswerItems, total_usage
from workbench.backends.apis.responses.storing import is_stored, may_be_stored
from workbench.backends.apis.values import string, table, without
from workbench.types.schemas import Json

_COMMENT = b": keep-alive\n\n"
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS: dict[str, Json] = {
    "calls": {"status": "completed", "incomplete_details": None, "error": None},
    "cut": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "error": None},
}
_REASONS = {"calls": "completed", "cut": "max_output_tokens"}
_ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "text", "tools", "tool_choice")
"""A response repeats these fields of its request, and a later round or a preset changes them."""


class ResponsesWriter:
    """This is the `ReplyWriter` for Responses. That protocol says what each public method returns."""

    stream_type = EVENT_STREAM

    def __init__(self, request: Json, reply_id: str, created: int) -> None:
        self._request = request
        self._own_id = f"resp_{reply_id}"
        self._opening: Json = {
            "id": self._own_id,
            "object": "response",
            "created_at": created,
            "model": request.get("model"),
            "output": [],
            "status": "in_progress",
        }
        """The response as the client first sees it. The server's fields replace these, until it has gone out."""
        self._stream = EventStream()
        self._held: list[Json] = []
        self._held_are_the_answers = False
        self._by_key: dict[int | str, SentItem] = {}
        """The items of the server's current reply that the client has."""
        self._own_reasoning: SentItem | None = None

    def must_wait(self, body: Json) -> bool:
        return False  # Holding such an event here would also hold the text of a second message behind it.

    def is_kept_by_server(self, first: Json) -> bool:
        # A stream cannot change its id, so one that has begun under the server's would lead to the server's copy.
        response = response_in([first])
        is_bound_to_copy = self._stream.has_begun and may_be_stored(self._request, response)
        return is_bound_to_copy or is_stored(self._request, response)

    def can_be_followed(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bool:
        return False

    def reason(self, outgoing: Outgoing, as_sent: str | None) -> str | None:
        return _REASONS.get(outgoing.ending, as_sent)

    def whole(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json:
        answer = AnswerItems(replies)
        self._opening |= answer.last_response
        self._part_from_servers_copy()
        output = answer.servers_own()
        if outgoing.reasoning:
            output.append(new_reasoning(outgoing.reasoning))
        if outgoing.text or answer.refusals() or not outgoing.calls:
            parts = [text_part(outgoing.text)] if outgoing.text or not answer.refusals() else []
            output.append(_finished(new_message() | answer.first_message(), parts, outgoing, answer))
        return self._response(output + answer.calls(outgoing), outgoing, answer, replies)

    def relayed(self, body: Json, *, is_final: bool = False) -> bytes:
        self._hold(body)
        if is_final or body.get("delta"):
            for event in self._released():
                self._stream.copy(event, self._item_of(event))
        return self._stream.taken()

    def beside_text(self, body: Json) -> bytes:
        self._hold(body)
        if body.get("delta") and "reasoning" in string(body.get("type")):
            self._forward_held()
        return self._stream.taken()

    def withheld(self) -> bytes:
        # The next call shows whether they go out as they came, or between events of the proxy's.
        self._held_are_the_answers = True
        return b""

    def text(self, words: str, reasoning: str) -> bytes:
        self._forward_held()
        self._add_reasoning(reasoning)
        self._add_words(words)
        return self._stream.taken()

    def keep_alive(self) -> bytes:
        is_in_doubt = may_be_stored(self._request, self._opening) and not is_stored(self._request, self._opening)
        if is_in_doubt and not self._stream.has_begun:
            return _COMMENT  # Its id is not settled yet.
        # A comment would not do: Codex counts only events.
        while self._held and self._held[0].get("type") in _OPENINGS and not self._stream.items:
            # The rest may be the proxy's to write, so what llama-server leaves out of these events is filled in.
            event = self._held.pop(0)
            self._stream.write(event | {"response": self._opening | response_in([event])})
        if not self._stream.has_begun:
            return _COMMENT  # An event of ours would give the stream two ids.
        self._stream.write({"type": "response.in_progress", "response": self._opening})
        return self._stream.taken()

    def rest(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bytes:
        answer = AnswerItems(replies)
        if not self._stream.has_begun:
            self._opening |= _as_opened(answer.last_response)
        if not self._held_are_the_answers:
            self._held.clear()
        self._forward_held()
        self._conclude_servers_items(answer)
        self._add_reasoning(outgoing.reasoning)
        self._add_words(outgoing.text)
        self._close_own_reasoning()
        self._close_message(outgoing, answer)
        for call in answer.calls(outgoing):
            self._stream.add_whole(call)
        response = self._response([sent.item for sent in self._stream.items], outgoing, answer, replies)
        status = response["status"] if response["status"] in ("completed", "failed") else "incomplete"
        self._stream.write({"type": f"response.{status}", "response": response})
        return self._stream.taken()

    def error_body(self, message: str, code: str) -> Json:
        return error_body(message, code)

    def error(self, body: Json) -> bytes:
        # The `openai` SDK raises on `error`, other clients read the flat fields, and Codex waits for the last event.
        failure = failure_in(body)
        fields = {"code": failure.code or "server_error", "message": failure.message}
        self._begin()
        self._stream.write({"type": "error", "param": None, "error": fields} | fields | body | {"type": "error"})
        output = [sent.item for sent in self._stream.items if sent.is_done]
        failed = self._opening | {"status": "failed", "error": fields, "output": output}
        self._stream.write({"type": "response.failed", "response": failed})
        return self._stream.taken()

    def end_mark(self) -> bytes:
        return b""

    def _hold(self, body: Json) -> None:
        if body.get("type") == "response.created" and not self._stream.has_begun:
            self._held.clear()  # Nothing of an earlier round has gone out.
            self._opening |= _as_opened(response_in([body]))
        self._held.append(body)

    def _released(self) -> list[Json]:
        held = self._held
        self._held = []
        return held

    def _begin(self) -> None:
        if not self._stream.has_begun:
            self._part_from_servers_copy()
            self._stream.write({"type": "response.created", "response": self._opening})
            self._stream.write({"type": "response.in_progress", "response": self._opening})

    def _item_of(self, event: Json) -> SentItem | None:
        """Returns the item that a server's event is about. An event that adds one gives it a place."""
        key = item_key(event)
        if key is None:
            return None
        if event.get("type") == "response.output_item.added":
            self._by_key[key] = self._stream.place(table(event.get("item")))
        return self._by_key.get(key)

    def _forward_held(self) -> None:
        """Sends the held events that are about the server's own items, under this stream's numbers and places."""
        self._begin()
        for event in self._released():
            if event.get("type") == "response.created":
                self._by_key = {}
            if event.get("type") == "response.output_item.added" and not self._takes(table(event.get("item"))):
                self._by_key.pop(item_key(event) or 0, None)
                continue
            sent = self._item_of(event)
            if sent and sent.item.get("type") not in WRITTEN_BY_PROXY:
                self._stream.write(event, sent)

    def _takes(self, item: Json) -> bool:
        """Tells whether an item of the server's is passed on while the proxy writes the text.

        A continuation's reasoning is not: it would end the output, and OpenAI takes none back with nothing after it.
        """
        is_continuations = item.get("type") == "reasoning" and self._open_message() is not None
        return item.get("type") not in WRITTEN_BY_PROXY and not is_continuations

    def _conclude_servers_items(self, answer: AnswerItems) -> None:
        """Closes the server's items that are open, and adds those of the answer that the client has not had."""
        unsent = {item.get("id") or id(item): item for item in answer.servers_own()}
        for sent in self._stream.items:
            finished = unsent.pop(sent.item.get("id"), None) if self._held_are_the_answers else None
            if sent.is_done or sent is self._own_reasoning or sent.item.get("type") == "message":
                continue
            self._stream.close(sent, finished or _as_far_as_sent(sent))
        for item in unsent.values():
            if self._takes(item) or not self._held_are_the_answers:
                self._stream.add_whole(item)

    def _open_message(self) -> SentItem | None:
        messages = (sent for sent in reversed(self._stream.items) if sent.item.get("type") == "message")
        return next((sent for sent in messages if not sent.is_done), None)

    def _add_reasoning(self, text: str) -> None:
        if text:
            self._own_reasoning = self._own_reasoning or self._stream.open(new_reasoning(""))
            self._stream.add_reasoning(self._own_reasoning, text)

    def _close_own_reasoning(self) -> None:
        if self._own_reasoning:
            self._stream.close(self._own_reasoning, _as_far_as_sent(self._own_reasoning))
            self._own_reasoning = None

    def _add_words(self, words: str) -> None:
        if words:
            self._close_own_reasoning()
            self._stream.add_words(self._open_message() or self._stream.open(new_message()), words)

    def _close_message(self, outgoing: Outgoing, answer: AnswerItems) -> None:
        sent = self._open_message()
        if not sent and answer.refusals():
            sent = self._stream.open(new_message())
        if sent:
            parts = [text_part(part["text"]) for part in sent.parts("content")]
            self._stream.close(sent, _finished(sent.item, parts, outgoing, answer))

    def _response(
        self, output: list[Json], outgoing: Outgoing, answer: AnswerItems, replies: Sequence[ServerReply]
    ) -> Json:
        """Returns the finished response."""
        # Some servers add `output_text`, which would still hold the text as the model wrote it.
        response = without(self._opening | answer.last_response, "output_text")
        response |= {name: self._request[name] for name in _ECHOED if name in response and name in self._request}
        response |= {"id": self._opening["id"], "output": output, "usage": total_usage(replies)}
        response |= _ENDINGS.get(outgoing.ending, {})
        return response

    def _part_from_servers_copy(self) -> None:
        """Gives the reply an id that the server does not know, if the server may have stored it under its own."""
        if may_be_stored(self._request, self._opening) or is_stored(self._request, self._opening):
            self._opening["id"] = self._own_id


def _as_opened(response: Json) -> Json:
    """Returns the fields of a response that were already true when it began."""
    return without(response, "output", "output_text", "status", "usage", "error", "incomplete_details", "completed_at")


def _as_far_as_sent(sent: SentItem) -> Json:
    """Returns an item that the server did not finish, or whose attempt was replaced, with only what the client has."""
    parts = {name: sent.parts(name) for name in ("summary", "content") if sent.parts(name)}
    status = {"status": "incomplete"} if "status" in sent.item else {}
    return without(sent.item, "encrypted_content") | parts | status


def _finished(message: Json, parts: list[Json], outgoing: Outgoing, answer: AnswerItems) -> Json:
    """Returns a message with these parts of text, and with the answer's annotations and refusals."""
    if len(parts) == 1:
        parts = [text_part(parts[0]["text"], answer.annotations())]
    status = "incomplete" if outgoing.ending == "cut" else "completed"
    return message | {"content": parts + answer.refusals(), "status": status}
