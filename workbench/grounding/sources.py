"""`Sources` holds the texts that a value may come from, and answers simple questions about them.

Each index takes one pass over the texts, and is built only when a question needs it. Most values stand in the texts
as they are, and need none.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

from workbench.grounding.numbers import numbers_in, rounded

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_ACCENT = re.compile("[\u0300-\u036f]")
_LATIN_WORD = re.compile(r"[a-z]+")
_OTHER_LETTER = re.compile(r"[^\W\d_a-z\u00b5-\u024f\u0370-\u03ff]")
"""It matches a letter that is not Latin. Greek ones are left out, since they are symbols in any language."""
_UNREAD_LETTER = re.compile(r"[^\W\d_a-z\u00b5-\u024f\u0370-\u03ff\u4e00-\u9fff]")
_OTHER_LATIN_LANGUAGES = frozenset(
    """
    der das und ist ich bitte wie fur ein eine nach mit wetter le les des est une pour dans quel quelle je moi avec
    el una para por que cual como quiero dime hace il di che della sono um uma qual nao voce het een voor naar jest
    dla jak bir icin nasil yang dan untuk saya och att cho toi
    """.split()  # noqa: SIM905
)
"""These are common words of other languages, without accents. Two of them show that a text is not all English."""
_STEM = 4
_PLACES_TRIED = 20


def folded(text: str) -> str:
    """Returns the text in lower case, without accents, full-width forms or JSON's escapes."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else f" {escape[0]} ", text)
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold()


def squeezed(text: str) -> str:
    """Returns only the letters and digits of a text."""
    return re.sub(r"[\W_]+", "", text)


def has_other_script(text: str) -> bool:
    """Says whether a `folded` text has letters that are not Latin."""
    return not text.isascii() and bool(_OTHER_LETTER.search(text))


def _stem(word: str) -> str:
    """Returns the start of a word, which its other forms share: "citi" for "city" and "cities"."""
    return word.removesuffix("s").replace("y", "i")[:_STEM]


class Sources:
    """Build one for a conversation, and ask it about every value."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = "\n".join(texts)

    def quotes(self, written: str) -> bool:
        """Says whether this stands in the texts as it is, and not inside a longer word or number.

        It looks only at the last few places, so False does not settle the matter.
        """
        end = len(self._text)
        for _ in range(_PLACES_TRIED):
            start = self._text.rfind(written, 0, end)
            if start < 0:
                return False
            after = start + len(written)
            neighbours = self._text[max(start - 1, 0) : start] + self._text[after : after + 1]
            if not re.search("[0-9A-Za-z]", neighbours):
                return True
            end = after - 1
        return False

    def spells(self, text: str) -> bool:
        """Says whether the letters and digits of a `folded` text stand in the texts, however they are spaced."""
        return squeezed(text) in self._squeezed

    def has_word(self, word: str) -> bool:
        """Says whether a form of this `folded` word stands in the texts."""
        return _stem(word) in self._stems

    def mentions(self, words: Iterable[str]) -> bool:
        """Says whether one of these very words stands in the texts. A Chinese one may stand anywhere."""
        return any(word in (self._words if word.isascii() else self._folded) for word in words)

    def has_number(self, number: float) -> bool:
        return rounded(number) in self._numbers

    @cached_property
    def has_other_script(self) -> bool:
        return has_other_script(self._folded)

    @cached_property
    def has_other_language(self) -> bool:
        """A part is in a language other than English and Chinese, whose words and numbers are not read here."""
        if self.has_other_script and _UNREAD_LETTER.search(self._folded):
            return True
        return len(self._words & _OTHER_LATIN_LANGUAGES) > 1

    @cached_property
    def _folded(self) -> str:
        return folded(self._text)

    @cached_property
    def _squeezed(self) -> str:
        return squeezed(self._folded)

    @cached_property
    def _words(self) -> set[str]:
        return {word[0] for word in _LATIN_WORD.finditer(self._folded)}

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(_stem, self._words))

    @cached_property
    def _numbers(self) -> set[float]:
        return numbers_in(self._folded, self._words)
