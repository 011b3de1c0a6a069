"""This module tells a model's own thinking, which is no fault, from reasoning that has leaked into the answer.

Thinking is the model's own if it opens the reply between the model's markers, and no server could have set it apart.
"""

from workbench.formats.builtin import REASONING
from workbench.formats.patterns import markers_in
from workbench.parsing.pieces import Flaw, Span
from workbench.parsing.reading import Reading
from workbench.types.thought import Thought


def own_thought(reading: Reading) -> Thought | None:
    """Returns where the model's own thinking stands, if the reply opens with such."""
    source = reading.source
    opening = reading.opening
    has_proven_thought = opening.thought != (0, 0) or opening.is_open or _opens_with_a_closer(reading)
    if not source.rules.no_server or not has_proven_thought or not _has_own_markers(reading):
        return None
    start, end = opening.thought
    start = min(source.skip_space(start), end)
    if not opening.is_open:
        end = start + len(source.text[start:end].rstrip())
    return Thought(start=start, end=end, answer_start=opening.end, is_open=opening.is_open)


def leaked(reading: Reading) -> list[Span]:
    """Returns the spans of thinking that are a fault."""
    spans = reading.layout.reasoning
    return spans[1:] if reading.thought or _was_opened_by_a_prefill(reading) else spans


def _was_opened_by_a_prefill(reading: Reading) -> bool:
    """Returns whether a reply in the template's own format has its closer alone. That is no fault, and no proof."""
    rules = reading.source.rules
    thoughts = reading.layout.reasoning_without_markers
    lacks_opener = bool(thoughts) and thoughts[0][0] == 0
    is_own_format = rules.no_server and rules.as_taught and rules.taught.reasoning is not None
    return lacks_opener and is_own_format and _has_own_markers(reading)


def _opens_with_a_closer(reading: Reading) -> bool:
    """Returns whether the prompt opened a thought, and the model closed it at once."""
    thoughts = reading.layout.reasoning
    return bool(thoughts) and reading.opening.end >= thoughts[0][1]


def _has_own_markers(reading: Reading) -> bool:
    """Returns whether the first thought has the template's markers, or well-known ones where that teaches none."""
    text = reading.source.text
    start, end = reading.layout.reasoning[0]
    thought_start, thought_end = reading.layout.reasoning_without_markers[0]
    opener = text[start:thought_start]
    closer = text[thought_end:end]
    # The scanner takes all before a stray closer for one thought, although an answer stood between the two closers.
    if closer and closer in text[thought_start:thought_end].replace(f"`{closer}`", ""):
        return False
    markers = reading.source.rules.taught.reasoning
    if markers:
        return opener in ("", markers.opener, *markers_in(markers.opener)) and closer in ("", markers.closer)
    is_harmony = opener.endswith("<|message|>")
    return is_harmony or any(opener in ("", pair.opener) and closer in ("", pair.closer) for pair in REASONING)


def frames_the_thought(note: Flaw, reading: Reading) -> bool:
    """Returns whether the note only marks a header that leads from the model's own thought to its answer."""
    is_header = (note.start, note.end) in reading.layout.headers[:2]
    return bool(reading.thought and is_header and note.end <= reading.thought.answer_start)
