"""This module recognises a marker at a position, also when it is misspelt, padded or full-width."""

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
from workbench.formats.roles import Marker, Role, Wrapper, markers_of
from workbench.messages import say
from workbench.parsing.pieces import Flaw

_WIDE_LEFT = "＜〈《‹⟨【［〔〖"
_WIDE_RIGHT = "＞〉》›⟩】］〕〗"
LEFT = rf"[<\[{_WIDE_LEFT}]"
TAG_START = rf"{LEFT}(?=[ |｜/／\\]{{0,6}}[A-Za-z])"
"""A left bracket that a letter follows, perhaps after bars or slashes: "<t", "</t", "<|t"."""
_PAD = r"[ |｜/／\\]{0,6}"
_TAG = re.compile(
    rf"""
    (?: {LEFT}{{1,2}} | (?=/?tool_call>) )            # "<", which "tool_call>" may have lost.
    {_PAD} (?: (?i:DSML) {_PAD} )?                    # "/", or DeepSeek's "｜DSML｜".
    (?P<word>                                         # Up to five parts, as in "tool_calls_section_begin",
        [A-Za-z]{{1,30}}+
        (?: (?: [_＿▁:-]{{1,2}}
              | \\_                                   # also with Markdown's escape,
              | (?<=[Tt]ool) [ ] (?=[Cc]all)          # or as "tool call".
            )
            [A-Za-z]{{1,30}}+
        ){{0,4}}
    )
    (?: (?:[ ]name)? [ ]? [=＝] [ ]? ["'“]?           # '=pay' or ' name="pay"',
        (?P<name> [^\s"'”<>＜＞【】] [^\n"'”<>＜＞【】]{{0,127}}+ ) ["'”]?
        (?P<typed> [ ]string=["“] (?:true|false) ["”] )?   # and then ' string="true"'.
    )?
    (?: {_PAD} (?P<right> [>\]{_WIDE_RIGHT}] ) | [|｜/]{{0,2}} )   # "|>", which may be missing.
    """,
    re.VERBOSE,
)
_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁:.-]{2,40}[|｜]>")
"""Any token of the usual form, such as "<|im_end|>"."""
_SHORTEST_MISSPELT_WORD = 6
_STARTS_A_CALL = ("open", "function", "header")
_FULL_WIDTH_OFFSET = 0xFEE0
"""The distance in Unicode from an ASCII sign to its full-width twin."""


class _Features(NamedTuple):
    """These traits tell apart the markers of different formats that have the same word."""

    has_dsml: bool
    has_slash: bool
    opens_with_bar: bool
    closes_with_bar: bool
    has_low_block: bool
    """The marker has "▁", which DeepSeek writes between words."""
    is_square: bool


class Tag(NamedTuple):
    """A tag is a marker as it was written, at its place in a text."""

    marker: Marker
    start: int
    end: int
    wide: bool = False
    """It was written with a full-width or other non-ASCII sign that the marker does not have."""
    malformed: bool = False
    name: str = ""
    """The tool's or parameter's name inside the marker, such as "pay" in "<function=pay>"."""
    typed: str = ""
    """DSML's `string` attribute."""

    @property
    def role(self) -> Role:
        return self.marker.role

    @property
    def exact(self) -> bool:
        return not (self.wide or self.malformed)

    def flaws(self) -> Iterator[Flaw]:
        """Yields a flaw for each way in which the marker was not written exactly."""
        correct = self.marker.text.replace("{}", self.name)
        if self.wide:
            message = say("parser.wide_marker", marker=correct)
            yield Flaw("fullwidth_symbols", "symbols", self.start, self.end, message, correct)
        if self.malformed:
            message = say("parser.misspelt_marker", marker=correct)
            yield Flaw("malformed_tag", "broken_tags", self.start, self.end, message, correct)


class Lexicon:
    """A lexicon holds the known markers, with those that a preset, a template or a model adds.

    `declared` is the call format that the preset spells out. `taught` is what was learnt from the model's chat
    template. `tokens` are further control tokens of the model.
    """

    def __init__(self, declared: CallFormat | None, taught: ModelFormat, tokens: tuple[str, ...]) -> None:
        framing = _framing(taught)
        call_markers = _call_markers(declared, taught, {marker.text for marker in framing})
        everything = call_markers + framing + _control_markers(taught, tokens)

        self.exact = {marker.text: marker for marker in reversed(everything) if marker.text.strip()}
        """Each marker by its exact text. Of two with the same text, the earlier in `everything` wins."""
        starting = [marker for marker in call_markers + framing if marker.role in _STARTS_A_CALL]
        self.starters = [marker.text.partition("{}")[0] for marker in starting]
        """The markers that can begin a call, each cut off before the place for a name."""
        self.string_tokens = _string_tokens(taught)
        # These are ordinary words or HTML once misspelt, so only their case, padding and width may vary.
        self._framing = {_loose(marker.text): marker for marker in framing}
        self._by_word = _by_spelling(call_markers)

        # `_TAG` cannot find a marker that is not shaped like a tag, so those are matched by their own text.
        non_tags = [text for text in self.exact if not _TAG.fullmatch(text.replace("{}", "x"))]
        non_tags.sort(key=len)
        self._non_tags = {_narrow(text): self.exact[text] for text in non_tags}
        # "(?!)" never matches, whereas an empty pattern would match everywhere.
        self.non_tag_pattern = "|".join(map(_either_width, reversed(non_tags))) or "(?!)"
        """This matches any marker that is not shaped like a tag, the longest first."""
        self._non_tag_regex = re.compile(self.non_tag_pattern)
        self._cached_nearest = lru_cache(maxsize=1024)(self._nearest)

    def at(self, text: str, position: int) -> Tag | None:
        """Returns the marker that begins exactly at a position, if one does."""
        if non_tag := self._non_tag_regex.match(text, position):
            marker = self._non_tags[_narrow(non_tag[0])]
            return Tag(marker, position, non_tag.end(), wide=non_tag[0] != marker.text)
        tag = _TAG.match(text, position)
        if not tag:
            return None
        shape = tag[0]
        if tag["name"]:
            after = text[tag.end("name") : tag.end()].replace(tag["typed"] or "", "")
            shape = text[position : tag.start("name")] + "{}" + after
        if known := self._cached_nearest(shape, tag["word"]):
            marker, wide, malformed = known
            name = (tag["name"] or "").strip()
            return Tag(marker, position, tag.end(), wide, malformed, name, tag["typed"] or "")
        token = _CONTROL_TOKEN.match(text, position)
        return Tag(Marker(token[0], "token"), position, token.end()) if token else None

    def _nearest(self, shape: str, word: str) -> tuple[Marker, bool, bool] | None:
        """Returns the marker that a tag stands for, whether it is full-width, and whether it is malformed.

        `shape` is the tag as written, with "{}" in place of its name.
        """
        marker = self.exact.get(shape) or self._framing.get(_loose(shape)) or self._misspelt(shape, _word(word))
        if marker is None:
            return None
        wide = any(not char.isascii() and char not in marker.text + "▁" for char in shape)
        if wide:
            # Width is a flaw of its own, so the tag is malformed only if it differs in something else too.
            with_right_brackets = shape.translate(_bracket_table(marker.text))
            malformed = _narrow(with_right_brackets) != _narrow(marker.text)
        else:
            malformed = shape != marker.text
        return marker, wide, malformed

    def _misspelt(self, shape: str, word: str) -> Marker | None:
        """Returns the nearest marker whose word is at most one typing slip away.

        A tag's word is its name in lower case and with letters only, such as "toolcall" for "</Tool_Call>".
        """
        word = builtin.MISNAMED.get(word, word)
        slashed = any(slash in shape.replace("\\_", "") for slash in "/／\\")
        candidates = []
        for spelling in _spellings(word):
            for marker in self._by_word.get(spelling, ()):
                name_agrees = ("{}" in marker.text) == ("{}" in shape)
                is_slashless_closer = marker.role == "close" and "/" not in marker.text
                slash_agrees = is_slashless_closer or slashed == ("/" in marker.text)
                # A short word in another kind of ASCII bracket is ordinary text.
                bracket_agrees = (
                    marker.text[0] == shape[0] or len(word) >= _SHORTEST_MISSPELT_WORD or not shape.isascii()
                )
                if name_agrees and slash_agrees and bracket_agrees:
                    candidates.append(marker)
        written = _features(shape)
        return min(candidates, key=lambda marker: _distance(word, written, marker), default=None)


@lru_cache(maxsize=32)
def lexicon(declared: CallFormat | None, taught: ModelFormat, tokens: tuple[str, ...]) -> Lexicon:
    """Returns the lexicon for these formats. It is cached, because building one compiles patterns."""
    return Lexicon(declared, taught, tokens)


def _control_markers(taught: ModelFormat, tokens: tuple[str, ...]) -> list[Marker]:
    """Returns the markers of control tokens, which have no place in a reply's text."""
    texts = [*builtin.CONTROL_TOKENS, *builtin.OTHER_TURNS, taught.end_of_turn, *tokens]
    if taught.reasoning:
        texts.append(taught.reasoning.closer)
    return [Marker(text, "token") for text in texts]


def _by_spelling(markers: list[Marker]) -> dict[str, list[Marker]]:
    """Returns the markers that are shaped like a tag, under each spelling of their word."""
    by_spelling: dict[str, list[Marker]] = defaultdict(list)
    for marker in markers:
        if tag := _TAG.fullmatch(marker.text.replace("{}", "x")):
            for spelling in _spellings(_word(tag["word"])):
                by_spelling[spelling].append(marker)
    return by_spelling


def _without_dialect(wrapper: Wrapper) -> tuple[str, str, bool]:
    """Returns what makes two wrappers the same, whichever format they come from."""
    return wrapper.opener, wrapper.closer, wrapper.needs_closer


def _string_tokens(taught: ModelFormat) -> tuple[str, ...]:
    """Returns the tokens that models use as quotes, with the template's own first."""
    arguments = taught.calls.arguments if taught.calls else None
    if isinstance(arguments, Bracketed) and len(arguments.quote) > 1:
        return (arguments.quote, *builtin.STRING_TOKENS)
    return builtin.STRING_TOKENS


def _framing(taught: ModelFormat) -> list[Marker]:
    """Returns the markers of message headers and of reasoning."""
    markers = [Marker(text, "header") for text in builtin.HARMONY_HEADER]
    markers.append(Marker(builtin.HARMONY_MESSAGE, "message"))
    for opener, closer in builtin.REASONING:
        markers += [Marker(opener, "think"), Marker(closer, "think_end")]
    if taught.reasoning:
        opener, closer = taught.reasoning
        opening_markers = markers_in(opener)
        if opening_markers:
            markers.append(Marker(opener, "think"))
        # A closer that ends other messages too says nothing where it stands alone.
        elsewhere = " ".join([taught.end_of_turn, *taught.answer])
        only_ends_reasoning = len(opening_markers) == 1 and closer not in elsewhere
        if taught.opens_reasoning or only_ends_reasoning:
            markers.append(Marker(closer, "think_end"))
    return markers


def _call_markers(declared: CallFormat | None, taught: ModelFormat, framing: set[str]) -> list[Marker]:
    """Returns the markers of calls, each text once.

    A format's own wrappers outrank the built-in ones. A marker that also frames other turns opens no call.
    """
    built_in: list[Marker] = []
    for form in builtin.FORMATS:
        built_in += [marker for marker in markers_of(form) if marker.text not in framing]
    around_answers = markers_in(" ".join([*taught.answer, taught.after_reasoning]))
    shared = {*framing, taught.end_of_turn, *around_answers}
    added: list[Marker] = []
    if declared:
        added += markers_of(declared)
    if taught.calls:
        added += [marker for marker in markers_of(taught.calls) if marker.text not in shared]
    built_in_pairs = {_without_dialect(marker.wrapper) for marker in built_in if marker.wrapper}
    new_wrappers = [
        marker for marker in added if marker.wrapper and _without_dialect(marker.wrapper) not in built_in_pairs
    ]
    by_text: dict[str, Marker] = {}
    for marker in new_wrappers + built_in + added:
        by_text.setdefault(marker.text, marker)
    return [*by_text.values()]


class Beginnings(NamedTuple):
    prefixes: frozenset[str]
    longest: int


@lru_cache(maxsize=64)
def beginnings(texts: tuple[str, ...]) -> Beginnings:
    """Returns every start of these texts, the whole ones included, and the length of the longest."""
    prefixes = frozenset(text[:length] for text in texts for length in range(1, len(text) + 1))
    return Beginnings(prefixes, longest=max(map(len, texts)))


def is_ordinary_word(written: str) -> bool:
    """Returns whether a tag that was taken for a marker is another word, such as <tool>, and no mere slip."""
    return _word(written) in builtin.MISNAMED


def _word(written: str) -> str:
    return re.sub("[^a-z]", "", written.lower())


def _spellings(word: str) -> list[str]:
    """Returns a word and its forms with one letter less. Two words that share a form are one slip apart."""
    if len(word) < _SHORTEST_MISSPELT_WORD:
        return [word]
    return [word, *(word[:index] + word[index + 1 :] for index in range(len(word)))]


@lru_cache(maxsize=256)
def _features(shape: str) -> _Features:
    narrow = _narrow(shape).replace(" ", "").upper()
    return _Features(
        has_dsml="DSML" in narrow,
        has_slash="/" in narrow,
        opens_with_bar="|" in narrow[:3],
        closes_with_bar="|" in narrow[-2:],
        has_low_block="▁" in narrow,
        is_square=shape[0] in "[［",
    )


def _distance(word: str, written: _Features, marker: Marker) -> int:
    """Returns how far a tag is from a marker: one for each trait that differs, and two for another word."""
    differences = sum(ours != theirs for ours, theirs in zip(written, _features(marker.text), strict=True))
    if word != _marker_word(marker.text):
        differences += 2
    return differences


@lru_cache(maxsize=256)
def _marker_word(text: str) -> str:
    return _word(text.replace("DSML", "").replace(" name=", ""))


def _narrow(text: str) -> str:
    """Returns the text with ASCII characters in place of their full-width twins."""
    return unicodedata.normalize("NFKC", text)


@lru_cache(maxsize=256)
def _bracket_table(marker: str) -> dict[int, str]:
    """Returns a table for `str.translate` that turns wide brackets into this marker's own."""
    return {ord(char): marker[0] for char in _WIDE_LEFT} | {ord(char): marker[-1] for char in _WIDE_RIGHT}


def _loose(shape: str) -> str:
    """Returns a shape in a form that ignores its width, its padding and, between angle brackets, its case."""
    angled = _narrow(shape.translate(_bracket_table("<>"))).replace(" ", "")
    return angled.lower() if angled.startswith("<") else angled


def _either_width(text: str) -> str:
    """Returns a pattern for a text in which each ASCII sign may be full-width."""
    pattern = ""
    for char in text:
        if "!" <= char <= "~" and not char.isalnum():
            twin = chr(ord(char) + _FULL_WIDTH_OFFSET)
            pattern += f"[{re.escape(char)}{twin}]"
        else:
            pattern += re.escape(char)
    return pattern
