"""This module reads the edges of a text: whether it stops half-way, and whether it opens as a new turn."""

import re

_SENTENCE_END = re.compile(
    r"""(?x)
    (?: [.!?。！？…]                                    # a sentence's last mark
      | [)）\]}>"'”’」`|*]                              # what closes a bracket, a quote, a table's row or emphasis
      | [\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]      # an emoji
    ) \s* \Z
    """
)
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
_SENTENCE_START = re.compile(
    r"""(?x)
    (?: I | [A-Z][a-z]+ ) (?: ['’][a-z]+ )?     # "I", "Well" or "Let's"
    (?: [,!] | [.:]\s | [ ][a-z] )              # and then a pause or the next word
    """
)
_OPENER = re.compile(
    r"""(?x)
    (?: I | It | The | This | That | Here | You | We | Yes | Sure | Sorry | Certainly | Why | How | What | Who )
    ['’ ,!]     # The word ends here, as in "It's" or "Sure!".
    """
)
"""These words open a sentence. None is the second half of a name, as "Script" is in "JavaScript"."""
_OPENING_CHARS = 32
"""This much of a text is enough to tell whether it opens as a new turn."""
_DANGLING = re.compile(
    r"""(?x)
    (?: (?<![\w'’-]) (?: an? | the | and | or | but | because | which | whose | than | if   # "set it in the"
                      | of | to | into | from | with | its | their | your | our | my )
      | [,:，、：(（] | [和与及在将把从]
    ) \Z
    """
)
"""No sentence ends with one of these."""
_STANDS_ALONE = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s")  # "- milk" or "2. Stir"
_LAST_LINE_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\d_]+")
_NO_PROSE = re.compile(r"[;=]\s*\Z | [a-z]\( | [ ]=[ ] | ://\S+\Z", re.VERBOSE)  # code, or an address at the end
_FEWEST_WORDS = 5
_TAIL_CHARS = 2000


def breaks_off(text: str, *, is_suspect: bool = False) -> bool:
    """Returns whether a text plainly stops half-way. A short answer, a title or a list needs no full stop.

    Where it `is_suspect`, because somebody says that it was cut, the lack of a closing mark is enough.
    """
    if text.count("```") % 2:
        return True
    if not stops_mid_sentence(text):
        return False
    *earlier, last = text.rstrip()[-_TAIL_CHARS:].split("\n")
    if is_suspect or _DANGLING.search(last[-12:]):
        return True
    if _STANDS_ALONE.match(last):
        items = [line for line in earlier if _STANDS_ALONE.match(line)]
        return bool(items) and not any(map(stops_mid_sentence, items))
    has_finished_sentences = bool(re.search(r"[.!?][ ]|[。！？]", last))
    is_a_sentence = has_finished_sentences or len(_LAST_LINE_WORD.findall(last)) >= _FEWEST_WORDS
    return is_a_sentence and not _NO_PROSE.search(last[-80:])


def stops_mid_sentence(text: str) -> bool:
    """Returns whether there is a text, and its last character is none that a sentence ends with."""
    return bool(text.strip()) and not _SENTENCE_END.search(text.rstrip()[-4:])


def signs_off(before: str, added: str) -> bool:
    """Returns whether `added` breaks into a sentence with what a model says when it is done."""
    at_a_break = before.endswith(("\n", "，", "：", "；")) or added.startswith("\n")
    return bool(_NEW_TURN.match(added[:_OPENING_CHARS])) and stops_mid_sentence(before) and not at_a_break


def opens_a_new_turn(before: str, added: str, *, exact: bool) -> bool:
    """Returns whether `added` leaves the end of `before` hanging and says something else.

    `exact` is whether `added` was promised to go on from the very character, spaces included.
    """
    opening = added[:_OPENING_CHARS]
    last_char = before[-1:]
    is_glued_on = not last_char.isspace() and not opening[:1].isspace()
    if _NEW_TURN.match(opening):
        lacks_a_space = exact and is_glued_on and last_char.isascii()
        return lacks_a_space or signs_off(before, added)
    is_in_code = before.count("`") % 2 == 1  # There, "theLet" could be a name.
    if not is_glued_on or not last_char.isalpha() or is_in_code:
        return False
    if _OPENER.match(opening):
        return True
    return bool(_LOWER_CASE_WORD.search(before[-24:]) and _SENTENCE_START.match(opening))


def may_open_a_new_turn(added: str) -> bool:
    """Returns whether more of a streaming text is needed to tell that it opens no new turn."""
    if len(added) >= _OPENING_CHARS:
        return False
    first = added.lstrip()[:1]
    may_start_a_sentence = first.isalpha() and not first.islower()
    return not first or may_start_a_sentence
