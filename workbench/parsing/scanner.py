"""One pass over a text, from left to right. A payload is taken in one piece, so a marker inside a value is data."""

import re
from collections.abc import Callable

from workbench.formats import dialects
from workbench.parsing.markers import LEFT, TAG_START, Tag
from workbench.parsing.payloads import harmony
from workbench.parsing.payloads.shapes import PYTHON_LIST, as_calls, looks_like_calls, read_json, read_payload
from workbench.parsing.payloads.strings import QUOTE
from workbench.parsing.pieces import Block, Fence, Flaw, Layout, Payload
from workbench.parsing.source import NEARBY, WORD, Source
from workbench.parsing.wrapped import Wrapped
from workbench.types.vocabulary import Code

_JSON = (
    rf"[{{｛]\s{{0,200}}+(?:{QUOTE}|[{{}}｝]|[\w$]{{1,64}}+\s?[:：]|/[/*]|\Z)"
    r"""|[\[［]\s{0,200}+(?:[-\d"'“{\[\]｛］]|true\b|false\b|null\b|\Z)"""
)
_SCALAR = (
    r'(?<![^\n>])[ \t]{0,8}(?:"|(?:-?[0-9][\w.+-]{0,400}+|true|false|null|True|False)(?=[ \t\r]{0,8}(?:[\n<`]|\Z)))'
)
_INLINE_CODE = re.compile(r"(``?)[^`\n]{1,2000}+(?:\1|\Z)")
_ROLE = re.compile(
    r"(?:#{1,3} |\*\*)?(?:(?i:assistant)|AI助手|AI|助手|助理)(?:\*\*)?[ ]?[:：](?:\*\*)?"
    r"|(?:[Aa]ssistant|model|助手)(?=[ \r]?\n|[<{\[])"
)
_SPEAKER = re.compile(r"(?P<own>assistant|model)\b|(?:user|system|tool|ipython|developer|functions\.\w+)\b")
_TALK_ABOUT = re.compile(r" (?:tags?|tokens?|blocks?|markers?)\b| ?(?:标签|标记|令牌)")
_MID_SENTENCE = re.compile(r" (?:and|or|to|is|as|at|in|when|which)\b| ?[和与或来]|[.,;)…，。、）]")
_NAMES_A_TOOL = re.compile(rf"{QUOTE}?name{QUOTE}?\s?[:：]\s?{QUOTE}([\w.-]+)")
_ONLY_FENCES = re.compile(r"(?:[\s,;]|`{3,}+\w{0,20})*+")
_QUOTE_PAIRS = ('""', "''", "“”", "‘’", "「」")
_SHORTEST_HALF_MARKER = 4


def scan(source: Source, in_reasoning: bool = False) -> Layout:
    return _Scanner(source).run(in_reasoning)


class _Scanner:
    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.layout = Layout()
        self.fence: Fence | None = None
        self.last_fence = self.text.rfind("```")
        self.quoted_until = 0
        self.mentioned_think = -NEARBY
        self.wants_calls = bool(source.schemas) or (source.rules.tools is None and source.rules.schema is None)
        self.own_xml: dict[str, int] = {}

    def run(self, in_reasoning: bool) -> Layout:
        position = self._reasoning(0, 0) if in_reasoning else self._stripped_analysis()
        position = self._role(position)
        triggers = self._triggers()
        handlers: dict[str | None, Callable[[re.Match[str]], int | None]] = {
            "marker": self._marker,
            "fence": self._fence,
            "tick": self._tick,
            "json": self._json,
            "scalar": self._scalar,
            "harmony": lambda match: self._header(match.start()),
            "bare": self._bare,
        }
        while match := triggers.search(self.text, position):
            position = max(handlers[match.lastgroup](match) or 0, match.start() + 1)
        self._half_marker()
        return self.layout

    def _triggers(self) -> re.Pattern[str]:
        names = "|".join(map(re.escape, self.source.schemas)) or "(?!)"
        patterns = {
            "bare": rf"{PYTHON_LIST}|\bcall:\w|(?<![^\n>])(?:functions\.)?(?:{names})(?=[({{<\[]|:\d|\n<arg)",
            "marker": rf"{self.source.lexicon.odd_pattern}|{TAG_START}(?!true|false|null)|(?<![^\s])/?tool_call>",
            "fence": r"`{3,}+[\w+-]{0,20}",
            "tick": "`",
            "json": _JSON,
            "scalar": _SCALAR if self.source.rules.schema is not None else "(?!)",
            "harmony": harmony.STRIPPED_HEADER,
        }
        return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items()))

    def _marker(self, match: re.Match[str]) -> int | None:
        tag = self.source.lexicon.at(self.text, match.start())
        if tag is None or (self.source.is_half(tag) and tag.role != "function"):
            return None
        if tag.role in ("open", "function"):
            return self._opener(tag)
        if tag.role in ("close", "function_end", "parameter_end", "value_end"):
            return self._closer(tag)
        if self._is_mention(tag) and (tag.role != "header" or _TALK_ABOUT.match(self.text, tag.end)):
            self.mentioned_think = tag.end if tag.role == "think" else self.mentioned_think
            return tag.end
        if tag.role == "think":
            self.layout.notes += tag.flaws()
            return self._role(self._reasoning(tag.start, tag.end))
        if tag.role == "think_end":
            return self._lone_think_end(tag)
        if tag.role == "header":
            return self._header(tag.start)
        return self._token(tag) if tag.role in ("token", "message") else tag.end

    def _opener(self, tag: Tag) -> int:
        if not tag.exact and re.match(r"[A-Za-z0-9]", self.text[max(0, tag.start - 1) : tag.start]):
            return tag.end  # A generic type, as in List<ToolCall>.
        begun = tag.name and self.source.is_half(tag) and any(name.startswith(tag.name) for name in self.source.schemas)
        if tag.role == "function":
            if tag.malformed and tag.name not in self.source.schemas and not begun:
                return tag.end
            payload = None if self._only_named(tag) else read_payload(self.source, tag.start)
            block = Block(tag.start, payload.end if payload else tag.end, "XML", [payload] if payload else [])
        else:
            block = Wrapped(self.source, tag).read()
        if tag.malformed and not begun and not any(self._is_about_a_call(payload) for payload in block.payloads):
            return block.end
        if block.payloads:
            return self._add(block, self.layout.blocks)
        message = f"The marker {self.text[tag.start : tag.end]} is talked about, not used to make a call."
        self.layout.notes.append(Flaw("tag_as_example", None, tag.start, block.end, message))
        return block.end

    def _only_named(self, function: Tag) -> bool:
        position = self.source.skip_space(function.end)
        return position < self.source.end and not re.match(rf'{LEFT}|"?[{{｛]', self.text[position : position + 2])

    def _is_about_a_call(self, payload: Payload) -> bool:
        written = self.text[payload.start : min(payload.end, payload.start + NEARBY)]
        return payload.state == "whole" or "name" in written or any(name in written for name in self.source.schemas)

    def _closer(self, tag: Tag) -> int:
        blocks, notes = self.layout.blocks, self.layout.notes
        follows_call = bool(blocks) and self.source.skip_space(blocks[-1].end) == tag.start
        if not follows_call and (tag.malformed or self._closes_own_xml(tag)):
            return tag.end
        answers_mention = bool(notes) and notes[-1].code == "tag_as_example" and tag.start - notes[-1].end < NEARBY
        if not follows_call and (answers_mention or self._is_mention(tag)):
            message = f"The marker {tag.marker.text} is talked about, not used to end a call."
            notes.append(Flaw("tag_as_example", None, tag.start, tag.end, message))
            return tag.end
        orphan = Flaw("orphan_close_tag", None, tag.start, tag.end, f"{tag.marker.text} closes nothing.")
        if follows_call:
            blocks[-1].notes += [orphan._replace(stage="broken_tags"), *tag.flaws()]
            blocks[-1].end, blocks[-1].dialect = tag.end, blocks[-1].dialect or "half-marked"
            return tag.end
        if blocks and (last := blocks[-1].payloads[-1]).ends_by_marker and last.state == "whole":
            last.refuse("malformed_tag", "The call may end here or at the earlier closer.", (tag.start, tag.end))
        notes.append(orphan)
        self.layout.markup.append((tag.start, tag.end))
        return tag.end

    def _closes_own_xml(self, tag: Tag) -> bool:
        """An answer may hold XML or HTML of its own, with a <function> or an <s> in it."""
        name = tag.marker.text[2:-1]
        if name not in ("function", "parameter", "s"):
            return False
        if name not in self.own_xml:
            opener = re.search(f"<{name}[ >]", self.text)
            self.own_xml[name] = opener.start() if opener else len(self.text)
        return self.own_xml[name] < tag.start

    def _is_mention(self, tag: Tag) -> bool:
        around = self.text[max(0, tag.start - 1) : tag.start] + self.text[tag.end : tag.end + 1]
        if tag.start < self.quoted_until or around in _QUOTE_PAIRS or (self.fence and tag.end <= self.last_fence):
            return True
        if _TALK_ABOUT.match(self.text, tag.end):
            return True
        if tag.role == "think_end" and self.layout.blocks and self.layout.blocks[-1].start > self.mentioned_think:
            return False  # In doubt, a call before a closer was only a draft.
        before = self.source.line_before(tag.start)
        if tag.role == "think_end" and tag.start - self.mentioned_think <= len(before):
            return True
        return bool(re.search(r"\w ?\Z", before[-2:]) and _MID_SENTENCE.match(self.text, tag.end))

    def _reasoning(self, start: int, inside: int) -> int:
        for tag in self.source.tags(inside, len(self.text)):
            quoted = self.text.endswith("`", 0, tag.start) and self.text.startswith("`", tag.end)
            if tag.role == "think_end" and not quoted:
                self.layout.notes += tag.flaws()
                return self._reasoned(start, tag.end)
        return self._reasoned(start, None)

    def _reasoned(self, start: int, end: int | None) -> int:
        self.layout.still_reasoning = end is None
        self.layout.reasoning.append((start, len(self.text) if end is None else end))
        return self.layout.reasoning[-1][1]

    def _lone_think_end(self, tag: Tag) -> int:
        self.layout, self.fence = Layout(), None
        return self._role(self._reasoned(0, tag.end))

    def _stripped_analysis(self) -> int:
        start = self.source.skip_space(0)
        if not self.text.startswith("analysis", start):
            return 0
        end = harmony.MESSAGE_END.search(self.text, start)
        if end or harmony.STRIPPED_ANALYSIS.match(self.text, start):
            return self._reasoned(start, end.end() if end else None)
        return 0

    def _header(self, start: int) -> int:
        header = harmony.read_header(self.source, start)
        if block := harmony.read_call(self.source, header):
            return self._add(block, self.layout.blocks)
        if start < self.quoted_until or (header.recipient and self.text[start] != "<"):
            return header.end
        if header.channel == "analysis":
            end = harmony.MESSAGE_END.search(self.text, header.end)
            return self._reasoned(start, end.end() if end else None)
        if not header.channel and _SPEAKER.match(self.text, header.end):
            return self._other_turn(start)
        return self._leak("special_token_leak", start, header.end, "A message header is left in the answer.")

    def _token(self, tag: Tag) -> int:
        if self._closes_own_xml(tag):
            return tag.end
        speaker = _SPEAKER.match(self.text, tag.end)
        if tag.marker.text in dialects.OTHER_TURNS or (speaker and not speaker["own"]):
            return self._other_turn(tag.start)
        message = f"The chat template's token {tag.marker.text} is in the answer."
        if speaker:
            self._leak("role_prefix", *speaker.span(), "The role's name is in front of the answer.")
        self._leak("special_token_leak", tag.start, tag.end, message)
        return speaker.end() if speaker else tag.end

    def _other_turn(self, start: int) -> int:
        message = "The model ran past the end of its turn and wrote the next one; nothing from here on is read."
        return self._leak("special_token_leak", start, len(self.text), message)

    def _role(self, position: int) -> int:
        role = _ROLE.match(self.text, self.source.skip_space(position))
        if not role or self.text.startswith("assistant<|channel|>", role.start()):
            return position
        return self._leak("role_prefix", *role.span(), "The role's name is in front of the answer.")

    def _leak(self, code: Code, start: int, end: int, message: str) -> int:
        self.layout.notes.append(Flaw(code, None, start, end, message))
        self.layout.markup.append((start, end))
        return end

    def _fence(self, match: re.Match[str]) -> int:
        start, end = match.span()
        if self.fence:
            end = start + match[0].count("`")
            self.fence.closer, self.fence = (start, end), None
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
            is_call = bool(name and name[1] in self.source.schemas) or self._is_next_call(payload)
        if is_call:
            as_calls(self.source, payload)
        return self._add(block, self.layout.blocks if is_call else self.layout.values)

    def _is_next_call(self, payload: Payload) -> bool:
        """JSON that is left open right after a call may be cut before its name."""
        blocks = self.layout.blocks
        return payload.state == "open" and bool(
            blocks and _ONLY_FENCES.fullmatch(self.text, blocks[-1].end, payload.start)
        )

    def _scalar(self, match: re.Match[str]) -> int | None:
        start = self.source.skip_space(match.start())
        payload = self.source.read(start, "JSON")
        if payload.state == "broken" or not re.match(r"\s*(?:[<`]|\Z)", self.source.line_after(payload.end)):
            return None
        return self._add(Block(start, payload.end, payloads=[payload]), self.layout.values)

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
        return self._add(Block(payload.start, payload.end, payloads=[payload]), self.layout.blocks)

    def _add(self, block: Block, kept: list[Block]) -> int:
        block.fence, block.quoted = self.fence, block.start < self.quoted_until
        kept.append(block)
        return block.end

    def _half_marker(self) -> None:
        """The text ends in what can only be the start of a call."""
        layout, end = self.layout, self.source.end
        read = [block.end for block in layout.blocks[-1:] + layout.values[-1:]]
        floor = max([0, *read, *(span[1] for span in layout.reasoning[-1:] + layout.markup[-1:])])
        starters = self.source.lexicon.starters + [f"[{name}(" for name in self.source.schemas]
        for start in range(max(floor, end - max(map(len, starters))), end):
            rest = self.text[start:end]
            if start < self.quoted_until or not any(s.startswith(rest) and s != rest for s in starters):
                continue
            if len(rest) >= _SHORTEST_HALF_MARKER or not WORD.search(self.text, floor, start):
                payload = Payload(start, end, "words").leave_open(len(self.text), "inside a marker")
                self._add(Block(start, payload.end, "half-marked", [payload]), layout.blocks)
                return
