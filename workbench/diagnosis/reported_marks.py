"""This module marks what only a ticket or a log is suspected of: a call that stayed in the text, and a shortened loop.

A live run knows its tools and has its whole reply, so the parser's own findings are enough there.
"""

import re

from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.parsing.loops import loop_at_end
from workbench.parsing.pieces import Block, Doubt, Span
from workbench.parsing.reader import call_at_end, read
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.stages import printable
from workbench.types.diagnosis import Finding
from workbench.types.rounds import Ending, Reported

_MAY_OPEN_A_CALL = re.compile(r"[<{\[(＜｛]")
_NEVER_MEANT: tuple[Doubt, ...] = ("forbidden", "given")
_ONLY_SHOWN: tuple[Doubt, ...] = ("quotation", "list_item", "code", "shown")
_EVIDENCE_CHARS = 120


def reported_marks(
    reply: Reply, rules: Rules, reported: Reported, found: list[Finding], ending: Ending | None
) -> list[Finding]:
    """Returns the findings to add to those that the parser has `found`."""
    codes = {known.code for known in found}
    marks = []
    if reported.may_have_tools and "call_not_parsed" not in codes:
        ended_normally = ending is not None and ending.cause == "complete"
        marks += _left_call(reply, rules, is_complained_of=reported.complaint == "leak", ended_normally=ended_normally)
    if reported.is_ticket and "repetition_loop" not in codes:
        marks += _shortened_loop(reply)
    return marks


def _left_call(reply: Reply, rules: Rules, *, is_complained_of: bool, ended_normally: bool) -> list[Finding]:
    """Returns a mark for the first call in the text, or else for one that ends the reasoning and has no answer."""
    if not _MAY_OPEN_A_CALL.search(reply.text) and not _MAY_OPEN_A_CALL.search(reply.reasoning):
        return []
    reading = read(reply, rules)
    for block in reading.layout.blocks:
        # No limit cut a call that is faulty after a normal ending, so the server's parser gave up on it.
        is_a_call = bool(block.drafts) or (ended_normally and _is_a_faulty_call(block))
        if is_a_call and _was_meant(block, is_complained_of=is_complained_of):
            return [_call_mark(reply, "text", (block.start, block.end), say("capture.stated.call_in_text"))]
    if reply.tool_calls:
        return []
    message = say("capture.stated.call_in_reasoning")
    if block_in_field := call_at_end(reply.reasoning, rules):
        return [_call_mark(reply, "reasoning", (block_in_field.start, block_in_field.end), message)]
    for start, end in reading.layout.reasoning_without_markers[-1:]:
        if thought := call_at_end(reply.text[start:end], rules):
            return [_call_mark(reply, "text", (start + thought.start, start + thought.end), message)]
    return []


def _is_a_faulty_call(block: Block) -> bool:
    return bool(block.dialect) and not block.whole


def _was_meant(block: Block, *, is_complained_of: bool) -> bool:
    """Returns whether a call was meant. One that looks like an example counts if the reporter tells of a leak."""
    if block.doubt in _NEVER_MEANT:
        return False
    return is_complained_of or block.doubt not in _ONLY_SHOWN


def _call_mark(reply: Reply, channel: str, span: Span, message: str) -> Finding:
    return finding("call_not_parsed", message, _excerpt(reply.channels()[channel], span), span, channel=channel)


def _shortened_loop(reply: Reply) -> list[Finding]:
    for channel, text in (("text", reply.text), ("reasoning", reply.reasoning)):
        if loop := loop_at_end(text):
            span = (loop.start + loop.unit, loop.end)
            message = say("parser.loop", unit=loop.unit, times=loop.times)
            return [finding("repetition_loop", message, _excerpt(text, span), span, channel=channel)]
    return []


def _excerpt(text: str, span: Span) -> str:
    start, end = span
    return printable(text[start : min(end, start + _EVIDENCE_CHARS)])
