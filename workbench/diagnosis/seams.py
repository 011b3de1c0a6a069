"""How a continuation meets the text before it: cleanly, with an echo or a repeat, by starting over, or not at all."""

import re
from dataclasses import dataclass, field

import regex

from workbench.diagnosis.overlap import index_after, is_periodic, repeated_tail, squeezed, starts_over
from workbench.diagnosis.prose import may_open_a_new_turn, opens_a_new_turn
from workbench.formats.builtin import REASONING
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.record import Finding, Resume, Seam
from workbench.types.vocabulary import Code

# A line that speaks of continuing. The word alone is not enough: an answer can go on with "Continuing north, ...".
_CHATTER = regex.compile(
    r"""(?ix) \s*+ (?:
        (?: (?:sure|certainly|of\ course|okay|ok|absolutely|understood|(?:my\ )?apologies|sorry)
            (?:\ (?:about|for)\ [\w ]{1,30})? [,.!]\ ? )?
        (?: here(?:['’]s|\ is|\ are)\ (?:the\ )?(?:rest|continuation|remainder|remaining|continued)
          | (?:i['’]ll\ |i\ will\ |let\ me\ )?(?:continu(?:e|ing)|pick(?:ing)?\ up|resum(?:e|ing))
            (?: (?:\ exactly|\ right)?(?:\ from)?\ where\ (?:i|it|we)\b
              | \ (?:from\ |with\ )?(?:the|my)\ (?:previous|last|reply|response|answer|json|text) | (?=:) )
        ) [^\n:.]{0,80}+ (?: :[ ]?\n*+ | \.++\n++ )
      | (?:sure|certainly|of\ course)[.!]\n++
      | [(\[]continued[)\]]:?[ ]?\n*+
      | (?:好的|当然|抱歉)?[，。！]?
        (?: (?:以下|下面)是(?:剩余|剩下|后续|续写|接下来|继续)
          | 我?(?:将|来)?(?:继续|接着)(?=上|刚才|之前|[：:。]) | 接上文 )
        [^\n：:。]{0,30}+ (?: [：:]\n*+ | 。\n++ )
    )"""
)
_FENCE = regex.compile(r"\s*+```([\w+#-]{0,20})[ ]*+\r?\n")
_ELLIPSIS = regex.compile(r"\s*+(?:\.\.\.|…++)(?=[ ]?\w)")
_FENCE_LINE = re.compile(r"^[ \t]*```", re.MULTILINE)


@dataclass(frozen=True)
class Join:
    start: int
    """`added[start:]` is kept. A restart with 0 cannot be joined, and replaces the earlier text."""
    seam: Seam
    findings: list[Finding] = field(default_factory=list)
    """Spans are into `added`."""


def join(before: str, added: str, by: Resume, *, final: bool = True, echoes: bool | None = None) -> Join | None:
    """How `added` goes on from `before`. None if it is still streaming (`final=False`) and too short to tell.

    `echoes` is whether the server repeats a prefill, where that is known.
    """
    if by == "tokens" or not before.strip():
        return Join(0, Seam(by=by))
    if by == "prefill" and echoes is not False:
        # A server that moves reasoning to its own field echoes only the answer.
        for prefill in dict.fromkeys((before, *(before.rpartition(closer)[2] for _, closer in REASONING))):
            size = _whole_again(prefill, added, final=final, trusted=bool(echoes))
            if size is None:
                return None
            if size:
                return Join(size, Seam(by=by, echoed=size))
    skip = _fresh_thinking(before, added, final=final)
    if skip is not None and by == "ask":
        skip = _preamble(before, added, skip, final=final)
    return None if skip is None else _meet(before, added, skip, by, final=final)


def _meet(before: str, added: str, skip: int, by: Resume, *, final: bool) -> Join | None:
    body = added[skip:]
    if not final and (squeezed(body).lower() in squeezed(before).lower() or may_open_a_new_turn(body)):
        return None
    # A server that takes the prefill without echoing it leaves the model free to say a short text again.
    size = _whole_again(before, body, final=final, trusted=False) if by == "ask" or len(before) >= 20 else 0
    if size is None:
        return None
    if size:
        return _trimmed(added, skip + size, Seam(by=by, kind="restart", note=say("seams.note.copy")), "restart")
    # A model that repeats the last words may give the first of them a capital.
    if repeated := max(repeated_tail(before, text, asked=by == "ask") for text in {body, body[:1].lower() + body[1:]}):
        if (size := _past_space(before, body, index_after(body, repeated), final=final)) is None:
            return None
        return _trimmed(added, skip + size, Seam(by=by, kind="repeat", note=say("seams.note.repeat")), "repeat")
    restart = starts_over(before, body, final=final)
    if restart is None:
        return None
    if restart:
        span = (skip, skip + len(body[:40].rstrip()))
        mark = finding("seam_restart", say("seams.restart"), say("seams.began", text=_quoted(before)), span)
        return Join(0, Seam(by=by, kind="restart", note=say("seams.note.restart")), [mark])
    if opens_a_new_turn(before, body, exact=by == "prefill"):
        seam = Seam(by=by, kind="new_turn", note=say("seams.note.new_turn"))
        return _trimmed(added, len(added), seam, "new_turn") if final else None
    if skip:
        return _trimmed(added, skip, Seam(by=by, kind="repeat", note=say("seams.note.introduction")), "introduction")
    return Join(0, Seam(by=by))


def _trimmed(added: str, start: int, seam: Seam, what: str) -> Join:
    code: Code = "seam_repeat" if seam.kind == "repeat" else "seam_restart"
    evidence = say("seams.removed", count=start, text=_quoted(added[:start]))
    return Join(start, seam, [finding(code, say(f"seams.{what}"), evidence, (0, start))])


def _whole_again(before: str, added: str, *, final: bool, trusted: bool) -> int | None:
    """The length of a copy of all of `before` at the start of `added`, or 0."""
    old, new = squeezed(before), squeezed(added)
    if not old or (not trusted and _may_rightly_double(old)):
        return 0
    if new.startswith(old):
        return _past_space(before, added, index_after(added, len(old)), final=final)
    return None if not final and old.startswith(new) else 0


def _may_rightly_double(text: str) -> bool:
    return text.isdigit() or (any(map(str.isalnum, text)) and (len(text) == 1 or is_periodic(text)))


def _past_space(before: str, added: str, at: int, *, final: bool) -> int | None:
    """Steps over the white space after a copy, as far as `before` has it already."""
    for char in before[len(before.rstrip()) :]:
        if at == len(added):
            return at if final else None
        if added[at] != char:
            break
        at += 1
    return at


def _fresh_thinking(before: str, added: str, *, final: bool) -> int | None:
    """The length of the reasoning with which a model opens a continuation, though the answer had begun."""
    text = added.lstrip()
    for opener, closer in REASONING:
        if not final and opener.startswith(text):
            return None
        if text.startswith(opener) and before.count(opener) <= before.count(closer):
            _, closed, rest = text.partition(closer)
            return len(added) - len(rest.lstrip("\n")) if final or (closed and rest.strip()) else None
    return 0


def _preamble(before: str, added: str, at: int, *, final: bool) -> int | None:
    """The end of what a model puts in front when it is asked to go on: chatter, a fresh fence, an ellipsis."""
    for pattern in (_CHATTER, _FENCE, _ELLIPSIS):
        if not final and (at == len(added) or _is_open(pattern, added, at)):
            return None
        match = pattern.match(added, at)
        if not match:
            continue
        if pattern is _FENCE:
            fresh = _is_fresh_fence(before, added, match, final=final)
            if fresh is None:
                return None
            at = match.end() if fresh else at
        elif pattern is _CHATTER or not before.rstrip().endswith((".", "…")):
            at = match.end()
    return at


def _is_open(pattern: regex.Pattern[str], text: str, at: int) -> bool:
    """More text could make the pattern match, or match further."""
    match = pattern.match(text, at, partial=True)
    return bool(match and (match.partial or match.end() == len(text)))


def _is_fresh_fence(before: str, added: str, fence: regex.Match[str], *, final: bool) -> bool | None:
    """The fence opens again what is open already, and is not the answer's own next opener or closer."""
    if before.lstrip().startswith("```") and not before.partition("\n")[2]:
        return False
    if len(_FENCE_LINE.findall(before)) % 2 == 0:
        return False
    if fence[1]:
        return True
    if before.rstrip(" \t").endswith("\n") or "\n" in added[: fence.start(1)]:
        return False
    # In the middle of a line a bare fence is an opener if code follows at once.
    following = added[fence.end() : fence.end() + 1]
    return None if not following and not final else following not in ("", "\n")


def _quoted(text: str) -> str:
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}…"
