"""This module reads for the scanner what frames an answer: reasoning, headers, control tokens and role names."""

import re

from workbench.formats.builtin import OTHER_TURNS
from workbench.messages import say
from workbench.parsing.markers import Tag
from workbench.parsing.payloads import harmony
from workbench.parsing.pieces import Block, Fence, Flaw, Layout, Span
from workbench.parsing.source import NEARBY, WORD, Source
from workbench.types.findings import Code

TALK_ABOUT = re.compile(r" (?:tags?|tokens?|blocks?|markers?)\b| ?(?:标签|标记|令牌)")
"""The word after a marker that is only talked about, as in "the <think> tag"."""

_ROLE = re.compile(
    r"""
      (?: \#{1,3}[ ] | \*\* )?                                           # "### Assistant:", "**AI:**"
      (?: (?P<named>(?i:assistant)) | AI助手 | 助手 | (?P<topic>AI|助理) )
      (?:\*\*)? [ ]? [:：] (?:\*\*)?
    | (?: [Aa]ssistant | model | 助手 ) (?= [ \r]?\n | [<{\[] )           # Alone on its line, or right before a call.
    """,
    re.VERBOSE,
)
# "AI:" also begins titles, so what follows has to be a call, address the user, or be a whole sentence.
_SPEECH = re.compile(
    r"""
    \s*
    (?: [<{\[`]                                                               # A call or code.
      | (?i:sure|ok|okay|yes|no|hello|hi|here|certainly|of[ ]course) \b [,.!' ]   # "Sure, "
      | 好的 | 当然
      | [^\n]*? (?: \b(?:I|you|your)\b | [我你您。！] )                         # "Can I help"
      | [A-Z] [^\n.!?]*? [ ][a-z]{2,}[ ] [^\n.!?]* [.!] (?:\s|\Z)             # "Paris is the capital."
    )
    """,
    re.VERBOSE,
)
_SUBTITLE = re.compile(r" [a-z]+(?: [a-z]+){2,8}(?:\n|\Z)")
"""The rest of a title such as "Assistant: a person who helps"."""
_SPEAKER = re.compile(
    r"""
      (?P<own> assistant | model ) \b
    | (?: user | system | tool | ipython | developer | functions\.\w+ ) \b
    """,
    re.VERBOSE,
)
"""The role after a token that opens a turn, as in "<|im_start|>user"."""
_MID_SENTENCE = re.compile(
    r"""
      [ ] (?:and|or|to|is|as|at|in|when|which) \b   # "Use <think> to reason"
    | [ ]? [和与或来]
    | [.,;)…，。、）]
    """,
    re.VERBOSE,
)
_ENDS_IN_A_WORD = re.compile(r"\w ?\Z")
_QUOTE_PAIRS = ('""', "''", "“”", "‘’", "「」")


class FramingReader:
    """This base class of the scanner reads what frames an answer. The only calls that it reads are Harmony's.

    Each method that reads something returns the position to go on from.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.layout = Layout()
        self.fence: Fence | None = None
        self.last_fence = self.text.rfind("```")
        self.quoted_until = 0
        """Where the latest inline code ends."""
        self.mentioned_think = -NEARBY
        """Where the latest reasoning opener that was only talked about ends. It starts out far before the text."""
        self.own_xml: dict[str, int] = {}
        """Where the answer first opens an XML element of its own, by the element's name."""

    def opening(self, *, in_reasoning: bool) -> int:
        """Reads what may precede the answer with no marker: reasoning, and the name of a role."""
        position = self._reasoning(0, 0) if in_reasoning else self._stripped_analysis()
        return self._role(position)

    def framing(self, tag: Tag) -> int:
        """Reads a marker that belongs to no call."""
        if self.is_mention(tag) and (tag.role != "header" or TALK_ABOUT.match(self.text, tag.end)):
            if tag.role == "think":
                self.mentioned_think = tag.end
            return tag.end
        if tag.role == "think":
            self.layout.notes += tag.flaws()
            return self._role(self._reasoning(tag.start, tag.end))
        if tag.role == "think_end":  # With no opener, all that came before it was reasoning.
            self.layout = Layout()
            self.fence = None
            return self._role(self._reasoned(0, 0, (tag.start, tag.end)))
        if tag.role == "header":
            return self.header(tag.start)
        return self._token(tag) if tag.role in ("token", "message") else tag.end

    def header(self, start: int) -> int:
        """Reads a Harmony header, with the call or the reasoning that it opens."""
        header = harmony.read_header(self.source, start)
        if block := harmony.read_call(self.source, header):
            return self.add(block, self.layout.blocks)
        if start < self.quoted_until or (header.recipient and self.text[start] != "<"):
            return header.end
        if header.channel == "analysis":
            end = harmony.MESSAGE_END.search(self.text, header.end)
            return self._reasoned(start, header.end, end.span() if end else None)
        if not header.channel and _SPEAKER.match(self.text, header.end):
            return self._other_turn(start)
        self.layout.headers.append((start, header.end))
        return self._leak("special_token_leak", start, header.end, say("parser.header_left"))

    def add(self, block: Block, kept: list[Block]) -> int:
        """Keeps a block, and notes whether it stands in a fence or in inline code."""
        block.fence = self.fence
        block.quoted = block.start < self.quoted_until
        kept.append(block)
        return block.end

    def closes_own_xml(self, tag: Tag) -> bool:
        """Returns whether a tag closes the answer's own XML or HTML, which may have a <function> or an <s>."""
        # This is the name between "</" and ">".
        name = tag.marker.text[2:-1]
        if not (tag.marker.text.startswith("</") and name.isalpha()) or tag.role == "close":
            return False
        if name not in self.own_xml:
            self.own_xml[name] = self._first_own_opener(name)
        return self.own_xml[name] < tag.start

    def _first_own_opener(self, name: str) -> int:
        for opener in re.finditer(f"<{name}[ >]", self.text):
            tag = self.source.tag(opener.start())
            if not tag or not tag.exact:
                return opener.start()
        return len(self.text)

    def is_mention(self, tag: Tag) -> bool:
        """Returns whether a marker is only talked about: in code, in quotes, or as part of a sentence."""
        around = self.text[max(0, tag.start - 1) : tag.start] + self.text[tag.end : tag.end + 1]
        is_in_closed_fence = bool(self.fence) and tag.end <= self.last_fence
        if tag.start < self.quoted_until or around in _QUOTE_PAIRS or is_in_closed_fence:
            return True
        if TALK_ABOUT.match(self.text, tag.end):
            return True
        if tag.role == "think_end" and self.layout.blocks and self.layout.blocks[-1].start > self.mentioned_think:
            return False  # In doubt, the closer is real, so that the call before it was only a thought.
        before = self.source.line_before(tag.start)
        if tag.role == "think_end" and tag.start - self.mentioned_think <= len(before):
            return True
        return bool(_ENDS_IN_A_WORD.search(before[-2:]) and _MID_SENTENCE.match(self.text, tag.end))

    def _reasoning(self, start: int, inside: int) -> int:
        """Reads reasoning up to its closer. `start` is where its opener begins, and `inside` is where that ends."""
        taught = self.source.rules.taught.reasoning
        for tag in self.source.tags(inside, len(self.text)):
            quoted = self.text.endswith("`", 0, tag.start) and self.text.startswith("`", tag.end)
            is_taught_closer = taught is not None and tag.marker.text == taught.closer
            if (tag.role == "think_end" or is_taught_closer) and not quoted:
                self.layout.notes += tag.flaws()
                return self._reasoned(start, inside, (tag.start, tag.end))
        return self._reasoned(start, inside, None)

    def _reasoned(self, start: int, inside: int, closer: Span | None) -> int:
        """Records a span of reasoning. With no closer, it runs to the end of the text."""
        thought_end, end = closer or (len(self.text), len(self.text))
        self.layout.still_reasoning = closer is None
        self.layout.reasoning.append((start, end))
        self.layout.reasoning_without_markers.append((inside, thought_end))
        return end

    def _stripped_analysis(self) -> int:
        """Reads Harmony's reasoning where the server stripped the tokens, as in "analysisThe user asks"."""
        start = self.source.skip_space(0)
        if not self.text.startswith("analysis", start):
            return 0
        end = harmony.MESSAGE_END.search(self.text, start)
        if end or harmony.STRIPPED_ANALYSIS.match(self.text, start):
            return self._reasoned(start, start + len("analysis"), end.span() if end else None)
        return 0

    def _token(self, tag: Tag) -> int:
        if self.closes_own_xml(tag):
            return tag.end
        speaker = _SPEAKER.match(self.text, tag.end)
        names_other_speaker = speaker is not None and not speaker["own"]
        ends_calls = tag.marker.text == self.source.rules.taught.end_of_turn and bool(self.layout.blocks)
        if tag.marker.text in OTHER_TURNS or names_other_speaker or (ends_calls and self._goes_on(tag)):
            return self._other_turn(tag.start)
        if speaker:
            self._leak("role_prefix", *speaker.span(), say("parser.role_name"))
        self._leak("special_token_leak", tag.start, tag.end, say("parser.token_left", token=tag.marker.text))
        return speaker.end() if speaker else tag.end

    def _goes_on(self, tag: Tag) -> bool:
        return bool(WORD.search(self.text, tag.end, tag.end + NEARBY))

    def _other_turn(self, start: int) -> int:
        """Marks the rest of the text, in which the model writes someone else's turn."""
        return self._leak("special_token_leak", start, len(self.text), say("parser.other_turn"))

    def _role(self, position: int) -> int:
        """Marks the name of a role, such as "Assistant:", if one stands here."""
        role = _ROLE.match(self.text, self.source.skip_space(position))
        if not role or self.text.startswith("assistant<|channel|>", role.start()):
            return position
        limit = role.end() + NEARBY
        if role["topic"] and not _SPEECH.match(self.text, role.end(), limit):
            return position
        if role["named"] and _SUBTITLE.match(self.text, role.end(), limit):
            return position
        return self._leak("role_prefix", *role.span(), say("parser.role_name"))

    def _leak(self, code: Code, start: int, end: int, message: str) -> int:
        """Records a span as a flaw and as markup, and returns its end."""
        self.layout.notes.append(Flaw(code, None, start, end, message))
        self.layout.markup.append((start, end))
        return end
