"""This module scans a text once, from left to right, and returns its `Layout`.

A payload is taken in one piece, so a marker inside a value is data.
"""

import re
from collections.abc import Callable, Iterable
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
from workbench.types.diagnosis import Call
from workbench.types.schemas import Json

# These two become part of a pattern that is not verbose, so they are commented piece by piece.
_JSON = (
    # A brace, and then a quote, another brace, a bare key, a comment or the end of the text.
    rf"[{{｛]\s{{0,200}}+(?:{QUOTE}|[{{}}｝]|[\w$]{{1,64}}+\s?[:：]|/[/*]|\Z)"
    # A square bracket, and then the start of a value, its own end or the end of the text.
    r"""|[\[［]\s{0,200}+(?:[-\d"'“{\[\]｛］]|true\b|false\b|null\b|\Z)"""
)
_SCALAR = (
    r"(?<![^\n>])[ \t]{0,8}"  # At the start of a line, or after a marker:
    r'(?:"'  # a string,
    r"|(?:-?[0-9][\w.+-]{0,400}+|true|false|null|True|False)"  # or a number or a literal
    r"(?=[ \t\r]{0,8}(?:[\n<`]|\Z)))"  # that no words follow.
)
_AFTER_A_SCALAR = re.compile(r"\s*(?:[<`]|\Z)")
_INLINE_CODE = re.compile(r"(``?)[^`\n]{1,2000}+(?:\1|\Z)")
"""Code between one or two backticks, which the end of the text may leave open."""
_NAMES_A_TOOL = re.compile(rf"{QUOTE}?name{QUOTE}?\s?[:：]\s?{QUOTE}([\w.-]+)")
"""The start of '"name": "pay"', with the name as its group."""
_ONLY_FENCES = re.compile(r"(?:[\s,;]|`{3,}+\w{0,20})*+")
_SENTENCE_GOES_ON = re.compile(r" *\w|[.,)]")
_HAS_ARGUMENTS = re.compile(
    r"""
      [{｛]                        # JSON
    | \w \( \w* [=)]               # "pay(amount=" or "pay()"
    | < (?:arg_key|parameter)      # XML
    """,
    re.VERBOSE,
)
_KEYWORD_ARGUMENTS = re.compile(
    r"""
    \s*
    (?: \w+ \s* (?: [=＝] | \Z )   # After a parenthesis: "amount=",
      | [)）]                      # no argument at all,
      | \Z                         # or nothing yet.
    )
    """,
    re.VERBOSE,
)
_SHORTEST_HALF_MARKER = 4
# These calls are written in a template's format, to see whether the built-in readers read them back.
_TRIAL = [
    Call(name="first", arguments={"a": " x <&> y ", "b": 12, "c": ["z", 1]}),
    Call(name="second", arguments={"d": "12"}),
]
_TRIAL_TOOLS: list[Json] = [
    {"function": {"name": "first"}},
    {"function": {"name": "second", "parameters": {"properties": {"d": {"type": "string"}}}}},
]


def scan(source: Source, in_reasoning: bool = False) -> Layout:
    """Returns the layout of a text. `in_reasoning` is whether the prompt ends inside a reasoning block."""
    return _Scanner(source, foreign_format(source.rules.taught)).run(in_reasoning)


@lru_cache(maxsize=32)
def foreign_format(taught: ModelFormat) -> CallFormat | None:
    """Returns the template's call format if it is foreign, and otherwise None.

    A format is foreign if the built-in readers cannot read its calls flawlessly, so that `taught` has to. Where they
    can, they are preferred, because they forgive more.
    """
    form = taught.calls
    if form is None:
        return None
    calls = _TRIAL if form.several else _TRIAL[:1]
    source = Source(form.write(calls), Rules(tools=_TRIAL_TOOLS, taught=taught))
    layout = _Scanner(source, None).run(in_reasoning=False)
    read_back = [draft.name_and_arguments for block in layout.blocks for draft in block.drafts]
    is_flawed = bool(layout.notes) or any(note.code for block in layout.blocks for note in block.all_notes)
    covered = "".join(source.text[block.start : block.end] for block in layout.blocks)
    is_covered = "".join(covered.split()) == "".join(source.text.split())
    written = [(call.name, call.arguments) for call in calls]
    if is_covered and not is_flawed and read_back == written:
        return None
    return form


def _expected_pattern(taught: ModelFormat) -> str:
    """Returns a pattern for what the template itself writes around an answer, and after its calls."""
    patterns = []
    for text in (*taught.answer, taught.after_reasoning):
        if markers_in(text):
            patterns.append(re.escape(text))
        elif text:  # Plain words count only as the first line.
            patterns.append(rf"\A{re.escape(text)}(?=\n)")
    if taught.calls and taught.calls.end:
        patterns.append(rf"{re.escape(taught.calls.end)}(?=\s*+\Z)")
    return "|".join(patterns)


def _bare_pattern(tool_names: Iterable[str]) -> str:
    """Returns a pattern for the start of a call that has no opening marker."""
    names = "|".join(map(re.escape, tool_names)) or "(?!)"
    gemma = r"\bcall:\w"
    # A tool's name begins a line or follows a marker: "pay(", "functions.pay:0", or GLM's name above "<arg_key>".
    name_first = rf"(?<![^\n>])(?:functions\.)?(?:{names})(?=[({{<\[]|:\d|\n<arg)"
    return f"{PYTHON_LIST}|{gemma}|{name_first}"


def _foreign_pattern(foreign: CallFormat | None) -> str:
    """Returns a pattern for the start of a call in a format that only the template knows."""
    if not foreign:
        return ""
    name_start = r"(?<![^\n>\]])\w"  # At the start of a line, or after a marker.
    return "|".join(name_start if step == "{name}" else re.escape(step) for step in first_steps(foreign))


class _Scanner(FramingReader):
    """The scanner searches for the next trigger, and calls the handler that has the trigger's name.

    A handler returns the position to go on from, or None if nothing begins there.
    """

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
            # `read_taught` is tried at every trigger below, so this one needs no handler of its own.
            "foreign": lambda match: None,
        }
        while match := triggers.search(self.text, position):
            block = read_taught(self.source, self.foreign, match.start()) if self.foreign else None
            handler = handlers[match.lastgroup]
            end = self.add(block, self.layout.blocks) if block else handler(match)
            position = max(end or 0, match.start() + 1)
        self._half_marker()
        return self.layout

    def _triggers(self) -> SteppedSearch:
        rules = self.source.rules
        patterns = {
            "expected": _expected_pattern(rules.taught) if rules.as_taught else "",
            "bare": _bare_pattern(self.source.schemas),
            "marker": rf"{self.source.lexicon.non_tag_pattern}|{TAG_START}(?!true|false|null)|(?<![^\s])/?tool_call>",
            "fence": r"`{3,}+[\w+-]{0,20}",
            "tick": "`",
            "json": _JSON,
            "scalar": _SCALAR if rules.schema is not None else "",
            "harmony": harmony.STRIPPED_HEADER,
            "foreign": _foreign_pattern(self.foreign),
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
        begun = self._is_cut_inside_name(tag)
        if tag.role == "function":
            if tag.malformed and tag.name not in self.source.schemas and not begun:
                return tag.end
            block = self._function_block(tag)
        else:
            block = Wrapped(self.source, tag).read()
        if tag.malformed and not begun and not any(self._is_about_a_call(tag, payload) for payload in block.payloads):
            return block.end
        if block.payloads:
            return self.add(block, self.layout.blocks)
        message = say("parser.opener_mentioned", marker=self.text[tag.start : tag.end])
        self.layout.notes.append(Flaw("tag_as_example", None, tag.start, block.end, message))
        return block.end

    def _is_cut_inside_name(self, tag: Tag) -> bool:
        """Returns whether the text ends inside a marker that begins a call, such as "<function=pa"."""
        if not tag.name or not self.source.is_half(tag):
            return False
        return self._follows_call(tag.start) or any(name.startswith(tag.name) for name in self.source.schemas)

    def _function_block(self, tag: Tag) -> Block:
        """Returns the block of a function marker that has no wrapper around it."""
        payload = None if self._only_named(tag) else read_payload(self.source, tag.start)
        if payload is None:
            return Block(tag.start, tag.end, "XML")
        return Block(tag.start, payload.end, "XML", [payload])

    def _follows_call(self, position: int) -> bool:
        blocks = self.layout.blocks
        return bool(blocks and _ONLY_FENCES.fullmatch(self.text, blocks[-1].end, position))

    def _only_named(self, function: Tag) -> bool:
        """Returns whether something other than arguments follows a function marker."""
        position = self.source.skip_space(function.end)
        return position < self.source.end and not re.match(rf'{LEFT}|"?[{{｛]', self.text[position : position + 2])

    def _is_about_a_call(self, opener: Tag, payload: Payload) -> bool:
        """Returns whether a marker that is not written exactly stands before a call. It may be XML instead."""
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
        """Reads a closing marker that nothing opened. It may end a bare call, be talked about, or be a stray."""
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
        if blocks:
            last = blocks[-1].payloads[-1]
            if last.ends_by_marker and last.state == "whole":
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
        elif self.source.starts_line(start) or not _SENTENCE_GOES_ON.match(self.source.line_after(end)):
            self.fence = Fence((start, end))
        self.layout.markup.append((start, end))
        return end

    def _tick(self, match: re.Match[str]) -> None:
        """Notes where the inline code that this backtick opens ends. Scanning goes on inside it."""
        if match.start() >= self.quoted_until and not self.fence:
            code = _INLINE_CODE.match(self.text, match.start())
            if code:
                self.quoted_until = code.end()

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
        if payload.state == "broken" or not _AFTER_A_SCALAR.match(self.source.line_after(payload.end)):
            return None
        return self.add(Block(start, payload.end, payloads=[payload]), self.layout.values)

    def _bare(self, match: re.Match[str]) -> int | None:
        """Reads a call in a dialect that has no markers, or whose markers the server stripped."""
        if self.source.lexicon.at(self.text, match.start()):
            return self._marker(match)
        if not self.wants_calls:
            return None
        callee = match["callee"]
        is_unknown_callee = bool(callee) and callee not in self.source.schemas
        if is_unknown_callee and not _KEYWORD_ARGUMENTS.match(self.text, match.end(), match.end() + NEARBY):
            return None
        payload = read_payload(self.source, match.start())
        if payload is None:
            return None
        return self.add(Block(payload.start, payload.end, payloads=[payload]), self.layout.blocks)

    def _half_marker(self) -> None:
        """Adds an open block if the text ends in what can only be the start of a call."""
        layout = self.layout
        end = self.source.end
        block_ends = [block.end for block in layout.blocks[-1:] + layout.values[-1:]]
        span_ends = [span_end for _, span_end in layout.reasoning[-1:] + layout.markup[-1:]]
        floor = max(block_ends + span_ends, default=0)
        starters = self.source.lexicon.starters + [f"[{name}(" for name in self.source.schemas]
        halves, longest = beginnings(tuple(starters))
        for start in range(max(floor, end - longest, self.quoted_until), end):
            tail = self.text[start:end]
            if tail not in halves:
                continue
            if tail in self.source.lexicon.exact:
                return
            if len(tail) >= _SHORTEST_HALF_MARKER or not WORD.search(self.text, floor, start):
                payload = Payload(start, end, "words").leave_open(len(self.text), say("parser.inside_marker"))
                self.add(Block(start, payload.end, "half-marked", [payload]), layout.blocks)
                return
