"""This module tells `seams` whether a continuation begins the answer again, in the same or other words.

A unit is a line or a sentence. Between two units a new one may rightly resemble the first, so more likeness is needed.
"""

import re
from difflib import SequenceMatcher

from workbench.diagnosis.overlap import CJK_CHAR, WORD, ends_a_line, ends_a_unit, squeezed
from workbench.types.prefix import shared_length

_UNIT_START = re.compile(r"\n|[.!?] |[。！？]")
_FIRST_KEY = re.compile(
    r"""
    (?: <[^<>]{1,40}> )?    # <tool_call>
    \[? \{                  # [{
    " [^"]{1,60} " :        # "name":
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\.")
_OPENING_WORDS = 12
_OPENING_CHARS = 200
_TOP_CHARS = 2000
"""Only this much of the start of the earlier text is compared."""


def repeats_the_opening(before: str, added: str, *, final: bool) -> bool | None:
    """Returns whether `added` opens as `before` did, or None while it is too early to tell."""
    # `old` and `new` are the earlier text and the continuation, without white space.
    old = squeezed(before[:_TOP_CHARS])
    new = squeezed(added)
    if key_match := _FIRST_KEY.match(old):
        first_key = key_match[0]
        if not final and first_key.startswith(new):
            return None
        return new.startswith(first_key) and not _awaits_a_value(before)
    if not _may_open(old, new):
        return False
    if not final and not _has_a_whole_opening(added):
        return None

    old_words = _opening_words(before)
    new_words = _opening_words(added)
    shared_chars = shared_length(old, new)
    between_units = ends_a_unit(before)
    if _has_siblings(before, old_words, new_words):
        return False
    if between_units and _is_refrain(before, shared_chars):
        return False
    if _repeats_the_heading(before, shared_chars):
        return True
    return _open_alike(old_words, new_words, between_units=between_units)


def _may_open(old: str, new: str) -> bool:
    """Returns whether `new` starts as a reply can: with a capital, an ideograph or whatever `old` started with."""
    if not old or not new:
        return False
    first = new[0]
    return first == old[0] or (first.isalpha() and not first.islower())


def _has_a_whole_opening(text: str) -> bool:
    """Returns whether enough of a streaming text has come that its opening words can no longer change."""
    if len(text.lstrip()) >= _OPENING_CHARS:
        return True
    return len(_opening_words(text, _OPENING_WORDS + 1)) > _OPENING_WORDS


def _awaits_a_value(json_text: str) -> bool:
    """Returns whether a further object, in a list or a further call, could rightly come next."""
    quotes = _ESCAPE.sub("", json_text).count('"')
    ends_inside_a_string = quotes % 2 == 1
    if ends_inside_a_string:
        return False
    return json_text.rstrip()[-1] in "[:}]>" or squeezed(json_text[-80:]).endswith("},")


def _has_siblings(before: str, old_words: list[str], new_words: list[str]) -> bool:
    """Returns whether a later unit resembles the new opening about as much as the first does, as in a list."""
    recent = before.lstrip()[-4000:]
    unit_starts = [match.end() for match in _UNIT_START.finditer(recent)]
    least_likeness = _likeness(old_words, new_words) - 0.15
    first_words = new_words[:1] + old_words[:1]
    for start in unit_starts[-40:]:
        words = _opening_words(recent[start:])
        if len(words) >= 4 and words[0] in first_words and _likeness(words, new_words) >= least_likeness:
            return True
    return False


def _is_refrain(before: str, shared_chars: int) -> bool:
    """Returns whether a short first line comes again at the start of a line, and leads somewhere new."""
    first_line, _, later_lines = before[:_TOP_CHARS].lstrip().partition("\n")
    if not ends_a_line(before) or not later_lines or first_line.startswith("#"):
        return False
    size = len(squeezed(first_line))
    return size <= 60 and size <= shared_chars < size + 12


def _repeats_the_heading(before: str, shared_chars: int) -> bool:
    first_line, _, _ = before[:_TOP_CHARS].lstrip().partition("\n")
    return first_line.startswith("#") and shared_chars >= len(squeezed(first_line))


def _open_alike(old_words: list[str], new_words: list[str], *, between_units: bool) -> bool:
    """Returns whether two openings start with the same words, or are so alike that one rewords the other.

    `between_units` is whether the earlier text ends with a whole line or sentence.
    """
    if len(old_words) < 6:
        whole_words = old_words[:-1]  # The cut may have fallen inside the last one.
        return not between_units and len(old_words) >= 3 and new_words[: len(whole_words)] == whole_words
    least_shared_words = 10 if between_units or CJK_CHAR.match(old_words[0]) else 5
    if shared_length(old_words, new_words) >= least_shared_words:
        return True
    if not between_units:
        return _likeness(old_words, new_words) >= 0.55
    # "Step 2: ..." is much like "Step 1: ...", and is no restart.
    numbered_alike = _first_number(old_words) == _first_number(new_words)
    return numbered_alike and _likeness(old_words, new_words) >= 0.75


def _opening_words(text: str, count: int = _OPENING_WORDS) -> list[str]:
    opening = text.lstrip()[:_OPENING_CHARS]
    return WORD.findall(opening.lower())[:count]


def _first_number(words: list[str]) -> str:
    return next((word for word in words if word.isdigit()), "")


def _likeness(first: list[str], second: list[str]) -> float:
    """Returns a share from 0 to 1. The longer list is cut to the shorter one's length, but not below six words."""
    shorter_length = min(len(first), len(second))
    size = max(shorter_length, 6)
    return SequenceMatcher(None, first[:size], second[:size]).ratio()
