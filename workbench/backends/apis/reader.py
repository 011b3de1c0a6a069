"""This module is the one reader of a response, live or captured. However the bytes are divided, it reads the same."""

import codecs
import re
from collections.abc import Callable, Iterable, Mapping
from http.client import responses
from typing import Literal

from workbench.backends.apis.failures import failure_in, is_error, retry_after
from workbench.backends.apis.reading.chunks import ChunkReader
from workbench.backends.apis.reading.framing import MAX_LINE_CHARS, Frame, Framing, LineTooLong
from workbench.backends.apis.registry import APIS, api_of_reply
from workbench.backends.apis.translator import Translator
from workbench.backends.apis.values import string, table, tables
from workbench.backends.protocol import Delta, Report
from workbench.messages import say
from workbench.types.record import Api
from workbench.types.rounds import Failure
from workbench.types.schemas import Json

MAX_BODY_BYTES = 128 * 2**20

_MARKUP = re.compile(r"<[^<>]*>")


class ResponseReader:
    """Call `feed` with the body's bytes until they end or it is `finished`, then `close`. It never raises."""

    def __init__(
        self,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        on_object: Callable[[Json, list[Delta]], object] | None = None,
    ) -> None:
        """`on_object` gets each JSON object of the response, with what it adds to the reply."""
        self._on_object = on_object
        self.finished = False
        """Reading has stopped, for good or ill: the end mark or an error came, or a size limit was passed."""
        self.first: Json = {}
        """The first object that names a model. Some APIs repeat the request's settings there."""
        self._status = status
        self._api: Api | None = None
        self._translator: Translator | None = None
        self._headers = {name.lower(): value for name, value in (headers or {}).items()}
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._framing = Framing()
        self._chunks = ChunkReader()
        self._raw: list[str] = []
        self._size = 0
        self._saw_end_mark = False
        """The server marked the end of its reply, with `[DONE]` or with the last event of its API."""
        self._failure: Failure | None = None
        self._ended_inside_object = False
        """The body ended in the middle of a JSON object."""
        self._foreign: Frame | None = None
        """The latest frame that is no part of any API's reply, such as a proxy's error page."""

    @property
    def has_reasons(self) -> bool:
        """Whether every choice has given its finish reason. Counts or a filter's verdict may still follow."""
        return self._chunks.has_reasons

    @property
    def api(self) -> Api | None:
        """Which API's reply this is, once that shows."""
        if self._api:
            return self._api
        return "chat" if self._chunks.has_choices else None

    def feed(self, data: bytes) -> list[Delta]:
        room = max(MAX_BODY_BYTES - self._size, 0)
        self._size += len(data)
        deltas = self._read_text(self._decoder.decode(data[:room]))
        if self._size > MAX_BODY_BYTES and not self.finished:
            self._fail(Failure(message=say("backends.reply.too_large", mib=MAX_BODY_BYTES >> 20)))
        return deltas

    def close(
        self,
        *,
        broke: str = "",
        timed_out: bool = False,
        silence: float = 0,
        cancelled_by: Literal["user", "client"] | None = None,
    ) -> list[Delta | Report]:
        """Returns the last Deltas, and a Report for each choice. The arguments are what only the transport knows."""
        items: list[Delta | Report] = []
        items += self._read_text(self._decoder.decode(b"", final=True))
        items += self._read(self._framing.close()) + self._chunks.close()
        if self._ended_inside_object and not broke:
            broke = say("backends.reply.half_an_object")
        failure = self._final_failure(whole=not broke and not cancelled_by)
        raw = "".join(self._raw)
        for choice, signals in self._chunks.signals().items():
            signals.done |= self._saw_end_mark
            signals.failure = signals.failure or failure
            signals.broke = broke
            signals.timed_out = timed_out
            signals.silence = silence
            signals.cancelled_by = cancelled_by
            items.append(Report(signals, raw=raw, choice=choice))
        return items

    def _read_text(self, text: str) -> list[Delta]:
        self._raw.append(text)
        return self._read(self._framing.feed(text))

    def _read(self, frames: Iterable[Frame]) -> list[Delta]:
        if self.finished:
            return []
        deltas: list[Delta] = []
        try:
            for frame in frames:
                deltas += self._read_frame(frame)
                if self.finished:
                    break
        except LineTooLong:
            self._fail(Failure(message=say("backends.reply.long_line", limit=MAX_LINE_CHARS)))
        except RecursionError:
            self._fail(Failure(message=say("backends.reply.too_deep")))
        return deltas

    def _read_frame(self, frame: Frame) -> list[Delta]:
        bodies = _bodies_in(frame)
        deltas = [delta for body in bodies for delta in self._read_body(body)]
        self._note_ending(frame, first_body=bodies[0], last_body=bodies[-1])
        return deltas

    def _note_ending(self, frame: Frame, first_body: Json, last_body: Json) -> None:
        """Notes what a frame says about how the response ends. An ordinary chunk meets none of these cases.

        The two bodies differ only if the frame is a list. Its first object shows whether it is a reply at all, and its
        last whether it ended in an error.
        """
        if frame.kind == "done":
            self._finish_at_end_mark()
        elif frame.kind == "error" or is_error(last_body):
            # An error that is no JSON object has an empty body, so the frame's own value is reported.
            self._fail(failure_in(last_body or frame.value))
        elif self._translator and self._translator.done:
            self._finish_at_end_mark()
        elif frame.kind == "garbled":
            self._fail(Failure(message=say("backends.reply.garbled", event=frame.value)))
        elif frame.kind == "unfinished" and self._status < 300:
            self._ended_inside_object = True
        elif not self._translator and not _is_chat_body(first_body):
            self._foreign = frame

    def _read_body(self, body: Json) -> list[Delta]:
        if not self.first:
            places = (body, table(body.get("message")), table(body.get("response")))
            self.first = next((place for place in places if model_in(place)), {})
        if not self.api:
            self._api = api_of_reply(body)
            if self._api:
                self._translator = APIS[self._api].translator()
        chunks = self._translator.chunks(body) if self._translator else [body]
        deltas = [delta for chunk in chunks for delta in self._chunks.read(chunk)]
        if self._on_object and body:
            self._on_object(body, deltas)
        return deltas

    def _finish_at_end_mark(self) -> None:
        self._saw_end_mark = True
        self.finished = True

    def _fail(self, failure: Failure) -> None:
        self._failure = failure
        self.finished = True

    def _final_failure(self, *, whole: bool) -> Failure | None:
        """Returns the failure that the body or the HTTP status shows, if any.

        `whole` says that the body was read to its end, with no break and no cancelling.
        """
        failure = self._failure
        refused = self._status >= 300
        came_without_reply = whole and not self._chunks.has_choices
        if not failure and self._foreign and (refused or came_without_reply):
            failure = failure_in(self._foreign.value)
            if self._foreign.kind == "stray":
                failure.message = " ".join(_MARKUP.sub(" ", failure.message).split())
            if not refused:
                failure.message = say("backends.reply.foreign", text=failure.message)
        if refused:
            failure = failure or Failure(message=responses.get(self._status, ""))
            failure.status = self._status
            target = self._headers.get("location")
            if self._status < 400 and target:
                failure.message = say("backends.reply.redirect", target=target)
        if failure:
            failure.retry_after = retry_after(self._headers)
        return failure


def _bodies_in(frame: Frame) -> list[Json]:
    """Returns the JSON objects of a frame, or one empty object if it has none. The list is never empty."""
    listed_objects = tables(frame.value)  # Gemini streams one long list.
    if listed_objects:
        return listed_objects
    return [table(frame.value)]


def _is_chat_body(body: Json) -> bool:
    return "choices" in body or "usage" in body


def model_in(body: Json) -> str:
    return string(body.get("model") or body.get("modelVersion") or body.get("model_version"))
