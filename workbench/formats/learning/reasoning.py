"""Finds the markers that a template puts around a model's thinking."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from workbench.formats.builtin import REASONING
from workbench.formats.learning.probes import ANSWER, CALLS, NAMES, THOUGHT, Prober, answer
from workbench.formats.patterns import MARKER, Markers, are_partners, markers_in, shared_start
from workbench.types.schemas import Json

_ON: dict[str, Any] = {"enable_thinking": True, "thinking": True}
_OFF: dict[str, Any] = dict.fromkeys(_ON, False)
_FIELDS: Json = dict.fromkeys(("reasoning_content", "reasoning", "thinking", "thought", "tool_plan"), THOUGHT)
_BLOCKS = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]
_CLOSING = re.compile(r"(?i)/|end|close|suffix")
_NAMED_BLOCK = re.compile(rf"((?:{MARKER.pattern})(\w+)(?:{MARKER.pattern}))")
"""Such as `<|open|>think<|sep|>`."""
_MOST_MARKERS = 100
_MOST_PAIRS = 20


def learn_reasoning(prober: Prober) -> tuple[Markers | None, str]:
    """The markers, and what the template writes between the closer and an answer."""
    for turn in _turns_with_thought(prober):
        before, _, after = turn.partition(THOUGHT)
        between = after.partition(ANSWER)[0].partition(NAMES[0])[0]
        printed_as_list = re.search("""["']thinking["']""", before)
        if not printed_as_list and (markers := _around_thought(prober, before, between)):
            return markers, between.partition(markers.closer)[2] if ANSWER in after else ""
    return _never_rendered(prober), ""


def _turns_with_thought(prober: Prober) -> Iterator[str]:
    yield prober.after_question(answer(**_FIELDS), **_ON)
    yield prober.after_question(answer(_BLOCKS), **_ON)
    yield prober.calling(CALLS[:1], _FIELDS, **_ON)


def _around_thought(prober: Prober, before: str, after: str) -> Markers | None:
    if not (closers := markers_in(after)):
        return None
    opened = _NAMED_BLOCK.findall(before[-200:])
    closed = _NAMED_BLOCK.match(after.lstrip())
    if closed and opened and opened[-1][1] == closed[2] and before.rstrip().endswith(opened[-1][0]):
        return Markers(opened[-1][0], closed[1])
    last = next(reversed(markers_in(before)), "")
    closer = closers[0]
    cue = prober.after_question(**_ON)
    header = shared_start(before, cue)
    own = before.removeprefix(header).strip()
    # A marker that a turn without thinking lacks, or closes at once, belongs to the thinking and not to the header.
    _, found, rest = prober.after_question(answer(), **_OFF).partition(ANSWER)[0].rpartition(last or ANSWER)
    if last and (are_partners(last, closer) or (not own and (not found or rest.lstrip().startswith(closer)))):
        return Markers(before[before.rindex(last) :].strip(), closer)
    opener = own or cue.removeprefix(header).strip()
    return Markers(opener, closer) if opener else None


def _never_rendered(prober: Prober) -> Markers | None:
    """Many templates drop earlier thinking. They still open it in the prompt, cut it off at its closer, or name it."""
    cues = prober.after_question(**_ON), prober.after_question(**_OFF)
    framing = prober.between_turns().partition(ANSWER)[2]
    for pair in islice((pair for pair in _pairs_in(prober.source) if pair.closer not in framing), _MOST_PAIRS):
        block = re.compile(rf"{re.escape(pair.opener)}\s*(?:{re.escape(pair.closer)}\s*)?\Z")
        earlier = prober.between_turns(THOUGHT + pair.closer + ANSWER)
        if any(map(block.search, cues)) or (ANSWER in earlier and THOUGHT not in earlier):
            return pair
    # Markers that are not named alike still show where switching the thinking off adds a closer, or both.
    added = markers_in(cues[1].removeprefix(cues[0].rstrip())) if cues[1].startswith(cues[0].rstrip()) else []
    last = markers_in(cues[1])[-2:]
    if len(added) == 2 or (added and len(last) == 2 and cues[0].rstrip().endswith(last[0]) and last[0] not in framing):
        return Markers(*last)
    return next((pair for pair in REASONING if pair.closer in prober.source), None)


def _pairs_in(source: str) -> Iterator[Markers]:
    markers = list(dict.fromkeys(markers_in(source)))[:_MOST_MARKERS]
    for closer in filter(_CLOSING.search, markers):
        opener = closer.replace("/", "") if "/" in closer else next((m for m in markers if are_partners(m, closer)), "")
        if opener:
            yield Markers(opener, closer)
