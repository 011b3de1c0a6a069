"""Harmony's message headers, with their control tokens or stripped of them."""

import re
from dataclasses import dataclass, field

from workbench.formats.builtin import HARMONY
from workbench.messages import say
from workbench.parsing.payloads.shapes import NAME, json_arguments
from workbench.parsing.pieces import Block, Flaw, Payload, Span
from workbench.parsing.source import Source

STRIPPED_HEADER = (
    r"assistant(?:final|analysis|commentary)|(?:assistant|commentary|analysis) to=(?=functions\.)|\bto=(?=functions\.)"
)
STRIPPED_ANALYSIS = re.compile(r"analysis(?=(?:The|We|User|I|Need|They|Let)\b|[\u4e00-\u9fff])")
MESSAGE_END = re.compile(
    r"<\|end\|>|(?=<\|start\|>|<\|channel\|>|assistant(?:final|commentary| to=)|commentary to=functions\.)"
)

_PART = re.compile(rf"\s{{0,4}}(?:to[=＝](?P<to>{NAME})|(?P<channel>analysis|commentary|final)|assistant|json|code)")
_REST_OF_HEADER = re.compile(r"[ \w=]{0,20}(?:<\|?\w{0,12}\|?)?")
_MOST_PARTS = 12


@dataclass(slots=True)
class Header:
    start: int
    end: int
    channel: str = ""
    recipient: Span | None = None
    closed: bool = False
    """`<|message|>` was written."""
    notes: list[Flaw] = field(default_factory=list)


def read_header(source: Source, start: int) -> Header:
    header = Header(start, start)
    for _ in range(_MOST_PARTS):
        tag = source.tag(header.end)
        if tag and tag.role in ("header", "message"):
            header.notes += tag.flaws()
            header.end = tag.end
            header.closed = tag.role == "message"
        elif part := _PART.match(source.text, header.end):
            header.end = part.end()
            header.channel = header.channel or part["channel"] or ""
            header.recipient = part.span("to") if part["to"] else header.recipient
        else:
            break
        if header.closed:
            break
    return header


def read_call(source: Source, header: Header) -> Block | None:
    """The call that a header addresses, or an open one if the text ends inside the header."""
    block = Block(header.start, len(source.text), HARMONY.name, notes=header.notes)
    may_be_call = header.recipient or (header.channel in ("", "commentary") and source.text[header.start] == "<")
    if (
        may_be_call
        and not header.closed
        and _REST_OF_HEADER.fullmatch(source.text, header.end, max(header.end, source.end))
    ):
        block.payloads = [Payload(header.start, block.end, "words").leave_open(block.end, say("parser.inside_header"))]
        return block
    if not header.recipient:
        return None
    if not header.closed and not source.text.startswith(("{", "｛"), source.skip_space(header.end)):
        return None
    payload = json_arguments(source, source.text[slice(*header.recipient)], header.recipient, header.end)
    block.payloads = [payload]
    block.end = payload.end
    if not header.closed:
        message = say("parser.header_stripped")
        block.notes.append(Flaw(None, "broken_tags", header.start, header.end, message))
    if (closer := source.tag(payload.end)) and closer.role == "close":
        block.notes += closer.flaws()
        block.end = closer.end
    elif source.end - payload.end < len(HARMONY.end) and HARMONY.end.startswith(source.text[payload.end :]):
        block.end = len(source.text)
    return block
