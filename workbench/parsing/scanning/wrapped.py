"""Reads from an opening marker to its closer: nested wrappers, the payloads in them, and what is amiss."""

import re
from dataclasses import dataclass

from workbench.formats.roles import Wrapper
from workbench.messages import say
from workbench.parsing.markers import LEFT, Tag
from workbench.parsing.payloads.shapes import OPENING_FENCE, PYTHON_LIST, missing_closer, read_payload
from workbench.parsing.pieces import Block, Flaw, Payload, Span
from workbench.parsing.source import NEARBY, WORD, Source

_BETWEEN_CALLS = re.compile(r"\s*+(?:[,;，；]\s*+(?=[{\[｛［\w]))?")
_ANOTHER_CALL = re.compile(rf"[{{｛]|[\[［]\s*[{{｛]|call:|{PYTHON_LIST}|[\w.]{{1,128}}+\(\w*+[=)]")
_JSON_CALL = re.compile(r"""\[?\s{0,8}\{\s{0,40}["']name["']""")
_UNFINISHED_HEADER = re.compile(rf"(?:[\w.:：-]|{LEFT}[^\s>\]]*+[>\]])*+\s*+(?:{LEFT}[^>\]\n]*+|`{{1,2}})?", re.ASCII)
_STRAY_CLOSERS = ("function_end", "parameter_end", "value_end")


@dataclass(slots=True)
class _Frame:
    wrapper: Wrapper
    opener: Span
    filled: bool = False


class Wrapped:
    def __init__(self, source: Source, opener: Tag) -> None:
        assert opener.marker.wrapper
        self.source = source
        self.text = source.text
        self.opener = opener
        self.block = Block(opener.start, opener.end, opener.marker.wrapper.dialect, notes=list(opener.flaws()))
        self.frames = [_Frame(opener.marker.wrapper, (opener.start, opener.end))]

    def read(self) -> Block:
        """A block with no payload is a marker that only words follow."""
        while self.frames and self._step():
            pass
        # A stop string on an inner closer takes the outer ones with it.
        for frame in reversed(self.frames):
            if not frame.wrapper.needs_closer or not self.block.payloads or self.block.payloads[-1].state == "open":
                continue
            if not (notes := missing_closer(self.source, frame.wrapper.closer, frame.opener, self.block.end)):
                break
            self.block.notes += notes
        return self.block

    def _step(self) -> bool:
        frame = self.frames[-1]
        position = self.source.skip_space(self.block.end)
        if position >= self.source.end:
            return not frame.filled and self._leave_open(position)
        if frame.filled and self._half_closer(position):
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
        if (not frame.filled or tag or _ANOTHER_CALL.match(self.text, position)) and (
            payload := read_payload(self.source, position)
        ):
            return self._add(payload)
        return self._words(position, frame)

    def _marker(self, tag: Tag, frame: _Frame) -> None:
        self.block.end = tag.end
        self.block.notes += tag.flaws()
        wrapper = tag.marker.wrapper
        if wrapper is None:
            self._note(
                Flaw(
                    "orphan_close_tag",
                    "broken_tags",
                    tag.start,
                    tag.end,
                    say("parser.closes_nothing", marker=tag.marker.text),
                )
            )
        elif tag.role == "close" or (frame.filled and tag.marker.text == frame.wrapper.closer):
            self._close(tag)
        elif wrapper != frame.wrapper and len(self.frames) == 1 and frame.wrapper.needs_closer:
            self.frames.append(_Frame(wrapper, (tag.start, tag.end)))
        else:
            self._reopen(tag, wrapper, frame)

    def _reopen(self, tag: Tag, wrapper: Wrapper, frame: _Frame) -> None:
        span = (tag.start, tag.end)
        if not frame.filled:
            self._note(Flaw("malformed_tag", "broken_tags", *span, say("parser.opened_twice")))
        elif frame.wrapper.needs_closer:
            if tag.end >= self.source.end and len(self.frames) == 1:
                self._note(
                    Flaw("malformed_tag", "broken_tags", *span, say("parser.wrong_closer", closer=frame.wrapper.closer))
                )
                self.frames.pop()
                return
            self.block.notes += missing_closer(self.source, frame.wrapper.closer, frame.opener, tag.start)
        self.frames[-1] = _Frame(wrapper, span)

    def _close(self, tag: Tag) -> None:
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
            self._note(
                Flaw(
                    "malformed_tag",
                    "broken_tags",
                    tag.start,
                    tag.end,
                    say("parser.wrong_closer", closer=frame.wrapper.closer),
                )
            )

    def _half_closer(self, position: int) -> bool:
        """The text ends inside the closer that is due, and that cannot be the start of another call."""
        wrapper = self.frames[-1].wrapper
        rest = self.text[position : min(self.source.end, position + NEARBY)]
        if rest == wrapper.closer or not wrapper.closer.startswith(rest):
            return False
        nested = self.block.payloads[-1].end < self.block.end or self.block.payloads[-1].syntax == "XML"
        if nested and any(starter.startswith(rest) for starter in self.source.lexicon.starters):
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
        """Text that is neither marker nor payload."""
        limit = min(self.source.end, position + NEARBY)
        header = _UNFINISHED_HEADER.fullmatch(self.text, position, limit) if limit == self.source.end else None
        if header and (self._may_be_next_call(header[0]) if frame.filled else self.text[position - 1] != " "):
            following = self.source.tag(position)
            return not (following and frame.filled) and self._leave_open(position)
        following = next((tag for tag in self.source.tags(position, limit) if tag.role in ("open", "close")), None)
        closer = following if following and following.role == "close" else None
        if frame.filled:
            return closer is not None and frame.wrapper.needs_closer and self._skip_prose(position, closer.start)
        if not self._stands_alone(closer.end if closer else self.opener.end):
            return False
        if closer and (call := _JSON_CALL.search(self.text, position, closer.start)) and call.start() > position:
            return self._skip_prose(position, call.start())
        end = following.start if following else position + len(self.source.line_after(position))
        message = say("parser.no_call_follows")
        return self._add(Payload(position, max(end, position + 1), "words").refuse("schema_violation", message))

    def _may_be_next_call(self, rest: str) -> bool:
        begun = (name for name in self.source.schemas if name.startswith(rest))
        return bool(re.match(LEFT, rest)) or (self.frames[-1].wrapper.needs_closer and any(begun))

    def _stands_alone(self, end: int) -> bool:
        """The markers are on lines of their own, not in a sentence."""
        return self.source.starts_line(self.opener.start) and not WORD.search(self.source.line_after(end))

    def _skip_prose(self, start: int, end: int) -> bool:
        if end <= start:
            return False
        words = self.text[start:end].rstrip()
        if self.block.payloads and re.search(r"[{}=]|\w\"?:\s?[\"\d]", words):
            message = say("parser.maybe_part")
            self.block.payloads[-1].refuse("lenient_json", message, (start, start + len(words)))
        else:
            message = say("parser.words_inside")
            self._note(Flaw("prose_outside_call", "broken_tags", start, start + len(words), message))
        self.block.end = end
        return True

    def _leave_open(self, position: int) -> bool:
        self._add(Payload(position, position, "words").leave_open(len(self.text), say("parser.at_call_start")))
        return False

    def _add(self, payload: Payload) -> bool:
        self.block.payloads.append(payload)
        self.block.end = payload.end
        for frame in self.frames:
            frame.filled = True
        return payload.state != "open"

    def _note(self, note: Flaw) -> None:
        self.block.notes.append(note)
