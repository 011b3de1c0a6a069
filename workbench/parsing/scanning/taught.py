"""This module reads calls step by step, as a format's patterns say.

The scanner uses it for the formats that no built-in reader knows.
"""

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
"""An opening with no marker counts as a call once this many of its fixed words and signs have matched."""


def first_steps(form: CallFormat) -> list[str]:
    """Returns what a call may begin with. `{name}` stands for a tool's name."""
    return [steps(pattern)[0] for pattern in _openings(form)]


def _openings(form: CallFormat) -> list[str]:
    """Returns the patterns that may open a call.

    The first is the full opening. The second begins with the separator, which a template may write between words and a
    call. The third lacks the section's opener. Not every format has the last two.
    """
    openings = [form.section.opener + form.each.opener]
    if form.separator.strip(" \n,;"):
        openings.append(form.separator + form.each.opener)
    if form.section.opener and markers_in(form.each.opener):
        openings.append(form.each.opener)
    return openings


def read_taught(source: Source, form: CallFormat, start: int) -> Block | None:
    """Returns the calls that begin at `start`, or None if none does."""
    for opening in _openings(form):
        head = follow(source, opening, start, source.schemas)
        if head.state != "differs" and _is_telling(source, form, start, head):
            return _Calls(source, form, start).read(head, opened=opening.startswith(form.section.opener))
    return None


def _is_telling(source: Source, form: CallFormat, start: int, head: Followed) -> bool:
    """Returns whether this much of an opening is a call, and not a word or two that happen to fit."""
    if any(map(is_marker, head.fixed)) or len(head.fixed) >= _TELLING_STEPS:
        return True
    after = source.skip_space(head.end)
    offered = head.slots.get("name") in source.schemas
    if head.matched and isinstance(form.arguments, Bracketed) and after < source.end:
        opens_reply = start < NEARBY and not WORD.search(source.text, 0, start)
        return source.text[after] == form.arguments.brackets.opener and bool(offered or head.fixed or opens_reply)
    return offered and source.starts_line(start)


class _Calls:
    """This reader builds the block for a run of calls. A call's head is its opening, up to its arguments."""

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
        if self.form.each.closer or self.form.section.closer:
            return payload
        return with_tail(self.source, payload)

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
        next_is_cut = head.state == "ended" and closed.end < source.end and not is_last
        if head.matched or next_is_cut:
            return head
        if head.fixed and not is_last:
            self._stuck(payload)
        else:
            self._close_section(payload)
        return None

    def _close_section(self, payload: Payload) -> None:
        closed = self._take(self.form.section.closer)
        if not closed.matched:
            self._unclosed(closed, payload, closed.rest, cut_short=False)
        elif self.form.end and self.text.startswith(self.form.end, closed.end):
            self.block.end += len(self.form.end)

    def _take(self, pattern: str) -> Followed:
        followed = follow(self.source, pattern, self.block.end)
        self.block.notes += followed.flaws
        self.block.end = followed.end
        return followed

    def _unclosed(self, closed: Followed, payload: Payload, missing: tuple[str, ...], *, cut_short: bool) -> None:
        """Judges a call whose closer lacks the `missing` steps.

        A call may lack its closing markers, but never the brackets that end its payload. `cut_short` is whether too
        little of the closer came to show that no further argument follows.
        """
        source = self.source
        block = self.block
        unfinished = cut_short or "}" in missing or "]" in missing
        closer = "".join(missing)
        ended = closed.state == "ended"
        if ended and unfinished:
            payload.leave_open(len(self.text), say("parser.inside_call", name=quoted(payload.drafts[0].name)))
            block.end = payload.end
        elif ended and block.end < source.end:
            message = say("parser.half_closer", closer=closer)
            block.notes.append(Flaw("malformed_tag", "broken_tags", source.skip_space(block.end), source.end, message))
            block.end = source.end
        elif unfinished or not self._is_apart() or self._is_closed_later(missing[-1]):
            self._stuck(payload)
        else:
            block.notes += missing_closer(source, closer, (block.start, payload.start), block.end)

    def _is_apart(self) -> bool:
        """Returns whether what follows the call is no leftover of its arguments."""
        return not self.source.line_after(self.block.end).strip() or bool(self.source.tag(self.block.end))

    def _is_closed_later(self, closer: str) -> bool:
        """Returns whether the closer comes a little further on, and no other call begins here to own it."""
        end = self.block.end
        if self.text.find(closer, end, end + NEARBY) < 0:
            return False
        whole_opening = _openings(self.form)[0]
        return not follow(self.source, whole_opening, end).matched

    def _stuck(self, payload: Payload) -> None:
        """Refuses a call that stops following the format, and moves the block's end past it."""
        _give_up(self.source, self.form, payload, self.block.end, say("parser.not_as_taught"))
        self.block.end = payload.end

    def _leave_open(self) -> None:
        payload = Payload(self.block.end, self.block.end, "words")
        payload.leave_open(len(self.text), say("parser.at_call_start"))
        self.block.payloads.append(payload)
        self.block.end = payload.end


def _steps_to_end(form: CallFormat, tagged: Tagged) -> int:
    """Returns how many steps of a call's closer show that no further argument follows."""
    return len(steps(shared_start(form.each.closer, tagged.around.opener))) + 1


def _give_up(source: Source, form: CallFormat, payload: Payload, position: int, message: str) -> Payload:
    """Refuses a call, up to the format's next closing marker or the end of the line."""
    position = source.skip_space(position)
    closers = markers_in(form.each.closer + form.section.closer)
    last = closers[-1] if closers else "\n"
    last_at = source.text.find(last, position)
    payload.end = last_at + len(last) if last_at >= 0 else len(source.text)
    return payload.refuse("malformed_tag", message, (position, min(payload.end, position + NEARBY)))


class _TaggedArguments:
    """This reader builds the payload of one call whose arguments each stand between markers."""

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
            bare_closer = closer.strip()
            end = self._value_end(opened.end, bare_closer)
            if end is None:
                return self.payload.leave_open(len(self.text), say("parser.inside_key", key=quoted(key)))
            self.position = end + len(bare_closer)
            closes_twice = self.text.startswith(bare_closer, self.source.skip_space(self.position))
            if closes_twice or self._folds(opened, end):
                return self._refuse(opened.end, say("parser.value_may_end_twice", key=quoted(key)))
            value = self._value(opened, closer, end)
            if arguments.setdefault(key, value) != value:
                return self._refuse(opened.end, say("parser.two_values", key=quoted(key)))
            self.payload.notes += opened.flaws
        if opened.state == "ended" and not self._closes(self.position):
            return self.payload.leave_open(len(self.text), say("parser.inside_call", name=quoted(self.name)))
        self.payload.end = self.position
        self.payload.drafts = [WrittenCall(self.name, arguments, self.name_span)]
        return self.payload

    def _opener(self, position: int, *, later: bool = True) -> Followed:
        """Follows the opener of an argument. Any `later` than the first has the separator before it."""
        pattern = self.tagged.separator + self.tagged.around.opener if later else self.tagged.around.opener
        return follow(self.source, pattern, position, self.keys)

    def _closes(self, position: int) -> bool:
        closed = follow(self.source, self.closing, position)
        return closed.matched or len(closed.fixed) >= _steps_to_end(self.form, self.tagged)

    def _value_end(self, start: int, closer: str) -> int | None:
        """Returns where the closer that ends a value begins, or None if the text ends first.

        A closer counts only if more of the call's own syntax follows it. Any other is part of the value.
        """
        if self.tagged.strings == "cdata" and self.text.startswith(CDATA.opener, start):
            cdata_end = self.text.find(CDATA.closer, start)
            start = cdata_end if cdata_end >= 0 else len(self.text)
        while (end := self.text.find(closer, start)) >= 0:
            start = end + len(closer)
            twice = self.text.startswith(closer, self.source.skip_space(start))
            if twice or self._opener(start).matched or self._closes(start):
                return end
        return None

    def _folds(self, opened: Followed, end: int) -> bool:
        """Returns whether another argument opens inside this value, so that its closer may be missing."""
        first_step = re.compile(re.escape(steps(self.tagged.around.opener)[0]))
        for step in first_step.finditer(self.text, opened.end, end):
            inner = self._opener(step.start(), later=False)
            if inner.matched and (inner.slots["key"] in self.keys or not self.keys):
                return True
        return False

    def _value(self, opened: Followed, closer: str, end: int) -> Any:
        """Returns an argument's value, without the white space and escapes that the format adds."""
        opener = self.tagged.around.opener
        space_after_opener = opener[len(opener.rstrip()) :]
        space_before_closer = closer.removesuffix(closer.lstrip())
        padding = Markers(space_after_opener, space_before_closer)
        written = self.text[opened.end : end]
        if padding.opener == "\n" and written.startswith("\r\n"):
            padding = Markers(*(side.replace("\n", "\r\n") for side in padding))
        written = written.removeprefix(padding.opener).removesuffix(padding.closer)
        if self.tagged.strings == "cdata" and written.startswith(CDATA.opener) and written.endswith(CDATA.closer):
            return written[len(CDATA.opener) : -len(CDATA.closer)]
        if self.tagged.strings == "entities":
            written = unescape(written)
        parameters = self.source.schemas.get(self.name, {})
        return typed_argument(written, parameters, opened.slots["key"], is_text=self._is_text(opened))

    def _is_text(self, opened: Followed) -> bool | None:
        """Returns whether the format says that a value is plain text, or None if it does not say."""
        if self.tagged.strings == "quoted":
            return False
        if "type" in opened.slots:
            return opened.slots["type"] == dict(self.tagged.type_words)["string"]
        return None

    def _refuse(self, position: int, message: str) -> Payload:
        return _give_up(self.source, self.form, self.payload, position, message)
