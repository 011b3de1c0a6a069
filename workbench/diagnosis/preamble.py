"""This module finds what a model puts before a continuation: new thinking, chatter, a second fence or an ellipsis.

A preamble proves nothing. It only tells `seams` where else to look for the repeat that does.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import regex

from workbench.diagnosis.overlap import ends_a_line
from workbench.formats.builtin import REASONING

# A line that speaks of continuing. The word alone is not enough: an answer can go on with "Continuing north, ...".
_CHATTER = regex.compile(
    r"""(?ix) \s*+ (?:
        # "Sorry about that. Here is the rest:" or "Continuing from where I left off:"
        (?: (?:sure|certainly|of\ course|okay|ok|absolutely|understood|(?:my\ )?apologies|sorry)
            (?:\ (?:about|for)\ [\w ]{1,30})? [,.!]\ ? )?
        (?: here(?:['’]s|\ is|\ are)\ (?:the\ )?(?:rest|continuation|remainder|remaining|continued)
          | (?:i['’]ll\ |i\ will\ |let\ me\ )?(?:continu(?:e|ing)|pick(?:ing)?\ up|resum(?:e|ing))
            (?: (?:\ exactly|\ right)?(?:\ from)?\ where\ (?:i|it|we)\b
              | \ (?:from\ |with\ )?(?:the|my)\ (?:previous|last|reply|response|answer|json|text) | (?=:) )
        ) [^\n:.]{0,80}+ (?: :[ ]?\n*+ | \.++\n++ )
        # "Sure!" on a line of its own
      | (?:sure|certainly|of\ course)[.!]\n++
        # "(continued)"
      | [(\[]continued[)\]]:?[ ]?\n*+
        # "好的，以下是剩余的内容：" or "我将继续上文："
      | (?:好的|当然|抱歉)?[，。！]?
        (?: (?:以下|下面)是(?:剩余|剩下|后续|续写|接下来|继续)
          | 我?(?:将|来)?(?:继续|接着)(?=上|刚才|之前|[：:。]) | 接上文 )
        [^\n：:。]{0,30}+ (?: [：:]\n*+ | 。\n++ )
    )"""
)
_FENCE = regex.compile(
    r"""(?x)
    \s*+ ``` (?P<language> [\w+#-]{0,20} )  # ```json
    [ ]*+ \r?\n                             # and nothing else on its line
    """
)
_ELLIPSIS = regex.compile(
    r"""(?x)
    \s*+ (?: \.\.\. | …++ )
    (?= [ ]?\w )                # A word follows, as in "... and then".
    """
)
_FENCE_LINE = re.compile(r"^[ \t]*```", re.MULTILINE)


@dataclass(frozen=True)
class Preamble:
    """This finds the preamble of any continuation of one text."""

    before: str
    """This text is being continued."""

    def ends(self, added: str, *, final: bool) -> list[int]:
        """Returns each index at which the continuation proper may begin, as far as the text so far can tell."""
        places = [0]
        thinking = self.thinking(added, final=final)
        if thinking is None:
            return places
        if thinking:
            places.append(thinking)
        for pattern in (_CHATTER, _FENCE, _ELLIPSIS):
            if not final and _is_open(pattern, added, places[-1]):
                break
            match = pattern.match(added, places[-1])
            if not match:
                continue
            if pattern is not _FENCE or self._opens_again(added, match):
                places.append(match.end())
        return places

    def thinking(self, added: str, *, final: bool) -> int | None:
        """Returns the length of any new reasoning that opens `added`, or None while that may still go on."""
        text = added.lstrip()
        for opener, closer in REASONING:
            if not final and opener.startswith(text):
                return None
            if text.startswith(opener) and not self._is_thinking:
                _, _, after_thinking = text.partition(closer)
                if not final and not after_thinking.strip():
                    return None
                return len(added) - len(after_thinking.lstrip("\n"))
        return 0

    def _opens_again(self, added: str, fence: regex.Match[str]) -> bool:
        """Returns whether the fence opens what is open already, and is not the answer's own next opener or closer."""
        if not self._is_in_a_fence:
            return False
        if fence["language"]:
            return True
        starts_a_line = ends_a_line(self.before[-80:]) or "\n" in added[: fence.start("language")]
        if starts_a_line:
            return False
        # In the middle of a line a bare fence is an opener if code follows at once.
        next_char = added[fence.end() : fence.end() + 1]
        return next_char not in ("", "\n")

    @cached_property
    def _is_thinking(self) -> bool:
        return any(self.before.count(opener) > self.before.count(closer) for opener, closer in REASONING)

    @cached_property
    def _is_in_a_fence(self) -> bool:
        return "\n" in self.before and len(_FENCE_LINE.findall(self.before)) % 2 == 1


def _is_open(pattern: regex.Pattern[str], text: str, at: int) -> bool:
    """Returns whether more text could make the pattern match, or match further."""
    match = pattern.match(text, at, partial=True)
    return bool(match and (match.partial or match.end() == len(text)))
