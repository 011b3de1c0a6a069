"""What a reply holds, whatever its ending: the calls or data that it means, and the faults around them."""

import json
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import groupby, islice

from workbench.parsing.intent import blank_out, sort_blocks
from workbench.parsing.loops import loops
from workbench.parsing.payloads.shapes import add_draft, read_json
from workbench.parsing.pieces import Block, Flaw, Layout, Payload, Span, WrittenCall
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.scanner import scan
from workbench.parsing.source import NEARBY, WORD, Source
from workbench.types.record import ToolCall
from workbench.types.schemas import Json
from workbench.types.violations import violations

MOST_PER_KIND = 20
SURROGATE = re.compile("[\ud800-\udfff]")

_MOST_CANDIDATES = 8
_MOST_VIOLATIONS = 5
_MOST_EQUAL_CALLS = 5
_OPENS_AS_JSON = re.compile(r'\[?\s*\{\s*"')


@dataclass(slots=True)
class Reading:
    channels: dict[str, str]
    layout: Layout
    calls: list[Block] = field(default_factory=list)
    data: Block | None = None
    """The JSON that was asked for, or JSON that the reply leaves open."""
    notes: list[tuple[str, Flaw]] = field(default_factory=list)
    """With their channels."""
    refusals: list[tuple[str, Flaw]] = field(default_factory=list)
    """Why whole calls or data cannot be used."""
    answered: bool = False
    """There is more than reasoning and tokens."""

    @property
    def blocks(self) -> list[Block]:
        return self.calls or ([self.data] if self.data else [])

    @property
    def drafts(self) -> list[WrittenCall]:
        """Some servers fill the field and leave the same call in the text."""
        parsed = [draft for block in self.calls if block.channel != "text" for draft in block.drafts]
        known = {repr(draft[:2]) for draft in parsed}
        written = [draft for block in self.calls if block.channel == "text" for draft in block.drafts]
        return [draft for draft in written if not known or repr(draft[:2]) not in known] + parsed


def read(reply: Reply, rules: Rules) -> Reading:
    source = Source(reply.text, rules)
    layout = scan(source, reply.in_reasoning)
    reading = Reading({"text": reply.text, "reasoning": reply.reasoning}, layout)
    words = blank_out(reply.text, layout.reasoning + layout.markup)
    reading.answered = bool(words.strip() or reply.tool_calls)
    reading.calls, shown = sort_blocks(source, layout)
    for number, entry in enumerate(reply.tool_calls):
        reading.channels[f"tool_calls.{number}"] = entry.arguments
        reading.calls.append(_from_field(entry, f"tool_calls.{number}", rules))
    if not reading.calls:
        _pick_value(reading, source, words)

    notes = layout.notes + [Flaw("reasoning_leak", None, *span, _THINKING) for span in layout.reasoning]
    notes += [Flaw("tag_as_example", None, b.start, b.end, _EXAMPLE) for b in shown if _is_marked(b, source)]
    if reading.calls or (reading.data and rules.schema is not None):
        notes += _surroundings(reading, words)
    reading.notes = [("text", note) for note in notes] + _left_in_reasoning(reply.reasoning, rules)
    _check(reading, source)
    _find_loops(reading)
    return reading


_THINKING = "The model's thinking is in the answer."
_EXAMPLE = "This call is shown as an example, not made, so it is not handed back."


def _is_marked(block: Block, source: Source) -> bool:
    """Anything else that is only shown is an ordinary code sample."""
    return bool(block.dialect) or any(draft.name in source.schemas for draft in block.drafts)


def _from_field(entry: ToolCall, channel: str, rules: Rules) -> Block:
    source = Source(entry.arguments, rules)
    size = len(entry.arguments)
    if source.end:
        payload = read_json(source, source.skip_space(0))
    elif entry.name in source.schemas and not source.properties(entry.name):
        payload = Payload(0, size, value={})
    else:
        payload = Payload(0, size).leave_open(size, "before the arguments")
    if payload.state == "whole" and payload.end < source.end:
        payload.refuse("lenient_json", "More follows the arguments.", (payload.end, source.end))
    if payload.state == "whole":
        add_draft(source, payload, entry.name, payload.value, (0, size))
    return Block(0, size, "tool_calls", [payload], channel=channel)


def _pick_value(reading: Reading, source: Source, words: str) -> None:
    values, rules = reading.layout.values, source.rules
    if not values:
        return
    first, last = values[0], values[-1]
    opens_reply = not WORD.search(words, 0, first.start)
    tail = last.payloads[0]
    is_json = tail.sound or _OPENS_AS_JSON.match(source.text, last.start)
    opens_line = (last is first and opens_reply) or (source.starts_line(last.start) and tail.sound)
    if tail.state == "open" and is_json and (opens_line or rules.schema is not None):
        reading.data = last
    elif rules.schema is not None:
        _pick_data(reading, source, rules.schema)
    elif source.schemas and opens_reply and first.payloads[0].value in ([], {"tool_calls": []}):
        reading.calls = [] if WORD.search(source.line_after(first.end)[:NEARBY].partition("<")[0]) else [first]


def _pick_data(reading: Reading, source: Source, schema: Json) -> None:
    """JSON on lines of its own outranks a `[1]` in a sentence. Among those, the one that fits is the answer."""
    values = reading.layout.values
    apart = [block for block in values if block.fence or source.starts_line(block.start)]
    longest = max(values, key=lambda block: block.end - block.start)
    candidates = sorted(apart, key=lambda block: block.start - block.end)[:_MOST_CANDIDATES]
    if not any(block is longest for block in candidates):
        candidates = [longest]
    fitting = [block for block in candidates if block.whole and not any(violations(block.payloads[0].value, schema))]
    reading.data = (fitting or candidates)[0] if candidates[0].whole else candidates[0]
    if rival := next((b for b in fitting if b.payloads[0].value != fitting[0].payloads[0].value), None):
        message = "The reply holds more than one JSON value that fits, and nothing says which is meant."
        reading.refusals.append(("text", Flaw("schema_violation", None, rival.start, rival.end, message)))


def _surroundings(reading: Reading, words: str) -> list[Flaw]:
    """Fences and prose around what was meant."""
    what = "call" if reading.calls else "JSON"
    blocks = [block for block in reading.blocks if block.channel == "text"]
    fenced: set[Span] = set()
    for block in blocks:
        if block.fence and block.fence.opener not in fenced:
            fenced.add(block.fence.opener)
            spans = [span for span in (block.fence.opener, block.fence.closer) if span]
        else:
            spans = [(block.start - 1, block.start)] if block.quoted else []
        block.notes += [Flaw("code_fence", "code_fence", *span, f"The {what} is in a code fence.") for span in spans]
    notes = []
    taken = sorted([(block.start, block.end) for block in blocks] + reading.layout.reasoning + reading.layout.markup)
    position = 0
    for start, end in [*taken, (len(words), len(words))]:
        if WORD.search(words, position, start):
            gap = words[position:start]
            span = (start - len(gap.lstrip()), position + len(gap.rstrip()))
            notes.append(Flaw("prose_outside_call", None, *span, f"There are words outside the {what}."))
        position = max(position, end)
    return notes


def _left_in_reasoning(reasoning: str, rules: Rules) -> list[tuple[str, Flaw]]:
    if not reasoning:
        return []
    message = "A call is written inside the reasoning, where it is no call; the model may not have closed its thinking."
    source = Source(reasoning, rules)
    blocks = scan(source).blocks
    # Thinking that goes on after a call was only drafting it.
    if blocks and blocks[-1].drafts and not WORD.search(reasoning, blocks[-1].end):
        return [("reasoning", Flaw("reasoning_leak", None, blocks[-1].start, blocks[-1].end, message))]
    return []


def _check(reading: Reading, source: Source) -> None:
    for block in reading.blocks:
        for payload in block.payloads:
            if len(reading.refusals) < MOST_PER_KIND and payload.state == "whole":
                faults = _payload_faults(payload, source, is_data=block is reading.data)
                reading.refusals += [(block.channel, fault) for fault in faults]


def _payload_faults(payload: Payload, source: Source, *, is_data: bool) -> list[Flaw]:
    span = (payload.start, payload.end)
    held = payload.value if is_data else [draft[:2] for draft in payload.drafts]
    if SURROGATE.search(json.dumps(held, ensure_ascii=False)):
        return [Flaw("lenient_json", None, *span, "A string holds half of a surrogate pair, which is no character.")]
    if is_data:
        return _violations(payload.value, source.rules.schema or {}, "The JSON breaks the schema", span)
    faults: list[Flaw] = []
    for draft in payload.drafts:
        if len(faults) >= MOST_PER_KIND:
            break
        if draft.name in source.schemas:
            lead = f"The arguments of {draft.name!r} break its schema"
            faults += _violations(draft.arguments, source.schemas[draft.name], lead, span)
        elif source.rules.tools is not None:
            near = get_close_matches(draft.name[:NEARBY], source.schemas, n=1)
            hint = f"; the nearest is {near[0]!r}" if near else ""
            faults.append(
                Flaw("unknown_tool", None, *draft.span, f"No tool named {draft.name[:80]!r} was offered{hint}.")
            )
    return faults


def _violations(value: object, schema: Json, lead: str, span: Span) -> list[Flaw]:
    faults = list(islice(violations(value, schema), _MOST_VIOLATIONS))
    return [Flaw("schema_violation", None, *span, f"{lead}: {'; '.join(faults)}.")] if faults else []


def _find_loops(reading: Reading) -> None:
    for channel, text in reading.channels.items():
        # What a finished value repeats is data.
        settled = [
            (payload.start, payload.end)
            for block in (reading.blocks if len(reading.blocks) <= MOST_PER_KIND else [])
            for payload in block.payloads[:MOST_PER_KIND]
            if block.channel == channel and payload.state == "whole" and len(payload.drafts) <= 1
        ]
        for loop in islice(loops(text), MOST_PER_KIND):
            if not any(start <= loop.start and loop.end <= end for start, end in settled):
                message = f"The model is stuck: the same {loop.unit} characters come {loop.times} times in a row."
                reading.notes.append(
                    (channel, Flaw("repetition_loop", None, loop.start + loop.unit, loop.end, message))
                )
    for _, equal in groupby(reading.drafts, key=lambda draft: draft[:2]):
        if (times := len(list(equal))) > _MOST_EQUAL_CALLS:
            block = reading.calls[-1]
            message = f"The same call comes {times} times in a row, so none is handed back."
            reading.refusals.append((block.channel, Flaw("repetition_loop", None, block.start, block.end, message)))
            return
