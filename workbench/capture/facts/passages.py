"""This module finds a reply that is pasted as plain text among a reporter's own words. In doubt, it finds none."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from workbench.capture.facts.strings import unquoted
from workbench.capture.facts.vocabulary import CUES
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.engine.pasted import read_pasted
from workbench.types.record import Fact

_Span = tuple[int, int]

_FENCE = re.compile(
    r"""
    ^[ \t]{0,8}
    (?P<mark> `{3,} | ~{3,} | \{code | \{noformat )     # Markdown's ``` or Jira's {code
    [^\n`]{0,40}$                                       # json
    """,
    re.MULTILINE | re.VERBOSE,
)
_INTRODUCTION = re.compile(
    r"""
    ^(?:
        \#+[ ] [^\n:：]{1,60}$                                              # ## Actual output
        | (?:>>>[ ]|\?[ ]|\$) [^\n]{1,200} [.$] (?i:content|text) \)?$      # >>> print(reply.content)
        | (?:\w++[ ]){0,2} \w++$                                            # Model output
        | \[?\d [^\n{]{1,200}? [a-z]: (?=[ ]\[?\{)                          # 12:00:01 INFO reply: before JSON
        | \|?[ ]? \w{1,30}+ [ ]*+ \|                                        # | output |
        | [^\n:：]{1,200}+ [:：] [*_]{0,2}                                  # **The model said:**
    )
    [ \t]*+
    """,
    re.MULTILINE | re.VERBOSE,
)
_PRINTS_A_LABEL = re.compile(r"""\w\( f?["'`] [^"'`]*+$""", re.VERBOSE)  # print(f"Reply:
_PARAGRAPH = re.compile(r"(?:[^\n]++\n?)++")
_BLOCKQUOTE = re.compile(r"(?:>[^\n]*+\n?)++")  # lines that start with >
_QUOTATION = re.compile(
    r"""
    (?:
        `[^`]++`                # `Hello`
        | "(?:[^"\\]|\\.)++"    # "Hello"
        | '(?:[^'\\]|\\.)++'    # 'Hello'
    )$
    """,
    re.MULTILINE | re.VERBOSE,
)
_INLINE_FENCE = re.compile(r"```([^`\n]++)```")
_REPLY_ELEMENT = re.compile(r"<(content|text|output)> (?P<text>[^<]++) </\1>", re.VERBOSE)  # <text>Hello</text>
_TAGGED = re.compile(r"<(\w{1,30})> (?s:.){1,4000}? </\1>", re.VERBOSE)  # <tool_call>...</tool_call>
_OPENS_AN_OBJECT = re.compile(r"[\w.]{0,80}+ ?[({\[]")  # Choice(
_OPENS_JSON = re.compile(
    r"""
    \s*+ (?:\[\s*+)? \{\s*+"    # {" or [{"
    | \s*+ \[\s*+"              # ["
    """,
    re.VERBOSE,
)
_WORDS = re.compile(
    r"""
    (?<![\w-]) [^\W\d_]++ [,:]? [ ] [^\W\d_]++ (?![\w:=-])  # two words in a row: Sure, here
    | [\u3040-\u9fff]{2}                                    # or two Chinese or Japanese characters
    """,
    re.VERBOSE,
)
_TAG_OR_JSON = re.compile(r'<\W{0,2}\w | \{\s*"', re.VERBOSE)  # <think, <|end or {"
_LAST_FENCE = re.compile(r"\n```\s*\Z")
_SENTENCE_BREAK = re.compile(r"\n | [.!?][ ] | [。！？](?=.)", re.VERBOSE)
_MOST_TRIED = 40
"""At most so many passages of each kind, such as fenced or quoted ones, are tried as the reply."""
_LONG_CHARS = 600
"""A paste that is longer than this, and stops in mid-sentence, may be a reply that broke off."""
_REPORT_CHARS = 20_000
"""Searches for a reporter's words, a table's cell or a pair of tags read at most so many characters."""


def plain_reply(text: str, evidence: Sequence[_Span], request_end: int | None) -> Fact | None:
    """Returns the passage that is most surely the reply, if any is.

    `evidence` holds the spans of the other facts, in order, and `request_end` is where any request ends.
    """
    span = next(_Passages(text, evidence, request_end).replies(), None)
    if span is None:
        return None
    start, end = span
    reply = text[start:end]
    if _BLOCKQUOTE.fullmatch(reply):
        reply = re.sub(r"(?m)^> ?", "", reply)
    return Fact(kind="reply", value=unquoted(reply), start=start, end=end)


class _Passages:
    """This class lists the candidates for the reply. `_is_alone` means that the paste has no other facts."""

    def __init__(self, text: str, evidence: Sequence[_Span], request_end: int | None) -> None:
        self._text = text
        self._evidence = evidence
        self._request_end = request_end
        self._fences = list(islice(_fences(text), _MOST_TRIED))
        self._is_alone = not evidence and request_end is None

    def replies(self) -> Iterator[_Span]:
        """Yields the passages that may be the reply, the surest first."""
        text = self._text
        # The paste itself opens with JSON or a tag.
        if self._request_end is None and (_OPENS_JSON.match(text) or text.lstrip().startswith("<")):
            yield from self._unfenced(0, strict=True)
        for opener, span in self._fences:
            if _announces(self._lead_in(opener)):
                yield from self._fenced(span)
        yield from self._introduced()
        if self._is_wholly_a_reply():
            yield 0, len(text)
        yield from self._in_unannounced_fences()
        if self._request_end is not None:
            yield from self._after_the_request(self._request_end)
        yield from self._quoted()

    def _lead_in(self, opener: int) -> str:
        """Returns the words just before a fence, which may say what it holds."""
        return self._text[max(0, opener - 300) : opener]

    def _is_wholly_a_reply(self) -> bool:
        text = self._text
        if not self._is_alone or _is_a_report(text):
            return False
        may_have_broken_off = len(text) > _LONG_CHARS or CUES["dangling"].search(text[-20:])
        if may_have_broken_off:
            return _looks_faulty(text)
        return _has_structure(text)

    def _in_unannounced_fences(self) -> Iterator[_Span]:
        """Yields the fenced passages that follow the request, or that hold a call, a marker or open JSON."""
        for opener, span in self._fences:
            if _warns_off(self._lead_in(opener)):
                continue
            follows_the_request = self._request_end is not None and opener > self._request_end
            for start, end in self._fenced(span):
                if follows_the_request or _has_structure(self._text[start:end]):
                    yield start, end

    def _fenced(self, span: _Span) -> Iterator[_Span]:
        """Yields a fenced or quoted passage, unless it is the request or a program's own output."""
        start, end = span
        if self._request_end is not None and start <= self._request_end <= end:
            return
        end = self._before_evidence(start, end)
        if end <= start:
            return
        passage = self._text[start:end]
        is_prose = not CUES["machine"].search(passage)
        if is_prose and self._is_alone:
            is_prose = _reads_as_a_reply(passage)
        if is_prose or _OPENS_JSON.match(passage) or _has_structure(passage):
            yield start, end

    def _introduced(self) -> Iterator[_Span]:
        """Yields the passages that follow a heading or a label such as `Output:`."""
        lines = _INTRODUCTION.finditer(self._text)
        announcing = (line for line in lines if _announces(line[0]) and not _PRINTS_A_LABEL.search(line[0]))
        for line in islice(announcing, _MOST_TRIED):
            introduction = line[0]
            start = line.end()
            if introduction.rstrip().endswith("|"):
                if CUES["reply_label"].search(introduction.strip("| ") + ":"):
                    yield from self._cell(start)
                continue
            rest_of_line = self._text[start : start + 40].partition("\n")[0]
            is_a_label = CUES["reply_label"].search(introduction) and not CUES["no_reply"].fullmatch(rest_of_line)
            is_a_heading = not rest_of_line and not CUES["machine"].search(introduction.removeprefix(">>> "))
            if is_a_label or is_a_heading:
                yield from self._unfenced(start, strict=self._is_alone)

    def _cell(self, start: int) -> Iterator[_Span]:
        """Yields the rest of a table's row, if that is one cell and reads as a reply."""
        cell = self._text[start : start + _REPORT_CHARS].partition("\n")[0].rstrip("| ")
        if "|" not in cell and not self._is_alone and _reads_as_a_reply(cell):
            yield start, start + len(cell)

    def _after_the_request(self, request_end: int) -> Iterator[_Span]:
        """Yields a command's output, which follows it at once. Further off, it may as well be the reporter speaking."""
        text = self._text
        line_break = text.find("\n", request_end - 1)
        next_line = line_break + 1 if line_break >= 0 else len(text)
        for paragraph in islice(_PARAGRAPH.finditer(text, next_line), _MOST_TRIED):
            start = paragraph.start() + _length_of_leading_code(paragraph[0])
            if start < paragraph.end():
                yield from self._unfenced(start, strict=start != next_line)
                return

    def _quoted(self) -> Iterator[_Span]:
        """Yields the passages that stand within a line, in quotes or in tags."""
        for quote in islice(CUES["quoting"].finditer(self._text), _MOST_TRIED):
            # Each alternative of the pattern holds the quoted words in a group of its own.
            start, end = quote.span(quote.lastindex or 0)
            words = self._text[start:end]
            is_name = words.isascii() and " " not in words
            if not is_name and self._before_evidence(start, end) == end and not _is_a_report(words):
                yield start, end
        inline = _INLINE_FENCE.search(self._text)
        if inline and _has_structure(inline[1]):
            yield inline.span(1)
        element = _REPLY_ELEMENT.search(self._text)
        if element and self._evidence:
            yield element.span("text")
        tagged = _TAGGED.search(self._text, 0, _REPORT_CHARS)
        if tagged and _has_structure(tagged[0]):
            yield tagged.span()

    def _unfenced(self, start: int, *, strict: bool) -> Iterator[_Span]:
        """Yields the passage from `start` until the reporter speaks again.

        Where `strict`, little else says that it is the reply, so it must also open as JSON or look faulty.
        """
        text = self._text
        beginning = text[start : start + 80]
        start += len(beginning) - len(beginning.lstrip())
        quote = _BLOCKQUOTE.match(text, start) or _QUOTATION.match(text, start)
        if quote:
            yield from self._fenced((start, start + len(quote[0].rstrip())))
            return
        passage = text[start : self._end_of_paragraphs(start, strict=strict)]
        if passage.count("```") % 2:  # The last fence closes one that opened before the passage.
            passage = _LAST_FENCE.split(passage)[0]
        if not passage:
            return
        if not strict or _OPENS_JSON.match(passage) or _looks_faulty(passage):
            yield start, start + len(passage)

    def _end_of_paragraphs(self, start: int, *, strict: bool) -> int:
        """Returns where the paragraphs from `start` give way to a fence, to other facts or to the reporter."""
        text = self._text
        end = start
        for paragraph in _PARAGRAPH.finditer(text, start):
            is_first = end == start
            passage_end = self._before_evidence(*paragraph.span())
            passage = text[paragraph.start() : passage_end]
            if not passage or _FENCE.match(passage):
                break
            opens_a_structure = is_first and (_OPENS_JSON.match(passage) or passage.startswith("<"))
            if not opens_a_structure and _is_a_report(passage, wary=strict):
                break
            has_facts = bool(text[passage_end : paragraph.end()].strip())
            if has_facts:
                return passage_end if is_first else end
            end = passage_end
        return end

    def _before_evidence(self, start: int, end: int) -> int:
        """Returns where a passage ends without the facts that follow it, or `start` if it is no passage at all."""
        text = self._text
        at = bisect_left(self._evidence, (start, 0))
        if at > 0:
            _, earlier_fact_end = self._evidence[at - 1]
            if earlier_fact_end > start:
                return start
        fact_start = self._evidence[at][0] if at < len(self._evidence) else end
        if fact_start >= end:
            return start + len(text[start:end].rstrip("\n"))
        before = text[start:fact_start]
        whole_lines, _, last_line = before.rpartition("\n")
        is_still_inside = not whole_lines or last_line.startswith((" ", "\t", '"', "'"))
        if is_still_inside and _OPENS_AN_OBJECT.match(before):
            return start  # This is the object that holds the facts.
        last_line = last_line.rstrip()
        if not whole_lines and last_line.endswith(("(", "（", "|", ",", "[")):  # The capital is (finish_reason=length)
            return start + len(last_line[:-1].rstrip())
        return start + len(whole_lines.rstrip())


def _length_of_leading_code(paragraph: str) -> int:
    """Returns the length of a paragraph up to the end of its last line of code, if it starts with one."""
    lines = paragraph.splitlines(keepends=True)
    code = [at for at, line in enumerate(lines) if CUES["machine"].match(line) or _FENCE.match(line)]
    if 0 not in code:
        return 0
    return sum(len(line) for line in lines[: code[-1] + 1])


def _is_a_report(passage: str, *, wary: bool = True) -> bool:
    """Whether a reporter or a program speaks in a passage. Where `wary`, a mere remark is enough."""
    words = passage[:_REPORT_CHARS]
    cues = ["complaint", "machine"]
    if _has_structure(words):
        # Only the words before JSON and tags count, since a call may well mention an error.
        words = _TAG_OR_JSON.split(words, maxsplit=1)[0]
    elif wary:
        cues.append("remark")
    return any(CUES[cue].search(words) for cue in cues)


def _fences(text: str) -> Iterator[tuple[int, _Span]]:
    """Yields where each fence opens, and the span inside it. One that never closes runs to the end."""
    opener = None
    for mark in _FENCE.finditer(text):
        if opener is None:
            opener = mark
        elif mark[0].strip().rstrip("}") == opener["mark"]:
            start = opener.end() + 1
            end = max(start, mark.start() - 1)
            yield opener.start(), (start, end)
            opener = None
    if opener and opener.end() < len(text):
        yield opener.start(), (opener.end() + 1, len(text))


def _announces(before: str) -> bool:
    """Whether these words end by saying that a reply follows."""
    line = _last_sentence(before)
    return bool(CUES["reply"].search(line)) and not _warns_off(line)


def _warns_off(before: str) -> bool:
    """Whether these words end by saying that something other than the reply follows."""
    return bool(CUES["other"].search(_last_sentence(before)))


def _last_sentence(text: str) -> str:
    return _SENTENCE_BREAK.split(text.rstrip())[-1]


def _looks_faulty(passage: str) -> bool:
    """Whether a passage is prose that stops in mid-sentence, or holds a call, a marker or open JSON."""
    return (stops_mid_sentence(unquoted(passage)) and _reads_as_a_reply(passage)) or _has_structure(passage)


def _reads_as_a_reply(passage: str) -> bool:
    """Whether a passage is prose, unlike a list of versions or an application's own apology."""
    return bool(_WORDS.search(passage)) and not CUES["no_reply"].fullmatch(passage.strip())


def _has_structure(passage: str) -> bool:
    """Whether a passage holds a call, a marker, or JSON that is left open."""
    if not re.search(r"[<{\[｜]", passage):
        return False
    diagnosis = read_pasted(passage)
    return diagnosis.outcome != "text" or any(found.code != "tag_as_example" for found in diagnosis.findings)
