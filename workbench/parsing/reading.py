"""What a reply holds, whatever its ending: the calls or data that it means, and the faults around them."""

import json
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import groupby, islice

from workbench.formats.patterns import markers_in
from workbench.messages import say
from workbench.parsing.loops import loops
from workbench.parsing.payloads.shapes import add_draft, read_json
from workbench.parsing.pieces import Block, Flaw, Layout, Payload, Span, WrittenCall, blank_out, quoted
from workbench.parsing.proof import Opening, doubt_calls, is_sample, opening_of
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.scanning.scanner import scan
from workbench.parsing.source import NEARBY, WORD, Source
from workbench.types.record import ToolCall
from workbench.types.schemas import Json
from workbench.types.violations import unchecked, violations

MOST_PER_KIND = 20
SURROGATE = re.compile("[\ud800-\udfff]")

_MOST_VIOLATIONS = 5
_MOST_EQUAL_CALLS = 5
_OPENS_AS_JSON = re.compile(r'\[?\s*\{\s*"')


@dataclass(slots=True)
class Reading:
    source: Source
    channels: dict[str, str]
    layout: Layout
    opening: Opening
    calls: list[Block] = field(default_factory=list)
    data: Block | None = None
    """The JSON that was asked for, or JSON that the reply leaves open."""
    notes: list[tuple[str, Flaw]] = field(default_factory=list)
    """With their channels."""
    refusals: list[tuple[str, Flaw]] = field(default_factory=list)
    """Why whole calls or data cannot be used."""
    unchecked: list[str] = field(default_factory=list)
    """What their schemas ask for that could not be checked."""
    answered: bool = False
    """There is more than reasoning and tokens."""
    unconfirmed: list[WrittenCall] = field(default_factory=list)
    """Valid calls that lack only the model's word that it meant them."""

    @property
    def ends_in_reasoning(self) -> bool:
        """A marker that follows some of the answer is the answer's own text, and leaves nothing open."""
        return self.layout.still_reasoning and not self.answered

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
    layout = _lay_out(source, reply)
    channels = {"text": reply.text, "reasoning": reply.reasoning}
    reading = Reading(source, channels, layout, opening_of(source, layout, reply))
    words = blank_out(reply.text, layout.reasoning + layout.markup)
    reading.answered = bool(words.strip() or reply.tool_calls)
    doubt_calls(source, layout, reply, reading.opening)
    _gather_calls(reading, reply)
    if not reading.calls:
        _pick_value(reading, reply, words)

    notes = [Flaw("reasoning_leak", None, *span, say("parser.thinking")) for span in _leaked(source, layout)]
    notes = layout.notes + notes + _doubted(source, layout)
    if reading.calls or (reading.data and rules.schema is not None):
        notes += _surroundings(reading, words)
    if rules.server_parses:
        left = [block for block in reading.calls if block.drafts and block.channel == "text"]
        notes += [Flaw("call_not_parsed", None, block.start, block.end, say("parser.not_parsed")) for block in left[:1]]
    reading.notes = [("text", note) for note in notes] + _left_in_reasoning(reply.reasoning, rules)
    _check(reading, source)
    _find_loops(reading)
    return reading


def _gather_calls(reading: Reading, reply: Reply) -> None:
    """Where the server gave calls of its own, one in the text counts only as a copy of them."""
    source = reading.source
    in_field = []
    for number, entry in enumerate(reply.tool_calls):
        reading.channels[f"tool_calls.{number}"] = entry.arguments
        in_field.append(_from_field(entry, f"tool_calls.{number}", source.rules))
    parsed = [draft[:2] for block in in_field for draft in block.drafts]
    for block in reading.layout.blocks if in_field else []:
        is_copy = bool(block.drafts) and all(draft[:2] in parsed for draft in block.drafts)
        if not is_copy:
            block.doubt = "server_called"
    reading.calls = [block for block in reading.layout.blocks if not block.doubt] + in_field
    unconfirmed = [block for block in reading.layout.blocks if block.doubt == "unconfirmed" and not in_field]
    for block in unconfirmed[:MOST_PER_KIND]:
        if block.whole and not any(_payload_faults(payload, source, is_data=False) for payload in block.payloads):
            reading.unconfirmed += block.drafts


def _doubted(source: Source, layout: Layout) -> list[Flaw]:
    """A mark for each call in the text that is not handed back, which says why."""
    doubted = (block for block in layout.blocks if block.doubt and _is_marked(block, source))
    return [
        Flaw("tag_as_example", None, block.start, block.end, _why_doubted(block))
        for block in islice(doubted, MOST_PER_KIND)
    ]


def _why_doubted(block: Block) -> str:
    return say("parser.example") if block.doubt == "shown" else say(f"parser.doubt.{block.doubt}")


def _lay_out(source: Source, reply: Reply) -> Layout:
    layout = scan(source, reply.in_reasoning)
    # The template opened the thinking and nothing closed it, so a call after words may be only a draft.
    unclosed = source.rules.taught.opens_reasoning and not (layout.reasoning or reply.reasoning or reply.tool_calls)
    if unclosed and layout.blocks and WORD.search(blank_out(reply.text, layout.markup), 0, layout.blocks[0].start):
        return scan(source, in_reasoning=True)
    return layout


def _leaked(source: Source, layout: Layout) -> list[Span]:
    """The thinking, but for a block that opens the reply between the template's own markers."""
    markers = source.rules.taught.reasoning
    if not (layout.reasoning and markers and source.rules.as_taught):
        return layout.reasoning
    (start, end) = layout.reasoning[0]
    (first, last) = layout.thoughts[0]
    opener = source.text[start:first]
    closer = source.text[last:end]
    as_taught = opener in ("", markers.opener, *markers_in(markers.opener)) and closer in ("", markers.closer)
    opens_reply = not WORD.search(blank_out(source.text[:start], layout.markup))
    return layout.reasoning[1:] if as_taught and opens_reply else layout.reasoning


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
        payload = Payload(0, size).leave_open(size, say("parser.before_arguments", name=quoted(entry.name)))
    if payload.state == "whole" and payload.end < source.end:
        payload.refuse("lenient_json", say("parser.more_follows"), (payload.end, source.end))
    if payload.state == "whole":
        add_draft(source, payload, entry.name, payload.value, (0, size))
    return Block(0, size, "tool_calls", [payload], channel=channel)


def _pick_value(reading: Reading, reply: Reply, words: str) -> None:
    source = reading.source
    values = reading.layout.values
    if not values:
        return
    first = values[0]
    opens_reply = not WORD.search(words, 0, first.start)
    if _is_unfinished_answer(reading, reply, is_whole_reply=opens_reply and len(values) == 1):
        reading.data = values[-1]
    elif source.rules.schema is not None:
        _pick_data(reading, source.rules.schema)
    elif source.schemas and opens_reply and first.payloads[0].value in ([], {"tool_calls": []}):
        reading.calls = [] if WORD.search(source.line_after(first.end)[:NEARBY].partition("<")[0]) else [first]


def _is_unfinished_answer(reading: Reading, reply: Reply, *, is_whole_reply: bool) -> bool:
    """Whether the last value is JSON that the reply leaves open, and no mere bracket in prose or in a sample."""
    source = reading.source
    rules = source.rules
    last = reading.layout.values[-1]
    payload = last.payloads[0]
    opens_as_json = bool(_OPENS_AS_JSON.match(source.text, last.start))
    if payload.state != "open" or not (payload.sound or opens_as_json):
        return False
    if rules.schema is not None:
        return True
    if reply.ended_by_itself and is_sample(source, last):
        return False
    if is_whole_reply:
        return True
    if not (payload.sound and source.starts_line(last.start) and WORD.search(source.text, last.start)):
        return False
    request_is_known = rules.tools is not None or rules.unattended
    if reply.ended_by_itself and request_is_known:
        message = say("parser.may_be_unfinished")
        reading.layout.notes.append(Flaw("unfinished_structure", None, payload.end, payload.end, message))
        return False
    return True


def _pick_data(reading: Reading, schema: Json) -> None:
    """The answer is the one value that fits. Where none does, the longest is taken for the attempt at it."""
    values = reading.layout.values
    fitting: list[Block] = []
    for block in values:
        value = block.payloads[0].value
        is_repeat = bool(fitting) and value == fitting[0].payloads[0].value
        if block.whole and not is_repeat and not any(violations(value, schema)):
            fitting.append(block)
        if len(fitting) > 1:
            break
    longest = max(values, key=lambda block: block.end - block.start)
    # JSON that cannot be read may be the answer, and the value that fits only an example.
    unreadable = [
        block for block in values if not block.whole and _OPENS_AS_JSON.match(reading.source.text, block.start)
    ]
    is_inside_words = bool(fitting) and not (fitting[0].fence or reading.source.starts_line(fitting[0].start))
    if unreadable or not fitting or (is_inside_words and len(fitting) == 1 and fitting[0] is not longest):
        reading.data = unreadable[0] if unreadable else longest
        return
    reading.data = fitting[0]
    for rival in fitting[1:]:
        message = say("parser.rival_json")
        reading.refusals.append(("text", Flaw("schema_violation", None, rival.start, rival.end, message)))


def _surroundings(reading: Reading, words: str) -> list[Flaw]:
    """Fences and prose around what was meant."""
    fenced_in = say("parser.fenced_call") if reading.calls else say("parser.fenced_json")
    outside = say("parser.words_outside_call") if reading.calls else say("parser.words_outside_json")
    blocks = [block for block in reading.blocks if block.channel == "text"]
    fenced: set[Span] = set()
    for block in blocks:
        if block.fence and block.fence.opener not in fenced:
            fenced.add(block.fence.opener)
            spans = [span for span in (block.fence.opener, block.fence.closer) if span]
        else:
            spans = [(block.start - 1, block.start)] if block.quoted else []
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
    if not reasoning:
        return []
    source = Source(reasoning, rules)
    blocks = scan(source).blocks
    # Thinking that goes on after a call was only drafting it.
    if blocks and blocks[-1].drafts and not WORD.search(reasoning, blocks[-1].end):
        return [
            (
                "reasoning",
                Flaw("reasoning_leak", None, blocks[-1].start, blocks[-1].end, say("parser.call_in_thinking")),
            )
        ]
    return []


def _check(reading: Reading, source: Source) -> None:
    if "schema" not in source.rules.skip:
        called = dict.fromkeys(draft.name for draft in reading.drafts)
        schemas = [source.rules.schema or {}] if reading.data else [source.schemas.get(name, {}) for name in called]
        reading.unchecked = list(dict.fromkeys(part for schema in schemas for part in unchecked(schema)))
    for block in reading.blocks:
        for payload in block.payloads:
            if len(reading.refusals) < MOST_PER_KIND and payload.state == "whole":
                faults = _payload_faults(payload, source, is_data=block is reading.data)
                reading.refusals += [(block.channel, fault) for fault in faults]
    if source.rules.limits.one_only and len(reading.drafts) > 1:
        block = reading.calls[-1]
        message = say("parser.one_call_only", count=len(reading.drafts))
        reading.refusals.append((block.channel, Flaw("schema_violation", None, block.start, block.end, message)))


def _payload_faults(payload: Payload, source: Source, *, is_data: bool) -> list[Flaw]:
    span = (payload.start, payload.end)
    held = payload.value if is_data else [draft[:2] for draft in payload.drafts]
    if SURROGATE.search(json.dumps(held, ensure_ascii=False)):
        return [Flaw("lenient_json", None, *span, say("parser.surrogate"))]
    forbidden = [draft for draft in payload.drafts if not source.rules.limits.allows(draft.name)]
    if forbidden and not is_data:
        return [Flaw("unknown_tool", None, *span, _not_allowed(forbidden[0].name, source))]
    if "schema" in source.rules.skip:
        return []
    if is_data:
        broken = _violations(payload.value, source.rules.schema or {})
        return (
            [Flaw("schema_violation", None, *span, say("parser.json_breaks_schema", faults=broken))] if broken else []
        )
    faults: list[Flaw] = []
    for name, arguments, name_span in payload.drafts:
        if len(faults) >= MOST_PER_KIND:
            break
        if name in source.schemas and (broken := _violations(arguments, source.schemas[name])):
            message = say("parser.call_breaks_schema", name=repr(name), faults=broken)
            faults.append(Flaw("schema_violation", None, *span, message))
        elif name not in source.schemas and source.rules.tools is not None:
            faults.append(Flaw("unknown_tool", None, *name_span, _not_offered(name, source)))
    return faults


def _violations(value: object, schema: Json) -> list[str]:
    return list(islice(violations(value, schema), _MOST_VIOLATIONS))


def _not_allowed(name: str, source: Source) -> str:
    if allowed := sorted(source.rules.limits.names or ()):
        return say("parser.not_allowed", name=quoted(name, 80), allowed=[repr(one) for one in allowed])
    return say("parser.none_allowed")


def _not_offered(name: str, source: Source) -> str:
    if near := get_close_matches(name[:NEARBY], source.schemas, n=1):
        return say("parser.not_offered_near", name=quoted(name, 80), nearest=repr(near[0]))
    return say("parser.not_offered", name=quoted(name, 80))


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
                message = say("parser.loop", unit=loop.unit, times=loop.times)
                reading.notes.append(
                    (channel, Flaw("repetition_loop", None, loop.start + loop.unit, loop.end, message))
                )
    for _, equal in groupby(reading.drafts, key=lambda draft: draft[:2]):
        if (times := len(list(equal))) > _MOST_EQUAL_CALLS:
            block = reading.calls[-1]
            message = say("parser.call_loop", times=times)
            reading.refusals.append((block.channel, Flaw("repetition_loop", None, block.start, block.end, message)))
            return
