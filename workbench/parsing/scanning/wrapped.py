"""This module reads for the scanner from an opening marker to its closer: nested wrappers, payloads, and flaws."""

import re
from dataclasses import dataclass

from workbench.formats.roles import Wrapper
from workbench.messages import say
from workbench.parsing.markers import LEFT, Tag
from workbench.parsing.payloads.shapes import OPENING_FENCE, PYTHON_LIST, missing_closer, read_payload
from workbench.parsing.pieces import Block, Flaw, Payload, Span
from workbench.parsing.source import NEARBY, WORD, Source

_BETWEEN_CALLS = re.compile(r"\s*+(?:[,;，；]\s*+(?=[{\[｛［\w]))?")
"""White space, and a comma or semicolon if something that may be a call follows it."""
_ANOTHER_CALL = re.compile(
    rf"""
      [{{｛] | [\[［] \s* [{{｛]        # A JSON object, or a list of them.
    | call:                            # Gemma's "call:pay".
    | {PYTHON_LIST}                    # "[pay("
    | [\w.]{{1,128}}+ \( \w*+ [=)]     # "pay(amount=" or "pay()"
    """,
    re.VERBOSE,
)
_JSON_CALL = re.compile(r"""\[?\s{0,8}\{\s{0,40}["']name["']""")
"""The start of '{"name"', perhaps in a list."""
_UNFINISHED_HEADER = re.compile(
    rf"""
    (?: [\w.:：-] | {LEFT} [^\s>\]]*+ [>\]] )*+   # A name and whole markers, as in "pay[ARGS]",
    \s*+
    (?: {LEFT} [^>\]\n]*+ | `{{1,2}} )?           # and then half a marker or half a fence.
    """,
    re.ASCII | re.VERBOSE,
)
_LOOKS_LIKE_ARGUMENTS = re.compile(r"[{}=]|\w\"?:\s?[\"\d]")
"""A brace, an equals sign, or a key with its value, as in 'amount": 5'."""
_STRAY_CLOSERS = ("function_end", "parameter_end", "value_end")


@dataclass(slots=True)
class _Frame:
    """A frame is a wrapper that is open. It is `filled` once it holds a payload."""

    wrapper: Wrapper
    opener: Span
    filled: bool = False


class Wrapped:
    """This reader builds the block that one opening marker begins.

    `_step`, and the methods whose result it returns, return True to read on and False to stop.
    """

    def __init__(self, source: Source, opener: Tag) -> None:
        assert opener.marker.wrapper
        self.source = source
        self.text = source.text
        self.opener = opener
        self.block = Block(opener.start, opener.end, opener.marker.wrapper.dialect, notes=list(opener.flaws()))
        self.frames = [_Frame(opener.marker.wrapper, (opener.start, opener.end))]

    def read(self) -> Block:
        """Returns the block. One with no payload is a marker that only words follow."""
        while self.frames and self._step():
            pass
        if self.block.payloads and self.block.payloads[-1].state != "open":
            self._note_missing_closers()
        return self.block

    def _note_missing_closers(self) -> None:
        for frame in reversed(self.frames):
            if not frame.wrapper.needs_closer:
                continue
            notes = missing_closer(self.source, frame.wrapper.closer, frame.opener, self.block.end)
            if not notes:  # A stop string on an inner closer takes the outer ones with it.
                break
            self.block.notes += notes

    def _step(self) -> bool:
        frame = self.frames[-1]
        position = self.source.skip_space(self.block.end)
        if position >= self.source.end:
            if not frame.filled:
                self._leave_open(position)
            return False
        if frame.filled and self._took_half_closer(position):
            return False
        tag = self.source.tag(position)
        if tag and self.source.is_half(tag) and tag.role != "close":
            return self._leave_open(position)
        if tag and tag.role in ("open", "close", *_STRAY_CLOSERS):
            self._marker(tag, frame)
            return True
        if frame.wrapper.needs_closer and (fence := OPENING_FENCE.match(self.text, position)):
            return self._fence(fence, frame)
        if frame.filled:
            position = _BETWEEN_CALLS.match(self.text, position).end()  # type: ignore[union-attr]
        may_be_payload = not frame.filled or tag or _ANOTHER_CALL.match(self.text, position)
        payload = read_payload(self.source, position) if may_be_payload else None
        if payload:
            return self._add(payload)
        return self._words(position, frame)

    def _marker(self, tag: Tag, frame: _Frame) -> None:
        self.block.end = tag.end
        self.block.notes += tag.flaws()
        wrapper = tag.marker.wrapper
        if wrapper is None:
            message = say("parser.closes_nothing", marker=tag.marker.text)
            self._note(Flaw("orphan_close_tag", "broken_tags", tag.start, tag.end, message))
        elif tag.role == "close" or (frame.filled and tag.marker.text == frame.wrapper.closer):
            self._close(tag)
        elif wrapper != frame.wrapper and len(self.frames) == 1 and frame.wrapper.needs_closer:
            self.frames.append(_Frame(wrapper, (tag.start, tag.end)))
        else:
            self._reopen(tag, wrapper, frame)

    def _reopen(self, tag: Tag, wrapper: Wrapper, frame: _Frame) -> None:
        """Takes an opener that comes while a wrapper is still open. At the text's end, it was meant as the closer."""
        span = (tag.start, tag.end)
        if not frame.filled:
            self._note(Flaw("malformed_tag", "broken_tags", *span, say("parser.opened_twice")))
        elif frame.wrapper.needs_closer:
            if tag.end >= self.source.end and len(self.frames) == 1:
                self._note_wrong_closer(tag, frame)
                self.frames.pop()
                return
            self.block.notes += missing_closer(self.source, frame.wrapper.closer, frame.opener, tag.start)
        self.frames[-1] = _Frame(wrapper, span)

    def _close(self, tag: Tag) -> None:
        """Ends the innermost open wrapper at this marker, and notes if it was empty or the marker is not its closer."""
        frame = self.frames.pop()
        if not frame.filled and (self.block.payloads or self._stands_alone(tag.end)):
            message = say("parser.empty_markers")
            self._add(Payload(frame.opener[0], tag.end, "words").refuse("schema_violation", message))
        if tag.marker.text == frame.wrapper.closer:
            return
        if self.frames and tag.marker.text == self.frames[-1].wrapper.closer:
            self.block.notes += missing_closer(self.source, frame.wrapper.closer, frame.opener, tag.start)
            self.frames.pop()
        elif tag.exact and frame.wrapper.closer:
            self._note_wrong_closer(tag, frame)

    def _note_wrong_closer(self, tag: Tag, frame: _Frame) -> None:
        message = say("parser.wrong_closer", closer=frame.wrapper.closer)
        self._note(Flaw("malformed_tag", "broken_tags", tag.start, tag.end, message))

    def _took_half_closer(self, position: int) -> bool:
        """Takes a closer in which the text ends, unless it may start another call. Returns whether it did."""
        wrapper = self.frames[-1].wrapper
        tail = self.text[position : min(self.source.end, position + NEARBY)]
        if tail == wrapper.closer or not wrapper.closer.startswith(tail):
            return False
        last = self.block.payloads[-1]
        nested = last.end < self.block.end or last.syntax == "XML"
        if nested and any(starter.startswith(tail) for starter in self.source.lexicon.starters):
            return False
        message = say("parser.half_closer", closer=wrapper.closer)
        self._note(Flaw("malformed_tag", "broken_tags", position, self.source.end, message))
        self.block.end = self.source.end
        self.frames.pop()
        return True

    def _fence(self, fence: re.Match[str], frame: _Frame) -> bool:
        after = self.source.tag(fence.end())
        if frame.filled and not (after and after.role == "close"):
            return False
        self._note(Flaw("code_fence", "code_fence", *fence.span(), say("parser.fence_inside")))
        self.block.end = fence.end()
        return True

    def _words(self, position: int, frame: _Frame) -> bool:
        """Reads text that is neither marker nor payload."""
        if self._ends_in_a_header(position, frame):
            if not (frame.filled and self.source.tag(position)):
                self._leave_open(position)
            return False
        following = self._next_wrapper_tag(position)
        closer = following if following and following.role == "close" else None
        if frame.filled:
            if closer is None or not frame.wrapper.needs_closer:
                return False
            return self._skip_prose(position, closer.start)
        markers_end = closer.end if closer else self.opener.end
        if not self._stands_alone(markers_end):
            return False
        call = _JSON_CALL.search(self.text, position, closer.start) if closer else None
        if call and call.start() > position:
            return self._skip_prose(position, call.start())
        end = following.start if following else position + len(self.source.line_after(position))
        payload = Payload(position, max(end, position + 1), "words")
        payload.refuse("schema_violation", say("parser.no_call_follows"))
        return self._add(payload)

    def _ends_in_a_header(self, position: int, frame: _Frame) -> bool:
        """Returns whether all the text from here on may be the start of a call that was cut."""
        if self.source.end > position + NEARBY:
            return False
        header = _UNFINISHED_HEADER.fullmatch(self.text, position, self.source.end)
        if not header:
            return False
        if frame.filled:
            return self._may_be_next_call(header[0])
        return self.text[position - 1] != " "

    def _next_wrapper_tag(self, position: int) -> Tag | None:
        limit = min(self.source.end, position + NEARBY)
        for tag in self.source.tags(position, limit):
            if tag.role in ("open", "close"):
                return tag
        return None

    def _may_be_next_call(self, tail: str) -> bool:
        if re.match(LEFT, tail):
            return True
        names_begun = (name for name in self.source.schemas if name.startswith(tail))
        return self.frames[-1].wrapper.needs_closer and any(names_begun)

    def _stands_alone(self, end: int) -> bool:
        """Returns whether the markers are on lines of their own, and not in a sentence."""
        return self.source.starts_line(self.opener.start) and not WORD.search(self.source.line_after(end))

    def _skip_prose(self, start: int, end: int) -> bool:
        """Steps over words between the markers. If they look like arguments, the call before them is refused."""
        if end <= start:
            return False
        words = self.text[start:end].rstrip()
        if self.block.payloads and _LOOKS_LIKE_ARGUMENTS.search(words):
            message = say("parser.maybe_part")
            self.block.payloads[-1].refuse("lenient_json", message, (start, start + len(words)))
        else:
            message = say("parser.words_inside")
            self._note(Flaw("prose_outside_call", "broken_tags", start, start + len(words), message))
        self.block.end = end
        return True

    def _leave_open(self, position: int) -> bool:
        payload = Payload(position, position, "words")
        payload.leave_open(len(self.text), say("parser.at_call_start"))
        self._add(payload)
        return False

    def _add(self, payload: Payload) -> bool:
        self.block.payloads.append(payload)
        self.block.end = payload.end
        for frame in self.frames:
            frame.filled = True
        return payload.state != "open"

    def _note(self, note: Flaw) -> None:
        self.block.notes.append(note)
