"""This module reads a session of Codex, which has a line for each item of the conversation.

The log holds no request, and no finish reason. A reply is the items that the model wrote before a count of tokens or
before the next turn, and its request is rebuilt from the items before those.
"""

from collections.abc import Iterator
from datetime import datetime

from workbench.backends.apis.values import table
from workbench.capture.exchange import Exchange
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import given, time_in, word
from workbench.capture.logs.log_format import LogFormat, RecordReader
from workbench.capture.logs.messages import as_one, chat_messages, is_message
from workbench.capture.logs.replies import counts_in
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

_NAME = "logs.form.codex"
_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")


class _Reader(RecordReader):
    def __init__(self) -> None:
        self._session = ""
        self._model = ""
        self._calls = 0
        self._history: list[Json] = []
        self._reply: list[Json] = []
        self._after_reply: list[Json] = []
        """A reply's count of tokens may stand after the results of its calls, so the reply waits for that."""
        self._started: datetime | None = None
        self._usage = Usage()

    def read(self, record: Json) -> Iterator[Exchange]:
        payload = table(record.get("payload"))
        kind = record.get("type")
        if kind == "response_item":
            yield from self._add(payload, time_in(record, "timestamp"))
        elif kind == "event_msg":
            yield from self._event(payload, time_in(record, "timestamp"))
        else:
            yield from self.finish()
            self._set_up(kind, payload)

    def finish(self) -> Iterator[Exchange]:
        if self._reply:
            reply = as_one(self._reply)
            yield self._call(output=reply).exchange(_NAME)
            self._history.append(reply)
        self._history += self._after_reply
        self._reply = []
        self._after_reply = []
        self._usage = Usage()

    def _set_up(self, kind: object, payload: Json) -> None:
        self._model = word(payload, "model") or self._model
        if kind == "session_meta":
            self._session = word(payload, "id")
            self._calls = 0
            self._history = chat_messages(word(payload, "base_instructions.text", "instructions") or None, "system")
        elif kind == "compacted":
            system = [message for message in self._history[:1] if message["role"] == "system"]
            self._history = system + chat_messages(given(payload, "replacement_history", "message"))

    def _add(self, item: Json, time: datetime | None) -> Iterator[Exchange]:
        for message in chat_messages(item) if is_message(item) else []:
            if message["role"] != "assistant":
                self._after_reply.append(message)
                continue
            if self._after_reply or self._usage != Usage():
                yield from self.finish()
            if not self._reply:
                self._started = time
            self._reply.append(message)

    def _event(self, event: Json, time: datetime | None) -> Iterator[Exchange]:
        if event.get("type") == "token_count" and self._reply and self._usage == Usage():
            self._usage = counts_in(table(given(event, "info.last_token_usage")))
        elif event.get("type") == "error":
            yield from self.finish()
            self._started = time
            yield self._call(error=word(event, "message") or "error").exchange(_NAME)

    def _call(self, output: Json | None = None, error: str = "") -> LoggedCall:
        self._calls += 1
        return LoggedCall(
            f"{self._session}/{self._calls}",
            trace=self._session,
            started=self._started,
            model=self._model,
            input={"messages": self._history},
            output=output,
            usage=self._usage,
            error=error,
        )


CODEX = LogFormat(_NAME, lambda record: record.get("type") in _TYPES and "payload" in record, _Reader)
