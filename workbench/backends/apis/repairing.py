"""This module says what the repairing proxy needs of an API, so that the repair itself knows no wire format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from workbench.backends.apis.shape import ApiShape
from workbench.types.diagnosis import ToolCall
from workbench.types.passing import PassedThrough
from workbench.types.profile import Profile
from workbench.types.rounds import Usage
from workbench.types.schemas import Json


class ServerEvent(NamedTuple):
    """An event is one JSON object of a response, with what the reader found in it."""

    body: Json
    text_chars: int
    reasoning: str
    is_error: bool
    must_wait: bool
    """It holds part of a call, or speaks of the end. Neither is passed on before the reply is judged."""


@dataclass(frozen=True)
class ServerReply:
    """This is the part of one round's response that the client has not had yet."""

    bodies: Sequence[Json]
    estimate: Usage
    """This stands in for the counts of a round that broke off before them."""
    text_shift: int | None = None
    """Add this to a place in the round's text to get its place in the answer. It is None for a discarded round."""


@dataclass(frozen=True)
class Outgoing:
    """This is a reply that the proxy writes itself. In a stream, its texts are only what has not gone out."""

    text: str = ""
    reasoning: str = ""
    """This is the reasoning that the proxy took out of the text."""
    server_reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    are_servers_calls: bool = False
    """The calls are those of the answer's last round, in its order. They keep what the server put beside them."""
    ending: Literal["as_sent", "calls", "cut"] = "as_sent"
    """The client is told the server's own finish reason, that the reply ends in calls, or that it is cut."""
    call_fields: Json = field(default_factory=dict)
    """The server demands these fields in a call that is sent back to it. A call that the proxy made gets them."""


@dataclass(frozen=True)
class RoundChanges:
    """These are the ways in which a later round's request differs from the client's."""

    turns: Sequence[Json] = ()
    """These turns follow the client's. Each has a `role`, and its text as `content`."""
    cap: int | None = None
    cap_name: str = "max_tokens"
    """The server's name for the cap. It is used only if the client's request has no cap of its own."""
    seed: int | None = None
    is_continuation: bool = False
    prefill: str = ""
    """The model is to go on from this text."""
    prefill_turn_fields: Json = field(default_factory=dict)
    """The server needs these fields in the prefill's turn, and the next ones in the request."""
    prefill_request_fields: Json = field(default_factory=dict)


class ApiError(NamedTuple):
    """This is an HTTP error as a server of the API would send it."""

    status: int
    body: Json


class ReplyWriter(Protocol):
    """A writer makes one client's reply. Each method for a stream returns the bytes to send."""

    stream_type: bytes
    """The content type of a stream. `events.py` has the types, and writes an event in each form."""

    def must_wait(self, body: Json) -> bool:
        """Tells whether this event, and so all after it in its round, must wait until the reply is judged.

        Calls, errors and the ending always wait. This is for the rest, such as an event that closes the text.
        """

    def is_kept_by_server(self, first: Json) -> bool:
        """Tells, from a reply's first object, whether the next turn may build on the server's own copy of it.

        Such a stream is held where it would be rewritten, so that it can still go out as it came.
        """

    def can_be_followed(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bool:
        """Tells whether the next turn could follow this repair of a reply that the server keeps.

        If not, the client gets the first reply as it came. The texts of `outgoing` are whole here.
        """

    def whole(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> Json:
        """Returns the body of a reply that is not streamed."""

    def relayed(self, body: Json, *, is_final: bool = False) -> bytes:
        """Returns a server's event as it came, apart from anything that is kept back for `withheld`.

        Nothing is kept back if `is_final` says that no other attempt will replace this one.
        """

    def beside_text(self, body: Json) -> bytes:
        """Returns a server's event without its text, for when the proxy writes the text itself."""

    def withheld(self) -> bytes:
        """Returns what was kept back from the events so far, because it holds only for their own attempt."""

    def text(self, words: str, reasoning: str) -> bytes:
        """Returns the events that carry these words and this reasoning."""

    def keep_alive(self) -> bytes:
        """Returns an event that adds nothing, and that resets a client's idle timer."""

    def rest(self, outgoing: Outgoing, replies: Sequence[ServerReply]) -> bytes:
        """Returns all that is left of a stream that the proxy concludes itself, apart from its `end_mark`."""

    def error_body(self, message: str, code: str) -> Json:
        """Returns an error of the proxy's own, in the API's form."""

    def error(self, body: Json) -> bytes:
        """Returns an error as an event of the stream."""

    def end_mark(self) -> bytes:
        """Returns the event that closes a stream."""

    def reason(self, outgoing: Outgoing, as_sent: str | None) -> str | None:
        """Returns the API's finish reason for the outgoing reply. `as_sent` is the one that the server gave."""


class ClientRequest(Protocol):
    """This holds a client's request, and makes each round's request from it.

    A "turn" here is one message of the conversation, and not the `Turn` that a backend is given.
    """

    api: ApiShape
    body: Json

    @property
    def why_passed(self) -> PassedThrough | None:
        """Returns why the request must pass through, or None if a repair would leave its meaning as it is."""

    @property
    def is_all_text(self) -> bool:
        """Tells whether the turns hold only text, and so lose nothing if a preset rewords them."""

    @property
    def asks_for_probabilities(self) -> bool: ...

    def takes_prefill(self, server: Profile) -> bool:
        """Tells whether this server, which goes on from a prefill in a chat completion, also does so in this API."""

    def context_error(self, message: str) -> ApiError:
        """Returns the API's own error for a prompt that is too long, on which agents shorten their history."""

    def beside_preset(self, unplaced: Json, *, sends_tools: bool) -> Json:
        """Returns the fields to send beside a preset's own. `unplaced` are those that no setting of a preset holds."""

    def changed(self, changes: RoundChanges) -> Json:
        """Returns the request for one round."""

    def with_own_turns(self, composed: Json) -> Json:
        """Returns a preset's request in the client's API, with the client's turns in it as the client wrote them.

        `composed` is a chat completion, with the fields of `beside_preset`. `own_turns.py` finds the turns in it.
        """

    def after_refusal(self, refused: Json, error: str) -> Json | None:
        """Returns the request without an addition of the proxy's that the error names, or else None."""

    def writer(self, *, reply_id: str, created: int) -> ReplyWriter:
        """Returns a writer for the reply. The id and the time serve where the server gave none."""


@runtime_checkable
class WithOtherTools(Protocol):
    """A `ClientRequest` is also this if it may offer tools that are no functions, such as custom tools.

    A reply that calls one gets no further round, and its calls reach the client as they came.
    """

    @property
    def tools_left_alone(self) -> frozenset[str]:
        """The names of those tools. A call to one is never taken out of the text."""

    def leaves_alone(self, body: Json) -> bool:
        """Tells whether this object of a response holds a call to such a tool."""
