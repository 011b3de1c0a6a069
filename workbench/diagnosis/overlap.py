"""This module tells `seams` whether a continuation repeats the end of the text before it. White space is ignored."""

import re

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
WORD = re.compile(
    rf"""
      [{_CJK}]          # one ideograph, kana or Hangul syllable
    | [^\W_{_CJK}]+     # or a run of other letters and digits
    """,
    re.VERBOSE,
)
CJK_CHAR = re.compile(f"[{_CJK}]")
_UNIT_END = re.compile(
    r"""
    (?: \n [ \t]*                       # a line break and the next line's indent
      | [.!?。！？] ["'”’」)*]* \s*      # or the end of a sentence, as in: said "no."
    ) \Z
    """,
    re.VERBOSE,
)
_NEARBY_CHARS = 40


def squeezed(text: str) -> str:
    """Returns the text without any of its white space."""
    return "".join(text.split())


def index_after(text: str, count: int) -> int:
    """Returns the index just past `count` characters that are not white space."""
    at = 0
    while count:
        stretch = text[at : at + count]
        at += count
        count = len(stretch) - len(squeezed(stretch))
    return at


def count_words(text: str) -> int:
    """Returns the number of words in the text. An ideograph counts as a word."""
    return len(WORD.findall(text))


def is_periodic(text: str) -> bool:
    """Returns whether the text is a shorter one at least twice over, like "hahah"."""
    return len(text) > 1 and _borders(text)[-1] * 2 >= len(text)


def ends_a_unit(text: str) -> bool:
    """Returns whether the text ends with a whole line or sentence."""
    return bool(_UNIT_END.search(text[-_NEARBY_CHARS:]))


def repeated_tail(before: str, added: str, *, asked: bool) -> int:
    """Returns how many characters, white space apart, `added` says again from the end of `before` by mistake.

    A model that was `asked` to go on often repeats a little, so a shorter overlap counts then.
    """
    old = squeezed(before)
    new = squeezed(added)
    size = _longest_overlap(old, new)
    if not size:
        return 0
    tail_start = len(before) - index_after(before[::-1], size)
    lead = before[:tail_start]
    tail = before[tail_start:]
    overlap = new[:size]
    may_be_meant = is_periodic(overlap) or overlap * 2 in old or _is_pattern(lead, tail)
    if may_be_meant:
        return 0
    tail_starts_a_word = not lead[-1:].isalnum()
    if asked and tail_starts_a_word and _glues_a_word(tail, added):
        return size
    return size if _is_too_long_for_chance(tail, asked=asked) else 0


def _longest_overlap(old: str, new: str) -> int:
    """Returns the length of the longest end of `old` that also starts `new`. Neither may hold a space."""
    reach = min(len(old), len(new))
    start_of_new = new[:reach]
    end_of_old = old[len(old) - reach :]
    # Neither text holds a space, so no match can reach across the one between them.
    return _borders(f"{start_of_new} {end_of_old}")[-1]


def _is_too_long_for_chance(tail: str, *, asked: bool) -> bool:
    """Returns whether a repeated tail is too long to be a coincidence. One with no letters needs varied numbers."""
    words = WORD.findall(tail)
    if not any(char.isalpha() for char in tail):
        return len(set(words)) >= 4
    # An ideograph says more than a letter, so it counts twice.
    letters = sum(len(word) for word in words) + len(CJK_CHAR.findall(tail))
    if asked:
        return len(words) >= 2 and letters >= 8
    return len(words) >= 4 and letters >= 20


def _glues_a_word(tail: str, added: str) -> bool:
    """Returns whether the cut word is written again from its start, which would give "brownbrown"."""
    return len(tail) >= 5 and tail.isalpha() and not added[0].isspace()


def _is_pattern(lead: str, tail: str) -> bool:
    """Returns whether the text's form explains the overlap: it has a refrain, or items with parts in common."""
    tail_is_whole_lines = ends_a_line(lead) and ends_a_line(tail)
    if tail_is_whole_lines:
        return squeezed(tail) in squeezed(lead)
    starts_a_json_item = tail[0] in '{["' and lead.rstrip().endswith((",", "["))
    if ends_a_unit(lead) or starts_a_json_item:
        return False
    # The tail came after the same three characters that it ends in, so it may rightly come again.
    nearby = lead[-_NEARBY_CHARS:]
    return squeezed(nearby)[-3:] == squeezed(nearby + tail)[-3:]


def ends_a_line(text: str) -> bool:
    """Returns whether the text ends in a line break, which an indent may follow."""
    return text.rstrip(" \t").endswith("\n")


def _borders(text: str) -> list[int]:
    """Returns, for each prefix, the length of the longest shorter one that also ends it (Knuth, Morris and Pratt)."""
    table = [0] * len(text)
    size = 0
    for at in range(1, len(text)):
        while size and text[at] != text[size]:
            size = table[size - 1]
        if text[at] == text[size]:
            size += 1
        table[at] = size
    return table
