"""This module parts what a user asks for from what they turn down, as in "no insurance" or "不要顺丰".

It errs towards finding a refusal, since that only leaves a call as the model wrote it.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

_CUE = re.compile(
    r"""
    (?<![a-z])
    (?: no(?!\.?[ ]?[0-9]{2})                                            # but not in case no. 28
      | not | non | none | nor | neither | never | nope | nothing | without | w/o | cannot
      | [a-z]{2,6}n['’]t | (?:do|does|did|is|are|wo|ca)nt                 # don't, dont
      | except | exclud(?:e|es|ed|ing) | avoid(?:ing)? | skip(?:ping)? | omit | ignore | forget
      | drop | remove | cancel | disabled? | declined? | off | false | unnecessary | unwanted
      | hate | dislike | allergic | (?<=-)free
      | (?:instead|free|out)[ ]of | (?:rather|other)[ ]than | (?:apart|aside)[ ]from | leave[ ]out
      | (?:any[a-z]{0,5}|every[a-z]{0,5}|all)[ ]but                       # anything but
      | ohne | kein[a-z]{0,2} | nicht | sans | pas | senza | sem | zonder | sin(?=[ ][a-z]{4})
    )
    (?![a-z])
    | [不没沒無勿甭禁] | 无(?![锡线]) | 非(?![常洲]) | 免(?!费) | (?<![特分级类区识性])别
    | 除了 | 除外 | [以之]外 | 排除 | 去掉 | 取消 | 关[闭掉] | 避开 | 跳过 | 算了
    """,
    re.VERBOSE,
)
_STEM = 5
_CLAUSE = re.compile(r"(?:[^,;.!?。\n]|[,.](?=[0-9]))*+[,;.!?。\n]*+\s*+")
_SENTENCE_ENDS = tuple(";.!?。\n")
_BARE_REFUSAL = re.compile(
    r"""
    (?: (?:no|nope|not|none|never|skip|forget|don['’]?t|do|i|it|that|is|please|thanks|thank|you|needed|need|want
          |necessary|required|this|time)\b
      | [不没无需要用必了的吧谢算就我]
      | \W
    )*+                                                                   # no thanks, 不用了
    """,
    re.VERBOSE,
)
"""It matches a clause that names nothing, and so turns down the one before it: "Insurance? No thanks"."""


class Wishes(NamedTuple):
    wanted: str
    refused: str


def wishes_in(text: str, *, but_for: Collection[str] = ()) -> Wishes:
    """Parts a `folded` text. A refusal reaches from the start of its clause to the end of its sentence.

    The words in `but_for` refuse nothing, as "avoid" does not where the question is whether to `avoid_tolls`.
    """
    harmless = {word[:_STEM] for word in but_for}
    wanted: list[str] = []
    refused: list[str] = []
    is_refusing = False
    follows_a_wish = False
    for clause in _CLAUSE.findall(text):
        has_cue = any(cue[:_STEM] not in harmless for cue in _CUE.findall(clause))
        if has_cue and follows_a_wish and _BARE_REFUSAL.fullmatch(clause):
            refused.append(wanted.pop())
        is_refusing = is_refusing or has_cue
        follows_a_wish = not is_refusing
        (refused if is_refusing else wanted).append(clause)
        if clause.rstrip(" ").endswith(_SENTENCE_ENDS):
            is_refusing = False
    return Wishes("".join(wanted), "".join(refused))
