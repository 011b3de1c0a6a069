"""Whether the model meant a call, or only showed one. The words around it decide."""

import re
from collections.abc import Iterable
from typing import Literal

from workbench.parsing import cues
from workbench.parsing.pieces import Block, Layout, Span
from workbench.parsing.source import NEARBY, WORD, Source

Cue = Literal["example", "action"] | None

_SENTENCE_END = re.compile(r"(?<!\be\.g)[.!?;](?:\s|\Z)|[。！？；\n]")
_RUNS_INTO = re.compile(r"[\w:：,，][\s`\"'“*]*\Z")
_GOES_ON = re.compile(r"[ `\"'”,，]*+[a-z\u4e00-\u9fff]")


def blank_out(text: str, spans: Iterable[Span]) -> str:
    """The text with spaces in place of the spans, so that offsets still hold."""
    parts, position = [], 0
    for start, end in sorted(spans):
        if end > position:
            parts += [text[position:start], " " * (end - max(start, position))]
            position = end
    return "".join(parts) + text[position:]


def sort_blocks(source: Source, layout: Layout) -> tuple[list[Block], list[Block]]:
    """The calls that are meant, and those that are only shown."""
    spans = [(block.start, block.end) for block in layout.blocks]
    words = blank_out(source.text, layout.reasoning + layout.markup + spans)
    groups = _groups(words, layout.blocks)
    meant: list[Block] = []
    shown: list[Block] = []
    follows_example = False
    for number, group in enumerate(groups):
        floor = groups[number - 1][-1].end if number else 0
        ceiling = groups[number + 1][0].start if number + 1 < len(groups) else len(words)
        before = words[floor : group[0].start].rstrip(" ")[-NEARBY:].replace("’", "'")
        after = words[group[-1].end : ceiling][:NEARBY].replace("’", "'")
        is_meant = not _in_other_code(words, group, floor, ceiling) and _meant(
            source, group, before, after, follows_example
        )
        (meant if is_meant else shown).extend(group)
        follows_example = not is_meant
    return meant, shown


def _groups(words: str, blocks: list[Block]) -> list[list[Block]]:
    """Calls with no words between them stand or fall together."""
    groups: list[list[Block]] = []
    for block in blocks:
        if groups and not WORD.search(words, groups[-1][-1].end, block.start):
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def _in_other_code(words: str, group: list[Block], floor: int, ceiling: int) -> bool:
    first, last = group[0], group[-1]
    if first.fence and WORD.search(words, max(floor, first.fence.opener[1]), first.start):
        return True
    closer = last.fence.closer if last.fence else None
    return bool(closer and WORD.search(words, last.end, min(ceiling, closer[0])))


def _meant(source: Source, group: list[Block], before: str, after: str, follows_example: bool) -> bool:
    if not WORD.search(before) and not WORD.search(after):
        return True
    first = group[0]
    if any(payload.state == "open" for payload in group[-1].payloads) and not group[-1].quoted:
        return bool(group[-1].dialect) or _cue(before, follows_example) != "example"
    sound = all(block.whole for block in group) and all(
        draft.name in source.schemas or (source.rules.tools is None and bool(block.dialect))
        for block in group
        for draft in block.drafts
    )
    if cues.TAKEN_BACK.search(after) or (not sound and cues.PLACEHOLDER.search(source.text, first.start, first.end)):
        return False
    if _is_code_sample(source, first):
        return False
    if cue := _cue(before, follows_example):
        return cue == "action"
    return not (follows_example or first.quoted or cues.EXPLAINED.search(after)) and _by_form(
        first, before, after, sound
    )


def _is_code_sample(source: Source, block: Block) -> bool:
    """`name(x=1)` with neither markers nor a list around it is a call only as the whole reply."""
    return not block.dialect and block.payloads[0].syntax == "Python" and source.text[block.start].isalpha()


def _by_form(block: Block, before: str, after: str, sound: bool) -> bool:
    """With no cue either way, markers mean a call, unless it is part of a sentence. Other forms need more."""
    goes_on = bool(_GOES_ON.match(after))
    if block.dialect and not block.fence:
        return not (goes_on and re.search(r"\w[\"'“]?\Z", before[-2:])) and (sound or not goes_on)
    if goes_on:
        return False
    if _RUNS_INTO.search(before[-40:]) or not sound:
        return bool(cues.ACKNOWLEDGED.search(before)) and (sound or block.whole)
    return True


def _cue(before: str, follows_example: bool) -> Cue:
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(before) if WORD.search(sentence)]
    if follows_example:
        sentences = [sentence for sentence in sentences if not _only_takes_back(sentence)]
    leads_in = bool(_RUNS_INTO.search(before[-40:]))
    cue: Cue = None
    shown = False
    for number, sentence in enumerate(sentences, 1):
        announced = _last(cues.ANNOUNCED, sentence)
        if (at := _last(cues.SHOWN, sentence)) >= 0:
            shown = not (announced > at and _turns_earnest(sentence[at:], follows_example))
            cue = "example" if shown else "action"
        elif shown:
            shown = not (announced >= 0 and cues.IN_EARNEST.search(sentence) and not cues.CONDITION.search(sentence))
            cue = "example" if shown else "action"
        elif number == len(sentences) and _describes(sentence, announced, leads_in):
            cue = "example"
        elif announced >= 0:
            cue = "action"
    return cue


def _only_takes_back(sentence: str) -> bool:
    return bool(cues.TAKEN_BACK.search(sentence)) and not cues.ANNOUNCED.search(sentence)


def _turns_earnest(clause: str, follows_example: bool) -> bool:
    """As in "That was an example, but now I will really do it"."""
    return bool((follows_example or cues.CONTRAST.search(clause)) and cues.IN_EARNEST.search(clause))


def _describes(sentence: str, announced: int, leads_in: bool) -> bool:
    if leads_in and cues.CONDITION.search(sentence):
        return True
    if not leads_in and not cues.HINTED.search(sentence):
        return False
    return _last(cues.DESCRIBED, sentence) > announced or (announced < 0 and bool(cues.HINTED.search(sentence)))


def _last(cue: re.Pattern[str], sentence: str) -> int:
    return max((match.start() for match in cue.finditer(sentence)), default=-1)
