"""This module lets the words of a streaming reply through as soon as nothing that follows could take them out.

The sieve only holds back. What becomes of the held text is decided by `proof`, once the reply has ended. It looks at
each character a bounded number of times, whatever the reply holds.
"""

from typing import NamedTuple

from workbench.parsing.lookout import Lookout
from workbench.parsing.markers import beginnings
from workbench.parsing.proof import opening_of
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.scanning.scanner import scan
from workbench.parsing.source import NEARBY, Source

_STRIPPED_HEADERS = ("analysis", "assistantanalysis", "assistantfinal")
_HARMONY_TURNS = ("<|end|>", "<|message|>", "assistantfinal", "to=functions.")
_LOOK_AHEAD = 24
"""So much text after a marker shows whether it is only talked about, or whether a header goes on."""


class Sifted(NamedTuple):
    """Sifted text is what may go out to the client now."""

    words: str = ""
    reasoning: str = ""


class Sieve:
    """A sieve serves one answer. `in_reasoning` is whether the prompt ends inside a reasoning block."""

    def __init__(self, rules: Rules, *, in_reasoning: bool = False) -> None:
        self.opening_chars = 0
        """The length of the reasoning and headers that were taken from the start."""
        self._rules = rules
        self._in_reasoning = in_reasoning
        self._lookout = Lookout(rules)
        self._held: list[str] = []
        self._held_chars = 0
        self._next_look = 0
        """The held text is not looked at again until it has this many characters."""
        self._is_opening = True
        """The reasoning and headers that may come before the answer have not ended yet."""
        self._awaits_closer = False
        self._recent = ""
        taught = rules.taught
        self._headers = tuple(filter(None, (*_STRIPPED_HEADERS, taught.answer.opener, taught.after_reasoning)))
        closers = [text for text, marker in rules.lexicon.exact.items() if marker.role == "think_end"]
        if taught.reasoning:
            closers.append(taught.reasoning.closer)
        self._closers = (*closers, *_HARMONY_TURNS)

    def feed(self, text: str) -> Sifted:
        """Returns what may go out, now that this text has come."""
        if self._lookout.holds_the_rest:
            return Sifted()
        self._held.append(text)
        self._held_chars += len(text)
        if self._awaits_closer:
            self._note_a_closer(text)
        if self._awaits_closer or self._held_chars < self._next_look:
            return Sifted()
        held = "".join(self._held)
        reasoning = ""
        if self._is_opening:
            reasoning = self._read_opening(held)
            held = held[self.opening_chars :]
        free = 0 if self._is_opening else self._lookout.free_length(held)
        self._hold(held[free:])
        return Sifted(held[:free], reasoning)

    def _hold(self, text: str) -> None:
        self._held = [text]
        self._held_chars = len(text)
        if not self._is_opening:
            self._look_later(text)

    def _note_a_closer(self, text: str) -> None:
        """Stops waiting once a closer of reasoning has come, even one that is split across chunks."""
        recent = self._recent + text
        self._awaits_closer = not any(closer in recent for closer in self._closers)
        self._recent = recent[-_LOOK_AHEAD:]

    def _read_opening(self, text: str) -> str:
        """Clears `_is_opening` once it is certain where the answer begins, and then returns the reasoning before it.

        Until then, it returns an empty string.
        """
        head = text.lstrip()
        if not head or self._may_begin_a_header(head):
            self._look_later(text)
            return ""
        if not self._in_reasoning and not self._begins_with_a_marker(head):
            self._is_opening = False
            return ""
        source = Source(text, self._rules)
        layout = scan(source, self._in_reasoning)
        opening = opening_of(source, layout, Reply(text, in_reasoning=self._in_reasoning))
        if opening.is_open:
            self._awaits_closer = len(head) > 2 * _LOOK_AHEAD
            self._recent = text[-_LOOK_AHEAD:]
            self._look_later(text)
            return ""
        answer = text[opening.end :]
        is_in_a_header = any(
            block.start == opening.end and block.payloads[0].syntax == "words" for block in layout.blocks
        )
        is_plain_thinking = bool(opening.end) and not layout.headers and not head.startswith(("<|", *self._headers))
        enough = 1 if is_plain_thinking else _LOOK_AHEAD
        if len(answer) < enough or is_in_a_header or self._may_begin_a_header(answer):
            return ""
        self._is_opening = False
        self.opening_chars = opening.end
        return text[slice(*opening.thought)]

    def _look_later(self, text: str) -> None:
        """Puts off the next look at a long held text until it has grown by an eighth, which keeps the time linear."""
        self._next_look = len(text) + len(text) // 8 if len(text) > NEARBY else 0

    def _may_begin_a_header(self, text: str) -> bool:
        """Returns whether the text is too short to tell from a header, such as "<thi" or "anal"."""
        return text in beginnings(self._headers).prefixes or self._lookout.is_half_a_marker(text, 0)

    def _begins_with_a_marker(self, head: str) -> bool:
        tag = self._rules.lexicon.at(head, 0)
        return head.startswith(self._headers) or bool(tag and tag.role in ("think", "header"))
