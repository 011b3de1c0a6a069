"""This module reads a session of Claude Code, which has a line for each turn, or for each block of a reply.

The log holds no request. Each is rebuilt from the turns that lead to the reply, so it lacks the system prompt, the
tools and the cap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.backends.apis.values import table, text_of
from workbench.capture.exchange import Exchange
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import given, time_in, word
from workbench.capture.logs.log_format import LogFormat, RecordReader
from workbench.capture.logs.messages import as_one, chat_messages
from workbench.capture.logs.replies import counts_in
from workbench.types.schemas import Json

_NAME = "logs.form.claude_code"
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_NO_MODEL = "<synthetic>"


@dataclass
class _Step:
    """A step is a user's turn, or a reply with the results of its calls. After a rewind, several follow one."""

    before: "_Step | None"
    call: LoggedCall | None = None
    blocks: list[Json] = field(default_factory=list)
    turns: list[Json] = field(default_factory=list)


class _Reader(RecordReader):
    def __init__(self) -> None:
        self._session = ""
        self._by_line: dict[str, _Step | None] = {}
        self._by_reply: dict[str, _Step] = {}
        self._open: dict[str, _Step] = {}
        """These are the replies to which a later line may still add a block."""
        self._last: _Step | None = None

    def read(self, record: Json) -> Iterator[Exchange]:
        session = word(record, "session_id")
        if session and session != self._session and not record.get("parentUuid"):
            yield from self.finish()
        self._session = session or self._session
        line = word(record, "uuid")
        if line in self._by_line:
            return
        step = self._by_line.get(word(record, "parentUuid"), self._last)
        if "parentUuid" in record and not record["parentUuid"]:
            step = None
        message = table(record.get("message"))
        if record.get("type") == "user":
            step = _after_user(step, chat_messages(message))
        elif record.get("type") == "assistant":
            yield from self._close_before(step, word(message, "id"))
            if record.get("isApiErrorMessage"):
                yield self._failed(record, step)
            elif message.get("model") != _NO_MODEL:
                step = self._add_block(record, step)
        self._last = step
        if line:
            self._by_line[line] = step

    def finish(self) -> Iterator[Exchange]:
        yield from map(_exchange, self._open.values())
        self._open.clear()
        self._by_line.clear()
        self._by_reply.clear()
        self._last = None

    def _close_before(self, step: _Step | None, reply_id: str) -> Iterator[Exchange]:
        """Yields the reply that a new one follows, since that one is now whole."""
        while step and not step.call:
            step = step.before
        if step and step.call and step.call.id != reply_id and self._open.pop(step.call.id, None):
            yield _exchange(step)

    def _new_call(self, record: Json) -> LoggedCall:
        # A subagent has a conversation of its own, which its messages thread.
        trace = "" if record.get("isSidechain") else self._session
        return LoggedCall(word(record, "message.id", "uuid"), trace=trace, started=time_in(record, "timestamp"))

    def _add_block(self, record: Json, before: _Step | None) -> _Step:
        message = table(record.get("message"))
        call = self._new_call(record)
        if call.id not in self._by_reply:
            self._by_reply[call.id] = self._open[call.id] = _Step(before, call)
        step = self._by_reply[call.id]
        call = step.call or call
        call.model = word(message, "model")
        if reason := word(message, "stop_reason"):
            call.reasons = [reason]
        call.usage = counts_in(table(message.get("usage")))
        if not reason:
            call.usage.completion_tokens = None  # It is the count at the start of the stream.
        step.blocks += chat_messages(message, "assistant")
        return step

    def _failed(self, record: Json, before: _Step | None) -> Exchange:
        call = self._new_call(record)
        call.error = text_of(given(record, "message.content")) or "API Error"
        return _exchange(_Step(before, call))


def _after_user(before: _Step | None, messages: list[Json]) -> _Step:
    """The results of parallel calls each name their own call as their parent, so they are kept with the reply."""
    if before and before.call and any(message["role"] == "tool" for message in messages):
        before.turns += messages
        return before
    return _Step(before, turns=messages)


def _exchange(step: _Step) -> Exchange:
    assert step.call
    backwards: list[Json] = []
    earlier = step.before
    while earlier:
        backwards += reversed(earlier.turns)
        if earlier.blocks:
            backwards.append(as_one(earlier.blocks))
        earlier = earlier.before
    step.call.input = {"messages": backwards[::-1]}
    step.call.output = as_one(step.blocks)
    exchange = step.call.exchange(_NAME)
    step.call.input = None
    return exchange


def _recognises(record: Json) -> bool:
    is_a_line = "type" in record and ("sessionId" in record or {"session_id", "uuid"} <= record.keys())
    return is_a_line or record.get("type") in _BOOKKEEPING


CLAUDE_CODE = LogFormat(_NAME, _recognises, _Reader)
