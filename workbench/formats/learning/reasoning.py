"""This module finds the markers that a template puts around a model's thinking."""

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
    """Returns the markers, and what the template writes between the closer and an answer."""
    for turn in _turns_with_thought(prober):
        before, _, after = turn.partition(THOUGHT)
        between = after.partition(ANSWER)[0].partition(NAMES[0])[0]
        printed_as_list = re.search("""["']thinking["']""", before)
        if printed_as_list:
            continue
        if markers := _around_thought(prober, before, between):
            after_closer = between.partition(markers.closer)[2] if ANSWER in after else ""
            return markers, after_closer
    return _never_rendered(prober), ""


def _turns_with_thought(prober: Prober) -> Iterator[str]:
    yield prober.after_question(answer(**_FIELDS), **_ON)
    yield prober.after_question(answer(_BLOCKS), **_ON)
    yield prober.calling(CALLS[:1], _FIELDS, **_ON)


def _around_thought(prober: Prober, before: str, after: str) -> Markers | None:
    """Returns the markers of the thinking, given the text before a rendered thought and after it."""
    closers = markers_in(after)
    if not closers:
        return None
    if named := _named_blocks(before, after):
        return named
    earlier_markers = markers_in(before)
    last = earlier_markers[-1] if earlier_markers else ""
    closer = closers[0]
    cue = prober.after_question(**_ON)
    header = shared_start(before, cue)
    after_header = before.removeprefix(header).strip()
    # A marker that a turn without thinking lacks, or closes at once, belongs to the thinking and not to the header.
    without_thinking = prober.after_question(answer(), **_OFF).partition(ANSWER)[0]
    _, repeated, following = without_thinking.rpartition(last or ANSWER)
    lacked_or_closed = not repeated or following.lstrip().startswith(closer)
    header_opens_thinking = not after_header and lacked_or_closed
    if last and (are_partners(last, closer) or header_opens_thinking):
        return Markers(before[before.rindex(last) :].strip(), closer)
    opener = after_header or cue.removeprefix(header).strip()
    return Markers(opener, closer) if opener else None


def _named_blocks(before: str, after: str) -> Markers | None:
    """Returns the blocks that touch the thought on both sides, if they have the same name."""
    opened = _NAMED_BLOCK.findall(before[-200:])
    closed = _NAMED_BLOCK.match(after.lstrip())
    if not opened or not closed:
        return None
    opener, opened_name = opened[-1]
    closer, closed_name = closed.groups()
    if opened_name == closed_name and before.rstrip().endswith(opener):
        return Markers(opener, closer)
    return None


def _never_rendered(prober: Prober) -> Markers | None:
    """Returns the markers of a template that never renders earlier thinking, if they show in another way.

    It may open the thinking in the prompt, cut earlier thinking off at its closer, or only name the closer in its
    source.
    """
    cue_on = prober.after_question(**_ON)
    cue_off = prober.after_question(**_OFF)
    framing = prober.between_turns().partition(ANSWER)[2]
    candidates = (pair for pair in _pairs_in(prober.source) if pair.closer not in framing)
    for pair in islice(candidates, _MOST_PAIRS):
        earlier = prober.between_turns(THOUGHT + pair.closer + ANSWER)
        is_cut_off = ANSWER in earlier and THOUGHT not in earlier
        if _ends_in_block(cue_on, pair) or _ends_in_block(cue_off, pair) or is_cut_off:
            return pair
    if switched := _added_by_switching_off(cue_on.rstrip(), cue_off, framing):
        return switched
    return next((pair for pair in REASONING if pair.closer in prober.source), None)


def _ends_in_block(cue: str, pair: Markers) -> bool:
    """Returns whether the cue (see `Prober.cue`) ends with the opener, or with an empty block."""
    opener = re.escape(pair.opener)
    closer = re.escape(pair.closer)
    return bool(re.search(rf"{opener}\s*(?:{closer}\s*)?\Z", cue))


def _added_by_switching_off(cue_on: str, cue_off: str, framing: str) -> Markers | None:
    """Returns the markers if switching the thinking off adds a closer to the cue, or an opener and a closer.

    This finds markers that are not named alike. `framing` is what the template writes after an ordinary answer.
    """
    if not cue_off.startswith(cue_on):
        return None
    added = markers_in(cue_off.removeprefix(cue_on))
    last = Markers(*markers_in(cue_off)[-2:])
    if len(added) == 2:
        return last
    was_left_open = cue_on.endswith(last.opener) and last.opener not in framing
    if added and last.closer and was_left_open:
        return last
    return None


def _pairs_in(source: str) -> Iterator[Markers]:
    """Yields each closing marker of the template's source, with the opener that belongs to it."""
    markers = list(dict.fromkeys(markers_in(source)))[:_MOST_MARKERS]
    for closer in filter(_CLOSING.search, markers):
        if "/" in closer:
            opener = closer.replace("/", "")
        else:
            opener = next((marker for marker in markers if are_partners(marker, closer)), "")
        if opener:
            yield Markers(opener, closer)
