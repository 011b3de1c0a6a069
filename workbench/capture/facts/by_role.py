"""This module lets each fact count only for what the role of its part can show.

Code and a prompt give settings and the request. The wanted result gives nothing, and a reply gives only itself.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence

from workbench.capture.facts.reading import REPLY_KINDS, SETTINGS, PasteFacts, read_facts
from workbench.capture.facts.strings import unquoted
from workbench.types.record import Fact
from workbench.types.ticket import TicketPart

_SENT = ("code", "prompt")
_QUOTE_MARKS = re.compile(r"(?:[ ]{0,3}>[ ]?)+")  # "> > "
_INDENT = "    "


def facts_by_role(
    text: str, found: PasteFacts, parts: Sequence[TicketPart], request: tuple[int, int] | None
) -> PasteFacts:
    """Returns those of the facts that count, each with its role. `found` was read from the whole text."""
    placed = _placed(found.facts, parts)
    written = found.written
    if written and any(_is_mute(part) and part.start <= written.span[0] < part.end for part in parts):
        written = None
    if all(_counts(fact, part) for fact, part in placed) and written is found.written:
        return PasteFacts([_with_role(fact, part) for fact, part in placed], written)
    # Facts are read in the light of each other, so the rest is read again without those that do not count.
    rest = read_facts(blanked(text, [part for part in parts if _is_mute(part) or part.role in _SENT]), request)
    sent = [(fact, part) for fact, part in placed if part and part.role in _SENT]
    facts = [_with_role(fact, part) for fact, part in [*sent, *_placed(rest.facts, parts)] if _counts(fact, part)]
    facts.sort(key=lambda fact: fact.start or 0)
    return PasteFacts(facts, written or rest.written)


def with_written(text: str, facts: list[Fact], part: TicketPart | None, kind: str) -> list[Fact]:
    """Returns the facts with a part as the reply or the reasoning. What a model says of errors is no evidence."""
    if part is None:
        return facts
    value = unquoted(_as_written(text, part))
    fact = Fact(kind=kind, value=value, start=part.start, end=part.end, role="reply", guessed=part.guessed)
    replaced = ("reply", "piece", "cut_off", "elision") if part.by_user else ()
    others = [each for each in facts if each.kind not in replaced and not part.start <= (each.start or 0) < part.end]
    return sorted([fact, *others], key=lambda each: each.start or 0)


def blanked(text: str, parts: Sequence[TicketPart]) -> str:
    """Returns the text with spaces in place of these parts, so that every other place and line stays the same."""
    pieces = []
    at = 0
    for part in sorted(parts, key=lambda part: part.start):
        lines = text[part.start : part.end].split("\n")
        pieces += [text[at : part.start], "\n".join(" " * len(line) for line in lines)]
        at = part.end
    return "".join([*pieces, text[at:]])


def _placed(facts: Sequence[Fact], parts: Sequence[TicketPart]) -> list[tuple[Fact, TicketPart | None]]:
    """Returns each fact with the part in which it starts."""
    starts = [part.start for part in parts]
    placed: list[tuple[Fact, TicketPart | None]] = []
    for fact in facts:
        at = bisect_right(starts, fact.start or 0) - 1
        is_inside = at >= 0 and (fact.start or 0) <= parts[at].end
        placed.append((fact, parts[at] if is_inside else None))
    return placed


def _is_mute(part: TicketPart) -> bool:
    return part.role in ("wanted", "reply")


def _counts(fact: Fact, part: TicketPart | None) -> bool:
    if part is None:
        return True
    if part.role in _SENT:
        return fact.kind in SETTINGS
    if part.by_user and part.role == "words" and fact.kind in REPLY_KINDS:
        return False
    return not _is_mute(part)


def _with_role(fact: Fact, part: TicketPart | None) -> Fact:
    return fact.model_copy(update={"role": part.role}) if part else fact


def _as_written(text: str, part: TicketPart) -> str:
    """Returns a part's text without the quote marks or the indent that set its lines apart."""
    line_start = text.rfind("\n", 0, part.start) + 1
    quote = _QUOTE_MARKS.match(text, line_start)
    lines = text[part.start : part.end].split("\n")
    if quote and not quote[0].startswith(">>>"):
        marks = quote[0].rstrip()
        lines = [line.removeprefix(marks).removeprefix(" ") if line.startswith(marks) else line for line in lines]
    elif text[line_start : part.start] == _INDENT:
        lines = [line.removeprefix(_INDENT) for line in lines]
    return "\n".join(lines)
