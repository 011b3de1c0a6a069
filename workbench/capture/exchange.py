"""This module holds one request and its response as an importer or the proxy saw them, before they become a run."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from workbench.types.record import Fact, Links
from workbench.types.schemas import Json
from workbench.types.ticket import TicketPart


@dataclass(frozen=True)
class Logged:
    """This is what another system's log says of an exchange. Such a log may leave out any setting of the request."""

    id: str
    """This is the call's id in that system."""
    links: Links
    lacks_reply: bool = False
    """The log keeps no content, so the response holds only the reason and the counts."""


@dataclass
class Exchange:
    """An exchange is a request and its response, of which any part may be missing.

    It may still hold API keys, which are removed when it becomes a run.
    """

    form: str
    """This names what was handed in, such as a HAR file."""
    url: str = ""
    request: Json | None = None
    request_is_partial: bool = field(default=False, kw_only=True)
    """The source leaves out some of the request's fields, so one that is missing may have been sent."""
    request_headers: dict[str, str] = field(default_factory=dict)
    """They are never stored, and only tell which keys to blank elsewhere."""
    status: int = 200
    response_headers: dict[str, str] = field(default_factory=dict)
    response: list[tuple[float, bytes]] | None = None
    """These are the body's pieces, without any content encoding, each with its seconds since the request."""
    seconds: float | None = None
    started: datetime | None = None
    broke: str = ""
    """This says why the connection failed, if it did."""
    cancelled_by: Literal["client"] | None = None
    text: str | None = None
    """This is the reply's text, where that is all there is."""
    cut_off: bool = False
    """The log stops inside this exchange, which says nothing of how the exchange itself ended."""
    notes: list[str] = field(default_factory=list)
    """These say what the importer noticed about its input."""
    is_command: bool = False
    """Its request is a curl command, so that what follows is that command's own output."""
    is_one_object: bool = False
    """The response is a whole message, so no stream can have been dropped."""
    has_opening: bool = True
    """It is false for a stream whose first event is not the one that opens a reply."""
    gaps: list[int] = field(default_factory=list)
    """These are indexes into `response`. The reporter left something out just before each of those pieces."""
    facts: list[Fact] = field(default_factory=list)
    """These hold what else the paste states, and what the user added."""
    parts: list[TicketPart] = field(default_factory=list)
    """These are the parts of the paste that it was read from."""
    words: str = ""
    """This is what the reporter says in those parts themselves. It is not stored."""
    first_reading: "Exchange | None" = None
    """This is the exchange as it was read before the user corrected a role. Its run keeps the id of that one."""
    logged: Logged | None = None
    """It is set where the exchange was rebuilt from the log of a tracing system, a gateway or a coding agent."""
