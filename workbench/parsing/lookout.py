"""This module watches a streaming reply for the `Sieve`.

It spots the first thing that may be a call, or the token that ends the turn.
"""

import re
from enum import Enum, auto
from functools import lru_cache

from workbench.formats.builtin import ARGUMENT_KEYS, BOOKKEEPING_KEYS, END_TOKENS, ENVELOPE_KEYS, NAME_KEYS
from workbench.formats.model_format import ModelFormat
from workbench.parsing.markers import LEFT, Tag, beginnings
from workbench.parsing.payloads.strings import QUOTE
from workbench.parsing.placement import container_of
from workbench.parsing.reply import Rules
from workbench.parsing.scanning.scanner import foreign_format
from workbench.parsing.source import NEARBY

_HALF_TAG = re.compile(
    r"""
    [<＜【〈]{1,2} [ ]? [|｜/]{0,2}
    [A-Za-z0-9_▁:|｜=.-]{0,60}              # "<tool_c", "<function=pay"
    (?: [ ] (?:n|na|nam|name=?["\w.-]{0,80}) )?   # '<invoke name="pay'
    """,
    re.VERBOSE,
)
_KEY_END = rf"{QUOTE}?\s?[:：]"
_MAY_BE_A_CALL = re.compile(
    rf"""
    (?: [\[［{{｛\s,，]                                                      # Only the keys of a call so far,
      | {QUOTE}? (?:{"|".join(ENVELOPE_KEYS)}) {_KEY_END} \s*+ (?=[\[{{])   # as in '{{"function": ',
      | {QUOTE}? (?:{"|".join(NAME_KEYS)}) {_KEY_END} \s*+ {QUOTE}? (?P<name>[\w.:-]*+) {QUOTE}?
      | {QUOTE}? (?:{"|".join(BOOKKEEPING_KEYS)}) {_KEY_END} \s*+ {QUOTE}? [\w.:-]*+ {QUOTE}?
    )*+
    (?: (?P<arguments> {QUOTE}? (?:{"|".join(ARGUMENT_KEYS)}) {_KEY_END} | \] )
      | {QUOTE}? \w*+ {QUOTE}? \s? [:：]? \s*+ \Z                            # or the text ends inside a key.
    )
    """,
    re.VERBOSE,
)
_MAY_OPEN_A_NAME = r'\{(?=\s*+(?:\Z|"(?:\w*+\Z|name")))'
"""The brace of '{"name"', or of a text that stops before its first key is whole."""
_FENCE_HEAD = re.compile(r"`{3,}+[\w+-]{0,20}+\s*+")
_SPACE = re.compile(r"\s*+")
_JSON_SYNTAX = re.compile(r'["\\{}\[\]]')
_PAYLOAD_STARTS = tuple("{[<`｛［＜【")
_STRIPPED_CALL_HEADERS = ("to=functions.", "commentary to=", "assistant to=", "assistantcommentary", "tool_call>")


class _Sighting(Enum):
    """A sighting is what a closer look at one character shows."""

    WORDS = auto()
    UNDECIDED = auto()
    CALL = auto()


class _JsonEnd:
    """Finds where a JSON value closes, as its text goes by in pieces."""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escaped_at = -1
        self._seen_chars = 0

    def within(self, piece: str) -> int | None:
        """Takes the next piece, and returns the offset in it at which the value has closed, if it has."""
        for mark in _JSON_SYNTAX.finditer(piece):
            place = self._seen_chars + mark.start()
            if place == self._escaped_at:
                continue
            if mark[0] == "\\":
                self._escaped_at = place + 1
            elif mark[0] == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += 1 if mark[0] in "{[" else -1
                if not self._depth:
                    return mark.end()
        self._seen_chars += len(piece)
        return None


class Lookout:
    """A lookout says how much of the text that the sieve holds back can go out to the client.

    It is shown that text again each time it grows, without the part that has gone out already.
    """

    def __init__(self, rules: Rules) -> None:
        self.holds_the_rest = rules.call_required
        """Once this is True, nothing more goes out until the reply has ended."""
        self._rules = rules
        self._lexicon = rules.lexicon
        self._names = tuple(tool["function"]["name"] for tool in rules.tools or [])
        self._line = ""
        """The part of the current line that has been set free: it tells how the rest is meant."""
        self._has_words = False
        self._in_code = False
        self._json_end = None if rules.schema is None else _JsonEnd()
        taught = rules.taught
        ends = (*END_TOKENS, taught.end_of_turn, taught.answer.closer, *rules.special_tokens)
        self._end_tokens = tuple(filter(None, ends))
        markers = (*self._lexicon.exact, *self._end_tokens)
        # Without its last character, a marker gives only the beginnings that are still unfinished.
        self._halves, self._longest = beginnings(tuple(marker[:-1] for marker in markers))
        self._line_starts, self._reply_starts = _unmarked_starts(rules.taught, self._names)
        self._triggers = _triggers(markers, self._reply_starts)

    def free_length(self, held: str) -> int:
        """Returns how much of the held text can go out."""
        if not self._has_words and self._awaits_json(held):
            self.holds_the_rest = True
        if self.holds_the_rest:
            return 0
        text = self._line + held
        start = len(self._line)
        end = self._first_doubt(text, start)
        # Words after the JSON that was asked for may have to be taken off.
        if self._json_end and (json_chars := self._json_end.within(text[start:end])):
            self.holds_the_rest = True
            return json_chars
        self._has_words = self._has_words or bool(text[start:end].strip())
        self._line = text[max(0, end - NEARBY) : end].rpartition("\n")[2]
        return end - start

    def is_half_a_marker(self, text: str, position: int) -> bool:
        """Returns whether the text, from this position to its end, may grow into a marker."""
        remaining = len(text) - position
        if remaining <= self._longest and text[position:] in self._halves:
            return True
        return remaining <= NEARBY and bool(_HALF_TAG.fullmatch(text, position))

    def _awaits_json(self, held: str) -> bool:
        """Returns whether JSON was asked for and the text opens with something else, which may have to go."""
        return self._rules.schema is not None and not held.lstrip().startswith(tuple('{["'))

    def _first_doubt(self, text: str, start: int) -> int:
        """Returns the first position from `start` on that may be more than words, or else the text's end."""
        position = start
        while True:
            at = text.find("`", position) if self._in_code else self._next_trigger(text, position)
            if at < 0:
                return len(text)
            is_first = not self._has_words and _SPACE.fullmatch(text, start, at) is not None
            sighting, position = self._look(text, at, is_first=is_first)
            if sighting is not _Sighting.WORDS:
                self.holds_the_rest = sighting is _Sighting.CALL
                return start if is_first else at

    def _next_trigger(self, text: str, position: int) -> int:
        """Returns the index of the next character that needs a closer look, or -1 if there is none."""
        trigger = self._triggers.search(text, position)
        return trigger.end() - 1 if trigger else -1

    def _look(self, text: str, at: int, *, is_first: bool) -> tuple[_Sighting, int]:
        """Returns what begins here, and where to go on from if it is only words.

        `is_first`, here and below, is whether only white space comes before this place in the answer.
        """
        if text[at] == "`":
            return self._look_at_ticks(text, at, is_first=is_first)
        if self._is_last_token(text, at):
            return _Sighting.UNDECIDED, at
        if not self._names:
            return _Sighting.WORDS, at + 1
        sighting = self._look_for_a_call(text, at, is_first=is_first)
        if sighting is not _Sighting.WORDS and not is_first and self._is_quoted(text, at):
            sighting = _Sighting.WORDS
        return sighting, at + 1

    def _is_last_token(self, text: str, position: int) -> bool:
        """Returns whether there is nothing but end tokens from here on. The last may be unfinished."""
        while text.startswith(self._end_tokens, position):
            token = next(token for token in self._end_tokens if text.startswith(token, position))
            position = _past_space(text, position + len(token))
        remaining = len(text) - position
        if not remaining:
            return True
        return remaining <= self._longest and text[position:] in beginnings(self._end_tokens).prefixes

    def _look_at_ticks(self, text: str, at: int, *, is_first: bool) -> tuple[_Sighting, int]:
        """Looks at a backtick, which may begin inline code, or open or close a fence."""
        if not self._names:
            return _Sighting.WORDS, at + 1
        head = _FENCE_HEAD.match(text, at)
        # The text ends in one or two backticks, which may yet become a fence.
        if not head and text[at : at + 3] in ("`", "``"):
            return _Sighting.UNDECIDED, at
        if not head:
            inline = self._look_for_a_call(text, at + 1, is_first=True) if is_first else _Sighting.WORDS
            return inline, at + 1
        starts_line = not _line_before(text, at).strip()
        if self._in_code and starts_line:
            self._in_code = False
            ticks = len(head[0]) - len(head[0].lstrip("`"))
            return _Sighting.WORDS, at + ticks
        if head.end() == len(text):
            return _Sighting.UNDECIDED, at
        if not starts_line and "\n" not in head[0]:
            return _Sighting.WORDS, head.end()
        if self._in_code:
            self._in_code = False
            return _Sighting.WORDS, at + len("```")
        sighting = self._look_for_a_call(text, head.end(), is_first=is_first, is_fenced=True)
        self._in_code = sighting is _Sighting.WORDS
        return sighting, head.end()

    def _look_for_a_call(self, text: str, at: int, *, is_first: bool, is_fenced: bool = False) -> _Sighting:
        if self.is_half_a_marker(text, at):
            return _Sighting.UNDECIDED
        if tag := self._lexicon.at(text, at):
            return self._look_after_marker(text, tag)
        if not is_first and is_fenced:
            return _Sighting.WORDS
        if not is_first and _line_before(text, at).strip():
            return self._look_at_json(text, at, is_first=False) if text[at] == "{" else _Sighting.WORDS
        starts = self._reply_starts if is_first else self._line_starts
        if text.startswith(starts, at):
            return _Sighting.CALL
        if text[at : at + NEARBY] in beginnings(starts).prefixes:
            return _Sighting.UNDECIDED
        return self._look_at_json(text, at, is_first=is_first)

    def _look_after_marker(self, text: str, tag: Tag) -> _Sighting:
        if tag.role not in ("open", "function", "header"):
            return _Sighting.WORDS
        is_opener_after_words = tag.role == "open" and bool(_line_before(text, tag.start).strip())
        if tag.exact and not is_opener_after_words:
            return _Sighting.CALL
        after = _past_space(text, tag.end)
        names = (*self._names, "call:", "function")
        if tag.name in self._names or text.startswith(names, after):
            return _Sighting.CALL
        if after == len(text) or text[after : after + NEARBY] in beginnings(names).prefixes:
            return _Sighting.UNDECIDED
        # A marker that is not exact may be ordinary XML, as in <tools><item>.
        if not tag.exact and text[after] == "<" and not self._lexicon.at(text, after):
            return _Sighting.UNDECIDED if self.is_half_a_marker(text, after) else _Sighting.WORDS
        is_inline_code = text[after] == "`" and text[max(0, tag.start - 1)] == "`"
        return _Sighting.CALL if text.startswith(_PAYLOAD_STARTS, after) and not is_inline_code else _Sighting.WORDS

    def _look_at_json(self, text: str, at: int, *, is_first: bool) -> _Sighting:
        """Looks at JSON with no opening marker. After words, it is a call only if a closing marker follows it."""
        match = _MAY_BE_A_CALL.match(text, at) if text[at] in "{[｛［" else None
        if not match or match.end() - at > NEARBY:
            return _Sighting.WORDS
        if not match["arguments"]:
            return _Sighting.UNDECIDED
        name = match["name"]
        if name is None:
            return _Sighting.CALL if is_first else _Sighting.WORDS
        is_for_a_tool = name in self._names or name.removeprefix("functions.") in self._names
        return _Sighting.CALL if is_for_a_tool else _Sighting.WORDS

    def _is_quoted(self, text: str, at: int) -> bool:
        """Returns whether the words before this place on its line put it in code, a quotation or a list item."""
        line = _line_before(text, at)
        return bool(line.strip()) and (line.count("`") % 2 == 1 or container_of(line, "") is not None)


def _past_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _line_before(text: str, at: int) -> str:
    return text[max(0, at - NEARBY) : at].rpartition("\n")[2]


@lru_cache(maxsize=32)
def _unmarked_starts(taught: ModelFormat, names: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns what a call with no opening marker begins with: on any line, and as the whole reply."""
    on_any_line = list(_STRIPPED_CALL_HEADERS)
    as_reply = ["call:"]
    for name in names:
        on_any_line += [f"{name}<", f"{name}\n<", f"{name}[ARGS]"]
        for lead in ("", "[", "[\n", "functions."):
            as_reply += [lead + name + sign for sign in "({:"]
    if foreign := foreign_format(taught):
        first_call = foreign.start.lstrip()
        later_call = foreign.separator.strip(" \n,;") + foreign.start
        for lead in (first_call, later_call):
            on_any_line.append(lead)
            if not lead.endswith("{"):
                on_any_line += [lead + name for name in names]
    line_starts = tuple(start for start in on_any_line if len(start) > 1)
    return line_starts, (*line_starts, *as_reply)


@lru_cache(maxsize=32)
def _triggers(markers: tuple[str, ...], starts: tuple[str, ...]) -> re.Pattern[str]:
    """Returns a pattern for the characters that need a closer look. Each is the last character of its match."""
    anywhere = {marker[0] for marker in markers if not marker[0].isalnum() and not marker[0].isspace()}
    first_on_a_line = {"{", "｛", *(text[0] for text in (*markers, *starts) if not text[0].isspace())}
    in_any_place = rf"{LEFT}|{_MAY_OPEN_A_NAME}|[`{_as_class(anywhere)}]"
    at_line_start = rf"^[ \t]*+[{_as_class(first_on_a_line)}]"
    return re.compile(f"{in_any_place}|{at_line_start}", re.MULTILINE)


def _as_class(chars: set[str]) -> str:
    """Returns the characters as they are written between a pattern's square brackets."""
    return re.escape("".join(sorted(chars)))
