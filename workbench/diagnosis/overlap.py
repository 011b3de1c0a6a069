"""Whether the start of one text repeats the end or the top of another. White space is never compared."""

import re
from difflib import SequenceMatcher

from workbench.types.prefix import shared_length

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_CJK}]|[^\W_{_CJK}]+")
_CJK_CHAR = re.compile(f"[{_CJK}]")
_UNIT_END = re.compile(r"(\n[ \t]*|[.!?。！？][\"'”’」)*]*\s*)\Z")
_UNIT_START = re.compile(r"\n|[.!?] |[。！？]")
_FIRST_KEY = re.compile(r'(<[^<>]{1,40}>)?\[?\{"[^"]{1,60}":')
_OPENING_WORDS = 12
_OPENING_CHARS = 200
_TOP_CHARS = 2000


def squeezed(text: str) -> str:
    return "".join(text.split())


def index_after(text: str, count: int) -> int:
    """The index just past `count` characters that are not white space."""
    at = 0
    while count:
        stretch = text[at : at + count]
        at += count
        count = len(stretch) - len(squeezed(stretch))
    return at


def count_words(text: str) -> int:
    """An ideograph counts as a word."""
    return len(_WORD.findall(text))


def is_periodic(text: str) -> bool:
    """The text is a shorter one at least twice over, like "hahah"."""
    return len(text) > 1 and _borders(text)[-1] * 2 >= len(text)


def repeated_tail(before: str, added: str, *, asked: bool) -> int:
    """How many characters, white space apart, `added` says again from the end of `before` by mistake."""
    old = squeezed(before)
    new = squeezed(added)
    reach = min(len(old), len(new))
    size = _borders(f"{new[:reach]} {old[len(old) - reach :]}")[-1]
    if not size:
        return 0
    split = len(before) - index_after(before[::-1], size)
    lead = before[:split]
    tail = before[split:]
    overlap = new[:size]
    if is_periodic(overlap) or overlap * 2 in old or _is_pattern(lead, tail):
        return 0
    words = _WORD.findall(tail)
    if asked and not lead[-1:].isalnum() and _glues_a_word(tail, added):
        return size
    if not any(char.isalpha() for char in overlap):
        return size if len(set(words)) >= 4 else 0
    letters = sum(map(len, words)) + len(_CJK_CHAR.findall(overlap))
    return size if len(words) >= (2 if asked else 4) and letters >= (8 if asked else 20) else 0


def _glues_a_word(tail: str, added: str) -> bool:
    """The cut word is written again from its start, which would give "brownbrown"."""
    return len(tail) >= 5 and tail.isalpha() and not added[0].isspace()


def _is_pattern(lead: str, tail: str) -> bool:
    """The text has a form that explains the overlap: a refrain, or items with parts in common."""
    if lead.rstrip(" \t").endswith("\n") and tail.rstrip(" \t").endswith("\n"):
        return squeezed(tail) in squeezed(lead)
    starts_an_item = _UNIT_END.search(lead[-40:]) or (tail[0] in '{["' and lead.rstrip().endswith((",", "[")))
    return not starts_an_item and squeezed(lead[-40:])[-3:] == squeezed(lead[-40:] + tail)[-3:]


def starts_over(before: str, added: str, *, final: bool) -> bool | None:
    """Whether `added` opens as `before` did, in the same or other words. None while it is too early to tell."""
    old = squeezed(before[:_TOP_CHARS])
    new = squeezed(added)
    if key := _FIRST_KEY.match(old):
        if not final and key[0].startswith(new):
            return None
        return new.startswith(key[0]) and not _awaits_a_value(before)
    if not _may_open(old, new):
        return False
    if not final and len(added.lstrip()) < _OPENING_CHARS and len(_words(added, _OPENING_WORDS + 1)) <= _OPENING_WORDS:
        return None
    top = _words(before)
    opening = _words(added)
    shared = shared_length(old, new)
    between_units = bool(_UNIT_END.search(before[-40:]))
    if _has_siblings(before, top, opening) or (between_units and _is_refrain(before, added, shared)):
        return False
    if old[0] == "#" and shared >= len(squeezed(before[:_TOP_CHARS].lstrip().partition("\n")[0])):
        return True
    if len(top) < 6:
        return not between_units and len(top) >= 3 and opening[: len(top) - 1] == top[:-1]
    same_start = shared_length(top, opening) >= (10 if between_units or _CJK_CHAR.match(top[0]) else 5)
    numbered_apart = _first_number(top) != _first_number(opening) and between_units
    return same_start or (_likeness(top, opening) >= (0.75 if between_units else 0.55) and not numbered_apart)


def _may_open(old: str, new: str) -> bool:
    """A reply starts with a capital, an ideograph or whatever this one started with."""
    return bool(old and new) and (new[0] == old[0] or (new[0].isalpha() and not new[0].islower()))


def _awaits_a_value(json_text: str) -> bool:
    """A further object, in a list or a further call, could rightly come next."""
    in_string = re.sub(r"\\.", "", json_text).count('"') % 2
    return not in_string and (json_text.rstrip()[-1] in "[:}]>" or squeezed(json_text[-80:]).endswith("},"))


def _has_siblings(before: str, top: list[str], opening: list[str]) -> bool:
    """Later lines or sentences resemble the new opening as much as the first does, as in a list."""
    recent = before.lstrip()[-4000:]
    starts = [match.end() for match in _UNIT_START.finditer(recent)][-40:]
    bar = _likeness(top, opening) - 0.15
    later = (_words(recent[start:]) for start in starts)
    return any(
        len(words) >= 4 and words[0] in opening[:1] + top[:1] and _likeness(words, opening) >= bar for words in later
    )


def _is_refrain(before: str, added: str, shared: int) -> bool:
    """At the start of a line, a short first line comes again and leads somewhere new."""
    first, _, rest = before[:_TOP_CHARS].lstrip().partition("\n")
    size = len(squeezed(first))
    at_line_start = before.rstrip(" \t").endswith("\n")
    return at_line_start and bool(rest) and first[0] != "#" and size <= 60 and size <= shared < size + 12


def _words(text: str, count: int = _OPENING_WORDS) -> list[str]:
    return _WORD.findall(text.lstrip()[:_OPENING_CHARS].lower())[:count]


def _first_number(words: list[str]) -> str:
    return next(filter(str.isdigit, words), "")


def _likeness(first: list[str], second: list[str]) -> float:
    size = max(min(len(first), len(second)), 6)
    return SequenceMatcher(None, first[:size], second[:size]).ratio()


def _borders(text: str) -> list[int]:
    """Knuth, Morris and Pratt's table: for each prefix, the length of the longest shorter one that also ends it."""
    table = [0] * len(text)
    size = 0
    for at in range(1, len(text)):
        while size and text[at] != text[size]:
            size = table[size - 1]
        size += text[at] == text[size]
        table[at] = size
    return table
