"""This module tells what each line of a block is by its own form, before any label is heeded."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from workbench.capture.facts.reading import REPLY_KINDS, SETTINGS
from workbench.capture.parts.blocks import Block, Span
from workbench.capture.parts.cues import LINES, SESSION_PROMPTS
from workbench.types.record import Fact

Shape = Literal["code", "error", "log", "printed", "rule", "facts", "text"]
"""`printed` opens an object, a `rule` is a line such as `=====`, and `facts` is any other line that states a fact."""

_BY_START: tuple[Shape, ...] = ("error", "code", "log", "printed", "rule")
_NO_PROGRAM = ("", "text", "txt", "plaintext", "json", "log", "console", "shell", "bash", "sh", "markdown", "md", "xml")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//)")
_START_CHARS = 240


class Spans:
    """This holds spans of the paste, which may nest, and finds those that touch another."""

    def __init__(self, spans: Iterable[Span]) -> None:
        ordered = sorted(spans)
        self._starts = [start for start, _ in ordered]
        self._furthest_ends = list(accumulate((end for _, end in ordered), max))

    def __bool__(self) -> bool:
        return bool(self._starts)

    def first_in(self, start: int, end: int) -> int | None:
        """Returns the first place from `start` to `end` that one of the spans covers."""
        at = bisect_left(self._starts, start)
        if at and self._furthest_ends[at - 1] > start:
            return start
        return self._starts[at] if at < len(self._starts) and self._starts[at] < end else None

    def touch(self, start: int, end: int) -> bool:
        return self.first_in(start, end) is not None


@dataclass
class Landmarks:
    """Landmarks are what the readers of exact notations found in a paste, before any role was known."""

    facts: Spans
    outcomes: Spans
    """These are the facts that tell how a call went, unlike its settings."""
    errors: Spans
    replies: Spans
    """These are what a printed response holds of the model's own writing."""
    requests: Spans

    @classmethod
    def of(cls, found: Sequence[Fact], requests: Iterable[Span]) -> "Landmarks":
        facts = [fact for fact in found if fact.kind not in ("model", "server")]
        return cls(
            facts=_spans(facts),
            outcomes=_spans([fact for fact in facts if fact.kind not in SETTINGS]),
            errors=_spans([fact for fact in facts if fact.kind == "error"]),
            replies=_spans([fact for fact in facts if fact.kind in REPLY_KINDS]),
            requests=Spans(requests),
        )


def _spans(facts: Sequence[Fact]) -> Spans:
    return Spans((fact.start or 0, fact.end or 0) for fact in facts)


def shapes_of(text: str, block: Block, landmarks: Landmarks) -> list[Shape]:
    """Returns the shape of each line. A statement goes on while its brackets are open."""
    shapes: list[Shape] = []
    open_brackets = 0
    is_in_a_trace = False
    for span in block.lines:
        line = text[slice(*span)]
        shape = _shape_of(line, span, block.lines[-1][1], landmarks)
        # A bracket in a string may never close, and must not swallow the output that follows.
        is_output = not line.startswith((" ", "\t")) and (shape in ("log", "error") or landmarks.outcomes.touch(*span))
        if is_in_a_trace and line.startswith(" "):
            shape = "error"
        elif open_brackets and not is_output:
            shape = "code"
        is_in_a_trace = shape == "error"
        opened = sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        open_brackets = max(0, open_brackets + opened) if shape == "code" else 0
        shapes.append(shape)
    if _is_a_program(text, block, shapes):
        last = max(at for at, shape in enumerate(shapes) if shape == "code")
        shapes[:last] = ["code" for _ in range(last)]
    for at, span in enumerate(block.lines):
        if shapes[at] == "code" and _shows_a_result(text, span, landmarks):
            shapes[at] = "facts"
    return shapes


def _shape_of(line: str, span: Span, block_end: int, landmarks: Landmarks) -> Shape:
    if landmarks.replies.touch(span[0], span[0] + 1):
        return "facts"
    opening = line[:_START_CHARS].strip().removeprefix("`")
    if LINES["shell"].match(opening):
        return "code"
    shape = next((shape for shape in _BY_START if LINES[shape].match(opening)), None)
    if shape in ("code", "error", "log"):
        return shape
    if landmarks.errors.touch(*span):
        return "error"
    if landmarks.outcomes.touch(*span):
        return shape or "facts"
    # A debugger prints a response as an assignment too.
    is_assignment = LINES["assignment"].match(opening) and not landmarks.outcomes.touch(span[0], block_end)
    if is_assignment or landmarks.requests.touch(*span):
        return "code"
    return shape or ("facts" if landmarks.facts.touch(*span) else "text")


def _is_a_program(text: str, block: Block, shapes: Sequence[Shape]) -> bool:
    """Says whether a fence is source code from its start, and no session in which commands and output take turns."""
    if "code" not in shapes or "error" in shapes or block.language in _NO_PROGRAM:
        return False
    return not any(text.startswith(SESSION_PROMPTS, start) for start, _ in block.lines)


def _shows_a_result(text: str, span: Span, landmarks: Landmarks) -> bool:
    """Says whether a line of code has a fact in its comment, where reporters note what it printed."""
    start, end = span
    comment = _COMMENT.search(text[start:end])
    return comment is not None and landmarks.outcomes.touch(start + comment.start(), end)
