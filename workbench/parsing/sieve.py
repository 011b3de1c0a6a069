"""Tells a reply's words from its reasoning and calls while it streams, so that the words can be passed on at once."""

import re
from typing import NamedTuple

from workbench.formats.builtin import ARGUMENT_KEYS, BOOKKEEPING_KEYS, ENVELOPE_KEYS, NAME_KEYS
from workbench.formats.call_format import CallFormat
from workbench.parsing.markers import beginnings
from workbench.parsing.payloads.strings import QUOTE
from workbench.parsing.pieces import Block, Layout, Span
from workbench.parsing.reading import Reading, read
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.scanning.scanner import foreign_format, scan
from workbench.parsing.source import NEARBY, Source

_HALF_TAG = re.compile(r"[<＜]{1,2} ?[|｜/]{0,2}[\w▁:|｜=-]{0,40}(?: name=?[\"\w.-]{0,80})?\Z")
_OPEN_FENCE = re.compile(r"(?:(?<!`)`{1,2}|`{3,}\w{0,20}\s{0,8})\Z")
_SHORT_MEMBER = rf"{QUOTE}?(?:{'|'.join(NAME_KEYS + BOOKKEEPING_KEYS)}){QUOTE}?\s?[:：]\s*+{QUOTE}?[\w.:-]*+{QUOTE}?"
_ENVELOPE = rf"{QUOTE}?(?:{'|'.join(ENVELOPE_KEYS)}){QUOTE}?\s?[:：]\s*+(?=[\[{{])"
# JSON that has no key so far but those of a call.
_MAY_BE_CALL = re.compile(
    rf"(?:[\[［{{｛\s,，]|{_ENVELOPE}|{_SHORT_MEMBER})*+"
    rf"(?:{QUOTE}?(?:{'|'.join(ARGUMENT_KEYS)}){QUOTE}?\s?[:：]|{QUOTE}?\w*+{QUOTE}?\s?[:：]?\s*+\Z)"
)
_WORDS = re.compile(r"[\w ,.;!?，。]*+")
_HARMONY_HEADERS = [
    f"{role}<|channel|>{channel}<|message|>" for role in ("", "<|start|>assistant") for channel in ("analysis", "final")
]
_LOOK_AHEAD = 8
"""The words after a marker may show that it is only talked about."""


class Sifted(NamedTuple):
    content: str = ""
    reasoning: str = ""


class Sieve:
    """One for each attempt. Without tools on offer, only reasoning is taken out.

    From the first thing that may be a call, all is held until `finish`, which judges it as the parser does.
    """

    def __init__(self, rules: Rules, in_reasoning: bool = False) -> None:
        self._rules, self._opened_by_prompt, self._thinking = rules, in_reasoning, in_reasoning
        self._fed: list[str] = []
        self._pending: list[str] = []
        self._line = ""
        """The part of the current line that has gone out: it tells how the rest is meant."""
        self._size = self._sent = self._next_look = 0
        self._holding = self._answered = self._thought = False
        self._reasoning_markers = [t for t, marker in rules.lexicon.exact.items() if marker.role.startswith("think")]
        self._names = [tool["function"]["name"] for tool in rules.tools or []]
        starts = [*self._reasoning_markers, *_HARMONY_HEADERS, *rules.taught.answer, rules.taught.after_reasoning]
        starts += _call_starts(rules, foreign_format(rules.taught)) if self._names else []
        self._halves, self._longest = beginnings(tuple(start[:-1] for start in starts))

    @property
    def holds_call(self) -> bool:
        """A call has begun in the text, whole or not."""
        return bool(self._calls(self._read()))

    def feed(self, text: str) -> Sifted:
        """What may go out, now that this text has come."""
        self._fed.append(text)
        self._pending.append(text)
        self._size += len(text)
        if self._holding or self._size < self._next_look:
            return Sifted()
        window, start = self._line + "".join(self._pending), len(self._line)
        settled = window
        # Holding one marker back can leave half of another before it.
        while (end := max(start, self._undecided_from(settled))) < len(settled) and len(window) - end < NEARBY:
            settled = window[:end]
        if self._answered and not self._thinking and _WORDS.fullmatch(settled, start):
            layout, stop = Layout(), len(settled)
        else:
            layout = scan(Source(settled, self._rules), self._thinking)
            stop = max(start, self._held_from(settled, start, layout))
        sifted = self._release(settled, (start, stop), layout, [])
        reasoned = [end for begin, end in layout.reasoning if begin < stop]
        if reasoned:
            self._thinking = layout.still_reasoning and reasoned[-1] == layout.reasoning[-1][1]
        self._line = window[max([0, *reasoned, stop - NEARBY]) : stop].rpartition("\n")[2]
        self._pending, self._sent = [window[stop:]], self._sent + stop - start
        # Looking at a long held text only as it grows by a share keeps the time linear.
        self._next_look = self._size + max(0, len(window) - stop - NEARBY) // 2
        return sifted

    def finish(self) -> Sifted:
        """The rest, less the calls that are meant or unfinished and the markup around them."""
        reading = self._read()
        text, layout = reading.channels["text"], reading.layout
        blocks = self._calls(reading)
        calls = [(block.start, block.end) for block in blocks]
        fences = {span for block in blocks if block.fence for span in (block.fence.opener, block.fence.closer)}
        markup = [span for span in layout.markup if span in fences or text[span[0]] != "`"] if calls else []
        sifted = self._release(text, (self._sent, len(text)), layout, calls + markup)
        self._sent = len(text)
        return sifted._replace(content="") if calls and sifted.content.isspace() else sifted

    def _read(self) -> Reading:
        return read(Reply("".join(self._fed), in_reasoning=self._opened_by_prompt), self._rules)

    def _calls(self, reading: Reading) -> list[Block]:
        """The calls that are meant, or else JSON that is cut before it shows whether it is one."""
        blocks = reading.blocks if self._names else []
        return [block for block in blocks if reading.calls or _may_become_call(reading.channels["text"], block)]

    def _undecided_from(self, window: str) -> int:
        """Where the text's end may be the start of a marker, or a marker whose meaning is still open."""
        tail = max(0, len(window) - self._longest)
        places = [at for at in range(tail, len(window)) if window[at:] in self._halves]
        line = window.rfind("\n") + 1
        if not self._thinking:
            recent = max(line + 1, len(window) - _LOOK_AHEAD - self._longest)
            found = ((window.find(marker, recent), marker) for marker in self._reasoning_markers)
            open_to_doubt = [(at, text) for at, text in found if at >= 0 and at + len(text) + _LOOK_AHEAD > len(window)]
            # A lone closer would make reasoning of all that stands before it.
            places += [at if self._rules.lexicon.exact[text].role == "think" else 0 for at, text in open_to_doubt]
        if self._names and not self._thinking:
            ends = (pattern.search(window, max(0, len(window) - NEARBY)) for pattern in (_HALF_TAG, _OPEN_FENCE))
            places += [end.start() for end in ends if end]
            line = window.rfind("\n", 0, -1) + 1
            places += [line] if any(f"{name}\n".startswith(window[line:]) for name in self._names) else []
        return min([len(window), *places])

    def _held_from(self, text: str, start: int, layout: Layout) -> int:
        """Where the text must stop for now. Holds it for good from what only the whole reply can settle."""
        doubtful = [begin for begin, end in layout.reasoning if end > start and self._is_doubtful(text, begin, layout)]
        waiting = [len(text)]
        if self._names:
            doubtful += [_outer_start(block) for block in layout.blocks if block.end > start]
            leaks = ("special_token_leak", "orphan_close_tag")
            spans = ((note.start, note.end) for note in layout.notes if note.code in leaks)
            doubtful += [span[0] for span in spans if span[1] > start and span not in layout.headers]
            waiting += [_outer_start(block) for block in layout.values[-1:] if _may_become_call(text, block)]
        stop = min(doubtful + waiting)
        # A call that has only just begun may yet turn out to be words.
        begun = len(doubtful) == 1 and layout.blocks and layout.blocks[-1].payloads[0].syntax == "words"
        self._holding = bool(doubtful) and not begun
        return start if not (self._answered or layout.reasoning) and text[start:stop].isspace() else stop

    def _is_doubtful(self, text: str, begin: int, layout: Layout) -> bool:
        """Reasoning that no marker of the table opens, or whose marker stands in a code sample."""
        if self._thinking:
            return False
        unmarked = layout.still_reasoning and not text.startswith(tuple(self._reasoning_markers), begin)
        before = "".join(self._fed)[: self._sent] + text[len(self._line) : begin]
        return unmarked or before.count("```") % 2 == 1

    def _release(self, text: str, span: Span, layout: Layout, dropped: list[Span]) -> Sifted:
        start, stop = span
        thought = "".join(text[max(begin, start) : min(end, stop)] for begin, end in layout.thoughts)
        content, position = "", start
        for begin, end in [*sorted(layout.reasoning + layout.headers + dropped), (stop, stop)]:
            content += text[position : min(begin, stop)]
            position = max(position, end)
        self._thought = self._thought or any(begin < stop for begin, _ in layout.reasoning)
        content = content.lstrip() if self._thought and not self._answered else content
        self._answered = self._answered or bool(content)
        return Sifted(content, thought)


def _may_become_call(text: str, value: Block) -> bool:
    return value.payloads[0].state == "open" and bool(_MAY_BE_CALL.match(text, value.start))


def _outer_start(block: Block) -> int:
    return block.fence.opener[0] if block.fence else block.start


def _call_starts(rules: Rules, foreign: CallFormat | None) -> list[str]:
    leads = ["[", "call:", "to=functions."]
    leads += filter(None, [foreign.start, foreign.separator.strip(" \n,;") + foreign.start]) if foreign else []
    return [
        *rules.lexicon.exact,
        *(f"{lead}{tool['function']['name']}(" for lead in leads for tool in rules.tools or []),
    ]
