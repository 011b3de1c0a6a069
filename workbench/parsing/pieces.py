"""This module defines the pieces that the scanner finds in a text. Every position is a code point offset into it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from workbench.types.findings import Code
from workbench.types.schemas import Json
from workbench.types.vocabulary import StageName

Span = tuple[int, int]

SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a surrogate pair, which can be neither stored nor sent."""

Doubt = Literal[
    "forbidden",
    "given",
    "server_called",
    "quotation",
    "list_item",
    "code",
    "asked",
    "shown",
    "unmarked",
    "no_tool",
    "unconfirmed",
]
"""A doubt is the reason why a call in the text is not handed back.

- forbidden: the request allows no call.
- given: the same call stands in a user or tool message.
- server_called: the server sent calls in its own field, and this is no copy of them.
- quotation, list_item, code: it stands inside one of these.
- asked: the reply also asks the user a question, or for a go-ahead.
- shown: the words around it present it as an example.

The last three apply only where a call would be run with nobody looking at it:

- unmarked: it has no markers, and is not the whole reply.
- no_tool: it is not clearly aimed at a tool that was offered.
- unconfirmed: the model has yet to say that it meant the call, as when words follow it.
"""


def blank_out(text: str, spans: Iterable[Span]) -> str:
    """Returns the text with spaces in place of the spans, so that offsets still hold. The spans may overlap."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if end <= position:
            continue  # An earlier span has covered all of this one.
        # Where an earlier span has covered the start of this one, only the remainder is blanked.
        blank_start = max(start, position)
        parts.append(text[position:blank_start])
        parts.append(" " * (end - blank_start))
        position = end
    return "".join(parts) + text[position:]


def quoted(text: str, longest: int = 40) -> str:
    """Returns a piece of the model's text in a form that can stand in a message."""
    return repr(text[:longest])


class Flaw(NamedTuple):
    """A flaw is something amiss in a text. Fields that are named `notes` hold flaws.

    With a `code`, it becomes a finding. With a `stage`, it is listed among the changes that this stage of the parser
    made.
    """

    code: Code | None
    stage: StageName | None
    start: int
    end: int
    message: str
    becomes: str | None = None
    """The correct spelling of the marker or symbol in the span."""


class WrittenCall(NamedTuple):
    """A written call is a call as the model wrote it, not yet checked. `span` is where its name stands."""

    name: str
    arguments: Json
    span: Span

    @property
    def name_and_arguments(self) -> tuple[str, Json]:
        """Returns what makes two calls the same, wherever they stand."""
        return self.name, self.arguments


@dataclass(slots=True)
class Payload:
    """A payload is the part of a reply that holds calls or data."""

    start: int
    end: int
    syntax: Literal["JSON", "Python", "Gemma", "XML", "words"] = "JSON"
    """The notation that the payload is written in.

    The value "words" means that it has none: a marker announced a call, but prose or nothing stands in its place.
    """
    state: Literal["whole", "open", "broken"] = "whole"
    """It is "open" if the text ends inside it, and "broken" if it has ended but cannot be used."""
    value: Any = None
    drafts: list[WrittenCall] = field(default_factory=list)
    notes: list[Flaw] = field(default_factory=list)
    problem: Flaw | None = None
    """Why it is open or broken."""
    sound: bool = True
    """False for an open payload that went wrong before the text ended."""
    ends_by_marker: bool = False
    """Its end was taken from a marker, which might have been part of a value."""

    def refuse(self, code: Code, message: str, span: Span | None = None) -> "Payload":
        """Marks the payload as broken, and returns it. The fault lies at `span`, or else in the whole payload."""
        self.state = "broken"
        self.drafts = []
        start, end = span or (self.start, self.end)
        self.problem = Flaw(code, None, start, end, message)
        return self

    def leave_open(self, end: int, where: str) -> "Payload":
        """Marks the payload as unfinished, and returns it. `where` tells the user where the text stops."""
        self.state = "open"
        self.drafts = []
        self.end = end
        self.problem = Flaw(None, None, self.start, end, where)
        return self


@dataclass(slots=True)
class Fence:
    """A fence is the pair of backtick rows around a Markdown code block."""

    opener: Span
    closer: Span | None = None


@dataclass(slots=True)
class Block:
    """A block is one or more payloads with the markers around them, if any."""

    start: int
    end: int
    dialect: str = ""
    """The name of the format whose markers it has, such as "Hermes". It is empty if the block has no markers."""
    payloads: list[Payload] = field(default_factory=list)
    notes: list[Flaw] = field(default_factory=list)
    fence: Fence | None = None
    quoted: bool = False
    """It stands in inline code, between backticks."""
    channel: str = "text"
    """The part of the reply that the offsets point into: "text", or "tool_calls.0" for the server's first call."""
    doubt: Doubt | None = None

    @property
    def drafts(self) -> list[WrittenCall]:
        return [draft for payload in self.payloads for draft in payload.drafts]

    @property
    def whole(self) -> bool:
        return all(payload.state == "whole" for payload in self.payloads)

    @property
    def span_with_fence(self) -> Span:
        """Returns the block's span, widened to the opener and the closer of its fence where it has them."""
        start = self.start
        end = self.end
        if self.fence:
            start, _ = self.fence.opener
            if self.fence.closer:
                _, end = self.fence.closer
        return start, end

    @property
    def all_notes(self) -> list[Flaw]:
        return self.notes + [note for payload in self.payloads for note in payload.notes]


@dataclass(slots=True)
class Layout:
    """A layout is everything that one scan found in a text."""

    blocks: list[Block] = field(default_factory=list)
    """What looks like a call, meant or not."""
    values: list[Block] = field(default_factory=list)
    """Other JSON."""
    notes: list[Flaw] = field(default_factory=list)
    reasoning: list[Span] = field(default_factory=list)
    """Each stretch of reasoning, including its markers, such as `<think>` and `</think>`."""
    reasoning_without_markers: list[Span] = field(default_factory=list)
    """The text inside the markers of each stretch of reasoning."""
    markup: list[Span] = field(default_factory=list)
    """Tokens, fences and stray markers: neither prose nor payload."""
    headers: list[Span] = field(default_factory=list)
    """The markup that only says what kind of message comes, or has ended."""
    still_reasoning: bool = False
    """The text ends inside reasoning that was never closed."""
