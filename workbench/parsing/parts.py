"""This module divides a reply's text into the parts that are proven: its reasoning, words, calls and JSON."""

from workbench.parsing.pieces import Block, Span
from workbench.parsing.proof import answer_end, says_nothing
from workbench.parsing.reading import Reading
from workbench.parsing.reply import Reply
from workbench.parsing.source import WORD
from workbench.types.diagnosis import Call, Parts


def parts_of(reading: Reading, reply: Reply) -> Parts:
    """Returns the reply's parts, as `Parts` describes them."""
    source = reading.source
    text = reply.text
    start = reading.opening.end
    end = min(answer_end(source, reading.layout, start), len(text))
    # An empty list with no markers may be the answer itself.
    calls = [block for block in reading.calls if block.dialect or block.drafts or not block.whole]
    written = [block for block in calls if block.channel == "text" and source.schemas]
    asked_json = reading.data if source.rules.schema is not None else None
    meant = [*calls, asked_json] if asked_json else calls
    thoughts = reading.layout.reasoning_without_markers
    begins_in_a_thought = bool(thoughts) and thoughts[0][0] == 0
    return Parts(
        reasoning=text[slice(*reading.opening.thought)],
        thought=reading.thought,
        start=start,
        words=text[start:end],
        words_beside_calls=_without_calls(reading, written, (start, end)),
        json_text=text[asked_json.start : asked_json.end] if asked_json else "",
        calls_in_text=any(block.drafts or not block.whole for block in written),
        left_open=any(_is_left_open(reading, block) for block in meant),
        unconfirmed=[Call(name=draft.name, arguments=draft.arguments) for draft in reading.unconfirmed],
        may_be_reasoning=begins_in_a_thought and not start,
    )


def _is_left_open(reading: Reading, block: Block) -> bool:
    """Returns whether the text stops inside a block that was correct up to there.

    A value that went wrong before the text ended, or arguments that never began, are a fault and not a cut.
    """
    payload = block.payloads[-1]
    if block.channel != "text":
        is_begun = bool(reading.channels[block.channel].strip())
    else:
        is_begun = block is reading.data or bool(reading.source.schemas)
    return payload.state == "open" and payload.sound and is_begun


def _without_calls(reading: Reading, calls: list[Block], answer: Span) -> str:
    """Returns the answer, less the calls and what only frames them."""
    source = reading.source
    position, end = answer
    if not calls:
        return source.text[position:end]
    kept: list[str] = []
    for block in calls:
        call_start, call_end = block.span_with_fence
        gap = source.text[position:call_start]
        if WORD.search(gap) and not says_nothing(source, position, call_start):
            kept.append(gap)
        position = max(position, call_end)
    if not says_nothing(source, position, end):
        kept.append(source.text[position:end])
    return "".join(kept)
