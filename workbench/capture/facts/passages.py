"""Finds a reply that is pasted as plain text among a reporter's own words. In doubt, it finds none."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from workbench.capture.facts.strings import unquoted
from workbench.capture.facts.vocabulary import CUES
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.engine.standalone import diagnose
from workbench.types.record import Fact

_Span = tuple[int, int]

_FENCE = re.compile(r"^[ \t]{0,8}(`{3,}|~{3,}|\{code|\{noformat)[^\n`]{0,40}$", re.MULTILINE)
_INTRODUCTION = re.compile(
    r"^(?:#+ [^\n:：]{1,60}$|(?:>>> |\? |\$)[^\n]{1,200}[.$](?i:content|text)\)?$|(?:\w++ ){0,2}\w++$"
    r"|\[?\d[^\n{]{1,200}?[a-z]:(?= \[?\{)"  # A log's own colons stand before the label.
    r"|\|? ?\w{1,30}+ *+\||[^\n:：]{1,200}+[:：][*_]{0,2})[ \t]*+",
    re.MULTILINE,
)
_PRINTS_A_LABEL = re.compile(r"""\w\(f?["'`][^"'`]*+$""")
_PARAGRAPH = re.compile(r"(?:[^\n]++\n?)++")
_BLOCKQUOTE = re.compile(r"(?:>[^\n]*+\n?)++")
_QUOTATION = re.compile(r"""(?:`[^`]++`|"(?:[^"\\]|\\.)++"|'(?:[^'\\]|\\.)++')$""", re.MULTILINE)
_INLINE_FENCE = re.compile(r"```([^`\n]++)```")
_REPLY_ELEMENT = re.compile(r"<(content|text|output)>([^<]++)</\1>")
_TAGGED = re.compile(r"<(\w{1,30})>(?s:.){1,4000}?</\1>")
_OPENS_AN_OBJECT = re.compile(r"[\w.]{0,80}+ ?[({\[]")
_OPENS_JSON = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"|\s*+\[\s*+"')
_WORDS = re.compile(r"(?<![\w-])[^\W\d_]++[,:]? [^\W\d_]++(?![\w:=-])|[\u3040-\u9fff]{2}")
_MOST_TRIED = 40
_LONG_CHARS = 600
_REPORT_CHARS = 20_000


def plain_reply(text: str, evidence: Sequence[_Span], request_end: int | None) -> Fact | None:
    """`evidence` holds the spans of the other facts, in order, and `request_end` is where any request ends."""
    span = next(_Passages(text, evidence, request_end).replies(), None)
    if span is None:
        return None
    reply = text[span[0] : span[1]]
    if _BLOCKQUOTE.fullmatch(reply):
        reply = re.sub(r"(?m)^> ?", "", reply)
    return Fact(kind="reply", value=unquoted(reply), start=span[0], end=span[1])


class _Passages:
    def __init__(self, text: str, evidence: Sequence[_Span], request_end: int | None) -> None:
        self._text = text
        self._evidence = evidence
        self._request_end = request_end
        self._fences = list(islice(_fences(text), _MOST_TRIED))
        self._is_alone = not evidence and request_end is None

    def replies(self) -> Iterator[_Span]:
        """The surest first."""
        text = self._text
        if self._request_end is None and (_OPENS_JSON.match(text) or text.lstrip().startswith("<")):
            yield from self._unfenced(0, strict=True)
        for opener, span in self._fences:
            if _announces(text[max(0, opener - 300) : opener]):
                yield from self._fenced(span)
        yield from self._introduced()
        broke_off = len(text) > _LONG_CHARS or CUES["dangling"].search(text[-20:])
        if self._is_alone and not _is_a_report(text) and (_looks_faulty(text) if broke_off else _has_structure(text)):
            yield 0, len(text)
        for opener, span in self._fences:
            follows = self._request_end is not None and opener > self._request_end
            if not _warns_off(text[max(0, opener - 300) : opener]):
                yield from (one for one in self._fenced(span) if follows or _has_structure(text[one[0] : one[1]]))
        if self._request_end is not None:
            yield from self._after_the_request(self._request_end)
        yield from self._quoted()

    def _fenced(self, span: _Span) -> Iterator[_Span]:
        start, end = span
        holds_the_request = self._request_end is not None and start <= self._request_end <= end
        if not holds_the_request and (end := self._before_evidence(start, end)) > start:
            passage = self._text[start:end]
            is_plain = not CUES["machine"].search(passage) and (not self._is_alone or _reads_as_a_reply(passage))
            if is_plain or _OPENS_JSON.match(passage) or _has_structure(passage):
                yield start, end

    def _introduced(self) -> Iterator[_Span]:
        lines = _INTRODUCTION.finditer(self._text)
        announced = (line for line in lines if _announces(line[0]) and not _PRINTS_A_LABEL.search(line[0]))
        for line in islice(announced, _MOST_TRIED):
            rest = self._text[line.end() : line.end() + 40].partition("\n")[0]
            is_a_label = CUES["reply_label"].search(line[0]) and not CUES["no_reply"].fullmatch(rest)
            if line[0].rstrip().endswith("|"):
                yield from self._cell(line.end()) if CUES["reply_label"].search(f"{line[0].strip('| ')}:") else ()
            elif is_a_label or not (rest or CUES["machine"].search(line[0].removeprefix(">>> "))):
                yield from self._unfenced(line.end(), strict=self._is_alone)

    def _cell(self, start: int) -> Iterator[_Span]:
        """The rest of a table's row."""
        cell = self._text[start : start + _REPORT_CHARS].partition("\n")[0].rstrip("| ")
        if "|" not in cell and not self._is_alone and _reads_as_a_reply(cell):
            yield start, start + len(cell)

    def _after_the_request(self, end: int) -> Iterator[_Span]:
        """A command's output follows it at once. Further off, it may as well be the reporter speaking."""
        text = self._text
        end = text.find("\n", end - 1) + 1 or len(text)
        for paragraph in islice(_PARAGRAPH.finditer(text, end), _MOST_TRIED):
            lines = paragraph[0].splitlines(keepends=True)
            code = [at for at, line in enumerate(lines) if CUES["machine"].match(line) or _FENCE.match(line)]
            start = paragraph.start() + sum(map(len, lines[: code[-1] + 1 if code and code[0] == 0 else 0]))
            if start < paragraph.end():
                yield from self._unfenced(start, strict=start != end)
                return

    def _quoted(self) -> Iterator[_Span]:
        for quote in islice(CUES["quoting"].finditer(self._text), _MOST_TRIED):
            start, end = quote.span(quote.lastindex or 0)
            words = self._text[start:end]
            is_name = words.isascii() and " " not in words
            if not is_name and self._before_evidence(start, end) == end and not _is_a_report(words):
                yield start, end
        if (inline := _INLINE_FENCE.search(self._text)) and _has_structure(inline[1]):
            yield inline.span(1)
        if (element := _REPLY_ELEMENT.search(self._text)) and self._evidence:
            yield element.span(2)
        if (tagged := _TAGGED.search(self._text, 0, 20_000)) and _has_structure(tagged[0]):
            yield tagged.span()

    def _unfenced(self, start: int, *, strict: bool) -> Iterator[_Span]:
        """From here until the reporter speaks again. Where `strict`, it must also look like a faulty reply."""
        text = self._text
        start = end = start + len(text[start : start + 80]) - len(text[start : start + 80].lstrip())
        if quote := _BLOCKQUOTE.match(text, start) or _QUOTATION.match(text, start):
            yield from self._fenced((start, start + len(quote[0].rstrip())))
            return
        for paragraph in _PARAGRAPH.finditer(text, start):
            kept = self._before_evidence(*paragraph.span())
            passage = text[paragraph.start() : kept]
            is_marked = end == start and (_OPENS_JSON.match(passage) or passage.startswith("<"))
            has_facts = bool(text[kept : paragraph.end()].strip())
            if not passage or _FENCE.match(passage) or (not is_marked and _is_a_report(passage, wary=strict)):
                break
            end = end if has_facts and end > start else kept
            if has_facts:
                break
        passage = re.split(r"\n```\s*\Z", text[start:end])[0] if text.count("```", start, end) % 2 else text[start:end]
        if passage and (not strict or _OPENS_JSON.match(passage) or _looks_faulty(passage)):
            yield start, start + len(passage)

    def _before_evidence(self, start: int, end: int) -> int:
        """Where a passage ends if the facts that follow it are taken off. An object that holds them is no passage."""
        text = self._text
        at = bisect_left(self._evidence, (start, 0))
        if at and self._evidence[at - 1][1] > start:
            return start
        if at == len(self._evidence) or self._evidence[at][0] >= end:
            return start + len(text[start:end].rstrip("\n"))
        before = text[start : self._evidence[at][0]]
        lines, _, last = before.rpartition("\n")
        if _OPENS_AN_OBJECT.match(before) and (not lines or last[:1] in (" ", "\t", '"', "'")):
            return start
        if last.rstrip().endswith(("(", "（", "|", ",", "[")) and not lines:
            return start + len(last.rstrip()[:-1].rstrip())
        return start + len(lines.rstrip())


def _is_a_report(passage: str, *, wary: bool = True) -> bool:
    """Only the words before JSON and tags count, since a call may well mention an error."""
    words = passage[:_REPORT_CHARS]
    cues = ["complaint", "machine", "remark"] if wary else ["complaint", "machine"]
    if _has_structure(words):
        words = re.split(r'<\W{0,2}\w|\{\s*"', words, maxsplit=1)[0]
        cues = cues[:2]
    return any(CUES[cue].search(words) for cue in cues)


def _fences(text: str) -> Iterator[tuple[int, _Span]]:
    """Where each opens, and the span inside. One that never closes runs to the end."""
    opener = None
    for mark in _FENCE.finditer(text):
        if opener is None:
            opener = mark
        elif mark[0].strip().rstrip("}") == opener[1]:
            yield opener.start(), (opener.end() + 1, max(opener.end() + 1, mark.start() - 1))
            opener = None
    if opener and opener.end() < len(text):
        yield opener.start(), (opener.end() + 1, len(text))


def _announces(before: str) -> bool:
    line = _last_line(before)
    return bool(CUES["reply"].search(line)) and not _warns_off(line)


def _warns_off(before: str) -> bool:
    return bool(CUES["other"].search(_last_line(before)))


def _last_line(text: str) -> str:
    """Or its last sentence."""
    return re.split(r"\n|[.!?] |[。！？](?=.)", text.rstrip())[-1]


def _looks_faulty(passage: str) -> bool:
    return (stops_mid_sentence(unquoted(passage)) and _reads_as_a_reply(passage)) or _has_structure(passage)


def _reads_as_a_reply(passage: str) -> bool:
    """Unlike a list of versions, or an application's own apology."""
    return bool(_WORDS.search(passage)) and not CUES["no_reply"].fullmatch(passage.strip())


def _has_structure(passage: str) -> bool:
    """A call, a marker, or JSON that is left open."""
    if not re.search(r"[<{\[｜]", passage):
        return False
    diagnosis = diagnose(passage)
    return diagnosis.outcome != "text" or any(found.code != "tag_as_example" for found in diagnosis.findings)
