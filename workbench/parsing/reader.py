"""This module makes a `Reading` of a reply: it scans the text, keeps what was meant, and notes the faults around it."""

from itertools import islice

from workbench.messages import say
from workbench.parsing.checks import check_against_request, find_loops, payload_faults
from workbench.parsing.json_answer import pick_value
from workbench.parsing.payloads.shapes import add_draft, read_json
from workbench.parsing.pieces import Block, Flaw, Layout, Payload, Span, blank_out, quoted
from workbench.parsing.proof import doubt_calls, opening_of
from workbench.parsing.reading import MOST_PER_KIND, Reading
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.scanning.scanner import scan
from workbench.parsing.source import WORD, Source
from workbench.parsing.thoughts import frames_the_thought, leaked, own_thought
from workbench.types.diagnosis import ToolCall


def read(reply: Reply, rules: Rules) -> Reading:
    """Returns what a reply holds, whatever its ending."""
    source = Source(reply.text, rules)
    layout = _lay_out(source, reply)
    channels = {"text": reply.text, "reasoning": reply.reasoning}
    reading = Reading(source, channels, layout, opening_of(source, layout, reply))
    reading.thought = own_thought(reading)
    words = blank_out(reply.text, layout.reasoning + layout.markup)
    reading.answered = bool(words.strip() or reply.tool_calls)
    doubt_calls(source, layout, reply, reading.opening)
    _gather_calls(reading, reply)
    if not reading.calls:
        pick_value(reading, reply, words)

    notes = [note for note in layout.notes if not frames_the_thought(note, reading)]
    notes += [Flaw("reasoning_leak", None, *span, say("parser.thinking")) for span in leaked(reading)]
    notes += _doubted(source, layout)
    if reading.calls or (reading.data and rules.schema is not None):
        notes += _surroundings(reading, words)
    if rules.server_parses:
        notes += _left_unparsed(reading)
    reading.notes = [("text", note) for note in notes] + _left_in_reasoning(reply.reasoning, rules)
    check_against_request(reading, source)
    find_loops(reading)
    return reading


def _left_unparsed(reading: Reading) -> list[Flaw]:
    """Returns a mark for the first call that the server left in the text."""
    for block in reading.calls:
        if block.drafts and block.channel == "text":
            return [Flaw("call_not_parsed", None, block.start, block.end, say("parser.not_parsed"))]
    return []


def _gather_calls(reading: Reading, reply: Reply) -> None:
    """Collects the calls. Where the server gave calls of its own, one in the text counts only as a copy of them."""
    source = reading.source
    in_field = []
    for number, entry in enumerate(reply.tool_calls):
        reading.channels[f"tool_calls.{number}"] = entry.arguments
        in_field.append(_from_field(entry, f"tool_calls.{number}", source.rules))
    if in_field:
        _doubt_all_but_copies(reading.layout.blocks, in_field)
    reading.calls = [block for block in reading.layout.blocks if not block.doubt] + in_field
    unconfirmed = [block for block in reading.layout.blocks if block.doubt == "unconfirmed" and not in_field]
    for block in unconfirmed[:MOST_PER_KIND]:
        if block.whole and not any(payload_faults(payload, source, is_data=False) for payload in block.payloads):
            reading.unconfirmed += block.drafts


def _doubt_all_but_copies(in_text: list[Block], in_field: list[Block]) -> None:
    parsed = [draft.name_and_arguments for block in in_field for draft in block.drafts]
    for block in in_text:
        is_copy = bool(block.drafts) and all(draft.name_and_arguments in parsed for draft in block.drafts)
        if not is_copy:
            block.doubt = "server_called"


def _doubted(source: Source, layout: Layout) -> list[Flaw]:
    """Returns a mark for each call in the text that is not handed back, which says why."""
    doubted = (block for block in layout.blocks if block.doubt and _is_marked(block, source))
    return [
        Flaw("tag_as_example", None, block.start, block.end, _why_doubted(block))
        for block in islice(doubted, MOST_PER_KIND)
    ]


def _why_doubted(block: Block) -> str:
    return say("parser.example") if block.doubt == "shown" else say(f"parser.doubt.{block.doubt}")


def _lay_out(source: Source, reply: Reply) -> Layout:
    """Returns the reply's layout. It scans again if the text turns out to begin inside reasoning."""
    layout = scan(source, reply.in_reasoning)
    thinking_has_ended = bool(layout.reasoning or reply.reasoning or reply.tool_calls)
    if not source.rules.taught.opens_reasoning or thinking_has_ended or not layout.blocks:
        return layout
    # The template opened the thinking and nothing closed it, so a call after words may be only a thought.
    words = blank_out(reply.text, layout.markup)
    if WORD.search(words, 0, layout.blocks[0].start):
        return scan(source, in_reasoning=True)
    return layout


def _is_marked(block: Block, source: Source) -> bool:
    """Returns whether a block has markers or names a tool. Anything else is an ordinary code sample."""
    return bool(block.dialect) or any(draft.name in source.schemas for draft in block.drafts)


def _from_field(entry: ToolCall, channel: str, rules: Rules) -> Block:
    """Returns the block for a call that the server sent in its `tool_calls` field."""
    source = Source(entry.arguments, rules)
    size = len(entry.arguments)
    if source.end:
        payload = read_json(source, source.skip_space(0))
    elif entry.name in source.schemas and not source.properties(entry.name):
        payload = Payload(0, size, value={})
    else:
        payload = Payload(0, size).leave_open(size, say("parser.before_arguments", name=quoted(entry.name)))
    if payload.state == "whole" and payload.end < source.end:
        payload.refuse("lenient_json", say("parser.more_follows"), (payload.end, source.end))
    if payload.state == "whole":
        add_draft(source, payload, entry.name, payload.value, (0, size))
    return Block(0, size, "tool_calls", [payload], channel=channel)


def _surroundings(reading: Reading, words: str) -> list[Flaw]:
    """Returns marks for the prose around the calls or data. It also adds to each block the marks for its fence."""
    fenced_in = say("parser.fenced_call") if reading.calls else say("parser.fenced_json")
    outside = say("parser.words_outside_call") if reading.calls else say("parser.words_outside_json")
    blocks = [block for block in reading.blocks if block.channel == "text"]
    fenced: set[Span] = set()
    for block in blocks:
        if block.fence and block.fence.opener not in fenced:
            fenced.add(block.fence.opener)
            spans = [span for span in (block.fence.opener, block.fence.closer) if span]
        else:
            spans = []
            if block.quoted:
                spans.append((block.start - 1, block.start))  # The backtick that opens inline code.
        block.notes += [Flaw("code_fence", "code_fence", *span, fenced_in) for span in spans]
    notes = []
    taken = sorted([(block.start, block.end) for block in blocks] + reading.layout.reasoning + reading.layout.markup)
    position = 0
    for start, end in [*taken, (len(words), len(words))]:
        if WORD.search(words, position, start):
            gap = words[position:start]
            span = (start - len(gap.lstrip()), position + len(gap.rstrip()))
            notes.append(Flaw("prose_outside_call", None, *span, outside))
        position = max(position, end)
    return notes


def _left_in_reasoning(reasoning: str, rules: Rules) -> list[tuple[str, Flaw]]:
    """Returns a mark for a call that ends the server's reasoning field."""
    call = call_at_end(reasoning, rules)
    if not call:
        return []
    return [("reasoning", Flaw("reasoning_leak", None, call.start, call.end, say("parser.call_in_thinking")))]


def call_at_end(reasoning: str, rules: Rules) -> Block | None:
    """Returns the call that ends a stretch of reasoning. Thinking that goes on after a call was only drafting it."""
    blocks = scan(Source(reasoning, rules)).blocks if reasoning else []
    if not blocks or not blocks[-1].drafts or WORD.search(reasoning, blocks[-1].end):
        return None
    return blocks[-1]
