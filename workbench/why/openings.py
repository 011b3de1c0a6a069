"""This module writes how a reply begins for each choice, and what stands before it: a prefill, or a thought."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from workbench.backends.protocol import Rendered
from workbench.backends.scoring import Opening, squeezed
from workbench.formats.builtin import REASONING
from workbench.formats.call_format import CallFormat
from workbench.formats.model_format import ModelFormat
from workbench.formats.patterns import Markers
from workbench.formats.thinking_switch import closed_thought
from workbench.types.diagnosis import Call
from workbench.why.values import NO_CALL

_NAME = "ToolNameGoesHere"
_CALL_START = re.compile(r"[<\[{]|```")
_LONGEST_LEAD = 80
"""No format has more characters than this between a call's start and the name of its tool."""


@dataclass(frozen=True)
class Shape:
    """A shape is what stands around the name in a call: `<tool_call>{"name": "` and `"`."""

    lead: str
    delimiter: str
    marker: str
    """The start of the lead that makes a reply a call. It is empty where only the whole name does."""
    decline: str = ""

    def openings(self, names: Mapping[str, str]) -> Iterator[Opening]:
        """Yields an opening for each name as it is written, which maps to its choice."""
        for name, choice in names.items():
            written = json.dumps(name, ensure_ascii=False)[1:-1] if self.lead.endswith('"') else name
            # The delimiter tells `get` from `get_all`.
            text = self.lead + written + self.delimiter
            yield Opening(choice=choice, text=text, marker=self.marker or text)
        if self.decline:
            yield Opening(choice=NO_CALL, text=self.decline, marker=self.marker or self.decline)


def shape_of(form: CallFormat) -> Shape:
    lead, _, after = form.write([Call(name=_NAME, arguments={})]).partition(_NAME)
    decline = form.section.opener + "]" if form.decline else ""
    has_marker = bool(form.opener) and form.opener in lead
    marker = lead[: lead.index(form.opener) + len(form.opener)] if has_marker else _bare_marker(lead)
    return Shape(lead, after.lstrip()[:1], marker, decline)


def _bare_marker(lead: str) -> str:
    """Returns the lead if words would not begin so. `{"name": "` is a call's, but `[` could start anything."""
    return lead if re.search(r"\w", lead) else ""


def as_written(reply: str, name: str) -> tuple[str, Shape | None]:
    """Returns the words before a reply's call to this tool, and the call's shape, which may be no format's."""
    for found in re.finditer(rf"(?<!\w){re.escape(name)}(?=\s*([^\w\s.]))", reply):
        start = _CALL_START.search(reply, max(0, found.start() - _LONGEST_LEAD), found.start())
        if start:
            lead = reply[start.start() : found.start()]
            return reply[: start.start()], Shape(lead, found[1], _bare_marker(lead))
        if not reply[: found.start()].strip():
            return "", Shape("", found[1], "")
    return "", None


def distinct(shapes: Iterable[Shape]) -> list[Shape]:
    """Returns the first of each group of shapes that differ only in white space."""
    firsts: dict[bytes, Shape] = {}
    for shape in shapes:
        firsts.setdefault(squeezed(shape.lead.encode()), shape)
    return list(firsts.values())


def begun_in(prefill: str, openings: list[Opening]) -> str:
    """Returns the longest end of the prefill that starts an opening, or that starts with one."""
    texts = [squeezed(opening.text.encode()) for opening in openings]
    for start in [0, *(found.start() for found in _CALL_START.finditer(prefill))]:
        end = squeezed(prefill[start:].encode())
        if any(text.startswith(end[: len(text)]) for text in texts):
            return prefill[start:]
    return ""


@dataclass(frozen=True)
class Thinking:
    """This says how the reply to one prompt can hold a thought."""

    markers: Markers
    is_open: bool
    after: str

    def closed(self, thought: str) -> str:
        """Returns the start of a reply whose thought is this, and is over."""
        # A grammar allows only the template's own white space after the closer.
        return closed_thought(self.markers, thought, is_open=self.is_open).rstrip() + self.after


def thinking_in(rendered: Rendered, taught: ModelFormat, *, thought: bool) -> Thinking | None:
    """Returns how the model can think after this prompt, or None if it cannot. `thought` says that it did."""
    if rendered.thinking_is_off:
        return None
    prompt_end = (rendered.text or "").rstrip()
    known = [taught.reasoning, *REASONING] if taught.reasoning else list(REASONING)
    for markers in known:
        if prompt_end.endswith(markers.closer):
            return None
        if prompt_end.endswith(markers.opener):
            return Thinking(markers, True, taught.after_reasoning)
    is_open = rendered.in_reasoning or (rendered.text is None and taught.opens_reasoning)
    if is_open or thought or taught.reasoning:
        return Thinking(known[0], is_open, taught.after_reasoning)
    return None
