"""This module decides which parts of a reading are proof enough to act on. The rest may only be marked.

Proof comes from the reply's structure and from the request. The phrases in `intent` can only add a doubt.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass

from workbench.formats.builtin import ARGUMENT_KEYS, END_TOKENS
from workbench.parsing.echoes import GivenMessages
from workbench.parsing.intent import asks_for_leave, is_only_shown
from workbench.parsing.pieces import Block, Doubt, Layout, Span, blank_out
from workbench.parsing.placement import asks_a_question, container_of, outer_fences
from workbench.parsing.reply import Reply
from workbench.parsing.source import NEARBY, WORD, Source

_FRAMING = re.compile(
    r"""
      [\s,;]++
    | `{3,}+ [\w+-]{0,20}                          # "```json"
    | `
    | (?:assistant|model|user|system|tool) \b :?   # "Assistant:"
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""What may stand around a call and say nothing: separators, fences and the name of a role."""
_NAMED_PAIR = re.compile(
    r"""
    <[^<>]++>
    (?: [ ] \S{1,5} [ ] | \.{3} | … )   # A short word or an ellipsis.
    </[^<>]++>
    [ ] \S                              # The sentence goes on.
    """,
    re.VERBOSE,
)
"""Both markers as the subject of a sentence: "<think> and </think> are"."""
_GOES_ON_IN_WORDS = re.compile(r"[ ]\w|[^\x00-\x7f]")
"""What follows a marker that is talked about. A message's header goes on at once, in ASCII."""
_LINE_HEAD_CHARS = 16
_ARGUMENTS_KEY = re.compile(rf"\b(?:{'|'.join(ARGUMENT_KEYS)})\W?\s*[:：]")


@dataclass(frozen=True)
class Opening:
    """An opening is the reasoning and the message headers that a reply begins with."""

    end: int = 0
    thought: Span = (0, 0)
    is_open: bool = False
    """The text ends inside the reasoning."""


def opening_of(source: Source, layout: Layout, reply: Reply) -> Opening:
    """Returns a reply's opening.

    Reasoning is proven where it opens the reply or the template opened it, and it is closed or was cut.
    """
    position = _past_headers(source, layout, 0)
    if not layout.reasoning:
        return Opening(position)
    start, end = layout.reasoning[0]
    if start > source.skip_space(position):
        return Opening(position)
    if _NAMED_PAIR.match(source.text, start):
        return Opening(position)
    thought = layout.reasoning_without_markers[0]
    is_open = layout.still_reasoning and len(layout.reasoning) == 1
    thought_start, _ = thought
    opener = source.text[start:thought_start]
    was_never_closed = is_open and reply.ended_by_itself
    if was_never_closed or not _opens_reasoning(opener, source, reply, is_open=is_open):
        return Opening(position)
    return Opening(source.skip_space(_past_headers(source, layout, end)), thought, is_open)


def _opens_reasoning(opener: str, source: Source, reply: Reply, *, is_open: bool) -> bool:
    """Returns whether this opener proves that reasoning follows. `opener` is empty if the reply wrote none."""
    rules = source.rules
    if opener and rules.no_server and rules.taught.reasoning:
        return True
    if opener:
        # An application that names the marker in its own prompt expects it in the answer.
        # An opener of letters alone is Harmony's "analysis", stripped of its tokens.
        is_marker = not opener.isalpha()
        return not (is_marker and any(opener in text for text in (*rules.instructions, *rules.given)))
    # A server that sends reasoning in a field has already taken out what the template opened.
    return reply.in_reasoning or (rules.taught.opens_reasoning and not reply.reasoning and not is_open)


def _past_headers(source: Source, layout: Layout, position: int) -> int:
    for start, end in layout.headers:
        if position <= start <= source.skip_space(position):
            position = end
    return position


def answer_end(source: Source, layout: Layout, start: int) -> int:
    """Returns where the answer that begins at `start` ends: before any end-of-turn tokens that were left in."""
    text = source.text
    end_tokens = {*END_TOKENS, source.rules.taught.end_of_turn, *source.rules.special_tokens}
    markup = [(begin, end) for begin, end in layout.markup if begin >= start and text[begin] != "`"]
    headers = set(layout.headers)
    end = len(text)
    while markup:
        span_start, span_end = markup[-1]
        is_last = source.skip_space(span_end) >= end
        ends_a_turn = markup[-1] in headers or text[span_start:span_end] in end_tokens
        if not (is_last and ends_a_turn):
            break
        markup.pop()
        end = span_start
    token = text[end:].strip()
    # If the answer holds other tokens too, it shows a sample of a chat template, and this token belongs to that.
    if not token or markup or _leads_into_a_mention(text[start:end]):
        return len(text)
    is_talked_about = token in text[:end] or any(token in given for given in source.rules.given)
    return len(text) if is_talked_about else end


def _leads_into_a_mention(answer: str) -> bool:
    """Returns whether a token after this answer is only named.

    A model ends its turn right after its last word. It names a token after a space or a sign, or in code.
    """
    last = answer[-1:]
    is_unspaced_script = last.isalpha() and last >= "\u0e00"  # Thai and what follows it, such as Chinese.
    is_in_code = answer.count("```") % 2 == 1
    # Some tokenizers write a space before the token, so a space counts only in mid-sentence.
    is_mid_sentence = last in (" ", "\t") and not answer.rstrip().endswith(tuple(".!?。！？"))
    is_led_into = is_mid_sentence or answer.rstrip().endswith(tuple(":：=＝→—"))
    return not answer.strip() or is_led_into or is_unspaced_script or is_in_code


def is_sample(source: Source, block: Block) -> bool:
    """Returns whether a value that is left open only stands in a code fence, which closes after it."""
    payload = block.payloads[-1]
    return bool(block.fence) and payload.state == "open" and "\n```" in source.text[payload.start :]


def doubt_calls(source: Source, layout: Layout, reply: Reply, opening: Opening) -> None:
    """Gives each call in the text the reason for which it cannot be handed back, if there is one."""
    if layout.blocks:
        _CallJudge(source, layout, reply, opening).judge()


class _CallJudge:
    """The judge gives each group of calls its doubt: by its place, by the request, and by the words around it."""

    def __init__(self, source: Source, layout: Layout, reply: Reply, opening: Opening) -> None:
        self._source = source
        self._rules = source.rules
        self._reply = reply
        self._opening = opening
        self._given = GivenMessages(source.rules.given)
        spans = [(block.start, block.end) for block in layout.blocks]
        # The words are the reply's prose at its own offsets, with spaces in place of all else.
        self._words = blank_out(source.text, layout.reasoning + layout.markup + spans)
        self._groups = _groups(self._words, layout.blocks)
        words_and_fences = blank_out(source.text, layout.reasoning + spans)
        self._asks_the_user = asks_a_question(words_and_fences) or asks_for_leave(self._words)
        self._line_starts = [0, *(line_break.end() for line_break in re.finditer("\n", self._words))]
        fences = outer_fences(words_and_fences)
        self._fenced_code = [span for span in fences if words_and_fences[slice(*span)].strip()]
        self._awaits_an_answer = False
        """The model has to be asked about an earlier call. A later one may build on it, so it is not made without."""

    def judge(self) -> None:
        """Sets the doubt of every block. A group's floor and ceiling are where its neighbours end and begin."""
        floors = [0, *(group[-1].end for group in self._groups[:-1])]
        ceilings = [*(group[0].start for group in self._groups[1:]), len(self._words)]
        follows_example = False
        for group, floor, ceiling in zip(self._groups, floors, ceilings, strict=True):
            doubt = self._by_structure(group, floor, ceiling) or self._by_request(group)
            if not doubt and is_only_shown(self._source, self._words, group, (floor, ceiling), follows_example):
                doubt = "shown"
            follows_example = doubt is not None
            if not doubt and self._rules.unattended and self._source.schemas:
                doubt = self._for_unattended_use(group)
                self._awaits_an_answer = self._awaits_an_answer or doubt == "unconfirmed"
            for block in group:
                block.doubt = doubt

    def _by_structure(self, group: list[Block], floor: int, ceiling: int) -> Doubt | None:
        """Returns the doubt that comes from the group's place in the reply, or from a question to the user."""
        first = group[0]
        last = group[-1]
        start, _ = first.span_with_fence
        _, end = last.span_with_fence
        if self._shares_a_fence(group, floor, ceiling) or is_sample(self._source, last):
            return "code"
        if self._is_in_fenced_code(start) or (first.quoted and not self._is_whole_reply(group)):
            return "code"
        before = self._before(start)
        if container := container_of(before, self._words[end : end + NEARBY]):
            return container
        if self._is_marker_in_a_sentence(last, before):
            return "shown"
        return "asked" if self._asks_the_user else None

    def _is_in_fenced_code(self, position: int) -> bool:
        fences_begun = bisect_right(self._fenced_code, position, key=lambda span: span[0])
        if not fences_begun:
            return False
        _, fence_end = self._fenced_code[fences_begun - 1]
        return position < fence_end

    def _is_marker_in_a_sentence(self, block: Block, before: str) -> bool:
        is_lone_marker = block.payloads[0].syntax == "words" and not block.whole
        if not is_lone_marker or not self._reply.ended_by_itself:
            return False
        tag = self._source.tag(block.start)
        if tag and tag.role == "header" and _GOES_ON_IN_WORDS.match(self._source.text, tag.end):
            return not self._names_a_tool(block)
        # A stop string may have taken away what followed the marker.
        return not self._rules.stop and bool(before.rpartition("\n")[2].strip())

    def _before(self, start: int) -> str:
        """Returns the words before a place. What was blanked out on its own line must not pass for an indent."""
        floor = max(0, start - NEARBY)
        line_start = self._line_starts[bisect_right(self._line_starts, start) - 1]
        line = self._words[max(floor, line_start) : start]
        if line_start < floor:  # However long a line is, its head tells whether it is quoted or in a list.
            line = self._words[line_start : min(floor, line_start + _LINE_HEAD_CHARS)] + line
        written = self._source.text[line_start : line_start + len(line)]
        indent = written[: len(written) - len(written.lstrip())]
        return self._words[floor:line_start] + indent + line.lstrip()

    def _shares_a_fence(self, group: list[Block], floor: int, ceiling: int) -> bool:
        """Returns whether other code or words stand in the same fence."""
        first = group[0]
        last = group[-1]
        if first.fence:
            opener_start, opener_end = first.fence.opener
            if opener_start < floor or WORD.search(self._words, opener_end, first.start):
                return True
        if not last.fence or not last.fence.closer:
            return False
        closer_start, _ = last.fence.closer
        return bool(WORD.search(self._words, last.end, min(ceiling, closer_start)))

    def _by_request(self, group: list[Block]) -> Doubt | None:
        if self._rules.limits.allows_none:
            return "forbidden"
        if any(map(self._is_given, group)):
            return "given"
        return None

    def _is_given(self, block: Block) -> bool:
        """Returns whether the block's call already stands in a user or tool message."""
        if block.whole:
            return any(map(self._given.contains_call, block.drafts))
        return self._names_a_tool(block) and self._given.contains_text(self._source.text[block.start : block.end])

    def _for_unattended_use(self, group: list[Block]) -> Doubt | None:
        """Returns the doubt that remains where nobody looks at a call before it is run."""
        is_whole_reply = self._is_whole_reply(group)
        is_marked = all(block.dialect for block in group)
        if not is_marked and not (is_whole_reply or self._rules.call_required):
            return "unmarked"
        if not all(self._is_for_a_tool(block, is_whole_reply=is_whole_reply) for block in group):
            return "no_tool"
        is_sample_after_words = bool(group[0].fence) and not is_whole_reply and not self._rules.call_required
        ends_reply = not is_sample_after_words and self._says_nothing(group[-1].end, self._source.end)
        needs_no_question = ends_reply and not (self._awaits_an_answer and group[-1].whole)
        return None if needs_no_question or self._is_confirmed(group) else "unconfirmed"

    def _is_for_a_tool(self, block: Block, *, is_whole_reply: bool) -> bool:
        """Returns whether a block is aimed at a tool.

        It usually has to name one that was offered. Markers without such a name are enough only if the block is the
        whole reply or was cut, since elsewhere they may only illustrate a format.
        """
        may_be_cut = not self._reply.ended_by_itself or bool(self._rules.stop)
        is_cut = block.payloads[-1].state == "open" and may_be_cut
        if block.dialect:
            return is_whole_reply or is_cut or self._names_a_tool(block)
        if block.payloads[0].syntax == "JSON" and block.whole:
            has_arguments = bool(_ARGUMENTS_KEY.search(self._source.text, block.start, block.end))
            return has_arguments and self._names_a_tool(block)
        return self._names_a_tool(block) or (is_cut and len(self._groups[-1]) > 1)

    def _names_a_tool(self, block: Block) -> bool:
        schemas = self._source.schemas
        if block.drafts:
            return any(draft.name in schemas for draft in block.drafts)
        head = self._source.text[block.start : min(block.end, block.start + NEARBY)]
        return any(name in head for name in schemas)

    def _is_confirmed(self, group: list[Block]) -> bool:
        confirmed = [(call.name, call.arguments) for call in self._rules.confirmed]
        drafts = [draft for block in group for draft in block.drafts]
        if not drafts or not all(block.whole for block in group):
            return False
        return all(draft.name_and_arguments in confirmed for draft in drafts)

    def _is_whole_reply(self, group: list[Block]) -> bool:
        return (
            len(self._groups) == 1
            and self._says_nothing(self._opening.end, group[0].start)
            and self._says_nothing(group[-1].end, self._source.end)
        )

    def _says_nothing(self, start: int, end: int) -> bool:
        return says_nothing(self._source, start, end)


def says_nothing(source: Source, start: int, end: int) -> bool:
    """Returns whether a span holds only markers, fences, separators and the names of roles."""
    position = start
    while position < end:
        if framing := _FRAMING.match(source.text, position):
            position = framing.end()
        elif tag := source.lexicon.at(source.text, position):
            position = tag.end
        else:
            return False
    return True


def _groups(words: str, blocks: list[Block]) -> list[list[Block]]:
    """Returns the runs of calls with no words between them, which stand or fall together."""
    groups: list[list[Block]] = []
    for block in blocks:
        if groups and not WORD.search(words, groups[-1][-1].end, block.start):
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups
