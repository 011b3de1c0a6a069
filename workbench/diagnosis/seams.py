"""Whether a continuation may be joined to the text before it, and from which character.

A join needs proof: token ids, a prefill that the server used, or the model's repeat of the last words that it was
asked for. Wording and likeness can speak against a join, and never for one.
"""

from dataclasses import dataclass, field
from functools import cached_property

from workbench.diagnosis.last_words import last_words
from workbench.diagnosis.overlap import count_words, index_after, is_periodic, repeated_tail, squeezed, starts_over
from workbench.diagnosis.preamble import Preamble
from workbench.diagnosis.prose import may_open_a_new_turn, opens_a_new_turn, signs_off
from workbench.formats.builtin import REASONING
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.findings import Code
from workbench.types.record import Finding, Resume, Seam

_RECENT_CHARS = 2000
"""How far back a repeat that nobody asked for is sought."""
_WORDS_AFTER_A_CAPITAL = 4
_TOP_CHARS = 32
"""So much of the answer's opening, written again, is a restart."""


@dataclass(frozen=True)
class Join:
    start: int
    """`added[start:]` is kept. A restart with 0 cannot be joined, and replaces the earlier text."""
    seam: Seam
    findings: list[Finding] = field(default_factory=list)
    """Spans are into `added`."""


@dataclass(frozen=True)
class Joiner:
    """Judges one seam. The earlier text is read once, so asking again as a reply streams costs only that reply."""

    before: str
    by: Resume
    echoes: bool | None = None
    """Whether the server repeats a prefill, where that is known."""
    guesses: bool = False
    """Without proof, take the best guess at the seam instead of refusing the join."""

    def join(self, added: str, *, final: bool = True, reasoned: bool = False) -> Join | None:
        """How `added` goes on from the text. None if it is still streaming (`final=False`) and too short to tell.

        `reasoned` is whether the round also brought reasoning, in a field of its own.
        """
        if self.by == "tokens" or not self._old:
            return Join(0, Seam(by=self.by))
        if self.by == "prefill":
            return self._after_prefill(added, final=final, reasoned=reasoned)
        return self._after_asking(added, final=final)

    @cached_property
    def _old(self) -> str:
        return squeezed(self.before)

    @cached_property
    def _words(self) -> str:
        return squeezed(last_words(self.before))

    @cached_property
    def _space(self) -> str:
        """The white space at the cut."""
        return self.before[len(self.before.rstrip()) :]

    @cached_property
    def _preamble(self) -> Preamble:
        return Preamble(self.before)

    @cached_property
    def _possible_echoes(self) -> list[str]:
        """A server that moves reasoning to its own field echoes only the answer."""
        answers = [self.before.rpartition(closer)[2] for _, closer in REASONING if closer in self.before]
        echoes = [self._old, *map(squeezed, answers)]
        return [echo for echo in echoes if echo and (self.echoes or not _may_rightly_double(echo))]

    def _after_prefill(self, added: str, *, final: bool, reasoned: bool) -> Join | None:
        """An echo is proof. So is the server's known way with a prefill, if nothing in the reply speaks against it."""
        new = squeezed(added)
        for echo in self._possible_echoes if self.echoes is not False else []:
            if new.startswith(echo):
                start = self._past_space(added, index_after(added, len(echo)), final=final)
                return None if start is None else Join(start, Seam(by=self.by, echoed=start))
            if not final and echo.startswith(new):
                return None
        thinking = self._preamble.thinking(added, final=final)
        guess = None if thinking is None else self._guess(added, thinking, final=final)
        if guess is None or self.guesses or guess.seam.is_refused:
            return guess
        # A model thinks at the start of a turn, not in the middle of its answer.
        if guess.seam.kind == "clean" and not reasoned:
            return guess
        return self._unproven(added) if final else None

    def _after_asking(self, added: str, *, final: bool) -> Join | None:
        places = self._preamble.ends(added, final=final)
        for place in places:
            if repeated := self._repeat(added[place:]):
                return self._after_repeat(added, place + repeated, final=final)
        if not final:
            return None
        if self.guesses:
            return self._guess(added, places[-1], final=True)
        return self._unproven(added)

    def _repeat(self, body: str) -> int:
        """The length of the repeat that opens `body`: the last words, with or without the text that led to them."""
        new = squeezed(body)
        if size := self._repeat_in(new):
            return index_after(body, size)
        # A model may give the first word a capital. But so it does to open a sentence of its own, or to start over.
        size = self._repeat_in(new[:1].lower()[:1] + new[1:])
        if not size or self._old.startswith(new[:size]):
            return 0
        end = index_after(body, size)
        return end if count_words(body[:end]) >= _WORDS_AFTER_A_CAPITAL else 0

    def _repeat_in(self, new: str) -> int:
        found = new.find(self._words) if self._words else -1
        size = found + len(self._words)
        return size if found >= 0 and self._old.endswith(new[:size]) else 0

    def _after_repeat(self, added: str, repeat_end: int, *, final: bool) -> Join | None:
        start = self._past_space(added, repeat_end, final=final)
        if start is None:
            return None
        rest = added[start:]
        new = squeezed(rest)
        if not final and (may_open_a_new_turn(rest) or any(sign.startswith(new) for sign in self._restart_signs)):
            return None
        if signs_off(self.before, rest):
            return self._new_turn(added) if final else None
        if new.startswith(self._restart_signs) or self._mends_a_break(added[repeat_end:]):
            return self._unproven(added) if final else None
        if len(self._old) > len(self._words) and squeezed(added[:start]).endswith(self._old):
            seam = Seam(by=self.by, kind="restart", repeated=start, note=say("seams.note.copy"))
            return _trimmed(added, start, seam, "restart")
        seam = Seam(by=self.by, kind="repeat", repeated=start, note=say("seams.note.last_words"))
        return _trimmed(added, start, seam, "last_words")

    @cached_property
    def _restart_signs(self) -> tuple[str, ...]:
        """What a model writes next if it said the last words as a task of its own, and only then began to answer."""
        top = self._old[:_TOP_CHARS]
        is_a_refrain = self._old.find(top, 1) >= 0
        return (self._words,) if is_a_refrain else (self._words, top)

    def _mends_a_break(self, following: str) -> bool:
        """The text ended in "12 ", and the repeat goes on to "1200": the model has changed what it wrote."""
        last = self._old[-1]
        first = following[:1]
        return bool(self._space) and _is_spelt(last) and _is_spelt(first)

    def _past_space(self, added: str, at: int, *, final: bool) -> int | None:
        """Steps over the white space after a repeat, as far as the earlier text has it already."""
        rest = added[at:]
        if rest.startswith(self._space):
            return at + len(self._space)
        if not final and not rest.strip():
            return None
        theirs = rest[: len(rest) - len(rest.lstrip())].split("\n")
        ours = self._space.split("\n")
        if len(theirs) > len(ours):  # Its further line breaks are new.
            return at + len("\n".join(theirs[: len(ours)]))
        if len(theirs) == 1 and len(ours) > 1:  # It wrote a space for our line break.
            return at + len(theirs[0])
        further_indent = theirs[-1][len(ours[-1]) :]
        return at + len("\n".join(theirs)) - len(further_indent)

    def _guess(self, added: str, skip: int, *, final: bool) -> Join | None:
        """What the seam looks like, from `skip` on."""
        body = added[skip:]
        recent = self.before[-_RECENT_CHARS:]
        if not final and (squeezed(body).lower() in squeezed(recent).lower() or may_open_a_new_turn(body)):
            return None
        spellings = {body, body[:1].lower() + body[1:]}
        if repeated := max(repeated_tail(recent, text, asked=self.by == "ask") for text in spellings):
            start = self._past_space(added, skip + index_after(body, repeated), final=final)
            seam = Seam(by=self.by, kind="repeat", note=say("seams.note.repeat"))
            return None if start is None else _trimmed(added, start, seam, "repeat")
        restart = starts_over(self.before, body, final=final)
        if restart is None:
            return None
        if restart:
            span = (skip, skip + len(body[:40].rstrip()))
            mark = finding("seam_restart", say("seams.restart"), say("seams.began", text=_quoted(self.before)), span)
            return Join(0, Seam(by=self.by, kind="restart", note=say("seams.note.restart")), [mark])
        if opens_a_new_turn(self.before, body, exact=self.by == "prefill"):
            return self._new_turn(added) if final else None
        if skip:
            seam = Seam(by=self.by, kind="repeat", note=say("seams.note.introduction"))
            return _trimmed(added, skip, seam, "introduction")
        return Join(0, Seam(by=self.by))

    def _new_turn(self, added: str) -> Join:
        seam = Seam(by=self.by, kind="new_turn", note=say("seams.note.new_turn"))
        return _trimmed(added, len(added), seam, "new_turn")

    def _unproven(self, added: str) -> Join:
        seam = Seam(by=self.by, kind="unproven", note=say("seams.note.unproven"))
        if not added.strip():
            return Join(len(added), seam)
        return _trimmed(added, len(added), seam, f"unproven.{self.by}")


def _trimmed(added: str, start: int, seam: Seam, what: str) -> Join:
    code: Code = "seam_repeat" if seam.kind == "repeat" else "seam_restart"
    evidence = say("seams.removed", count=start, text=_quoted(added[:start]))
    return Join(start, seam, [finding(code, say(f"seams.{what}"), evidence, (0, start))])


def _may_rightly_double(text: str) -> bool:
    if len(text) > _RECENT_CHARS:
        return False
    return text.isdigit() or (any(map(str.isalnum, text)) and (len(text) == 1 or is_periodic(text)))


def _is_spelt(char: str) -> bool:
    """Whether the character belongs to a number, or to a word of a script that has spaces and letter case."""
    return char.isdigit() or char.lower() != char.upper()


def _quoted(text: str) -> str:
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}…"
