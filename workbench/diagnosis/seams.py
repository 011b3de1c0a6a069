"""How a continuation meets the text before it: cleanly, with an echo, with a repeat, or by starting over."""

import re
from dataclasses import dataclass, field

import regex

from workbench.diagnosis.overlap import index_after, is_periodic, repeated_tail, squeezed, starts_over
from workbench.parsing.findings import finding
from workbench.types.record import Finding, Resume, Seam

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
        for prefill in dict.fromkeys((before, before.rpartition("</think>")[2])):
            size = _whole_again(prefill, added, final=final, trusted=bool(echoes))
            if size is None:
                return None
            if size:
                return Join(size, Seam(by=by, echoed=size))
    skip = _preamble(before, added, final=final) if by == "ask" else 0
    return None if skip is None else _meet(before, added, skip, by, final=final)


def _meet(before: str, added: str, skip: int, by: Resume, *, final: bool) -> Join | None:
    body = added[skip:]
    if not final and squeezed(body) in squeezed(before):
        return None
    # A server that takes the prefill without echoing it leaves the model free to say a short text again.
    size = _whole_again(before, body, final=final, trusted=False) if by == "ask" or len(before) >= 20 else 0
    if size is None:
        return None
    if size:
        return _trimmed(added, skip + size, Seam(by=by, kind="restart", note="It started over; the copy was removed."))
    if repeated := repeated_tail(before, body, asked=by == "ask"):
        if (size := _past_space(before, body, index_after(body, repeated), final=final)) is None:
            return None
        return _trimmed(added, skip + size, Seam(by=by, kind="repeat", note="It repeated the tail, which was removed."))
    restart = starts_over(before, body, final=final)
    if restart is None:
        return None
    if restart:
        note = "It started over and went another way, so it replaces the earlier text."
        span = (skip, skip + len(body[:40].rstrip()))
        mark = finding("seam_restart", "The continuation starts the answer over.", _quote("It began", before), span)
        return Join(0, Seam(by=by, kind="restart", note=note), [mark])
    if not skip:
        return Join(0, Seam(by=by))
    message = "The continuation opens with an introduction of its own."
    mark = finding("seam_repeat", message, _quote("Removed", added[:skip]), (0, skip))
    return Join(skip, Seam(by=by, kind="repeat", note="It opened with an introduction, which was removed."), [mark])


def _trimmed(added: str, start: int, seam: Seam) -> Join:
    evidence = _quote(f"Removed {start} characters", added[:start])
    if seam.kind == "restart":
        mark = finding("seam_restart", "The continuation starts the answer over.", evidence, (0, start))
    else:
        mark = finding("seam_repeat", "The continuation repeats the end of the earlier text.", evidence, (0, start))
    return Join(start, seam, [mark])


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


def _preamble(before: str, added: str, *, final: bool) -> int | None:
    """The length of what a model puts in front when it is asked to go on: chatter, a fresh fence, an ellipsis."""
    at = 0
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


def _quote(label: str, text: str) -> str:
    return f"{label}: {text[:80]!r}{'…' if len(text) > 80 else ''}"
