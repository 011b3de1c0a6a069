"""This module tells whether the words around a call say that it is only shown.

That is only a veto: `proof` decides what is handed back.
"""

import re
from typing import Literal

from workbench.parsing import cues
from workbench.parsing.pieces import Block, Span
from workbench.parsing.source import NEARBY, WORD, Source

Cue = Literal["example", "action"] | None
"""A cue is what the words before a call say of it: it is only shown, it is to be made, or (None) neither."""

_SENTENCE_END = re.compile(r"(?<!\be\.g)[.!?;](?:\s|\Z)|[。！？；\n]")
"""The sign that ends an English or a Chinese sentence. The last dot of "e.g." is none."""
_RUNS_INTO = re.compile(r"[\w:：,，][\s`\"'“*]*\Z")
"""Words that lead into a call with no full stop, as in "I would write: "."""
_GOES_ON = re.compile(r"[ `\"'”,，]*+[a-z\u4e00-\u9fff]")
"""A sentence that goes on after a call, as in ", which sends it"."""
_ENDS_IN_A_WORD = re.compile(r"\w[\"'“]?\Z")


def is_only_shown(source: Source, words: str, group: list[Block], bounds: Span, follows_example: bool) -> bool:
    """Returns whether a group of calls is only shown. A group is a run of calls with no words between them.

    `words` is the text with all else blanked out, and `bounds` is where the neighbouring calls end and begin.
    `follows_example` is whether the group before this one was doubted for its place, by the request or by its words.
    """
    floor, ceiling = bounds
    before = words[floor : group[0].start].rstrip(" ")[-NEARBY:].replace("’", "'")
    after = words[group[-1].end : min(ceiling, group[-1].end + NEARBY)].replace("’", "'")
    return not _meant(source, group, before, after, follows_example)


def asks_for_leave(words: str) -> bool:
    """Returns whether the words ask for a go-ahead without a question mark."""
    return bool(cues.ASKED.search(words[:NEARBY]) or cues.ASKED.search(words.rstrip()[-NEARBY:]))


def _meant(source: Source, group: list[Block], before: str, after: str, follows_example: bool) -> bool:
    """Returns whether the model means these calls to be made, going by the words `before` and `after` them."""
    if not WORD.search(before) and not WORD.search(after):
        return True
    first = group[0]
    last = group[-1]
    if any(payload.state == "open" for payload in last.payloads) and not last.quoted:
        return bool(last.dialect) or _cue(before, follows_example) != "example"
    sound = all(_is_sound(source, block) for block in group)
    has_placeholder = not sound and cues.PLACEHOLDER.search(source.text, first.start, first.end)
    if has_placeholder or cues.TAKEN_BACK.search(after):
        return False
    if _is_code_sample(source, first):
        return False
    if cue := _cue(before, follows_example):
        return cue == "action"
    if follows_example or cues.EXPLAINED.search(after):
        return False
    return (source.rules.call_required and sound) or _by_form(first, before, after, sound)


def _is_sound(source: Source, block: Block) -> bool:
    """Returns whether a block is whole and calls only offered tools. Where those are unknown, markers will do."""
    if not block.whole:
        return False
    if source.rules.tools is None and block.dialect:
        return True
    return all(draft.name in source.schemas for draft in block.drafts)


def _is_code_sample(source: Source, block: Block) -> bool:
    """Returns whether this is `name(x=1)` with no markers or list around it. That is a call only as the whole reply."""
    return not block.dialect and block.payloads[0].syntax == "Python" and source.text[block.start].isalpha()


def _by_form(block: Block, before: str, after: str, sound: bool) -> bool:
    """Returns whether a call with no cue either way is meant.

    Markers mean a call, unless it is part of a sentence. Other forms need more.
    """
    goes_on = bool(_GOES_ON.match(after))
    if block.dialect and not block.fence:
        if not goes_on:
            return True
        # Two characters hold a word's last letter and a quote after it.
        return sound and not _ENDS_IN_A_WORD.search(before[-2:])
    if goes_on:
        return False
    if _RUNS_INTO.search(before[-40:]) or not sound:
        return bool(cues.ACKNOWLEDGED.search(before)) and (sound or block.whole)
    return True


def _cue(before: str, follows_example: bool) -> Cue:
    """Returns what the sentences before a call make of it. A later sentence outweighs an earlier one."""
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(before) if WORD.search(sentence)]
    if follows_example:
        sentences = [sentence for sentence in sentences if not _only_takes_back(sentence)]
    leads_in = bool(_RUNS_INTO.search(before[-40:]))
    cue: Cue = None
    # `shown` is True from a sentence that begins an example until one that turns to a real call.
    shown = False
    for number, sentence in enumerate(sentences, 1):
        announced_at = _last(cues.ANNOUNCED, sentence)
        shown_at = _last(cues.SHOWN, sentence)
        if shown_at >= 0:
            turns_earnest = announced_at > shown_at and _turns_earnest(sentence[shown_at:], follows_example)
            shown = not turns_earnest
            cue = "example" if shown else "action"
        elif shown:
            is_earnest = announced_at >= 0 and cues.IN_EARNEST.search(sentence) and not cues.CONDITION.search(sentence)
            shown = not is_earnest
            cue = "example" if shown else "action"
        elif number == len(sentences) and _describes(sentence, announced_at, leads_in):
            cue = "example"
        elif announced_at >= 0:
            cue = "action"
    return cue


def _only_takes_back(sentence: str) -> bool:
    return bool(cues.TAKEN_BACK.search(sentence)) and not cues.ANNOUNCED.search(sentence)


def _turns_earnest(clause: str, follows_example: bool) -> bool:
    """Returns whether a clause leaves its example, as in "That was an example, but now I will do it"."""
    return bool((follows_example or cues.CONTRAST.search(clause)) and cues.IN_EARNEST.search(clause))


def _describes(sentence: str, announced_at: int, leads_in: bool) -> bool:
    """Returns whether the last sentence before a call describes it, instead of announcing it.

    `announced_at` is where the sentence's last announcement begins, or -1. `leads_in` is whether the sentence runs into
    the call with no full stop.
    """
    if leads_in and cues.CONDITION.search(sentence):
        return True
    if not leads_in and not cues.HINTED.search(sentence):
        return False
    return _last(cues.DESCRIBED, sentence) > announced_at or (announced_at < 0 and bool(cues.HINTED.search(sentence)))


def _last(cue: re.Pattern[str], sentence: str) -> int:
    """Returns where the last match of a cue begins, or -1."""
    return max((match.start() for match in cue.finditer(sentence)), default=-1)
