"""What the repairing proxy needs of an API. The repair speaks only in these terms, and knows no wire format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from workbench.backends.apis.shape import ApiShape
from workbench.types.record import ToolCall, Usage
from workbench.types.schemas import Json


class ServerEvent(NamedTuple):
    """One JSON object of a response, with what the reader found in it."""

    body: Json
    text_chars: int
    reasoning: str
    is_error: bool
    must_wait: bool
    """It holds part of a call, or speaks of the end. Neither is passed on before the reply is judged."""


@dataclass(frozen=True)
class ServerReply:
    """One round's response, as far as the client has not had it yet."""

    bodies: Sequence[Json]
    estimate: Usage
    """For a round that broke off before its counts."""
    text_shift: int | None = None
    """What to add to a place in this round's text to get its place in the answer. None if it is no part of it."""


@dataclass(frozen=True)
class Outgoing:
    """A reply that the proxy writes itself. In a stream, the texts are only those that have not gone out."""

    text: str = ""
    reasoning: str = ""
    """What was taken out of the text."""
    server_reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    are_servers_calls: bool = False
    """The calls are those of the answer's last round, in its order. They keep what the server put beside them."""
    ending: Literal["as_sent", "calls", "cut"] = "as_sent"
    call_fields: Json = field(default_factory=dict)
    """What the server demands in a call that is sent back to it, for one that it did not make itself."""


@dataclass(frozen=True)
class RoundChanges:
    """How a later round's request differs from the client's."""

    turns: Sequence[Json] = ()
    """Further turns, each with a `role` and its text as `content`."""
    cap: int | None = None
    cap_name: str = "max_tokens"
    """What the server calls the cap, for a request that has none."""
    seed: int | None = None
    is_continuation: bool = False
    prefill: str = ""
    """The text that the model is to go on with."""
    prefill_turn_fields: Json = field(default_factory=dict)
    """What the server needs beside that text, in its turn and in the request."""
    prefill_request_fields: Json = field(default_factory=dict)


class ReplyWriter(Protocol):
    """Writes one client's reply. Each method for a stream gives the bytes to send."""

    def whole(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json: ...

    def relayed(self, body: Json, *, is_final: bool = False) -> bytes:
        """A server's event as it came. Until its attempt `is_final`, a part of it may wait for `withheld`."""

    def beside_text(self, body: Json) -> bytes:
        """Like `relayed`, where the proxy writes the text itself."""

    def withheld(self) -> bytes:
        """What was kept back from the events so far, because it holds only for their own attempt."""

    def text(self, words: str, reasoning: str) -> bytes: ...

    def keep_alive(self) -> bytes:
        """Something that adds nothing, and that a client's idle timer counts."""

    def rest(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bytes:
        """All that is left of a stream that the proxy concludes itself, apart from its `end_mark`."""

    def error_body(self, message: str, code: str) -> Json:
        """Returns an error of the proxy's own, in the API's form."""

    def error(self, body: Json) -> bytes:
        """Returns an error as an event of the stream."""

    def end_mark(self) -> bytes: ...

    def reason(self, outgoing: Outgoing, as_sent: str | None) -> str | None:
        """The API's word for the ending."""


class ClientRequest(Protocol):
    """A client's request, and the requests that are made from it."""

    api: ApiShape
    body: Json

    @property
    def is_repairable(self) -> bool:
        """A repair cannot change what it means."""

    @property
    def is_all_text(self) -> bool: ...

    @property
    def asks_for_probabilities(self) -> bool: ...

    def beside_preset(self, unplaced: Json, *, sends_tools: bool) -> Json:
        """Returns the fields to send beside a preset's own. `unplaced` are those that no setting of a preset holds."""

    def changed(self, changes: RoundChanges) -> Json:
        """Returns the request for one round."""

    def with_own_turns(self, composed: Json) -> Json:
        """A preset's request, with the client's turns in it as the client wrote them."""

    def after_refusal(self, refused: Json, error: str) -> Json | None:
        """The request without something that the proxy brought in, if the server's error names that."""

    def writer(self, *, reply_id: str, created: int) -> ReplyWriter:
        """The id and the time serve where the server gave none."""
