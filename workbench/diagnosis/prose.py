"""What the edges of a text show: whether it stops half-way, and whether it opens as a new turn."""

import re

_SENTENCE_END = re.compile(r"[.!?。！？…)）\]}>\"'”’」`|*\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]\s*\Z")
# What a model says when it takes its last message to be finished.
_NEW_TURN = re.compile(
    r"""(?x) \s* (?:
        (?:Please\ l|L)et\ me\ know | Is\ there\ anything | Anything\ else | Feel\ free | Would\ you\ like
      | How\ (?:can|may)\ I | (?:I\ h|H)ope\ (?:this|that) | If\ you\ (?:have|need)\ any | Do\ you\ (?:need|want|have)
      | It\ (?:seems|looks)\ (?:like|that)\ (?:you|the\ message|my) | You['’]re\ welcome | I['’]m\ (?:here|happy)\ to
      | 如果[你您]还?(?:有|需要) | 还有(?:什么|其他)(?:问题|需要|可以) | 希望这 | 请(?:告诉我|随时) | 有什么我?可以帮
    )"""
)
_LOWER_CASE_WORD = re.compile(r"(?:\A|\s)[a-z]{2,}\Z")
_SENTENCE_START = re.compile(r"(?:I|[A-Z][a-z]+)(?:['’][a-z]+)?(?:[,!]|[.:]\s| [a-z])")
_OPENER = re.compile(r"(?:I|It|The|This|That|Here|You|We|Yes|Sure|Sorry|Certainly|Why|How|What|Who)['’ ,!]")
"""Words that are no second half of a name, as "Script" is."""
_OPENING_CHARS = 32
"""Enough of a text to tell whether it opens as a new turn."""


def stops_mid_sentence(text: str) -> bool:
    return bool(text.strip()) and not _SENTENCE_END.search(text.rstrip()[-4:])


def signs_off(before: str, added: str) -> bool:
    """Whether `added` breaks into a sentence with what a model says when it is done."""
    at_a_break = before.endswith(("\n", "，", "：", "；")) or added.startswith("\n")
    return bool(_NEW_TURN.match(added[:_OPENING_CHARS])) and stops_mid_sentence(before) and not at_a_break


def opens_a_new_turn(before: str, added: str, *, exact: bool) -> bool:
    """Whether `added` leaves the end of `before` hanging and says something else.

    `exact` is whether `added` was promised to go on from the very character, spaces included.
    """
    opening = added[:_OPENING_CHARS]
    glued = not before[-1:].isspace() and not opening[:1].isspace()
    if _NEW_TURN.match(opening):
        return (exact and glued and before[-1:].isascii()) or signs_off(before, added)
    if not glued or not before[-1:].isalpha() or before.count("`") % 2:  # In code, "theLet" could be a name.
        return False
    return bool(_OPENER.match(opening) or (_LOWER_CASE_WORD.search(before[-24:]) and _SENTENCE_START.match(opening)))


def may_open_a_new_turn(added: str) -> bool:
    """Whether more text is needed to tell."""
    first = added.lstrip()[:1]
    return len(added) < _OPENING_CHARS and (not first or (first.isalpha() and not first.islower()))
