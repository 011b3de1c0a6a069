"""This module splits a paste into Markdown's blocks. The library sees only an outline, in which each line is short."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

Span = tuple[int, int]

# Inline markup and links are where the library is slow on bad input, and they say nothing about a block's role.
_MARKDOWN = MarkdownIt("zero", {"maxNesting": 8}).enable(["fence", "blockquote", "heading"]).disable("inline")
_FENCE = "```"
_QUOTE_MARKS = re.compile(r"(?!>>> )(?:[ ]{0,3}>[ ]?){0,4}")  # "> > ", but not Python's prompt
_JIRA_FENCE = re.compile(r"\{(?:code|noformat)[^}]{0,40}\}")  # {code:json}
_OTHER_HEADING = re.compile(
    r"""
    h[1-6]\.[ ]                                 # Jira: h3. Actual result
    | </?details\b | <summary\b                 # <details><summary>Logs</summary>
    | \*\*[^*]{1,60}\*\*$                       # **Expected behavior**
    """,
    re.VERBOSE,
)
_FENCE_LINE = re.compile(r"(?:`{3,}+|~{3,}+) [ ]* (?P<language>[\w+#.-]{0,20}+[ ]*$)?", re.VERBOSE)  # ```python
_OF_TEXT = ("", "text", "txt", "markdown", "md")
_OUTLINE_CHARS = 12
_MOST_LINES = 10_000
"""Only so many lines are given to the library. The rest of a paste is one block."""


@dataclass
class Block:
    kind: Literal["heading", "fence", "quote", "paragraph", "rest"]
    lines: list[Span]
    """These leave out the marks of a fence or a quote, and any empty line."""
    language: str = ""


def blocks_of(text: str) -> Iterator[Block]:
    """Yields the blocks in order. A fence that never closes runs to the end."""
    outline = _Outline(text)
    depth = 0
    for token in _MARKDOWN.parse("\n".join(outline.marks) + "\n"):
        if token.tag == "blockquote":
            depth += token.nesting
        elif token.map and token.type != "inline" and (block := outline.block(token, depth)).lines:
            yield block
    if text[outline.end :].strip():
        yield Block("rest", [(outline.end, len(text))])


class _Outline:
    """An outline has the marks with which each line opens, beside that line's place in the paste."""

    def __init__(self, text: str) -> None:
        self.marks: list[str] = []
        self.end = 0
        self._text = text
        self._spans: list[Span] = []
        self._depth = 0
        for line in text.split("\n", _MOST_LINES)[:_MOST_LINES]:
            self._add_line(line, self.end)
            self.end += len(line) + 1
        self._hide_inner_fences()

    def block(self, token: Token, depth: int) -> Block:
        first, last = token.map or (0, 0)
        lines = self._spans[first:last]
        if token.type != "fence":
            plain: Literal["quote", "paragraph"] = "quote" if depth else "paragraph"
            return Block("heading" if token.type == "heading_open" else plain, lines)
        count = token.content.count("\n")
        inside = [(start, end) for start, end in lines[1 : 1 + count] if self._text[start:end].strip()]
        return Block("fence", inside, token.info.strip().lower())

    def _add_line(self, line: str, start: int) -> None:
        quote = _QUOTE_MARKS.match(line)
        quote_marks = quote[0] if quote else ""
        depth = quote_marks.count(">")
        if depth < self._depth:
            # The library would go on with the quote, and search the same lines again for each one that follows.
            self._add("", (start, start), depth)
        self._depth = depth
        end = start + len(line)
        start += len(quote_marks)
        words = line[len(quote_marks) :].strip()
        fence = _FENCE_LINE.match(words)
        has_one_mark = words.count(_FENCE) == 1
        if fence and fence["language"] is not None:
            self._add(words, (start, end), depth)
        elif fence and has_one_mark:  # The text starts on the fence's own line.
            self._add(_FENCE, (start, start), depth)
            self._add("x", (self._text.index(_FENCE, start) + fence.end(), end), depth)
        elif has_one_mark and words.endswith(_FENCE):  # The fence ends a line of text.
            self._add("x", (start, self._text.index(_FENCE, start)), depth)
            self._add(_FENCE, (end, end), depth)
        else:
            self._add(_mark_of(words), (start, end), depth)

    def _hide_inner_fences(self) -> None:
        """Keeps a reply in one piece that has a block of code in it, though the reporter's fence is no longer."""
        fences = [at for at, mark in enumerate(self.marks) if mark.startswith(_FENCE)]
        number = 0
        while number < len(fences):
            opener, *following = (self.marks[at] for at in fences[number : number + 4])
            is_nested = len(following) == 3 and following[0] != _FENCE and following[1:] == [_FENCE, _FENCE]
            if is_nested and opener.removeprefix(_FENCE) in _OF_TEXT:
                for at in fences[number + 1 : number + 3]:
                    self.marks[at] = "x"
                number += 2
            number += 2

    def _add(self, mark: str, span: Span, depth: int) -> None:
        self.marks.append("> " * depth + mark)
        self._spans.append(span)


def _mark_of(words: str) -> str:
    """Returns what stands for a line in the outline. The fences and headings of other trackers become Markdown's."""
    if _JIRA_FENCE.fullmatch(words):
        return _FENCE
    if _OTHER_HEADING.match(words):
        return "# x"
    if words.startswith("#"):
        return words[:_OUTLINE_CHARS]
    return "x" if words else ""
