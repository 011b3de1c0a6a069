"""Recognises a marker at a position, also when it is misspelt, padded or full-width."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from workbench.formats import dialects
from workbench.formats.dialects import Role, Wrapper
from workbench.parsing.pieces import Flaw

_WIDE_LEFT, _WIDE_RIGHT = "＜〈《‹⟨【［〔〖", "＞〉》›⟩】］〕〗"
LEFT = rf"[<\[{_WIDE_LEFT}]"
TAG_START = rf"{LEFT}(?=[ |｜/／\\]{{0,6}}[A-Za-z])"
_PAD = r"[ |｜/／\\]{0,6}"
_TAG = re.compile(
    rf"""(?:{LEFT}{{1,2}}|(?=/?tool_call>)){_PAD}(?:(?i:DSML){_PAD})?
    (?P<word>[A-Za-z]{{1,30}}+(?:(?:[_＿▁:-]{{1,2}}|\\_|(?<=[Tt]ool)[ ](?=[Cc]all))[A-Za-z]{{1,30}}+){{0,4}})
    (?:(?:[ ]name)?[ ]?[=＝][ ]?["'“]?(?P<name>[^\s"'”<>＜＞【】][^\n"'”<>＜＞【】]{{0,127}}+)["'”]?
       (?P<typed>[ ]string=["“](?:true|false)["”])?)?
    (?:{_PAD}(?P<right>[>\]{_WIDE_RIGHT}])|[|｜/]{{0,2}})""",
    re.VERBOSE,
)
_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁:.-]{2,40}[|｜]>")
_SHORTEST_MISSPELT_WORD = 6


class Marker(NamedTuple):
    text: str
    role: Role
    wrapper: Wrapper | None = None


class Tag(NamedTuple):
    """A marker as it was written."""

    marker: Marker
    start: int
    end: int
    wide: bool = False
    malformed: bool = False
    name: str = ""
    typed: str = ""
    """DSML's `string` attribute."""

    @property
    def role(self) -> Role:
        return self.marker.role

    @property
    def exact(self) -> bool:
        return not (self.wide or self.malformed)

    def flaws(self) -> Iterator[Flaw]:
        right = self.marker.text.replace("{}", self.name)
        if self.wide:
            message = f"The marker {right} is written with full-width symbols."
            yield Flaw("fullwidth_symbols", "symbols", self.start, self.end, message, right)
        if self.malformed:
            message = f"This marker should be written {right}."
            yield Flaw("malformed_tag", "broken_tags", self.start, self.end, message, right)


class Lexicon:
    """The known markers, with those that a preset or a model adds."""

    def __init__(self, declared: tuple[str, str] | None, tokens: tuple[str, ...]) -> None:
        wrappers = list(dialects.WRAPPERS)
        opener, closer = (text.strip() for text in declared or ("", ""))
        is_new = opener and (opener, closer) not in {(known.opener, known.closer) for known in wrappers}
        if is_new:
            wrappers.insert(0, Wrapper("declared", opener, closer, needs_closer=bool(closer)))
        markers = [Marker(w.opener, "open", w) for w in wrappers if w.opener]
        markers += [Marker(w.closer, "close", w) for w in wrappers if w.closer]
        markers += [Marker(text, role) for role, texts in dialects.PARTS.items() for text in texts]
        framing = [Marker(text, role) for role, texts in dialects.FRAMING.items() for text in texts]
        controls = [Marker(text, "token") for text in (*dialects.CONTROL_TOKENS, *dialects.OTHER_TURNS, *tokens)]

        self.exact = {marker.text: marker for marker in reversed(markers + framing + controls) if marker.text.strip()}
        self.starters = [m.text.partition("{}")[0] for m in markers + framing if m.role in _STARTS_A_CALL]
        self._framing = {_loose(marker.text): marker for marker in framing}
        self._by_word: dict[str, list[Marker]] = defaultdict(list)
        for marker in markers:
            if tag := _TAG.fullmatch(marker.text.replace("{}", "x")):
                for spelling in _spellings(_word(tag["word"])):
                    self._by_word[spelling].append(marker)
        odd = sorted((text for text in self.exact if not _TAG.fullmatch(text.replace("{}", "x"))), key=len)
        self._odd = {_narrow(text): self.exact[text] for text in odd}
        self.odd_pattern = "|".join(map(_either_width, reversed(odd))) or "(?!)"
        """Markers that are not shaped like a tag."""
        self._odd_regex = re.compile(self.odd_pattern)
        self._identify = lru_cache(maxsize=1024)(self._nearest)

    def at(self, text: str, position: int) -> Tag | None:
        if odd := self._odd_regex.match(text, position):
            marker = self._odd[_narrow(odd[0])]
            return Tag(marker, position, odd.end(), wide=odd[0] != marker.text)
        tag = _TAG.match(text, position)
        if not tag:
            return None
        shape = tag[0]
        if tag["name"]:
            after = text[tag.end("name") : tag.end()].replace(tag["typed"] or "", "")
            shape = text[position : tag.start("name")] + "{}" + after
        if known := self._identify(shape, tag["word"]):
            marker, wide, malformed = known
            return Tag(marker, position, tag.end(), wide, malformed, (tag["name"] or "").strip(), tag["typed"] or "")
        token = _CONTROL_TOKEN.match(text, position)
        return Tag(Marker(token[0], "token"), position, token.end()) if token else None

    def _nearest(self, shape: str, word: str) -> tuple[Marker, bool, bool] | None:
        marker = self.exact.get(shape) or self._framing.get(_loose(shape)) or self._misspelt(shape, _word(word))
        if marker is None:
            return None
        wide = any(not char.isascii() and char not in marker.text + "▁" for char in shape)
        unbracketed = shape.translate(_bracket_table(marker.text))
        malformed = _narrow(unbracketed) != _narrow(marker.text) if wide else shape != marker.text
        return marker, wide, malformed

    def _misspelt(self, shape: str, word: str) -> Marker | None:
        word = dialects.MISNAMED.get(word, word)
        slashed = any(slash in shape.replace("\\_", "") for slash in "/／\\")
        candidates = [
            marker
            for spelling in _spellings(word)
            for marker in self._by_word.get(spelling, ())
            if ("{}" in marker.text) == ("{}" in shape)
            and ((marker.role == "close" and "/" not in marker.text) or slashed == ("/" in marker.text))
            and (marker.text[0] == shape[0] or len(word) >= _SHORTEST_MISSPELT_WORD or not shape.isascii())
        ]
        written = _features(shape)
        return min(candidates, key=lambda marker: _distance(word, written, marker), default=None)


_STARTS_A_CALL = ("open", "function", "header")


@lru_cache(maxsize=32)
def lexicon(declared: tuple[str, str] | None, tokens: tuple[str, ...]) -> Lexicon:
    return Lexicon(declared, tokens)


def _word(written: str) -> str:
    return re.sub("[^a-z]", "", written.lower())


def _spellings(word: str) -> list[str]:
    """Two words are one slip apart if dropping at most one letter from each makes them equal."""
    if len(word) < _SHORTEST_MISSPELT_WORD:
        return [word]
    return [word, *(word[:index] + word[index + 1 :] for index in range(len(word)))]


@lru_cache(maxsize=256)
def _features(shape: str) -> tuple[bool, ...]:
    narrow = _narrow(shape).replace(" ", "").upper()
    return "DSML" in narrow, "/" in narrow, "|" in narrow[:3], "|" in narrow[-2:], "▁" in narrow, shape[0] in "[［"


def _distance(word: str, written: tuple[bool, ...], marker: Marker) -> int:
    differences = sum(ours != theirs for ours, theirs in zip(written, _features(marker.text), strict=True))
    return differences + 2 * (word != _marker_word(marker.text))


@lru_cache(maxsize=256)
def _marker_word(text: str) -> str:
    return _word(text.replace("DSML", "").replace(" name=", ""))


def _narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


@lru_cache(maxsize=256)
def _bracket_table(marker: str) -> dict[int, str]:
    return {ord(char): marker[0] for char in _WIDE_LEFT} | {ord(char): marker[-1] for char in _WIDE_RIGHT}


def _loose(shape: str) -> str:
    angled = _narrow(shape.translate(_bracket_table("<>"))).replace(" ", "")
    return angled.lower() if angled.startswith("<") else angled


def _either_width(text: str) -> str:
    twins = (f"[{re.escape(c)}{chr(ord(c) + 0xFEE0)}]" if "!" <= c <= "~" and not c.isalnum() else None for c in text)
    return "".join(twin or re.escape(char) for twin, char in zip(twins, text, strict=True))
