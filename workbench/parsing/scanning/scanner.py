"""One pass over a text, from left to right. A payload is taken in one piece, so a marker inside a value is data."""

import re
from collections.abc import Callable
from functools import lru_cache

from workbench.formats.call_format import CallFormat
from workbench.formats.model_format import ModelFormat
from workbench.formats.patterns import markers_in
from workbench.messages import say
from workbench.parsing.markers import LEFT, TAG_START, Tag, beginnings, is_ordinary_word
from workbench.parsing.payloads import harmony
from workbench.parsing.payloads.shapes import PYTHON_LIST, as_calls, looks_like_calls, read_json, read_payload
from workbench.parsing.payloads.strings import QUOTE
from workbench.parsing.pieces import Block, Fence, Flaw, Layout, Payload
from workbench.parsing.reply import Rules
from workbench.parsing.scanning.framing import FramingReader
from workbench.parsing.scanning.searching import SteppedSearch
from workbench.parsing.scanning.taught import first_steps, read_taught
from workbench.parsing.scanning.wrapped import Wrapped
from workbench.parsing.source import NEARBY, WORD, Source
from workbench.types.record import Call
from workbench.types.schemas import Json

_JSON = (
    rf"[{{｛]\s{{0,200}}+(?:{QUOTE}|[{{}}｝]|[\w$]{{1,64}}+\s?[:：]|/[/*]|\Z)"
    r"""|[\[［]\s{0,200}+(?:[-\d"'“{\[\]｛］]|true\b|false\b|null\b|\Z)"""
)
_SCALAR = (
    r'(?<![^\n>])[ \t]{0,8}(?:"|(?:-?[0-9][\w.+-]{0,400}+|true|false|null|True|False)(?=[ \t\r]{0,8}(?:[\n<`]|\Z)))'
)
_INLINE_CODE = re.compile(r"(``?)[^`\n]{1,2000}+(?:\1|\Z)")
_NAMES_A_TOOL = re.compile(rf"{QUOTE}?name{QUOTE}?\s?[:：]\s?{QUOTE}([\w.-]+)")
_ONLY_FENCES = re.compile(r"(?:[\s,;]|`{3,}+\w{0,20})*+")
_HAS_ARGUMENTS = re.compile(r"[{｛]|\w\(\w*[=)]|<(?:arg_key|parameter)")
_SHORTEST_HALF_MARKER = 4
_TRIAL = [
    Call(name="first", arguments={"a": " x <&> y ", "b": 12, "c": ["z", 1]}),
    Call(name="second", arguments={"d": "12"}),
]
_TRIAL_TOOLS: list[Json] = [
    {"function": {"name": "first"}},
    {"function": {"name": "second", "parameters": {"properties": {"d": {"type": "string"}}}}},
]


def scan(source: Source, in_reasoning: bool = False) -> Layout:
    return _Scanner(source, foreign_format(source.rules.taught)).run(in_reasoning)


@lru_cache(maxsize=32)
def foreign_format(taught: ModelFormat) -> CallFormat | None:
    """The template's call format, unless the built-in readers, which forgive more, read it flawlessly."""
    if (form := taught.calls) is None:
        return None
    calls = _TRIAL if form.several else _TRIAL[:1]
    source = Source(form.write(calls), Rules(tools=_TRIAL_TOOLS, taught=taught))
    layout = _Scanner(source, None).run(in_reasoning=False)
    read = [draft[:2] for block in layout.blocks for draft in block.drafts]
    flaws = [note for block in layout.blocks for note in block.all_notes if note.code] + layout.notes
    covered = "".join(source.text[block.start : block.end] for block in layout.blocks)
    flawless = not flaws and "".join(covered.split()) == "".join(source.text.split())
    return None if flawless and read == [(call.name, call.arguments) for call in calls] else form


def _expected_pattern(taught: ModelFormat) -> str:
    """What the template itself writes around an answer, and after its calls."""
    texts = filter(None, [*taught.answer, taught.after_reasoning])
    patterns = [re.escape(text) if markers_in(text) else rf"\A{re.escape(text)}(?=\n)" for text in texts]
    end = taught.calls and taught.calls.end
    return "|".join([*patterns, rf"{re.escape(end)}(?=\s*+\Z)"] if end else patterns)


class _Scanner(FramingReader):
    def __init__(self, source: Source, foreign: CallFormat | None) -> None:
        super().__init__(source)
        self.foreign = foreign
        self.wants_calls = bool(source.schemas) or (source.rules.tools is None and source.rules.schema is None)

    def run(self, in_reasoning: bool) -> Layout:
        position = self.opening(in_reasoning=in_reasoning)
        triggers = self._triggers()
        handlers: dict[str | None, Callable[[re.Match[str]], int | None]] = {
            "expected": self._expected,
            "marker": self._marker,
            "fence": self._fence,
            "tick": self._tick,
            "json": self._json,
            "scalar": self._scalar,
            "harmony": lambda match: self.header(match.start()),
            "bare": self._bare,
            "foreign": lambda match: None,
        }
        while match := triggers.search(self.text, position):
            block = self.foreign and read_taught(self.source, self.foreign, match.start())
            end = self.add(block, self.layout.blocks) if block else handlers[match.lastgroup](match)
            position = max(end or 0, match.start() + 1)
        self._half_marker()
        return self.layout

    def _triggers(self) -> SteppedSearch:
        rules = self.source.rules
        names = "|".join(map(re.escape, self.source.schemas)) or "(?!)"
        foreign = first_steps(self.foreign) if self.foreign else []
        patterns = {
            "expected": _expected_pattern(rules.taught) if rules.as_taught else "",
            "bare": rf"{PYTHON_LIST}|\bcall:\w|(?<![^\n>])(?:functions\.)?(?:{names})(?=[({{<\[]|:\d|\n<arg)",
            "marker": rf"{self.source.lexicon.odd_pattern}|{TAG_START}(?!true|false|null)|(?<![^\s])/?tool_call>",
            "fence": r"`{3,}+[\w+-]{0,20}",
            "tick": "`",
            "json": _JSON,
            "scalar": _SCALAR if rules.schema is not None else "",
            "harmony": harmony.STRIPPED_HEADER,
            "foreign": "|".join(r"(?<![^\n>\]])\w" if step == "{name}" else re.escape(step) for step in foreign),
        }
        return SteppedSearch("|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items() if pattern))

    def _expected(self, match: re.Match[str]) -> int:
        self.layout.markup.append(match.span())
        self.layout.headers.append(match.span())
        return match.end()

    def _marker(self, match: re.Match[str]) -> int | None:
        tag = self.source.lexicon.at(self.text, match.start())
        if tag is None or (self.source.is_half(tag) and tag.role != "function"):
            return None
        if tag.role in ("open", "function"):
            return self._opener(tag)
        if tag.role in ("close", "function_end", "parameter_end", "value_end"):
            return self._closer(tag)
        return self.framing(tag)

    def _opener(self, tag: Tag) -> int:
        if not tag.exact and re.match(r"[A-Za-z0-9]", self.text[max(0, tag.start - 1) : tag.start]):
            return tag.end  # A generic type, as in List<ToolCall>.
        begun = bool(tag.name) and self.source.is_half(tag)
        begun = begun and (self._follows_call(tag.start) or any(n.startswith(tag.name) for n in self.source.schemas))
        if tag.role == "function":
            if tag.malformed and tag.name not in self.source.schemas and not begun:
                return tag.end
            payload = None if self._only_named(tag) else read_payload(self.source, tag.start)
            block = Block(tag.start, payload.end if payload else tag.end, "XML", [payload] if payload else [])
        else:
            block = Wrapped(self.source, tag).read()
        if tag.malformed and not begun and not any(self._is_about_a_call(tag, payload) for payload in block.payloads):
            return block.end
        if block.payloads:
            return self.add(block, self.layout.blocks)
        message = say("parser.opener_mentioned", marker=self.text[tag.start : tag.end])
        self.layout.notes.append(Flaw("tag_as_example", None, tag.start, block.end, message))
        return block.end

    def _follows_call(self, position: int) -> bool:
        blocks = self.layout.blocks
        return bool(blocks and _ONLY_FENCES.fullmatch(self.text, blocks[-1].end, position))

    def _only_named(self, function: Tag) -> bool:
        position = self.source.skip_space(function.end)
        return position < self.source.end and not re.match(rf'{LEFT}|"?[{{｛]', self.text[position : position + 2])

    def _is_about_a_call(self, opener: Tag, payload: Payload) -> bool:
        """Whether a marker that is not written exactly stands before a call. It may be ordinary XML instead."""
        written = self.text[payload.start : min(payload.end, payload.start + NEARBY)]
        is_slip = not is_ordinary_word(self.text[opener.start : opener.end])
        has_arguments = bool(_HAS_ARGUMENTS.search(written))
        names_offered_tool = any(name in written for name in self.source.schemas) and (is_slip or has_arguments)
        if payload.state != "whole":
            return names_offered_tool or bool(_NAMES_A_TOOL.search(written))
        if payload.value is not None and written.startswith(("{", "[")):
            return is_slip or looks_like_calls(self.source, payload.value)
        return names_offered_tool or any(draft.arguments for draft in payload.drafts)

    def _closer(self, tag: Tag) -> int:
        blocks = self.layout.blocks
        notes = self.layout.notes
        follows_call = bool(blocks) and self.source.skip_space(blocks[-1].end) == tag.start
        if not follows_call and (tag.malformed or self.closes_own_xml(tag)):
            return tag.end
        answers_mention = bool(notes) and notes[-1].code == "tag_as_example" and tag.start - notes[-1].end < NEARBY
        if not follows_call and (answers_mention or self.is_mention(tag)):
            message = say("parser.closer_mentioned", marker=tag.marker.text)
            notes.append(Flaw("tag_as_example", None, tag.start, tag.end, message))
            return tag.end
        message = say("parser.closes_nothing", marker=tag.marker.text)
        orphan = Flaw("orphan_close_tag", None, tag.start, tag.end, message)
        if follows_call:
            blocks[-1].notes += [orphan._replace(stage="broken_tags"), *tag.flaws()]
            blocks[-1].end = tag.end
            blocks[-1].dialect = blocks[-1].dialect or "half-marked"
            return tag.end
        if blocks and (last := blocks[-1].payloads[-1]).ends_by_marker and last.state == "whole":
            last.refuse("malformed_tag", say("parser.call_may_end_twice"), (tag.start, tag.end))
        notes.append(orphan)
        self.layout.markup.append((tag.start, tag.end))
        return tag.end

    def _fence(self, match: re.Match[str]) -> int:
        start, end = match.span()
        if self.fence:
            end = start + match[0].count("`")
            self.fence.closer = (start, end)
            self.fence = None
        elif self.source.starts_line(start) or not re.match(r" *\w|[.,)]", self.source.line_after(end)):
            self.fence = Fence((start, end))
        self.layout.markup.append((start, end))
        return end

    def _tick(self, match: re.Match[str]) -> None:
        if match.start() >= self.quoted_until and not self.fence:
            code = _INLINE_CODE.match(self.text, match.start())
            self.quoted_until = code.end() if code else self.quoted_until

    def _json(self, match: re.Match[str]) -> int:
        payload = read_json(self.source, match.start())
        block = Block(payload.start, payload.end, payloads=[payload])
        if payload.state == "whole":
            is_call = self.wants_calls and looks_like_calls(self.source, payload.value)
        else:
            name = _NAMES_A_TOOL.search(self.text, payload.start, min(payload.end, payload.start + NEARBY))
            # JSON that is left open right after a call may be cut before its name.
            is_next = payload.state == "open" and self._follows_call(payload.start)
            is_call = is_next or bool(name and name[1] in self.source.schemas)
        if is_call:
            as_calls(self.source, payload)
        return self.add(block, self.layout.blocks if is_call else self.layout.values)

    def _scalar(self, match: re.Match[str]) -> int | None:
        start = self.source.skip_space(match.start())
        payload = self.source.read(start, "JSON")
        if payload.state == "broken" or not re.match(r"\s*(?:[<`]|\Z)", self.source.line_after(payload.end)):
            return None
        return self.add(Block(start, payload.end, payloads=[payload]), self.layout.values)

    def _bare(self, match: re.Match[str]) -> int | None:
        """A call in a dialect that has no markers, or whose markers the server stripped."""
        if self.source.lexicon.at(self.text, match.start()):
            return self._marker(match)
        callee = match["callee"]
        by_keyword = re.match(r"\s*(?:\w+\s*(?:[=＝]|\Z)|[)）]|\Z)", self.text[match.end() : match.end() + NEARBY])
        if not self.wants_calls or (callee and callee not in self.source.schemas and not by_keyword):
            return None
        payload = read_payload(self.source, match.start())
        if payload is None:
            return None
        return self.add(Block(payload.start, payload.end, payloads=[payload]), self.layout.blocks)

    def _half_marker(self) -> None:
        """The text ends in what can only be the start of a call."""
        layout = self.layout
        end = self.source.end
        read = [block.end for block in layout.blocks[-1:] + layout.values[-1:]]
        floor = max([0, *read, *(span[1] for span in layout.reasoning[-1:] + layout.markup[-1:])])
        starters = self.source.lexicon.starters + [f"[{name}(" for name in self.source.schemas]
        halves, longest = beginnings(tuple(starters))
        for start in range(max(floor, end - longest, self.quoted_until), end):
            if (rest := self.text[start:end]) not in halves:
                continue
            if rest in self.source.lexicon.exact:
                return
            if len(rest) >= _SHORTEST_HALF_MARKER or not WORD.search(self.text, floor, start):
                payload = Payload(start, end, "words").leave_open(len(self.text), say("parser.inside_marker"))
                self.add(Block(start, payload.end, "half-marked", [payload]), layout.blocks)
                return
