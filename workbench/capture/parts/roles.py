"""This module gives a paste its parts. It picks the reply among the candidates, and lays the user's roles over all."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from workbench.capture.facts.strings import unquoted
from workbench.capture.facts.vocabulary import CUES
from workbench.capture.parts.blocks import Span
from workbench.capture.parts.cues import (
    LINES,
    OPENS_JSON,
    SESSION_PROMPTS,
    TURNS,
    ends_in_a_loop,
    has_markup,
    is_a_loop,
    is_a_report,
    is_no_reply,
    is_prose,
    label_in,
)
from workbench.capture.parts.shapes import Landmarks
from workbench.capture.parts.walk import Stretch
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.types.ticket import Role, TicketPart

_MOST_TRIED = 60
"""At most so many stretches are tried as the reply, and as many quotations within a line."""
_LONG_CHARS = 600
"""A paste that is longer than this, and stops in mid-sentence, may be a reply that broke off."""
_SEARCHED_CHARS = 20_000
_LEAST_ECHO_CHARS = 8
_NEXT_LINE_CHARS = 20
_QUOTES = '`"'
_QUOTED_MARKUP = re.compile(
    r"""
    ```([^`\n]++)```                                    # ```Sure!<|end|>```
    | `([^`\n]*[ "][^`\n]*)`                            # `Sure thing!<|end|>`
    | `(<[^`\n]*</[^`\n]*)`                             # `<function=ls></function>`
    | (?<!`) (<(?:\w{1,30})> [^`]{8,2000}? </\w{1,30}>) # <tool_call>...</tool_call>
    """,
    re.VERBOSE,
)
_QUOTATION = re.compile(r'"([^"\n]*+)" | `([^`\n]*+)` | “([^“”\n]*+)”', re.VERBOSE)
_REPLY_ELEMENT = re.compile(r"<(content|text|output)> (?P<text>[^<]++) </\1>", re.VERBOSE)  # <text>Hello</text>
_PRINTED_OBJECT = re.compile(r"[A-Z][\w.]*+ \( \s*+ \w++= | [a-z_]++=[\[A-Z]", re.VERBOSE)  # Reply(id= or parts=[
_DOTTED_NAME = re.compile(r"[a-z_]{2}\.[a-z_]{3}")  # response.usage
_INLINE_CODE = re.compile(r"`[^`\n]*`")


class _Candidate(NamedTuple):
    span: Span
    is_proven: bool
    is_faulty: bool
    is_reasoning: bool = False


class Shown(NamedTuple):
    """These are the parts of a paste, and among them the reply that is judged and the reasoning printed beside it."""

    parts: list[TicketPart]
    reply: TicketPart | None
    reasoning: TicketPart | None


def parts_of(text: str, stretches: Sequence[Stretch], given: Mapping[Span, Role]) -> list[TicketPart]:
    """Returns the parts of a paste, with the roles that the user has `given`. Only they can have named a reply yet."""
    parts = [_part(each.role, (each.start, each.end), guessed=each.guessed) for each in _joined(stretches)]
    for (start, end), role in given.items():
        part = TicketPart(role=role, start=start, end=end, by_user=True, digest=digest_of(text[start:end]))
        parts = _laid_over(parts, part)
    return _without_blanks(text, parts)


def with_the_reply(
    text: str, stretches: Sequence[Stretch], parts: list[TicketPart], landmarks: Landmarks, prompts: Sequence[str]
) -> Shown:
    """Returns the parts with the replies among them, and the one to judge. `prompts` are the request's texts."""
    shown_prompts = [text[part.start : part.end] for part in parts if part.role == "prompt"]
    finder = _ReplyFinder(text, landmarks, [*prompts, *shown_prompts][-_MOST_TRIED:])
    settled = [(part.start, part.end) for part in parts if part.by_user]
    candidates = [each for each in finder.candidates(stretches) if not _overlaps_any(each.span, settled)]
    found = [_part("prompt", span) for span in finder.echoes if not _overlaps_any(span, settled)]
    found += [_part("reply", each.span) for each in candidates if each.is_proven and each.is_faulty]
    reasoning = next((_part("reply", each.span) for each in candidates if each.is_reasoning), None)
    candidates = [each for each in candidates if not each.is_reasoning]
    reply = None
    if candidates:
        # A reporter who shows several replies is asking about the broken one.
        best = max(candidates, key=lambda each: (each.is_faulty, is_prose(text[slice(*each.span)]), each.is_proven))
        reply = _part("reply", best.span, guessed=not best.is_proven)
    for part in filter(None, [*found, reasoning, reply]):
        parts = _laid_over(parts, part)
    return Shown(_without_blanks(text, parts), reply, reasoning)


def _without_blanks(text: str, parts: Sequence[TicketPart]) -> list[TicketPart]:
    return [part for part in parts if part.by_user or text[part.start : part.end].strip("`> \n")]


def digest_of(words: str) -> str:
    return hashlib.sha256(words.encode()).hexdigest()[:12]


class _ReplyFinder:
    """This finds the stretches that may be the reply. `echoes` are those that turned out to repeat the prompt."""

    def __init__(self, text: str, landmarks: Landmarks, prompts: Sequence[str]) -> None:
        self.echoes: list[Span] = []
        self._text = text
        self._landmarks = landmarks
        self._prompts = [unquoted(prompt.strip()) for prompt in prompts if len(prompt.strip()) >= _LEAST_ECHO_CHARS]
        self._is_alone = not landmarks.facts and not landmarks.requests

    def candidates(self, stretches: Sequence[Stretch]) -> list[_Candidate]:
        if self._is_wholly_a_reply(stretches):
            return [_Candidate((0, len(self._text)), is_proven=False, is_faulty=True)]
        tried = islice(self._passages(stretches), _MOST_TRIED)
        found = [candidate for stretch in tried if (candidate := self._weighed(stretch))]
        return found or list(islice(chain(self._quotations(stretches), self._stuck_lines(stretches)), 1))

    def _is_wholly_a_reply(self, stretches: Sequence[Stretch]) -> bool:
        """Says whether the paste is a broken reply with no report around it."""
        text = self._text
        has_a_frame = any(self._is_a_frame(each) for each in stretches if not each.is_set_apart)
        is_shown = any(each.is_set_apart for each in stretches) and not self._opens_markup(stretches[0])
        if not self._is_alone or has_a_frame or is_shown or is_a_report(text, wary=True) or TURNS["asking"].match(text):
            return False
        may_have_broken_off = len(text) > _LONG_CHARS or CUES["dangling"].search(text[-20:])
        if may_have_broken_off and stops_mid_sentence(text) and is_prose(text):
            return True
        return has_markup(_INLINE_CODE.sub("", text)) or is_a_loop(text)

    def _is_a_frame(self, stretch: Stretch) -> bool:
        """Says whether a stretch belongs to a report around a reply, as a label or the reporter's terminal does."""
        is_a_terminal = LINES["shell"].match(self._text, stretch.start, stretch.end)
        return bool(stretch.label or stretch.role in ("log", "error") or is_a_terminal)

    def _passages(self, stretches: Sequence[Stretch]) -> Iterator[Stretch]:
        """Yields the candidates that are worth weighing. One without a fence goes on until the reporter speaks."""
        at = 0
        while at < len(stretches):
            stretch = stretches[at]
            at += 1
            follows_code = at > 1 and stretches[at - 2].role == "code"
            stands_out = stretch.label or stretch.is_set_apart or follows_code or self._opens_markup(stretch)
            if not stretch.is_candidate or not stands_out:
                continue
            while at < len(stretches) and self._goes_on(stretch, stretches[at]):
                stretch = replace(stretch, end=stretches[at].end)
                at += 1
            yield stretch

    def _opens_markup(self, stretch: Stretch) -> bool:
        opening = self._text[stretch.start : stretch.start + 80].lstrip()
        opens = bool(OPENS_JSON.match(opening)) or opening.startswith(("<", "["))
        return stretch.is_candidate and (opens or is_a_loop(self._words(stretch)))

    def _goes_on(self, passage: Stretch, following: Stretch) -> bool:
        if passage.is_set_apart or following.is_set_apart or not following.is_candidate or following.label:
            return False
        opening = self._text[passage.start]
        closing = self._text[passage.end - 1]
        if opening in _QUOTES:
            return closing != opening
        is_closed = closing in "}]>" and not self._opens_markup(following)
        heads_a_log = self._landmarks.facts.touch(following.end, following.end + _NEXT_LINE_CHARS)
        if is_closed or (heads_a_log and not self._text.startswith("\n\n", following.end)):
            return False
        is_the_reporters = passage.label and passage.label.role == "reply" and self._is_said(passage)
        return not is_the_reporters and not is_a_report(self._words(following), wary=self._is_alone)

    def _is_said(self, stretch: Stretch) -> bool:
        opening = self._text[stretch.start : min(stretch.end, stretch.start + _LONG_CHARS)]
        is_announced = stretch.label is not None and stretch.label.is_explicit
        return not stretch.is_set_apart and is_a_report(opening, wary=self._is_alone or not is_announced)

    def _weighed(self, stretch: Stretch) -> _Candidate | None:
        label = stretch.label
        if stretch.role == "code" or (label and label.role == "code"):
            return None
        span = self._without_echo(stretch)
        written = self._text[span[0] : span[1]]
        words = unquoted(written)
        is_shown = stretch.is_set_apart or words != written
        if not words.strip() or is_no_reply(words) or _PRINTED_OBJECT.match(words):
            return None
        if not is_shown and self._is_said(stretch):
            return None
        if label and label.is_reasoning:
            is_printed = stretch.is_set_apart and is_prose(words)
            return _Candidate(span, is_proven=True, is_faulty=False, is_reasoning=True) if is_printed else None
        is_faulty = has_markup(words if is_shown else _INLINE_CODE.sub("", words)) or is_a_loop(words)
        if not label or label.role != "reply":
            follows_a_request = self._landmarks.requests.touch(0, span[0]) and not label and is_shown
            is_likely = is_faulty or (follows_a_request and is_prose(words)) or self._is_bare_json(span)
            return _Candidate(span, False, is_faulty) if is_likely and not stretch.is_among_logs else None
        if is_faulty or OPENS_JSON.match(words):
            return _Candidate(span, label.is_explicit, is_faulty)
        if stretch.is_among_logs and stretch.is_set_apart and not self._is_on_its_labels_line(span):
            return None
        if self._is_alone and not (is_prose(words) and (is_shown or (label.is_explicit and stops_mid_sentence(words)))):
            return None
        return _Candidate(span, label.is_explicit, is_faulty=False)

    def _is_bare_json(self, span: Span) -> bool:
        """Says whether the paste opens with JSON that is no request and no response."""
        return span[0] == 0 and bool(OPENS_JSON.match(self._text))

    def _is_on_its_labels_line(self, span: Span) -> bool:
        start, _ = span
        before = self._text[max(0, start - 200) : start].rstrip(" ")
        return before.endswith((":", "：")) or before.rstrip().rpartition("\n")[2].startswith(SESSION_PROMPTS)

    def _without_echo(self, stretch: Stretch) -> Span:
        """Returns the span of a candidate without a prompt that a program printed before the reply."""
        words = self._words(stretch).lstrip()
        start = stretch.end - len(words)
        echo = max((len(prompt) for prompt in self._prompts if words.startswith(prompt)), default=0)
        if TURNS["asking"].match(words):
            echo = max((turn.end() for turn in TURNS["answering"].finditer(words)), default=len(words))
        if echo:
            self.echoes.append((start, start + echo))
        rest = words[echo:].lstrip()
        is_a_cell = self._text[max(0, start - 2) : start].startswith("|")
        start = stretch.end - len(rest)
        if is_a_cell:
            rest = rest.rstrip("| ")
        elif rest.startswith('"') and rest.endswith('",'):  # It is one field out of some JSON.
            rest = rest.removesuffix(",")
        return start, start + len(rest)

    def _quotations(self, stretches: Sequence[Stretch]) -> Iterator[_Candidate]:
        """Yields what the reporter quotes within a sentence."""
        for stretch in islice((each for each in stretches if each.role in ("words", "log")), _MOST_TRIED):
            end = min(stretch.end, stretch.start + _SEARCHED_CHARS)
            is_said = stretch.role == "words"
            for quote in islice(CUES["quoting"].finditer(self._text, stretch.start, end), _MOST_TRIED):
                # Each alternative of a pattern holds the quoted words in a group of its own.
                span = quote.span(quote.lastindex or 0)
                words = quote[quote.lastindex or 0]
                is_name = (words.isascii() and " " not in words) or _DOTTED_NAME.search(words)
                is_evidence = self._landmarks.facts.touch(*span)
                if self._is_quoted_as_a_reply(span[0]) and not (
                    is_name or is_evidence or is_a_report(words, wary=True)
                ):
                    yield _Candidate(span, is_proven=False, is_faulty=False)
            for quote in islice(_QUOTED_MARKUP.finditer(self._text, stretch.start, end), 3):
                if is_said and has_markup(quote[quote.lastindex or 0]):
                    yield _Candidate(quote.span(quote.lastindex or 0), is_proven=False, is_faulty=True)
            element = _REPLY_ELEMENT.search(self._text, stretch.start, end)
            if element and not self._is_alone:
                yield _Candidate(element.span("text"), is_proven=True, is_faulty=False)

    def _stuck_lines(self, stretches: Sequence[Stretch]) -> Iterator[_Candidate]:
        """Yields a last line or a quotation that ends in a loop. A log repeats whole lines, and never within one."""
        for stretch in islice((each for each in stretches if each.is_candidate), _MOST_TRIED):
            if stretch.role not in ("words", "log"):
                continue
            last_line = max(stretch.start, self._text.rfind("\n", stretch.start, stretch.end) + 1)
            spans = [(last_line, stretch.end)]
            if stretch.role == "words":
                quotes = _QUOTATION.finditer(
                    self._text, stretch.start, min(stretch.end, stretch.start + _SEARCHED_CHARS)
                )
                spans += [quote.span(quote.lastindex or 0) for quote in islice(quotes, _MOST_TRIED)]
            for start, end in spans:
                if ends_in_a_loop(self._text[start:end]):
                    yield _Candidate((start, end), is_proven=False, is_faulty=True)

    def _is_quoted_as_a_reply(self, start: int) -> bool:
        """Says whether the mark before `start` opens a quotation, and the words before it name nothing else."""
        before = self._text[max(0, start - _LONG_CHARS) : start].rpartition("\n")[2]
        label = label_in(before[:-1])
        return before.count(before[-1]) % 2 == 1 and (label is None or label.role == "reply")

    def _words(self, stretch: Stretch) -> str:
        return self._text[stretch.start : stretch.end]


def _part(role: Role, span: Span, *, guessed: bool = False) -> TicketPart:
    return TicketPart(role=role, start=span[0], end=span[1], guessed=guessed)


def _joined(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Returns the stretches with neighbours of one role as one, unless a fence is between them."""
    joined: list[Stretch] = []
    for stretch in stretches:
        last = joined[-1] if joined else None
        if last and last.role == stretch.role and stretch.start - last.end < len("\n```\n"):
            last.end = stretch.end
            last.guessed = last.guessed and stretch.guessed
        else:
            joined.append(replace(stretch))
    return joined


def _laid_over(parts: Sequence[TicketPart], top: TicketPart) -> list[TicketPart]:
    """Returns the parts with one more, which takes its span from the others."""
    before = [part for part in parts if part.start < top.start]
    after = [part for part in parts if part.end > top.end]
    if before and before[-1].end > top.start:
        before[-1] = before[-1].model_copy(update={"end": top.start})
    if after and after[0].start < top.end:
        after[0] = after[0].model_copy(update={"start": top.end})
    return [*before, top, *after]


def _overlaps_any(span: Span, others: Sequence[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)
