"""This module writes the reply that a client of the repairing proxy gets, as one message or as its events."""

from collections import deque
from collections.abc import Sequence

from workbench.backends.apis.anthropic.events import arguments, as_events, as_message
from workbench.backends.apis.anthropic.stream import ClientStream
from workbench.backends.apis.chat.usage import summed
from workbench.backends.apis.events import EVENT_STREAM, named_event
from workbench.backends.apis.failures import is_error
from workbench.backends.apis.repairing import Outgoing, ServerReply
from workbench.backends.apis.values import string, table, tables, without
from workbench.messages import shown
from workbench.types.schemas import Json

_CUT_REASONS = ("max_tokens", "model_context_window_exceeded", "pause_turn")
_NO_USAGE = {"input_tokens": 0, "output_tokens": 0}


class MessagesWriter:
    """This is the `ReplyWriter` for the Messages API. That protocol says what each public method returns.

    An event that shows the user nothing waits for the next that does. So no text block is started for a text that
    turns out to be a call, and the latest block stays open for a keep-alive.
    """

    stream_type = EVENT_STREAM

    def __init__(self, request: Json, reply_id: str) -> None:
        message = {"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "model": request.get("model")}
        message |= {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _NO_USAGE}
        self._stream = ClientStream(message)
        self._waiting: list[Json] = []
        self._waiting_space = ""
        """The white space in the waiting events that the relay counts as sent."""
        self._keeps_waiting_events = False
        """The waiting events are those of the attempt that is delivered."""
        self._citations: list[Json] = []
        """These came before the words that they belong to."""
        self._passed_starts: deque[Json] = deque()
        """Each round's `message_start` has its prompt's counts. These are no longer among their rounds' bodies."""
        self._has_ended = False

    def must_wait(self, body: Json) -> bool:
        return body.get("type") in ("message_delta", "message_stop")

    def is_kept_by_server(self, first: Json) -> bool:
        return False

    def can_be_followed(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bool:
        return True

    def reason(self, outgoing: Outgoing, as_sent: str | None) -> str | None:
        if outgoing.ending == "calls":
            return "tool_use"
        if outgoing.ending == "cut" and as_sent not in _CUT_REASONS:
            return "max_tokens"
        return as_sent

    def whole(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json:
        self._conclude(outgoing, replies)
        return as_message(self._stream.taken())

    def relayed(self, body: Json, *, is_final: bool = False) -> bytes:
        self._note(body)
        self._waiting.append(body)
        is_stream_itself = body.get("type") in ("message_start", "ping") and len(self._waiting) == 1
        words = _written(body, "text")
        if is_final or is_stream_itself or words.strip() or _written(body, "thinking"):
            self._relay_waiting()
        else:
            self._waiting_space += words
        return self._bytes()

    def beside_text(self, body: Json) -> bytes:
        self._note(body)
        self._waiting.append(body)
        if _written(body, "thinking") or body.get("type") == "message_start":
            self._carry_over_waiting()
        return self._bytes()

    def withheld(self) -> bytes:
        # They go out with what follows, since only that shows whether a text block that they start gets any words.
        self._keeps_waiting_events = True
        return b""

    def text(self, words: str, reasoning: str) -> bytes:
        self._carry_over_waiting()
        self._stream.write_thinking(reasoning)
        self._stream.write_text(words)
        if words:
            self._cite()
        return self._bytes()

    def keep_alive(self) -> bytes:
        self._stream.add_nothing()
        return self._bytes()

    def rest(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bytes:
        self._conclude(outgoing, replies)
        return self._bytes()

    def error_body(self, message: str, code: str) -> Json:
        return {"type": "error", "error": {"type": "api_error", "message": shown(message), "code": code}}

    def error(self, body: Json) -> bytes:
        self._has_ended = True
        return named_event(body | {"type": "error"})

    def end_mark(self) -> bytes:
        return b"" if self._has_ended else named_event({"type": "message_stop"})

    def _note(self, body: Json) -> None:
        if body.get("type") == "message_start":
            self._passed_starts.append(body)
        if body.get("type") == "message_stop" or is_error(body):
            self._has_ended = True

    def _relay_waiting(self) -> None:
        for event in self._waiting:
            self._stream.relay(event)
        self._waiting = []
        self._waiting_space = ""

    def _write_waiting_space(self) -> None:
        self._stream.write_text(self._waiting_space)
        self._waiting_space = ""

    def _carry_over_waiting(self) -> None:
        self._write_waiting_space()
        for event in self._waiting:
            self._carry_over(event)
        self._waiting = []

    def _carry_over(self, event: Json) -> None:
        self._stream.carry_over(event)
        citation = table(table(event.get("delta")).get("citation"))
        if citation:
            self._citations.append(citation)

    def _cite(self) -> None:
        for citation in self._citations:
            self._stream.cite(citation)
        self._citations = []

    def _conclude(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> None:
        """Adds all that is left of the reply to the stream, up to its `message_delta`."""
        rounds = [list(as_events(reply.bodies)) for reply in replies]
        usage = self._usage(replies, rounds)
        self._write_waiting_space()
        self._finish_open_blocks(rounds[0] if rounds else [])
        answering = [events for reply, events in zip(replies, rounds, strict=True) if reply.text_shift is not None]
        if self._keeps_waiting_events and answering:
            answering[0] = self._waiting + answering[0]
        blocks: list[Json] = []
        for events in answering:
            blocks += self._unsent_blocks(events)
        if len(answering) > 1:  # A continuation's thinking would split the text at the seam.
            blocks.sort(key=lambda block: block.get("type") == "text")
        self._write_content(outgoing, [block for block in blocks if block.get("type") != "tool_use"])
        last_round = answering[-1] if answering else []
        self._write_calls(outgoing, last_round)
        self._stream.stop_blocks()
        self._stream.add(self._ending(outgoing, last_round) | {"usage": usage})

    def _finish_open_blocks(self, first_round: list[Json]) -> None:
        """Gives a thinking block that has gone out its own signature, even if a retry has replaced its attempt."""
        for event in self._waiting + first_round:
            if event.get("type") == "message_start":
                return
            self._stream.complete(event)

    def _unsent_blocks(self, events: list[Json]) -> list[Json]:
        """Returns the blocks that start among a round's events. Citations of an earlier block are kept for `_cite`."""
        started: set[object] = set()
        for event in events:
            if event.get("type") == "content_block_start":
                started.add(str(event.get("index")))
            elif event.get("type") == "message_start":
                self._stream.carry_over(event)
            elif "citation" in table(event.get("delta")) and str(event.get("index")) not in started:
                self._citations.append(table(event["delta"]["citation"]))
        return tables(as_message(events)["content"])

    def _write_content(self, outgoing: Outgoing, blocks: list[Json]) -> None:
        """Writes the outgoing text, with the server's other blocks and its citations where they stood in it."""
        stream = self._stream
        while blocks and blocks[0].get("type") != "text" and not stream.is_in_text:
            stream.write_block(blocks.pop(0))
        stream.write_thinking(outgoing.reasoning)
        text = outgoing.text
        written = 0
        for block in blocks:
            words = string(block.get("text")).strip()
            start = text.find(words, written)
            if block.get("type") != "text":
                stream.write_block(block)
            elif not words or start < 0:
                self._citations += tables(block.get("citations"))
            elif block.get("citations"):
                stream.write_text(text[written:start])
                self._cite()
                stream.write_cited(block, words)
                written = start + len(words)
            else:
                end = start + len(words)
                stream.write_text(text[written:end])
                written = end
        stream.write_text(text[written:])
        self._cite()

    def _write_calls(self, outgoing: Outgoing, last_round: list[Json]) -> None:
        started = (table(event.get("content_block")) for event in last_round)
        servers_calls = {string(block.get("id")): block for block in started if block.get("type") == "tool_use"}
        for call in outgoing.calls:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            self._stream.write_block(servers_calls.get(call.id, {}) | block, arguments(call.arguments))

    def _ending(self, outgoing: Outgoing, last_round: list[Json]) -> Json:
        """Returns the `message_delta`, with the server's further words on the ending only if the reason is its own."""
        endings = [event for event in last_round if event.get("type") == "message_delta"]
        event = endings[-1] if endings else {"type": "message_delta"}
        delta = table(event.get("delta"))
        reason = self.reason(outgoing, delta.get("stop_reason"))
        if reason != delta.get("stop_reason"):
            delta = without(delta, "stop_sequence", "stop_details")
        return event | {"delta": {"stop_sequence": None} | delta | {"stop_reason": reason}}

    def _usage(self, replies: Sequence[ServerReply], rounds: list[list[Json]]) -> Json:
        """Returns the sum of all rounds' counts. What a round did not report is estimated."""
        total: Json = dict(_NO_USAGE)
        for reply, events in zip(replies, rounds, strict=True):
            kinds = {string(event.get("type")) for event in events}
            is_start_passed = "message_start" not in kinds and self._passed_starts
            start = [self._passed_starts.popleft()] if is_start_passed else []
            usage = table(as_message(start + events).get("usage"))
            if "message_delta" not in kinds:
                usage = usage | {"output_tokens": reply.estimate.completion_tokens or 0}
            total = summed(total, {"input_tokens": reply.estimate.prompt_tokens or 0} | usage)
        return total

    def _bytes(self) -> bytes:
        return b"".join(map(named_event, self._stream.taken()))


def _written(event: Json, field: str) -> str:
    """Returns what an event adds to a block's `text` or `thinking`."""
    return string(table(event.get("delta")).get(field) or table(event.get("content_block")).get(field))
