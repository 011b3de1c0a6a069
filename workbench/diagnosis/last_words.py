"""This module picks the words that a model is asked to repeat before it goes on. Their repeat proves where it joins."""

import math
from bisect import bisect_left

import regex

from workbench.diagnosis.overlap import count_words, is_periodic, squeezed

_MOST_CHARS = 300
_LEAST_WORDS = 3
"""A new sentence may well open with two words of the last one, such as "the flour"."""
_LEAST_BITS = 24
"""The words must be this unlikely to come again by chance: eight ideographs, or two dozen binary digits."""
_BITS_OF_A_LONG_WORD = 80
"""Fewer words than `_LEAST_WORDS` must carry this many bits instead."""
_LEAST_DISTINCT_CHARS = 3
_WORD_START = regex.compile(
    r"""(?rx)                                           # r searches backwards, for the nearest one
    (?<= \A | [\s\p{Han}\p{Hiragana}\p{Katakana}，。] )  # after a space, or a character of a script without spaces
    [^\s\p{M}]                                          # no combining mark
    """
)
_CHARACTER_START = regex.compile(r"(?r)[^\s\p{M}]")
_LONGEST_WORD = 24


def last_words(text: str) -> str:
    """Returns a short end of the text that stands nowhere else in it, or "" if no repeat could prove a join.

    In "[7, 7, 7, 7" the end "7, 7" would prove nothing, so the words reach back to the bracket.
    """
    text = text.strip()
    sizes = range(1, min(len(text), _MOST_CHARS) + 1)
    # An end that is unique stays so as it grows.
    shortest = bisect_left(sizes, True, key=lambda size: _is_unique(text, text[-size:]))
    for size in sizes[shortest:]:
        start = _start_of_word(text, len(text) - size)
        words = text[start:]
        if _is_telling(words):
            return words
    if len(text) <= _MOST_CHARS and _may_stand_whole(squeezed(text)):
        return text
    return ""


def _is_unique(text: str, end: str) -> bool:
    """Returns whether the text has `end` only once. A repeat is compared without white space, so nearby text is too."""
    if text.find(end) < len(text) - len(end):
        return False
    nearby = squeezed(text[-2 * _MOST_CHARS :])
    # Without the last character, `end` cannot match at its own place.
    return squeezed(end) not in nearby[:-1]


def _start_of_word(text: str, at: int) -> int:
    """Returns where the word at this index starts, since models copy whole words best. Else a character will do."""
    earliest = max(0, at - _LONGEST_WORD)
    start = _WORD_START.search(text, earliest, at + 1) or _CHARACTER_START.search(text, 0, at + 1)
    return start.start() if start else 0


def _is_telling(words: str) -> bool:
    """Returns whether the words could hardly come again by chance. Periodic ones, like "hahaha", well could."""
    letters = squeezed(words)
    # This is a rough measure of information: the length, times the bits needed to pick one of the characters used.
    bits = len(letters) * math.log2(len(set(letters)))
    least_bits = _LEAST_BITS if count_words(words) >= _LEAST_WORDS else _BITS_OF_A_LONG_WORD
    return bits >= least_bits and not is_periodic(letters)


def _may_stand_whole(text: str) -> bool:
    """Returns whether a repeat of all of this short answer would prove a join. "12" may well go on with "12"."""
    return len(set(text)) >= _LEAST_DISTINCT_CHARS and not text.isdigit() and not is_periodic(text)
