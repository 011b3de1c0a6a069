"""This module checks the calls or data that `reader` found: against the request's schemas and limits, and for loops."""

import json
from difflib import get_close_matches
from itertools import groupby, islice

from workbench.messages import say
from workbench.parsing.loops import loops
from workbench.parsing.pieces import SURROGATE, Flaw, Payload, Span, quoted
from workbench.parsing.reading import MOST_PER_KIND, Reading
from workbench.parsing.source import NEARBY, Source
from workbench.types.schemas import Json
from workbench.types.violations import unchecked, violations

_MOST_VIOLATIONS = 5
_MOST_EQUAL_CALLS = 5


def check_against_request(reading: Reading, source: Source) -> None:
    """Adds to the reading's refusals each reason for which a finished call or JSON value cannot be used."""
    if "schema" not in source.rules.skip:
        schemas = _schemas_in_use(reading)
        reading.unchecked = list(dict.fromkeys(part for schema in schemas for part in unchecked(schema)))
    for block in reading.blocks:
        for payload in block.payloads:
            if len(reading.refusals) < MOST_PER_KIND and payload.state == "whole":
                faults = payload_faults(payload, source, is_data=block is reading.data)
                reading.refusals += [(block.channel, fault) for fault in faults]
    if source.rules.limits.one_only and len(reading.drafts) > 1:
        block = reading.calls[-1]
        message = say("parser.one_call_only", count=len(reading.drafts))
        reading.refusals.append((block.channel, Flaw("schema_violation", None, block.start, block.end, message)))


def _schemas_in_use(reading: Reading) -> list[Json]:
    source = reading.source
    if reading.data:
        return [source.rules.schema or {}]
    called = dict.fromkeys(draft.name for draft in reading.drafts)
    return [source.schemas.get(name, {}) for name in called]


def payload_faults(payload: Payload, source: Source, *, is_data: bool) -> list[Flaw]:
    """Returns the reasons for which a whole payload cannot be used."""
    span = (payload.start, payload.end)
    held = payload.value if is_data else [draft.name_and_arguments for draft in payload.drafts]
    if SURROGATE.search(json.dumps(held, ensure_ascii=False)):
        return [Flaw("lenient_json", None, *span, say("parser.surrogate"))]
    forbidden = [draft for draft in payload.drafts if not source.rules.limits.allows(draft.name)]
    if forbidden and not is_data:
        return [Flaw("unknown_tool", None, *span, _not_allowed(forbidden[0].name, source))]
    if "schema" in source.rules.skip:
        return []
    if not is_data:
        return _call_faults(payload, source)
    if broken := _violations(payload.value, source.rules.schema or {}):
        return [Flaw("schema_violation", None, *span, say("parser.json_breaks_schema", faults=broken))]
    return []


def _call_faults(payload: Payload, source: Source) -> list[Flaw]:
    span = (payload.start, payload.end)
    faults: list[Flaw] = []
    for name, arguments, name_span in payload.drafts:
        if len(faults) >= MOST_PER_KIND:
            break
        if name in source.schemas:
            if broken := _violations(arguments, source.schemas[name]):
                message = say("parser.call_breaks_schema", name=repr(name), faults=broken)
                faults.append(Flaw("schema_violation", None, *span, message))
        elif source.rules.tools is not None:
            faults.append(Flaw("unknown_tool", None, *name_span, _not_offered(name, source)))
    return faults


def _violations(value: object, schema: Json) -> list[str]:
    return list(islice(violations(value, schema), _MOST_VIOLATIONS))


def _not_allowed(name: str, source: Source) -> str:
    if allowed := sorted(source.rules.limits.names or ()):
        return say("parser.not_allowed", name=quoted(name, 80), allowed=[repr(tool) for tool in allowed])
    return say("parser.none_allowed")


def _not_offered(name: str, source: Source) -> str:
    if near := get_close_matches(name[:NEARBY], source.schemas, n=1):
        return say("parser.not_offered_near", name=quoted(name, 80), nearest=repr(near[0]))
    return say("parser.not_offered", name=quoted(name, 80))


def find_loops(reading: Reading) -> None:
    """Marks text that repeats itself, and refuses a long run of equal calls."""
    for channel, text in reading.channels.items():
        # Repetition inside a value that the model finished is that value's content, and no loop.
        finished = _finished_values(reading, channel)
        for loop in islice(loops(text), MOST_PER_KIND):
            if any(start <= loop.start and loop.end <= end for start, end in finished):
                continue
            message = say("parser.loop", unit=loop.unit, times=loop.times)
            # The mark begins after the first unit, which is not yet a repeat.
            flaw = Flaw("repetition_loop", None, loop.start + loop.unit, loop.end, message)
            reading.notes.append((channel, flaw))
    _refuse_equal_calls(reading)


def _finished_values(reading: Reading, channel: str) -> list[Span]:
    """Returns the spans of a channel's whole payloads that hold data or a single call."""
    if len(reading.blocks) > MOST_PER_KIND:
        return []
    spans = []
    for block in reading.blocks:
        if block.channel != channel:
            continue
        for payload in block.payloads[:MOST_PER_KIND]:
            if payload.state == "whole" and len(payload.drafts) <= 1:
                spans.append((payload.start, payload.end))
    return spans


def _refuse_equal_calls(reading: Reading) -> None:
    for _, equal in groupby(reading.drafts, key=lambda draft: draft.name_and_arguments):
        times = len(list(equal))
        if times > _MOST_EQUAL_CALLS:
            block = reading.calls[-1]
            message = say("parser.call_loop", times=times)
            reading.refusals.append((block.channel, Flaw("repetition_loop", None, block.start, block.end, message)))
            return
