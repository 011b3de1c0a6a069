"""Recognises a marker at a position, also when it is misspelt, padded or full-width."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from workbench.formats import builtin
from workbench.formats.arguments import Bracketed
from workbench.formats.call_format import CallFormat
from workbench.formats.model_format import ModelFormat
from workbench.formats.patterns import markers_in
from workbench.formats.roles import Marker, Role, markers_of
from workbench.messages import say
from workbench.parsing.pieces import Flaw

_WIDE_LEFT = "＜〈《‹⟨【［〔〖"
_WIDE_RIGHT = "＞〉》›⟩】］〕〗"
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
            message = say("parser.wide_marker", marker=right)
            yield Flaw("fullwidth_symbols", "symbols", self.start, self.end, message, right)
        if self.malformed:
            message = say("parser.misspelt_marker", marker=right)
            yield Flaw("malformed_tag", "broken_tags", self.start, self.end, message, right)


class Lexicon:
    """The known markers, with those that a preset, a template or a model adds."""

    def __init__(self, declared: CallFormat | None, taught: ModelFormat, tokens: tuple[str, ...]) -> None:
        framing = _framing(taught)
        controls = (*builtin.CONTROL_TOKENS, *builtin.OTHER_TURNS, taught.end_of_turn, *tokens)
        markers = _call_markers(declared, taught, {marker.text for marker in framing})
        ending = [taught.reasoning.closer] if taught.reasoning else []
        everything = markers + framing + [Marker(text, "token") for text in (*controls, *ending)]

        self.exact = {marker.text: marker for marker in reversed(everything) if marker.text.strip()}
        self.starters = [m.text.partition("{}")[0] for m in markers + framing if m.role in _STARTS_A_CALL]
        """What only a call begins with."""
        arguments = taught.calls and taught.calls.arguments
        own_quote = [arguments.quote] if isinstance(arguments, Bracketed) and len(arguments.quote) > 1 else []
        self.string_tokens = (*own_quote, *builtin.STRING_TOKENS)
        # These are ordinary words or HTML once misspelt, so only their case, padding and width may vary.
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
        word = builtin.MISNAMED.get(word, word)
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
def lexicon(declared: CallFormat | None, taught: ModelFormat, tokens: tuple[str, ...]) -> Lexicon:
    return Lexicon(declared, taught, tokens)


def _framing(taught: ModelFormat) -> list[Marker]:
    markers = [Marker(text, "header") for text in builtin.HARMONY_HEADER] + [Marker(builtin.HARMONY_MESSAGE, "message")]
    for opener, closer in builtin.REASONING:
        markers += [Marker(opener, "think"), Marker(closer, "think_end")]
    if taught.reasoning:
        opener, closer = taught.reasoning
        own = markers_in(opener)
        markers += [Marker(opener, "think")] if own else []
        # A closer that ends other messages too says nothing where it stands alone.
        elsewhere = " ".join([taught.end_of_turn, *taught.answer])
        is_own = taught.opens_reasoning or (len(own) == 1 and closer not in elsewhere)
        markers += [Marker(closer, "think_end")] if is_own else []
    return markers


def _call_markers(declared: CallFormat | None, taught: ModelFormat, framing: set[str]) -> list[Marker]:
    """A format's own wrappers outrank the built-in ones. A marker that also frames other turns opens no call."""
    known = [marker for form in builtin.FORMATS for marker in markers_of(form) if marker.text not in framing]
    shared = {*framing, taught.end_of_turn, *markers_in(" ".join([*taught.answer, taught.after_reasoning]))}
    own = [*markers_of(declared)] if declared else []
    own += [marker for marker in markers_of(taught.calls) if marker.text not in shared] if taught.calls else []
    pairs = {marker.wrapper[1:] for marker in known if marker.wrapper}
    first = [marker for marker in own if marker.wrapper and marker.wrapper[1:] not in pairs]
    by_text: dict[str, Marker] = {}
    for marker in first + known + own:
        by_text.setdefault(marker.text, marker)
    return [*by_text.values()]


@lru_cache(maxsize=64)
def beginnings(texts: tuple[str, ...]) -> tuple[frozenset[str], int]:
    """Every start of these texts, the whole ones included, and the length of the longest."""
    return frozenset(text[:length] for text in texts for length in range(1, len(text) + 1)), max(map(len, texts))


def is_ordinary_word(written: str) -> bool:
    """Whether a tag that was taken for a marker is another word, such as <tool>, and no mere slip."""
    return _word(written) in builtin.MISNAMED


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
