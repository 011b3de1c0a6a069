"""This module decides whether a continuation may be joined to the text before it, and from which character.

A join needs proof: token ids, a prefill that the server used, or the model's repeat of the last words that it was
asked for. Wording and likeness can speak against a join, and never for one.
"""

from dataclasses import dataclass, field
from functools import cached_property

from workbench.diagnosis.last_words import last_words
from workbench.diagnosis.overlap import count_words, index_after, is_periodic, repeated_tail, squeezed
from workbench.diagnosis.preamble import Preamble
from workbench.diagnosis.prose import may_open_a_new_turn, opens_a_new_turn, signs_off
from workbench.diagnosis.restarts import repeats_the_opening
from workbench.formats.builtin import REASONING
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Finding
from workbench.types.findings import Code
from workbench.types.rounds import Resume, Seam

_RECENT_CHARS = 2000
"""A repeat that nobody asked for is sought this far back."""
_WORDS_AFTER_A_CAPITAL = 4
"""A repeat whose first letter was turned into a capital needs this many words to count."""
_TOP_CHARS = 32
"""So much of the answer's opening, written again, is a restart."""


@dataclass(frozen=True)
class Join:
    """A join says which part of a continuation is kept, and what was seen at the seam."""

    start: int
    """The continuation is kept from this index on. A restart that is kept from 0 replaces the earlier text."""
    seam: Seam
    findings: list[Finding] = field(default_factory=list)
    """Their spans point into the continuation."""


@dataclass(frozen=True)
class Joiner:
    """A joiner judges one seam. It reads the earlier text once, so asking again as a reply streams is cheap."""

    before: str
    by: Resume
    echoes: bool | None = None
    """This says whether the server repeats a prefill. It is None where that is not known."""
    guesses: bool = False
    """If this is set, a seam without proof gets the best guess instead of being refused."""

    def join(self, added: str, *, final: bool = True, reasoned: bool = False) -> Join | None:
        """Returns how `added` goes on from the text, or None if it is not `final` and still too short to tell.

        `reasoned` is whether the round also brought reasoning, in a field of its own.
        """
        if self.by == "tokens" or not self._squeezed_before:
            return Join(0, Seam(by=self.by))
        if self.by == "prefill":
            return self._after_prefill(added, final=final, reasoned=reasoned)
        return self._after_asking(added, final=final)

    @cached_property
    def _squeezed_before(self) -> str:
        return squeezed(self.before)

    @cached_property
    def _last_words(self) -> str:
        return squeezed(last_words(self.before))

    @cached_property
    def _space_at_cut(self) -> str:
        """This is the white space that the earlier text ends with."""
        return self.before[len(self.before.rstrip()) :]

    @cached_property
    def _preamble(self) -> Preamble:
        return Preamble(self.before)

    @cached_property
    def _possible_echoes(self) -> list[str]:
        """These are the texts, without white space, that the server may repeat before it goes on from a prefill."""
        if self.echoes is False:
            return []
        echoes = [self._squeezed_before]
        for _, closer in REASONING:
            # A server that moves reasoning to its own field echoes only the answer.
            _, closed, answer = self.before.rpartition(closer)
            if closed and answer.strip():
                echoes.append(squeezed(answer))
        if self.echoes:
            return echoes
        return [echo for echo in echoes if not _may_rightly_double(echo)]

    def _after_prefill(self, added: str, *, final: bool, reasoned: bool) -> Join | None:
        """Returns the join after a prefill, or None while it is too early to tell.

        An echo, which is the server's repeat of the prefill, is proof. Without one, the server is trusted to have used
        the prefill only if nothing in the reply speaks against it.
        """
        new = squeezed(added)
        for echo in self._possible_echoes:
            if new.startswith(echo):
                echo_end = index_after(added, len(echo))
                start = self._past_space(added, echo_end, final=final)
                if start is None:
                    return None
                return Join(start, Seam(by=self.by, echoed=start))
            if not final and echo.startswith(new):
                return None
        thinking_end = self._preamble.thinking(added, final=final)
        if thinking_end is None:
            return None
        guess = self._guess(added, thinking_end, final=final)
        if guess is None or self.guesses or guess.seam.is_refused:
            return guess
        # A model thinks at the start of a turn, not in the middle of its answer.
        if guess.seam.kind == "clean" and not reasoned:
            return guess
        return self._unproven(added) if final else None

    def _after_asking(self, added: str, *, final: bool) -> Join | None:
        """Returns the join after the model was asked to repeat the last words and go on. Only that repeat is proof."""
        preamble_ends = self._preamble.ends(added, final=final)
        for start in preamble_ends:
            if length := self._repeat_length(added[start:]):
                return self._after_repeat(added, start + length, final=final)
        if not final:
            return None
        if self.guesses:
            return self._guess(added, preamble_ends[-1], final=True)
        return self._unproven(added)

    def _repeat_length(self, body: str) -> int:
        """Returns the length of the repeat that opens `body`: the last words, and any text that led to them."""
        new = squeezed(body)
        if size := self._squeezed_repeat_length(new):
            return index_after(body, size)
        # A model may give the first word a capital. But so it does to open a sentence of its own, or to start over.
        small_letter = new[:1].lower()[:1]  # The lower case of "İ" is two characters.
        size = self._squeezed_repeat_length(small_letter + new[1:])
        if not size or self._squeezed_before.startswith(new[:size]):
            return 0
        end = index_after(body, size)
        return end if count_words(body[:end]) >= _WORDS_AFTER_A_CAPITAL else 0

    def _squeezed_repeat_length(self, new: str) -> int:
        """Returns the length of the repeat that opens a text without white space, or 0 if there is none."""
        if not self._last_words:
            return 0
        words_start = new.find(self._last_words)
        if words_start < 0:
            return 0
        size = words_start + len(self._last_words)
        return size if self._squeezed_before.endswith(new[:size]) else 0

    def _after_repeat(self, added: str, repeat_end: int, *, final: bool) -> Join | None:
        """Returns the join after a repeat of the last words, unless what follows them speaks against it."""
        start = self._past_space(added, repeat_end, final=final)
        if start is None:
            return None
        following = added[start:]
        new = squeezed(following)
        if not final:
            may_become_a_restart = any(sign.startswith(new) for sign in self._restart_signs)
            if may_become_a_restart or may_open_a_new_turn(following):
                return None
        if signs_off(self.before, following):
            return self._new_turn(added) if final else None
        if new.startswith(self._restart_signs) or self._mends_a_break(added[repeat_end:]):
            return self._unproven(added) if final else None
        if self._is_a_whole_copy(added[:start]):
            seam = Seam(by=self.by, kind="restart", repeated=start, note=say("seams.note.copy"))
            return _trimmed(added, start, seam, "restart")
        seam = Seam(by=self.by, kind="repeat", repeated=start, note=say("seams.note.last_words"))
        return _trimmed(added, start, seam, "last_words")

    def _is_a_whole_copy(self, repeat: str) -> bool:
        """Returns whether the model wrote all of the earlier text again, though it was asked for less."""
        was_asked_for_less = len(self._last_words) < len(self._squeezed_before)
        return was_asked_for_less and squeezed(repeat).endswith(self._squeezed_before)

    @cached_property
    def _restart_signs(self) -> tuple[str, ...]:
        """These texts show a restart if they follow the repeat: the last words again, or the answer's opening.

        A model writes one of them if it took the repeat as a task of its own, and only then answers.
        """
        top = self._squeezed_before[:_TOP_CHARS]
        is_a_refrain = self._squeezed_before.find(top, 1) >= 0
        return (self._last_words,) if is_a_refrain else (self._last_words, top)

    def _mends_a_break(self, following: str) -> bool:
        """Returns whether the model changed what it wrote: the text ended in "12 ", and the repeat gives "1200"."""
        last = self._squeezed_before[-1]
        first = following[:1]
        return bool(self._space_at_cut) and _is_spelt(last) and _is_spelt(first)

    def _past_space(self, added: str, repeat_end: int, *, final: bool) -> int | None:
        """Returns the index past as much white space after a repeat as the earlier text has already.

        It returns None while a streaming text has only white space there.
        """
        following = added[repeat_end:]
        if following.startswith(self._space_at_cut):
            return repeat_end + len(self._space_at_cut)
        if not final and not following.strip():
            return None
        new_space = following.removesuffix(following.lstrip())
        new_lines = new_space.split("\n")
        old_lines = self._space_at_cut.split("\n")
        if len(new_lines) > len(old_lines):  # The further line breaks are new, and are kept.
            shared_space = "\n".join(new_lines[: len(old_lines)])
            return repeat_end + len(shared_space)
        if len(new_lines) == 1 and len(old_lines) > 1:  # The model wrote a space for a line break.
            return repeat_end + len(new_space)
        further_indent = max(0, len(new_lines[-1]) - len(old_lines[-1]))
        return repeat_end + len(new_space) - further_indent

    def _guess(self, added: str, preamble_end: int, *, final: bool) -> Join | None:
        """Returns the join that the wording after the preamble suggests, or None while it is too early to tell."""
        body = added[preamble_end:]
        recent = self.before[-_RECENT_CHARS:]
        if not final:
            may_become_a_repeat = squeezed(body).lower() in squeezed(recent).lower()
            if may_become_a_repeat or may_open_a_new_turn(body):
                return None

        spellings = {body, body[:1].lower() + body[1:]}
        repeated = max(repeated_tail(recent, spelling, asked=self.by == "ask") for spelling in spellings)
        if repeated:
            repeat_end = preamble_end + index_after(body, repeated)
            start = self._past_space(added, repeat_end, final=final)
            if start is None:
                return None
            seam = Seam(by=self.by, kind="repeat", note=say("seams.note.repeat"))
            return _trimmed(added, start, seam, "repeat")

        is_a_restart = repeats_the_opening(self.before, body, final=final)
        if is_a_restart is None:
            return None
        if is_a_restart:
            return self._restart(body, preamble_end)
        if opens_a_new_turn(self.before, body, exact=self.by == "prefill"):
            return self._new_turn(added) if final else None
        if preamble_end:
            seam = Seam(by=self.by, kind="repeat", note=say("seams.note.introduction"))
            return _trimmed(added, preamble_end, seam, "introduction")
        return Join(0, Seam(by=self.by))

    def _restart(self, body: str, body_start: int) -> Join:
        """Returns the join of a continuation that replaces the earlier text. Its opening is marked."""
        opening = body[:40].rstrip()
        span = (body_start, body_start + len(opening))
        evidence = say("seams.began", text=_quoted(self.before))
        mark = finding("seam_restart", say("seams.restart"), evidence, span)
        return Join(0, Seam(by=self.by, kind="restart", note=say("seams.note.restart")), [mark])

    def _new_turn(self, added: str) -> Join:
        """Returns a refused join, which keeps nothing, for a continuation that opens a new turn."""
        seam = Seam(by=self.by, kind="new_turn", note=say("seams.note.new_turn"))
        return _trimmed(added, len(added), seam, "new_turn")

    def _unproven(self, added: str) -> Join:
        """Returns a refused join, which keeps nothing, for a continuation with no proof."""
        seam = Seam(by=self.by, kind="unproven", note=say("seams.note.unproven"))
        if not added.strip():
            return Join(len(added), seam)
        return _trimmed(added, len(added), seam, f"unproven.{self.by}")


def _trimmed(added: str, start: int, seam: Seam, message_key: str) -> Join:
    """Returns a join that keeps `added` from `start` on, with a finding on the part before that."""
    code: Code = "seam_repeat" if seam.kind == "repeat" else "seam_restart"
    evidence = say("seams.removed", count=start, text=_quoted(added[:start]))
    mark = finding(code, say(f"seams.{message_key}"), evidence, (0, start))
    return Join(start, seam, [mark])


def _may_rightly_double(text: str) -> bool:
    """Returns whether an answer could go on with the same text again, as "12" or "haha" could."""
    if len(text) > _RECENT_CHARS:
        return False
    if text.isdigit():
        return True
    has_a_letter_or_digit = any(char.isalnum() for char in text)
    return has_a_letter_or_digit and (len(text) == 1 or is_periodic(text))


def _is_spelt(char: str) -> bool:
    """Returns whether the character belongs to a number, or to a word of a script that has spaces and letter case."""
    return char.isdigit() or char.lower() != char.upper()


def _quoted(text: str) -> str:
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}…"
