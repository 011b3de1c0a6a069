"""Reads calls step by step as a format's patterns say. It serves the formats that no built-in reader knows."""

import re
from html import unescape
from typing import Any

from workbench.formats.arguments import CDATA, Bracketed, Tagged
from workbench.formats.call_format import CallFormat
from workbench.formats.patterns import Markers, filled, is_marker, markers_in, shared_start
from workbench.messages import say
from workbench.parsing.payloads.shapes import bracketed_arguments, missing_closer, with_tail
from workbench.parsing.payloads.untyped import typed_argument
from workbench.parsing.pieces import Block, Flaw, Payload, WrittenCall, quoted
from workbench.parsing.scanning.matching import Followed, follow, steps
from workbench.parsing.source import NEARBY, WORD, Source
from workbench.types.schemas import Json

_TELLING_STEPS = 3


def first_steps(form: CallFormat) -> list[str]:
    """What a call may begin with. `{name}` is a tool's name."""
    return [steps(pattern)[0] for pattern in _openings(form)]


def _openings(form: CallFormat) -> list[str]:
    """The whole opening; and one after words, which a template may begin with its separator; and one cut short."""
    openings = [form.section.opener + form.each.opener]
    if form.separator.strip(" \n,;"):
        openings.append(form.separator + form.each.opener)
    if form.section.opener and markers_in(form.each.opener):
        openings.append(form.each.opener)
    return openings


def read_taught(source: Source, form: CallFormat, start: int) -> Block | None:
    """None if no call begins here."""
    for opening in _openings(form):
        head = follow(source, opening, start, source.schemas)
        if head.state != "differs" and _is_telling(source, form, start, head):
            return _Calls(source, form, start).read(head, opened=opening.startswith(form.section.opener))
    return None


def _is_telling(source: Source, form: CallFormat, start: int, head: Followed) -> bool:
    """Whether this much of an opening is a call, and not a word or two that happen to fit."""
    if any(map(is_marker, head.fixed)) or len(head.fixed) >= _TELLING_STEPS:
        return True
    after = source.skip_space(head.end)
    offered = head.slots.get("name") in source.schemas
    if head.matched and isinstance(form.arguments, Bracketed) and after < source.end:
        opens_reply = start < NEARBY and not WORD.search(source.text, 0, start)
        return source.text[after] == form.arguments.brackets.opener and bool(offered or head.fixed or opens_reply)
    return offered and source.starts_line(start)


class _Calls:
    def __init__(self, source: Source, form: CallFormat, start: int) -> None:
        self.source = source
        self.text = source.text
        self.form = form
        self.block = Block(start, start, form.name)

    def read(self, head: Followed, *, opened: bool) -> Block:
        following: Followed | None = head
        while following:
            self.block.notes += following.flaws
            if not following.matched:
                self._leave_open()
                break
            name = following.slots["name"]
            payload = self._arguments(name, following)
            self.block.payloads.append(payload)
            self.block.end = payload.end
            following = self._after(name, payload) if payload.state == "whole" else None
        if not opened and self.block.whole:
            message = say("parser.opener_missing", opener=self.form.section.opener.strip())
            self.block.notes.append(Flaw("orphan_close_tag", "broken_tags", self.block.start, head.end, message))
        return self.block

    def _arguments(self, name: str, head: Followed) -> Payload:
        arguments = self.form.arguments
        if isinstance(arguments, Tagged):
            return _TaggedArguments(self.source, self.form, arguments, name, head).read()
        payload = bracketed_arguments(self.source, name, head.name_span, head.end, arguments.syntax)
        # Where the format itself goes on, whatever else follows fails to match it.
        return payload if self.form.each.closer or self.form.section.closer else with_tail(self.source, payload)

    def _after(self, name: str, payload: Payload) -> Followed | None:
        """Takes a call's closers, and gives the head of the next call if one follows."""
        source = self.source
        form = self.form
        closed = self._take(filled(form.each.closer, name=name))
        if not closed.matched:
            cut_short = isinstance(form.arguments, Tagged) and len(closed.fixed) < _steps_to_end(form, form.arguments)
            self._unclosed(closed, payload, (*closed.rest, *steps(form.section.closer)), cut_short=cut_short)
            return None
        head = follow(source, form.separator + form.each.opener, closed.end, source.schemas)
        is_last = bool(form.section.closer) and follow(source, form.section.closer, closed.end).matched
        if head.matched or (head.state == "ended" and closed.end < source.end and not is_last):
            return head
        if head.fixed and not is_last:
            self._stuck(payload)
        elif not (closed := self._take(form.section.closer)).matched:
            self._unclosed(closed, payload, closed.rest, cut_short=False)
        elif form.end and self.text.startswith(form.end, closed.end):
            self.block.end += len(form.end)
        return None

    def _take(self, pattern: str) -> Followed:
        followed = follow(self.source, pattern, self.block.end)
        self.block.notes += followed.flaws
        self.block.end = followed.end
        return followed

    def _unclosed(self, closed: Followed, payload: Payload, rest: tuple[str, ...], *, cut_short: bool) -> None:
        """A call may lack its closing markers, but never the brackets that end its payload."""
        source = self.source
        block = self.block
        unfinished = cut_short or "}" in rest or "]" in rest
        closer = "".join(rest)
        ended = closed.state == "ended"
        closed_later = self.text.find(rest[-1], block.end, block.end + NEARBY) >= 0
        if ended and unfinished:
            payload.leave_open(len(self.text), say("parser.inside_call", name=quoted(payload.drafts[0].name)))
            block.end = payload.end
        elif ended and block.end < source.end:
            message = say("parser.half_closer", closer=closer)
            block.notes.append(Flaw("malformed_tag", "broken_tags", source.skip_space(block.end), source.end, message))
            block.end = source.end
        elif (
            unfinished
            or not self._is_apart()
            or (closed_later and not follow(source, _openings(self.form)[0], block.end).matched)
        ):
            self._stuck(payload)
        else:
            block.notes += missing_closer(source, closer, (block.start, payload.start), block.end)

    def _is_apart(self) -> bool:
        """What follows the call is no leftover of its arguments."""
        return not self.source.line_after(self.block.end).strip() or bool(self.source.tag(self.block.end))

    def _stuck(self, payload: Payload) -> None:
        self.block.end = _give_up(self.source, self.form, payload, self.block.end, say("parser.not_as_taught")).end

    def _leave_open(self) -> None:
        payload = Payload(self.block.end, self.block.end, "words").leave_open(
            len(self.text), say("parser.at_call_start")
        )
        self.block.payloads.append(payload)
        self.block.end = payload.end


def _steps_to_end(form: CallFormat, tagged: Tagged) -> int:
    """How much of a call's closer shows that no further argument follows."""
    return len(steps(shared_start(form.each.closer, tagged.around.opener))) + 1


def _give_up(source: Source, form: CallFormat, payload: Payload, position: int, message: str) -> Payload:
    """Refuses a call, up to the format's next closing marker or the end of the line."""
    position = source.skip_space(position)
    last = next(reversed(markers_in(form.each.closer + form.section.closer)), "\n")
    found = source.text.find(last, position)
    payload.end = found + len(last) if found >= 0 else len(source.text)
    return payload.refuse("malformed_tag", message, (position, min(payload.end, position + NEARBY)))


class _TaggedArguments:
    def __init__(self, source: Source, form: CallFormat, tagged: Tagged, name: str, head: Followed) -> None:
        self.source = source
        self.text = source.text
        self.form = form
        self.tagged = tagged
        self.name = source.tool_name(name)
        self.name_span = head.name_span
        self.position = head.end
        self.keys = source.properties(self.name)
        self.closing = filled(form.each.closer, name=name) or form.section.closer
        self.payload = Payload(head.name_span[0], head.end, "XML", ends_by_marker=True)

    def read(self) -> Payload:
        arguments: Json = {}
        while (opened := self._opener(self.position, later=bool(arguments))).matched:
            key = opened.slots["key"]
            closer = filled(self.tagged.around.closer, **opened.slots)
            if (end := self._value_end(opened.end, closer.strip())) is None:
                return self.payload.leave_open(len(self.text), say("parser.inside_key", key=quoted(key)))
            self.position = end + len(closer.strip())
            if self.text.startswith(closer.strip(), self.source.skip_space(self.position)) or self._folds(opened, end):
                return self._refuse(opened.end, say("parser.value_may_end_twice", key=quoted(key)))
            value = self._value(opened, closer, end)
            if arguments.setdefault(key, value) != value:
                return self._refuse(opened.end, say("parser.two_values", key=quoted(key)))
            self.payload.notes += opened.flaws
        if opened.state == "ended" and not self._closes(self.position):
            return self.payload.leave_open(len(self.text), say("parser.inside_call", name=quoted(self.name)))
        self.payload.end, self.payload.drafts = self.position, [WrittenCall(self.name, arguments, self.name_span)]
        return self.payload

    def _opener(self, position: int, *, later: bool = True) -> Followed:
        pattern = self.tagged.separator + self.tagged.around.opener if later else self.tagged.around.opener
        return follow(self.source, pattern, position, self.keys)

    def _closes(self, position: int) -> bool:
        closed = follow(self.source, self.closing, position)
        return closed.matched or len(closed.fixed) >= _steps_to_end(self.form, self.tagged)

    def _value_end(self, start: int, closer: str) -> int | None:
        """The first closer that the call's own syntax follows. Any other is part of the value."""
        if self.tagged.strings == "cdata" and self.text.startswith(CDATA.opener, start):
            start = found if (found := self.text.find(CDATA.closer, start)) >= 0 else len(self.text)
        while (end := self.text.find(closer, start)) >= 0:
            start = end + len(closer)
            twice = self.text.startswith(closer, self.source.skip_space(start))
            if twice or self._opener(start).matched or self._closes(start):
                return end
        return None

    def _folds(self, opened: Followed, end: int) -> bool:
        """Another argument opens inside this value, so its closer may be missing."""
        for step in re.compile(re.escape(steps(self.tagged.around.opener)[0])).finditer(self.text, opened.end, end):
            inner = self._opener(step.start(), later=False)
            if inner.matched and (inner.slots["key"] in self.keys or not self.keys):
                return True
        return False

    def _value(self, opened: Followed, closer: str, end: int) -> Any:
        opener = self.tagged.around.opener
        padding = Markers(opener[len(opener.rstrip()) :], closer[: len(closer) - len(closer.lstrip())])
        written = self.text[opened.end : end]
        if padding.opener == "\n" and written.startswith("\r\n"):
            padding = Markers(*(side.replace("\n", "\r\n") for side in padding))
        written = written.removeprefix(padding.opener).removesuffix(padding.closer)
        if self.tagged.strings == "cdata" and written.startswith(CDATA.opener) and written.endswith(CDATA.closer):
            return written[len(CDATA.opener) : -len(CDATA.closer)]
        written = unescape(written) if self.tagged.strings == "entities" else written
        is_text = opened.slots["type"] == dict(self.tagged.type_words)["string"] if "type" in opened.slots else None
        is_text = False if self.tagged.strings == "quoted" else is_text
        return typed_argument(written, self.source.schemas.get(self.name, {}), opened.slots["key"], is_text=is_text)

    def _refuse(self, position: int, message: str) -> Payload:
        return _give_up(self.source, self.form, self.payload, position, message)
