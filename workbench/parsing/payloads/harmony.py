"""This module reads the message headers of Harmony (gpt-oss), with their control tokens or stripped of them."""

import re
from dataclasses import dataclass, field

from workbench.formats.builtin import HARMONY
from workbench.messages import say
from workbench.parsing.payloads.shapes import NAME, json_arguments
from workbench.parsing.pieces import Block, Flaw, Payload, Span
from workbench.parsing.source import Source

# This becomes part of a pattern that is not verbose.
STRIPPED_HEADER = (
    r"assistant(?:final|analysis|commentary)"  # "assistantfinal"
    r"|(?:assistant|commentary|analysis) to=(?=functions\.)"  # "commentary to=functions.pay"
    r"|\bto=(?=functions\.)"
)
STRIPPED_ANALYSIS = re.compile(r"analysis(?=(?:The|We|User|I|Need|They|Let)\b|[\u4e00-\u9fff])")
"""The channel's name run into the first word of the reasoning, as in "analysisThe user asks"."""
MESSAGE_END = re.compile(
    r"""
      <\|end\|>
    | (?= <\|start\|> | <\|channel\|>                 # The next header begins,
        | assistant (?: final | commentary | [ ]to= ) # with its tokens or without.
        | commentary[ ]to=functions\.
      )
    """,
    re.VERBOSE,
)

_PART = re.compile(
    rf"""
    \s{{0,4}}
    (?: to [=＝] (?P<to> {NAME} )                     # "to=functions.pay"
      | (?P<channel> analysis | commentary | final )
      | assistant                                     # The role.
      | json | code                                   # The type of the content.
    )
    """,
    re.VERBOSE,
)
_REST_OF_HEADER = re.compile(r"[ \w=]{0,20}(?:<\|?\w{0,12}\|?)?")
"""What is left of a header in which the text ends: part of a word or of a token, such as " js" or "<|mess"."""
_MOST_PARTS = 12


@dataclass(slots=True)
class Header:
    """A header says on which channel a message is, and to whom it is addressed."""

    start: int
    end: int
    channel: str = ""
    recipient: Span | None = None
    closed: bool = False
    """`<|message|>` was written."""
    notes: list[Flaw] = field(default_factory=list)


def read_header(source: Source, start: int) -> Header:
    """Returns the header that begins at `start`, as far as it goes."""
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
            if part["to"]:
                header.recipient = part.span("to")
        else:
            break
        if header.closed:
            break
    return header


def read_call(source: Source, header: Header) -> Block | None:
    """Returns the call that a header addresses, or an open one if the text ends inside the header."""
    block = Block(header.start, len(source.text), HARMONY.name, notes=header.notes)
    if _is_cut_call_header(source, header):
        payload = Payload(header.start, block.end, "words")
        payload.leave_open(block.end, say("parser.inside_header"))
        block.payloads = [payload]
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
    closer = source.tag(payload.end)
    if closer and closer.role == "close":
        block.notes += closer.flaws()
        block.end = closer.end
    elif source.end - payload.end < len(HARMONY.end) and HARMONY.end.startswith(source.text[payload.end :]):
        block.end = len(source.text)  # The text ends inside the closer.
    return block


def _is_cut_call_header(source: Source, header: Header) -> bool:
    """Returns whether the text ends inside a header that addresses a tool, or may yet do so."""
    may_get_recipient = header.channel in ("", "commentary") and source.text[header.start] == "<"
    if header.closed or not (header.recipient or may_get_recipient):
        return False
    return bool(_REST_OF_HEADER.fullmatch(source.text, header.end, max(header.end, source.end)))
